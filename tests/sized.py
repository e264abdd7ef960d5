"""A toy compiler for real functions, which is wrapped as a user would. A function's docstring gives its size."""

from pytest_compiletime.store import baseline_files

COMPILER = """
from pytest_compiletime.record.recorder import recorder

compiled = set()

def compile(function, *signature):
    with recorder.phase("codegen", size=int(function.__doc__)):
        sum(range(int(function.__doc__) * 1000))
    for name in function.__code__.co_names:
        call(function.__globals__[name])

def call(function):
    if function not in compiled:
        compiled.add(function)
        compile(function)
"""
FILE = "b.json"
SAVE, GATED = f"--compile-timing-save={FILE}", f"--compile-timing-baseline={FILE}"
SETTINGS = """
[pytest]
pythonpath = .
compile_timing_wrap = compile=sized:compile
compile_timing_min_delta = 0
compile_timing_explain = 0
compile_timing_threshold = 50%
"""


def set_up(project, tests, **functions):
    project.write_ini(SETTINGS)
    project.write(sized=COMPILER)
    write_lib(project, **functions)
    write_tests(project, test_lib=tests)


def write_lib(project, **functions):
    """Each function is given by its size, or by its size and the function that it calls."""
    source = ""
    for name, parts in functions.items():
        size, body = parts if isinstance(parts, tuple) else (parts, "")
        source += f"def {name}():\n    '{size}'\n    {body}\n\n"
    project.write(lib=source)


def write_tests(project, **files):
    start = "import os, unittest, pytest, lib\nfrom sized import call\nHAVE = os.environ.get('HAVE', 'a b').split()\n"
    project.write(**{name: start + text for name, text in files.items()})


def saved_functions(project):
    [setup] = baseline_files.read(project.path / FILE).values()
    return sorted({entry.name for entry in setup.entries.values() if entry.compiler and not entry.members[0].dropped})


def findings(result):
    return [(each["name"], each["status"]) for each in result.report["findings"]]


def commit(project, subject="Change"):
    if not (project.path / ".git").exists():
        project.git("init", "-q", "-b", "main")
        (project.path / ".gitignore").write_text("report.json\n")
    project.git("add", "-A")
    project.git("commit", "-q", "--allow-empty", "-m", subject)
    return project.git("rev-parse", "HEAD")
