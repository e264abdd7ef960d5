"""Runs the steps of action.yml on a scratch project, with stand-ins for GitHub's runner and API."""

import json
import shlex
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
from ci_hosts import ACTION, ROOT, FakeGitHub, check_with_actionlint, load, need, run_action, write_program
from programs import cli

SCENE = "def build():\n    return sum(len(str(i)) for i in range({}))\n"
SCENE_TESTS = """
import lib

def test_scene(compile_timer):
    with compile_timer.build("scene"):
        lib.build()
"""
# It takes pytest's place where the verdict does not matter: it notes its arguments, writes the reports, and exits.
QUICK_PYTEST = """
printf '%s\\0' "$@" > arguments
for word; do
  case "$word" in --compile-timing-report=*) echo "report $VERDICT" > "${word#*=}" ;; esac
done
exit "${STATUS:-0}"
"""


@pytest.fixture
def github(tmp_path):
    return FakeGitHub(tmp_path / "github")


@pytest.fixture
def gated(project):
    """A project with a baseline."""
    project.write_ini("[pytest]\npythonpath = .\ncompile_timing_confirm = 0\ncompile_timing_explain = 0")
    project.write(lib=SCENE.format(5_000), test_lib=SCENE_TESTS)
    assert project.pytest("--compile-timing-save=compiletime.json").ret == 0
    return project


@pytest.fixture
def quick(github, tmp_path):
    """Runs the action in an empty folder, with the stand-in for pytest."""
    write_program(github.programs / "pytest", QUICK_PYTEST)
    return lambda inputs=None, **options: run_action(github, tmp_path, inputs or {}, **options)


def test_a_pass_and_then_a_failure_share_one_comment(gated, github):
    passed = run_action(github, gated.path, {})
    assert passed.code == 0, passed.text
    assert "PASSED compile time" in passed.text
    [first] = github.comments
    [artifact] = github.artifacts.iterdir()
    assert first["body"].endswith((artifact / "report.md").read_text(encoding="utf-8"))

    gated.write(lib=SCENE.format(1_000_000))
    failed = run_action(github, gated.path, {})
    assert failed.code == 1, failed.text
    assert "FAILED compile time" in failed.text
    assert "scene" in failed.summary
    assert list(github.artifacts.iterdir()) == [artifact]
    assert "scene" in (artifact / "report.html").read_text(encoding="utf-8")
    assert '"status": "regressed"' in cli("export", "--db", artifact / "timings.db").stdout
    [second] = github.comments
    assert second["body"] != first["body"]
    assert second["body"].endswith((artifact / "report.md").read_text(encoding="utf-8"))


@pytest.mark.parametrize(
    "inputs", [{"args": "--no-compile-timing"}, {"args": "--collect-only"}, {"baseline": "missing.json"}], ids=str
)
def test_a_run_that_checks_nothing_fails(gated, github, inputs):
    done = run_action(github, gated.path, inputs)
    assert done.code != 0, done.text
    assert "PASSED compile time" not in done.text


@pytest.mark.parametrize("status", [0, 1, 5])
def test_a_fork_gets_no_comment_and_keeps_pytests_status(quick, github, status):
    github.can_write = False
    done = quick(STATUS=str(status))
    assert done.code == status
    assert github.comments == []
    [warning] = [row for row in done.text.splitlines() if row.startswith("::warning")]
    assert "fork" in warning
    assert "recipes/github/comment.yml" in warning
    assert len(list(github.artifacts.glob("*/report.html"))) == 1


@pytest.mark.parametrize(("inputs", "pull"), [({"comment": "false"}, 7), ({}, None)], ids=["switched off", "a push"])
def test_no_comment_is_tried(quick, github, inputs, pull):
    done = quick(inputs, pull=pull)
    assert done.code == 0
    assert "::warning" not in done.text
    assert github.comments == []


def test_each_gate_of_a_matrix_has_its_own_comment_and_artifact(quick, github):
    gates = [({"python": "3.12"}, ""), ({"python": "3/12"}, ""), ({"python": "3:12"}, ""), ({"python": "3.12"}, "GPU")]
    for verdict in ("old", "new"):
        for number, (matrix, name) in enumerate(gates):
            assert quick({"name": name}, matrix=matrix, VERDICT=f"{verdict} {number}").code == 0
    assert [comment["body"].splitlines()[-1] for comment in github.comments] == [f"report new {n}" for n in range(4)]
    assert len(list(github.artifacts.iterdir())) == len(gates)


def test_a_persons_token_edits_its_own_comment(quick, github):
    github.user = "maintainer"
    quick(VERDICT="old")
    quick(VERDICT="new")
    [comment] = github.comments
    assert comment["body"].endswith("report new\n")


