"""The adapter in the manual, offered through a real entry point."""

import re
from pathlib import Path

import pytest

MANUAL = (Path(__file__).parents[2] / "docs" / "reference" / "adapters.md").read_text(encoding="utf-8")
MYLANG = {
    "__init__": """
from mylang import cache

def compile(fn, types):
    from mylang import back, front

    key = fn.__name__ + "".join(types)
    return cache.load(key) or cache.save(key, back.assemble(front.parse(fn)))
""",
    "front": "def parse(fn):\n    return [f'op {n}' for n in range(fn())]",
    "back": """
import os, subprocess, sys

def assemble(lines):
    subprocess.run([sys.executable, "-S", "-c", os.environ.get("ASSEMBLER", "pass")], check=True)
    return "\\n".join(lines)
""",
    "cache": """
import os, pathlib

def load(key):
    path = pathlib.Path(os.environ["MYLANG_CACHE"], key)
    return path.read_text() if path.exists() else None

def save(key, code):
    os.makedirs(os.environ["MYLANG_CACHE"], exist_ok=True)
    pathlib.Path(os.environ["MYLANG_CACHE"], key).write_text(code)
    return code
""",
}
TESTS = """
    import subprocess, sys

    import mylang

    def saxpy():
        return {size}

    def test_twice():
        assert "mylang.back" not in sys.modules
        assert mylang.compile(saxpy, ["f32"]) == mylang.compile(saxpy, ["f32"])

    def test_child():
        code = "import mylang, test_it; mylang.compile(test_it.saxpy, ['f64'])"
        subprocess.run([sys.executable, "-c", code], check=True)
"""


@pytest.fixture
def mylang(project):
    [source] = re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL)
    [(group, entry)] = re.findall(r'```toml\n\[project.entry-points."(.*)"\]\n(.*)', MANUAL)
    project.write(mylang_timing=source, test_it=TESTS.format(size=500))
    for folder in ("mylang", "mylang-2.5.dist-info"):
        (project.path / folder).mkdir()
    for name, text in MYLANG.items():
        (project.path / "mylang" / f"{name}.py").write_text(text)
    (project.path / "mylang-2.5.dist-info/METADATA").write_text("Metadata-Version: 2.1\nName: mylang\nVersion: 2.5\n")
    (project.path / "mylang-2.5.dist-info/entry_points.txt").write_text(f"[{group}]\n" + entry.replace('"', ""))
    return project


def test_another_packages_adapter_is_recorded_and_gated(mylang, monkeypatch):
    monkeypatch.setenv("ASSEMBLER", "import time; sum(range(5_000_000)); time.sleep(0.3)")
    result = mylang.run("--compile-timing-save=main")
    result.assert_outcomes(passed=2)
    rows = [
        (c["compiler"], c["kernel"], c["signature"], c["cache"], c["input_size"]) for c in result.report["compilations"]
    ]
    assert rows == [
        ("mylang", "test_it.saxpy", "(f32)", "miss", 500),
        ("mylang", "test_it.saxpy", "(f32)", "disk", None),
        ("mylang", "test_it.saxpy", "(f64)", "miss", 500),
    ]
    assert result.report["versions"]["mylang"] == "2.5"
    # The assembler's CPU time is gated, and its sleep, which stands for waiting for a CPU, is not.
    for seconds, busy, blocked in mylang.sql(
        "SELECT seconds, busy_seconds, blocked_seconds FROM costs WHERE input_size"
    ):
        assert 0.02 < busy < seconds - 0.25
        assert blocked == 0
    assert mylang.sql("SELECT DISTINCT readings FROM spans WHERE cache = 'miss'") == [(0,)]

    mylang.write(test_it=TESTS.format(size=1500))
    result = mylang.run("--compile-timing-baseline=main")
    assert {(each["name"], each["phase"]) for each in result.report["findings"]} == {("test_it.saxpy", "codegen")}
    assert result.ret == 1


@pytest.mark.parametrize("imported", [False, True])
def test_a_removed_cache_variable_warns_only_if_the_compiler_could_have_missed_it(mylang, imported):
    mylang.write(conftest="import os\ndel os.environ['MYLANG_CACHE']" + "\nimport mylang" * imported)
    mylang.write(test_it="def test_it():\n    import mylang\n    mylang.compile(lambda: 5, ['f32'])")
    result = mylang.run()
    result.assert_outcomes(passed=1)
    assert ("the suite removes MYLANG_CACHE" in result.text) == imported


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("adapter = ", "adaptor = ", "cannot load the adapter mylang_timing:adapter: AttributeError"),
        ("adapter = Adapter", "adapter = lambda: Adapter", "it is not a pytest_compiletime.api.Adapter"),
        ("front:parse", "front:pars", "this version of mylang has no mylang.front:pars"),
        ("mylang.front:", "mylang.fron:", "this version of mylang has no mylang.fron:parse"),
        ("len(lines)", "lines", "recording failed in mylang.back:assemble: TypeError"),
        ("fn, types:", "fn:", "recording failed in mylang:compile: TypeError"),
        ('"disk"', '"hit"', "a cache state is miss, memory, disk, off or None, not 'hit'"),
        ('"processes"', '"away"', "elsewhere is"),
        ('["MYLANG_CACHE"]', '"MYLANG_CACHE"', "cache_variables is a list of names, not 'MYLANG_CACHE'"),
        ('["mylang"]', "None", "distributions is a list of names, not None"),
        ("mylang.front:parse", "pathlib:Path", "the mylang adapter cannot hook pathlib:Path: it is a class"),
        ("mylang.front:parse", "pathlib:PurePath.name", "it is a property and no function"),
    ],
)
def test_a_broken_adapter_marks_the_run_and_the_tests_go_on(mylang, monkeypatch, old, new, message):
    monkeypatch.setenv("MYLANG_CACHE", str(mylang.path / "own-cache"))
    path = mylang.path / "mylang_timing.py"
    path.write_text(path.read_text().replace(old, new))
    result = mylang.run("-k", "twice")
    result.assert_outcomes(passed=1)
    assert result.text.count(message) == 1
    assert "Traceback" not in result.text


def test_steps_that_follow_each_other_are_one_compilation(mylang):
    mylang.write(
        staged="def trace(name): pass\ndef emit(name): pass",
        mylang_timing="""
        from pytest_compiletime.api import Adapter, Kernel

        def install(hooks):
            hooks.step("staged:trace", Kernel, "frontend")
            hooks.step("staged:emit", Kernel, "codegen", size=len, last=True)

        adapter = Adapter("staged", "staged", install)
        """,
        test_it="""
        import staged

        def test_it(compile_timer):
            staged.trace("a")
            staged.emit("a")
            staged.trace("b")
            staged.trace("b")
            staged.emit("c")
            with compile_timer.no_compiles():
                pass
            staged.trace("d")
        """,
    )
    result = mylang.run()
    result.assert_outcomes(passed=1)
    steps = [(c["kernel"], {"frontend", "codegen"} & set(c["phases"])) for c in result.report["compilations"]]
    front, back = {"frontend"}, {"codegen"}
    assert steps == [("a", front | back), ("b", front), ("b", front), ("c", back), ("d", front)]
    assert {(c["test"], c["file"]) for c in result.report["compilations"]} == {("test_it.py::test_it", "test_it.py")}
