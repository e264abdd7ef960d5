"""What the benchmarks of the gate share: background load, and gated runs in scratch folders."""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path
from xml.etree import ElementTree

HERE = Path(__file__).resolve().parent
NOT_PASSED = {"failure", "error", "skipped"}  # JUnit's tags


class BrokenRun(SystemExit):
    """A run ended for another reason than the gate's verdict. Unless it is caught, it ends the benchmark."""


def add_options(parser):
    parser.add_argument("--load", type=int, default=2, help="processes that compile with numba meanwhile (default: 2)")
    parser.add_argument("--jobs", type=int, default=1, help="gated runs at a time, which load each other too")
    parser.add_argument("--keep", type=Path, help="work in this new folder, and keep it")


@contextmanager
def neighbours(count):
    """Keep `count` processes compiling with numba."""
    command = [sys.executable, HERE / "neighbour.py"]
    processes = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(count)]
    try:
        for process in processes:
            process.stdout.readline()
        yield
        if any(process.poll() is not None for process in processes):
            sys.exit("A neighbour ended early, so the machine was not as busy as it should have been.")
    finally:
        for process in processes:
            process.kill()
            process.communicate()


@contextmanager
def scratch_folder(keep):
    """Give the new folder `keep`, or a temporary one if that is None."""
    if keep:
        keep.mkdir()
        yield keep.resolve()
    else:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            yield Path(folder)


@contextmanager
def loaded_scratch(options):
    with scratch_folder(options.keep) as folder, neighbours(options.load):
        yield folder


def new_project(folder, files=None):
    """Make a folder that is pytest's rootdir, and write `files` into it. They map names to text."""
    folder.mkdir()
    (folder / "pytest.ini").touch()
    for name, text in (files or {}).items():
        (folder / name).write_text(text)
    return folder


def run_module(folder, module, *args, python=sys.executable, **env):
    """Run `python -m module`. A PYTHONPATH in `env` comes before the inherited one, and does not replace it."""
    paths = [env.pop("PYTHONPATH", None), str(HERE), os.getenv("PYTHONPATH")]
    env = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, paths)), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"} | env
    return subprocess.run([python, "-m", module, *map(str, args)], cwd=folder, env=env, capture_output=True, text=True)


def pytest(folder, *args, **env):
    return run_module(folder, "pytest", "-q", "-p", "compiletime", *args, **env)


def compiletime(folder, *args, **env):
    return run_module(folder, "pytest_compiletime", *args, **env)


def gated(folder, *args, **env):
    """Run pytest, and return its JSON report with its output under "output"."""
    report = Path(folder, "report.json")
    report.unlink(missing_ok=True)
    return read_report(report, pytest(folder, *args, f"--compile-timing-report={report}", **env))


def judged(folder, command, *args, **env):
    """Run a `compiletime` command that gives a verdict, and return the same as `gated`."""
    report = Path(folder, f"{command}.json")
    report.unlink(missing_ok=True)
    return read_report(report, compiletime(folder, command, f"--report={report}", *args, **env))


def read_report(path, done):
    output = done.stdout + done.stderr
    path.with_suffix(".log").write_text(output)
    if path.exists():
        report = json.loads(path.read_text())
        if done.returncode == report["failed"]:
            return report | {"output": output}
    raise BrokenRun(f"{' '.join(done.args[2:])} exited {done.returncode}:\n{output}")


def junit_tags(path):
    """Map each test of a JUnit file, by its class and name, to the tags that it holds."""
    found = {}
    for case in ElementTree.parse(path).iter("testcase"):
        found[case.get("classname"), case.get("name")] = [child.tag for child in case]
    return found


def passed_tests(path):
    """Return the class and name of each test that a JUnit file shows as passed."""
    return {test for test, tags in junit_tags(path).items() if NOT_PASSED.isdisjoint(tags)}


def findings(report, status):
    return [finding for finding in report["findings"] if finding["status"] == status]


def regressions(report):
    return findings(report, "regressed")


def remeasuring(report):
    """Return the note which says that the run was measured again, or "" if it was not."""
    for note in report["notes"]:
        if note.startswith("re-measured"):
            return note
    return ""


def verdict_line(met, text):
    print(f"  {'ok    ' if met else 'MISSED'}  {text}", flush=True)
    return met