def test_a_run_that_cannot_start_withdraws_the_older_verdict(quick, github):
    quick()
    assert quick({"args": "'"}).code == 4
    [comment] = github.comments
    assert comment["body"].endswith("That run left no report.\n")


def test_no_input_is_read_as_code(quick, github, tmp_path):
    text = '$(touch ran) `touch ran`; touch ran *\n" é'
    (tmp_path / text).mkdir()
    inputs = {"baseline": text, "args": f"-k {shlex.quote(text)} $HOME ;", "working-directory": text, "name": text}
    assert quick(inputs, matrix={"a": text}).code == 0
    arguments = (tmp_path / text / "arguments").read_text(encoding="utf-8").split("\0")[:-1]
    assert arguments[0] == f"--compile-timing-baseline={text}"
    assert arguments[-4:] == ["-k", text, "$HOME", ";"]
    assert len(github.comments) == 1
    assert list(tmp_path.rglob("ran")) == []
    assert [step for step in ACTION["runs"]["steps"] if "${{" in step.get("run", "")] == []


@pytest.mark.parametrize(
    ("inputs", "said"),
    [
        ({"comment": "yes"}, "Set it to true or false"),
        ({"baseline": ""}, "`baseline` is empty"),
        ({"args": "-k 'a"}, "Correct its quotes"),
        ({"working-directory": "absent"}, "There is no folder 'absent'"),
        ({"pytest": "pytest -x"}, "must end in pytest"),
        ({"pytest": "absent run pytest"}, "Cannot run `absent run python`"),
    ],
    ids=str,
)
def test_bad_input_names_the_cause(quick, inputs, said):
    done = quick(inputs)
    assert done.code == 4
    assert said in done.text


@pytest.mark.parametrize(("command", "installer"), [("bare/bin/pytest", "pip"), ("uv run pytest", "uv")])
def test_a_missing_plugin_is_installed_into_pytests_own_environment(quick, github, tmp_path, command, installer):
    bare = tmp_path / "bare"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", bare], check=True)
    packages = Path(sysconfig.get_path("purelib", vars={"base": bare}))
    write_program(bare / "bin" / "pytest", QUICK_PYTEST)
    # Both installers note their arguments, and make the two packages that the action looks for.
    install = tmp_path / "install"
    write_program(install, f'printf "%s\\n" "$@" >> installs\ncd "{packages}"\nmkdir pytest_compiletime jinja2')
    write_program(github.programs / "uv", f'test "$1" = run || exec "{install}" "$@"\nshift\nexec "{bare}/bin/$@"')
    if installer == "pip":
        (packages / "pip.py").write_text(f"import os, sys\nos.execv({str(install)!r}, sys.argv)\n")

    for _ in range(2):
        done = quick({"pytest": command}, PYTHONPATH="")
        assert done.code == 0, done.text
    start = ["install"] if installer == "pip" else ["pip", "install", "--python", str(bare / "bin" / "python")]
    requirement = f"pytest-compiletime[report] @ {ROOT.as_uri()}"
    assert (tmp_path / "installs").read_text().splitlines() == [*start, requirement]
    assert ".html" in (tmp_path / "arguments").read_text()

    (packages / "jinja2").rmdir()
    assert "no HTML report" in quick({"pytest": command}, PYTHONPATH="").text
    assert ".html" not in (tmp_path / "arguments").read_text()


def test_actionlint_accepts_the_action_and_its_steps(tmp_path, monkeypatch):
    need("actionlint")
    monkeypatch.chdir(tmp_path)
    subprocess.run(["git", "init", "-q"], check=True)
    shutil.copy(ROOT / "action.yml", tmp_path)
    # actionlint reads the steps of workflows only, so they are put into one.
    inputs = {name: {"type": "string"} for name in ACTION["inputs"]}
    steps = [{"uses": "./", "with": dict.fromkeys(inputs, "a")}, *ACTION["runs"]["steps"]]
    job = {"runs-on": "ubuntu-latest", "strategy": {"matrix": {"a": [1]}}, "steps": steps}
    workflow = tmp_path / ".github" / "workflows" / "steps.yml"
    workflow.parent.mkdir(parents=True)
    workflow.write_text(json.dumps({"on": {"workflow_call": {"inputs": inputs}}, "jobs": {"gate": job}}, indent=1))
    check_with_actionlint(workflow)


def test_the_page_has_every_input_and_a_valid_example(tmp_path):
    page = (ROOT / "docs" / "reference" / "action.md").read_text(encoding="utf-8")
    assert [name for name in ACTION["inputs"] if f"| `{name}` |" not in page] == []
    example = tmp_path / "example.yml"
    example.write_text(page.split("```yaml\n")[1].partition("```")[0])
    check_with_actionlint(example)
    assert load(example)["permissions"]["pull-requests"] == "write"
