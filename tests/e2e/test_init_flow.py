"""From `compiletime init` to a failing gate, by the commands that it prints and the CI job that it writes."""

import pytest
from ci_hosts import Runner, check_with_actionlint, github_jobs, gitlab_jobs, gitlab_variables, load, run_shell
from programs import cli

from pytest_compiletime.commands.init import FILL_IN, plugin_source

SCENE = "def build():\n    return sum(len(str(i)) for i in range({}))\n"
SCENE_TESTS = """
import lib

def test_scene(compile_timer):
    with compile_timer.build("scene"):
        lib.build()

def test_left_out():
    assert False
"""
KERNEL = "from numba import cuda\n\n@cuda.jit\ndef scene(a):\n"
KERNEL_TESTS = """
import lib

def test_scene():
    lib.scene[1, 1](lib.cuda.device_array(30, "float32"))
"""
# With no re-measuring, noise cannot fail a run. Finding the lines is tested elsewhere.
SETTINGS = """
[tool.pytest.ini_options]
pythonpath = ["."]
compile_timing_confirm = "0"
compile_timing_explain = "0"
"""
AWKWARD_FOLDER = "my libs/it's #1: $(x) {a,b}*"


@pytest.fixture(autouse=True)
def repository(project, monkeypatch):
    (project.path / "tox.ini").unlink()
    project.git("init", "-q", "-b", "main")
    installed_from(monkeypatch, "https://host.invalid/plugin.git")


def installed_from(monkeypatch, url):
    origin = {"url": url, "vcs_info": {"vcs": "git", "commit_id": "c" * 40}}
    monkeypatch.setattr(plugin_source, "recorded_origin", lambda: origin)


def start(project, folder, lib, tests, *args):
    """Commit a project, run `init` in it, and return the commands that it says to run next."""
    for name, text in {"lib.py": lib, "test_lib.py": tests, "pyproject.toml": SETTINGS}.items():
        (folder / name).write_text(text, encoding="utf-8")
    project.git("add", "--all")
    project.git("commit", "-qm", "Start")
    done = cli("init", *args)
    assert done.ret == 0, done.text
    return [row.strip() for row in done.stdout.partition("Next:")[2].splitlines() if row.startswith("      ")]


@pytest.mark.parametrize(
    ("host", "subfolder", "uses_action"),
    [
        ("github", ".", False),
        ("github", AWKWARD_FOLDER, False),
        ("github", AWKWARD_FOLDER, True),
        ("gitlab", AWKWARD_FOLDER, False),
    ],
)
def test_init_a_save_an_edit_and_a_failing_gate(project, tmp_path, monkeypatch, host, subfolder, uses_action):
    if uses_action:
        installed_from(monkeypatch, "https://github.com/owner/pytest-compiletime")
    folder = project.path / subfolder
    folder.mkdir(parents=True, exist_ok=True)
    monkeypatch.chdir(folder)
    project.git("remote", "add", "origin", f"git@{host}.example.invalid:org/project.git")
    save, add, gate = start(project, folder, SCENE.format(5_000), SCENE_TESTS, "--", "-k", "not left_out")
    assert run_shell(project, f"{save}\n{add}", folder, {}).code == 0
    project.git("commit", "-qm", "Gate compile time")
    assert project.git("status", "--porcelain") == ""

    def run_in_ci():
        if host == "github":
            [workflow] = project.path.glob(".github/workflows/*")
            check_with_actionlint(workflow)
            return runner.run_jobs(github_jobs(load(workflow), "pull_request"))
        return runner.run_jobs(gitlab_jobs(load(project.path / ".gitlab-ci.yml"), gitlab_variables("branch")))

    runner = Runner(project, tmp_path)
    unfinished = run_in_ci()
    assert unfinished.codes == [1]
    assert "FILL IN" in unfinished.text
    assert unfinished.installs == []

    [ci_file] = [*project.path.glob(".github/workflows/*"), *project.path.glob(".gitlab-ci.yml")]
    ci_file.write_text(ci_file.read_text().replace(FILL_IN, "pip install -e ."))
    project.git("commit", "-qam", "Install the project")
    passed = run_in_ci()
    assert passed.codes == [0], passed.text
    assert "PASSED compile time" in passed.text
    assert len(passed.installs) == (1 if uses_action else 2)

    (folder / "lib.py").write_text(SCENE.format(1_000_000))
    local = run_shell(project, gate, folder, {})
    assert local.code == 1
    assert "FAILED compile time" in local.text
    project.git("commit", "-qam", "A regression")
    failed = run_in_ci()
    assert failed.codes == [1]
    assert "FAILED compile time" in failed.text
    kept = next(failed.artifacts.iterdir()) if uses_action else failed.artifacts / subfolder / ".compiletime"
    assert {"report.html", "report.md", "timings.db"} <= {path.name for path in kept.iterdir()}


def test_a_gpu_project_is_gated_in_a_dry_run(project):
    save, _, gate = start(project, project.path, KERNEL + "    a[0] += 1\n", KERNEL_TESTS)
    assert run_shell(project, save, project.path, {}).code == 0
    project.write(lib=KERNEL + "".join(f"    a[{i}] += a[{i + 1}]\n" for i in range(20)))
    failed = run_shell(project, gate, project.path, {})
    assert failed.code == 1
    assert "FAILED compile time" in failed.text
    assert "lib.scene" in failed.text


def test_the_settings_leave_a_plain_pytest_alone(project):
    tests = "import sys\n\ndef test_it():\n    assert 'pytest_compiletime.plugin.wiring' not in sys.modules\n"
    start(project, project.path, "import triton", tests)
    assert "compile_timing_dry_run = true" in (project.path / "pyproject.toml").read_text()
    plain = project.pytest("--strict-config")
    plain.assert_outcomes(passed=1)
    assert not (project.path / ".compiletime").exists()
