"""What `compiletime init` finds in a project, and what it writes. tests/e2e/test_init_flow.py runs the result."""

import os
import re
import subprocess
from pathlib import Path

import pytest
from _pytest.config.findpaths import load_config_dict_from_file
from ci_hosts import check_with_actionlint, gitlab_pipeline, gitlab_variables, load
from programs import cli

from pytest_compiletime.commands import init
from pytest_compiletime.commands.init import pins, plugin_source, repository
from pytest_compiletime.store import baseline_files

WORKFLOW = ".github/workflows/compile-time.yml"
BASELINE = Path(__file__).parent.parent / "formats" / "2" / "baseline.json"
COMMIT = "c" * 40
FROM_GIT = {"url": "https://host.invalid/plugin.git", "vcs_info": {"vcs": "git", "commit_id": COMMIT}}
INSTALL_PLUGIN = f"pip install 'pytest-compiletime[report] @ git+https://host.invalid/plugin.git@{COMMIT}'"
FROM_WHEEL_FOLDER = [
    "pip install --no-index --no-deps --find-links .vendor pytest-compiletime",
    "pip install 'pytest-compiletime[report]'",
]
KEYS = {"compile_timing_baseline": "compiletime.json", "compile_timing_net_threshold": "3%"}
PACKAGE = '[build-system]\n[project]\nname = "lib"\n'


class Repository:
    def __init__(self, path, monkeypatch):
        self.path, self.monkeypatch = path, monkeypatch

    def write(self, files):
        for name, content in files.items():
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (self.path / name).write_bytes(content.encode() if isinstance(content, str) else content)

    def git(self, *args):
        who = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        return subprocess.check_output(["git", *who, *args], cwd=self.path, text=True).strip()

    def installed_from(self, origin):
        self.monkeypatch.setattr(plugin_source, "recorded_origin", lambda: origin)

    def has_installed(self, versions):
        self.monkeypatch.setattr(pins.environment, "installed", lambda patterns: versions)

    def contents(self):
        files = [path for path in self.path.rglob("*") if path.is_file() and ".git" not in path.parts]
        return {path.relative_to(self.path).as_posix(): path.read_bytes() for path in files}

    def init(self, *args):
        done = cli("init", *args)
        assert done.ret == 0, done.text
        return done

    def plan(self, folder=".", *pytest_args):
        return init.make_plan(self.path / folder, None, pytest_args)

    def installs(self):
        """Return the commands by which the job installs the plugin."""
        fill_in, *commands = self.plan().job.install
        assert fill_in == init.FILL_IN
        return commands


@pytest.fixture
def repo(tmp_path, monkeypatch):
    made = Repository(tmp_path.resolve() / "repo", monkeypatch)
    made.path.mkdir()
    monkeypatch.chdir(made.path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("UV", raising=False)
    monkeypatch.setattr(init, "running_python", lambda: "3.12")
    made.has_installed({})
    made.git("init", "-q", "-b", "main")
    made.installed_from(FROM_GIT)
    return made


def notes(plan):
    return " ".join(plan.notes)


def commands(plan, sentence):
    """Return the commands of the next step that begins with these words."""
    [found] = [commands for text, commands in plan.next_steps if text.startswith(sentence)]
    return found


def as_pytest_reads(path):
    return {key: getattr(value, "value", value) for key, value in (load_config_dict_from_file(path) or {}).items()}


def test_a_dry_run_shows_every_line_and_writes_nothing(repo):
    shown = repo.init("--dry-run").outlines
    assert repo.contents() == {}
    repo.init()
    written = [row for content in repo.contents().values() for row in content.decode().splitlines()]
    assert sorted(row[4:] for row in shown if row.startswith("  +")) == sorted(written)


@pytest.mark.parametrize("host", ["github", "gitlab"])
def test_a_second_run_changes_nothing(repo, host):
    repo.write({"pyproject.toml": PACKAGE, "test_it.py": "import triton"})
    first = repo.init("--host", host)
    contents = repo.contents()
    second = repo.init("--host", host)
    assert repo.contents() == contents
    assert "There is nothing to write." in second.text
    assert second.text.partition("Next:")[2] == first.text.partition("Next:")[2]


@pytest.mark.parametrize(
    ("name", "text", "said"),
    [
        (WORKFLOW, "name: mine\n", "exists, and is kept"),
        (".github/workflows/ci.yaml", "run: pytest --compile-timing-baseline=a.json\n", "has a compile-time job"),
        (".github/workflows/ci.yaml", "- uses: owner/pytest-compiletime@v1\n", "has a compile-time job"),
        (".gitlab-ci.yml", "gate:\n  script: pytest --compile-timing-baseline=a.json\n", "has a compile-time job"),
    ],
)
def test_an_existing_job_is_kept(repo, name, text, said):
    repo.write({name: text})
    assert said in repo.init().text
    assert repo.contents().keys() == {name, "pytest.ini"}
    assert repo.contents()[name] == text.encode()


SETTINGS = {
    "no table yet": ("pyproject.toml", '# Ours\n[project]\nname = "é"  # no line ending'),
    "ini_options": ("pyproject.toml", '[tool.pytest.ini_options] # why\ntestpaths = [\n  "t",\n]\n\n[tool.x]\ny = 1\n'),
    "native": ("pyproject.toml", '[ tool . "pytest" ]\naddopts = ["-q"]\n'),
    "an empty table": ("pyproject.toml", "[tool.pytest.ini_options]"),
    "the heading in a string": ("pyproject.toml", 'a = """\n[tool.pytest]\n"""\n[tool.pytest]\naddopts = ["-q"]\n'),
    "pytest.toml": ("pytest.toml", '[pytest]\naddopts = ["-q"]\n'),
    "an empty pytest.ini": ("pytest.ini", ""),
    "hidden": (".pytest.ini", "; [pytest] is below\n[pytest]\nmarkers =\n    a: b\n"),
    "tox.ini": ("tox.ini", "[tox]\nenvlist = py\n[pytest]\naddopts = -q\n[flake8]\n"),
    "setup.cfg": ("setup.cfg", "[metadata]\nname = a\n\n[tool:pytest]\naddopts = -q\n"),
}


@pytest.mark.parametrize("ending", ["\n", "\r\n"], ids=["LF", "CRLF"])
@pytest.mark.parametrize(("name", "text"), SETTINGS.values(), ids=SETTINGS)
def test_the_keys_are_added_where_pytest_reads_them_and_no_line_changes(repo, name, text, ending):
    if 'addopts = ["-q"]' in text and pytest.version_tuple < (9,):
        pytest.skip("pytest 9 added the tables with TOML's own types")
    text = text.replace("\n", ending)
    repo.write({name: text})
    (repo.path / name).chmod(0o640)
    before = as_pytest_reads(repo.path / name)
    repo.init()
    assert as_pytest_reads(repo.path / name) == before | KEYS
    assert repo.contents().keys() == {name, WORKFLOW}
    written = repo.contents()[name].decode()
    remaining = iter(written.splitlines())
    assert [row for row in text.splitlines() if row not in remaining] == []
    if ending in text:
        assert written.count("\n") == written.count(ending)
    assert os.name == "nt" or (repo.path / name).stat().st_mode & 0o777 == 0o640


def test_the_file_that_pytest_prefers_gets_the_keys(repo):
    repo.write({"pyproject.toml": PACKAGE, "tox.ini": "[tox]\n", "setup.cfg": "\ufeff[tool:pytest]\n"})
    [change, _] = repo.plan().changes
    assert change.path.name == "setup.cfg"
    assert change.whole_text.startswith("\ufeff[tool:pytest]\ncompile_timing_baseline")


def test_the_projects_own_keys_win(repo):
    own = "compile_timing_baseline = ci/base.json\ncompile_timing_net_threshold = 9%\ncompile_timing_dry_run = no\n"
    repo.write({"pytest.ini": f"[pytest]\n{own}", "lib.py": "import cupy"})
    plan = repo.plan()
    assert [change.path.name for change in plan.changes] == ["compile-time.yml"]
    assert commands(plan, "Save") == [["pytest", "--compile-timing-save=ci/base.json"]]
    assert plan.job.steps[0].words[:-2] == ["pytest", "--compile-timing-baseline=ci/base.json"]


@pytest.mark.parametrize("key", ["compile_timing_baseline = main", "compile_timing_save = last"])
def test_the_gate_names_the_file_where_the_projects_keys_would_not_gate_against_it(repo, key):
    repo.write({"pytest.ini": f"[pytest]\n{key}\n"})
    assert commands(repo.plan(), "After") == [["pytest", "--compile-timing-baseline=compiletime.json"]]


@pytest.mark.parametrize(
    ("files", "reason"),
    [
        ({"a/pytest.ini": "[pytest]\naddopts = -ra --strict-config\n"}, "would then fail"),
        ({"a/pytest.ini": "[pytest]\naddopts = -W error\n"}, "would then fail"),
        ({"a/pytest.toml": "[pytest]\nstrict = true\n"}, "would then fail"),
        ({"a/pyproject.toml": '[tool.pytest.ini_options]\nfilterwarnings = ["error"]\n'}, "would then fail"),
        ({"a/pyproject.toml": '[tool]\npytest = { ini_options = { addopts = "-q" } }\n'}, "changing its lines"),
        ({"a/pyproject.toml": PACKAGE, "pytest.ini": "[pytest]\n"}, "not this folder's"),
    ],
)
def test_where_keys_would_do_harm_the_commands_get_flags(repo, files, reason):
    repo.write(files | {"a/lib.py": "import triton"})
    plan = repo.plan("a")
    assert reason in notes(plan)
    assert [change.path.name for change in plan.changes] == ["compile-time-a.yml"]
    flags = "--compile-timing-dry-run --compile-timing-baseline=compiletime.json --compile-timing-net-threshold=3%"
    assert commands(plan, "After") == [["pytest", *flags.split()]]
    assert plan.job.steps[0].words[:-2] == ["pytest", *flags.split()]
    assert commands(plan, "Save") == [["pytest", "--compile-timing-dry-run", "--compile-timing-save=compiletime.json"]]


def test_settings_beside_the_chosen_tests_move_the_artifact(repo):
    repo.write({"pyproject.toml": PACKAGE, "tests/pytest.ini": "[pytest]\naddopts = --strict-markers --cov=lib\n"})
    plan = repo.plan(".", "tests")
    assert "tests/pytest.ini gets no settings" in notes(plan)
    assert plan.job.artifact_folder == "tests/.compiletime"
    assert commands(plan, "Save") == [["pytest", "tests", "--no-cov", "--compile-timing-save=compiletime.json"]]


@pytest.mark.parametrize(
    ("url", "files", "host"),
    [
        ("git@github.example.invalid:gitlab/a.git", [".gitlab-ci.yml"], "github"),
        ("https://github:token@gitlab.example.invalid/github/a", [], "gitlab"),
        ("ssh://git@code.example.invalid:22/a", [".gitlab-ci.yml"], "gitlab"),
        ("ssh://git@code.example.invalid:22/a", [], None),
        ("/srv/gitlab/a.git", [], "github"),
        (None, [".gitlab-ci.yml", ".github/workflows/a.yml"], None),
    ],
)
def test_the_host(repo, url, files, host):
    repo.write(dict.fromkeys(files, ""))
    if url:
        repo.git("remote", "add", "origin", url)
    assert repo.plan().host == host
    assert ("Commands for your CI" in repo.init("--dry-run").text) == (host is None)


def test_the_main_branch(repo):
    repo.git("switch", "-qc", "work")
    assert repository.main_branch(repo.path) == "work"
    repo.git("commit", "-q", "--allow-empty", "-m", "Start")
    repo.git("branch", "master")
    assert repository.main_branch(repo.path) == "master"
    repo.git("remote", "add", "origin", "https://host.invalid/a")
    repo.git("symbolic-ref", "refs/remotes/origin/HEAD", "refs/remotes/origin/release/2")
    assert repository.main_branch(repo.path) == "release/2"


@pytest.mark.parametrize("files", [{}, {"requirements.txt": "torch"}, {"pyproject.toml": PACKAGE, "uv.lock": ""}])
def test_the_user_is_asked_how_the_project_is_installed_until_that_is_filled_in(repo, files):
    repo.write(files)
    assert repo.installs() == [INSTALL_PLUGIN]
    assert f"In {WORKFLOW}, replace the command marked FILL IN" in repo.init().text
    repo.write({WORKFLOW: repo.contents()[WORKFLOW].decode().replace(init.FILL_IN, "pip install -e .")})
    assert "FILL IN" not in repo.init().text


def from_git(url, **more):
    return FROM_GIT | {"url": url} | more


@pytest.mark.parametrize(
    ("origin", "action"),
    [
        (from_git("https://github.com/owner/pytest-compiletime"), f"owner/pytest-compiletime@{COMMIT}"),
        (from_git("https://me:pw@github.com/owner/a.b.git"), f"owner/a.b@{COMMIT}"),
        (from_git("ssh://git@github.com/owner/a.git"), f"owner/a@{COMMIT}"),
        ({"url": "https://github.com/owner/a/archive/refs/tags/v1.2.tar.gz"}, "owner/a@v1.2"),
        ({"url": "https://github.com/owner/a/releases/download/v1.2/a.whl"}, "owner/a@v1.2"),
        (from_git("https://github.com/owner/a", subdirectory="plugin"), None),
        (from_git("https://github.com.host.invalid/owner/a"), None),
    ],
)
def test_the_action_is_used_if_the_plugin_came_from_github(repo, origin, action):
    repo.installed_from(origin)
    repo.init("--", "-k", "a or b")
    check_with_actionlint(repo.path / WORKFLOW)
    workflow = load(repo.path / WORKFLOW)
    [gate] = [step for step in workflow["jobs"]["gate"]["steps"] if step.get("name") == "Gate"]
    assert gate.get("uses") == action
    assert ("pull-requests" in workflow["permissions"]) == (action is not None)
    if action is not None:
        assert gate["with"] == {"baseline": "compiletime.json", "args": "-k 'a or b'"}
        assert repo.installs() == []


def test_gitlab_installs_a_plugin_from_github_with_pip(repo):
    repo.installed_from(from_git("https://github.com/owner/a"))
    repo.write({".gitlab-ci.yml": ""})
    assert repo.installs() == [f"pip install 'pytest-compiletime[report] @ git+https://github.com/owner/a@{COMMIT}'"]


def test_the_action_gets_a_name_for_each_path(repo):
    repo.installed_from(from_git("https://github.com/owner/a"))
    repo.write({"lib.py": "from numba import cuda, njit\nON_GPU = cuda.is_available()"})
    repo.init()
    cpu, gpu = (step["with"] for step in load(repo.path / WORKFLOW)["jobs"]["gate"]["steps"][-2:])
    assert cpu == {"baseline": "compiletime.json", "name": "CPU path"}
    assert gpu == {"baseline": "compiletime.json", "name": "GPU path", "args": "--compile-timing-dry-run"}


@pytest.mark.parametrize(
    ("files", "extra"),
    [
        ({"a/b.py": "from numba import njit, cuda"}, "cuda13"),
        ({"a.py": "import numba\n@numba.cuda.jit\ndef f(): pass"}, "cuda13"),
        ({"a.py": "def f():\n    import cupy as cp"}, "cupy-cuda13"),
        ({"a.py": "import cupy, numba.cuda"}, "cuda13"),
        ({"a.py": "import cupy, numba"}, "cupy-cuda13"),
        ({"a.py": "import triton.language as tl"}, ""),
        ({"a.py": "import numba, torch  # import cupy\nfrom . import warp\nimport warped"}, None),
        ({"env/pyvenv.cfg": "", "env/a.py": "import cupy", ".a/a.py": "import cupy", "b.py": "import cupy ("}, None),
        ({"vendor/a/pytest_compiletime.pth": "", "vendor/a/b/c.py": "import cupy"}, None),
    ],
)
def test_a_gpu_compiler_makes_the_gate_a_dry_run(repo, files, extra):
    repo.write(files)
    plan = repo.plan()
    assert ("compile_timing_dry_run = true" in plan.changes[0].new_text) == (extra is not None)
    assert re.findall(r"\S*cuda13", notes(plan)) == ([extra] if extra else [])
    assert repo.installs() == [INSTALL_PLUGIN]


INSTALLED = {"jax": "0.10.2", "jax-cuda13-plugin": "0.10.2", "jaxlib": "0.10.2", "llvmlite": "0.50.0"}
INSTALLED |= {"numba": "0.68.1", "torch": "2.13.0+cpu", "triton": "3.9.0", "triton-kernels": "1.0.0"}


@pytest.mark.parametrize(
    ("files", "pinned"),
    [
        ({"a.py": "import numba"}, "llvmlite==0.50.0 numba==0.68.1"),
        ({"a.py": "import jax, torch, triton"}, "jax==0.10.2 jaxlib==0.10.2 torch==2.13.0+cpu triton==3.9.0"),
        ({"a.py": "import numpy"}, ""),
    ],
)
def test_the_user_is_told_which_compilers_to_install(repo, files, pinned):
    repo.has_installed(INSTALLED)
    repo.write(files)
    assert " ".join(word for word in repo.init().text.split() if "==" in word) == pinned
    assert b"==" not in repo.contents()[WORKFLOW]


def test_the_pins_are_those_of_a_baseline_that_exists(repo):
    repo.write({"a.py": "import numba", "compiletime.json": BASELINE.read_bytes()})
    saved = {each.info.environment.versions["numba"] for each in baseline_files.read(BASELINE).values()}
    repo.has_installed({"numba": "99.0"})
    [pin] = [word for word in repo.init().text.split() if word.startswith("numba==")]
    assert pin.removeprefix("numba==") in saved


def test_the_plugin_from_a_url_is_pinned_and_loses_its_credentials(repo):
    repo.installed_from({"url": "https://me:pw@host.invalid/a.whl?t=pw", "archive_info": {"hashes": {"sha256": "1"}}})
    assert repo.installs() == ["pip install 'pytest-compiletime[report] @ https://host.invalid/a.whl#sha256=1'"]


@pytest.mark.parametrize(
    ("tags", "suits"),
    [
        ("cp312-cp312-manylinux2014_x86_64.manylinux_2_17_x86_64", True),
        ("cp312-cp312-macosx_11_0_x86_64", False),
        ("cp311-cp311-linux_x86_64", False),
    ],
)
def test_the_plugin_from_a_wheel_file_is_copied_into_the_project(repo, tmp_path, tags, suits):
    wheel = tmp_path / "my files" / f"pytest_compiletime-1.0-{tags}.whl"
    wheel.parent.mkdir()
    wheel.write_bytes(b"\xffwheel")
    repo.installed_from({"url": wheel.as_uri(), "archive_info": {}})
    repo.write({".gitignore": "*.whl\n"})
    done = repo.init()
    assert repo.contents()[f".vendor/{wheel.name}"] == b"\xffwheel"
    assert repo.installs() == FROM_WHEEL_FOLDER
    assert ("Put a wheel for Linux" in done.text) == (not suits)
    assert f"git add --force pytest.ini {WORKFLOW} .vendor/{wheel.name} compiletime.json" in done.text
    assert repo.plan().changes == []


def test_the_plugin_from_a_checkout(repo, tmp_path):
    repo.write({"third party/plugin/setup.py": ""})
    repo.installed_from({"url": (repo.path / "third party/plugin").as_uri(), "dir_info": {}})
    assert repo.installs() == ["pip install './third party/plugin[report]'"]

    clone = Repository(tmp_path.resolve(), None)
    clone.git("init", "-q")
    clone.git("commit", "-q", "--allow-empty", "-m", "Start")
    clone.git("remote", "add", "origin", "https://me:pw@host.invalid/plugin.git")
    repo.installed_from({"url": clone.path.as_uri(), "dir_info": {}})
    assert repo.installs() == FROM_WHEEL_FOLDER
    assert commands(repo.plan(), "Build") == [["pip", "wheel", "--no-deps", "--wheel-dir", ".vendor", str(clone.path)]]

    clone.git("update-ref", "refs/remotes/origin/main", "HEAD")  # as after a push
    assert repo.installs() == [INSTALL_PLUGIN.replace(COMMIT, clone.git("rev-parse", "HEAD"))]


def test_a_plugin_of_unknown_origin_is_never_asked_of_an_index(repo):
    repo.installed_from({})
    assert repo.installs() == FROM_WHEEL_FOLDER
    assert "Put a wheel for Linux" in notes(repo.plan())


@pytest.mark.parametrize("text", [None, "# Nothing yet", "stages: [check]\n"])
def test_the_first_job_on_gitlab_makes_a_branch_pipeline(repo, text):
    if text is not None:
        repo.write({".gitlab-ci.yml": text})
    repo.init("--host=gitlab")
    config = load(repo.path / ".gitlab-ci.yml")
    assert list(gitlab_pipeline(config, gitlab_variables("branch"))) == ["compile-time"]
    assert gitlab_pipeline(config, gitlab_variables("merge request")) == {}


@pytest.mark.parametrize(
    "text",
    [
        "own:\r\n  script: !reference [.a, script]  # GitLab's own tag",
        "spec:\n  inputs: {}\n---\ninclude: other.yml\n",
        "\ufeffown:\n  script: |\n    make\n\n",
    ],
)
def test_the_job_is_added_at_the_end_of_a_gitlab_file(repo, text):
    repo.write({".gitlab-ci.yml": text})
    repo.init()
    written = repo.contents()[".gitlab-ci.yml"].decode()
    assert written.startswith(text)
    assert "compile-time:" in written.splitlines()
    assert "  stage: .post" in written
    assert written.count("\r\n") == (written.count("\n") if "\r" in text else 0)


def test_each_project_of_a_monorepo_gets_its_own_job(repo, monkeypatch):
    for folder in ("libs/a", "libs/b", "."):
        repo.write({f"{folder}/pyproject.toml": PACKAGE, f"{folder}/tests/requirements.txt": ""})
        monkeypatch.chdir(repo.path / folder / "tests")
        assert "cd .." in repo.init("--host=github").text
        repo.init("--host=gitlab")
    assert list(load(repo.path / ".gitlab-ci.yml")) == ["compile-time-libs-a", "compile-time-libs-b", "compile-time"]
    workflows = [load(path) for path in sorted(repo.path.glob(".github/workflows/*"))]
    assert [each["name"] for each in workflows] == ["Compile time of libs/a", "Compile time of libs/b", "Compile time"]
    assert workflows[1]["jobs"]["gate"]["defaults"] == {"run": {"working-directory": "libs/b"}}
    assert workflows[1]["jobs"]["gate"]["steps"][-1]["with"]["path"] == "libs/b/.compiletime/"


@pytest.mark.parametrize(("branch", "pattern"), [("on", "on"), ("1.10", "1.10"), ("!c++/'#é", r"\!c\+\+/'#é")])
def test_a_branchs_name_stays_text(repo, branch, pattern):
    repo.git("switch", "-qc", branch)
    repo.init()
    assert load(repo.path / WORKFLOW)[True]["push"] == {"branches": [pattern]}
    check_with_actionlint(repo.path / WORKFLOW)


BAD_INPUT = {
    "TOML": ({"pyproject.toml": "[project"}, [], "pyproject.toml is not valid TOML"),
    "ini": ({"tox.ini": "[pytest]\nwords\n"}, [], "tox.ini:2: unexpected line"),
    "UTF-16": ({"pytest.ini": "[pytest]".encode("utf-16")}, [], "save it as UTF-8"),
    "no table": ({"pyproject.toml": "tool = 1"}, [], "tool must be a table"),
    "both tables": ({"pyproject.toml": "[tool.pytest]\na = 1\n[tool.pytest.ini_options]\nb = 1"}, [], "keep one"),
    "a comment": ({"tox.ini": "[pytest]\ncompile_timing_baseline = a.json # ours"}, [], "a line of its own"),
    "addopts": ({"pytest.ini": "[pytest]\naddopts = -k 'a"}, [], "correct its quotes"),
    "YAML": ({".gitlab-ci.yml": "a: ["}, [], ".gitlab-ci.yml is not valid YAML"),
    "a list": ({".gitlab-ci.yml": "- a"}, [], "must map the names of jobs"),
    "a closed document": ({".gitlab-ci.yml": "a: {}\n...\n"}, [], "cannot add a job at the end"),
    "a file for a folder": ({".github": ""}, [], ".github is not a folder"),
    "a folder for a file": ({"pytest.ini/a": ""}, [], "cannot read"),
    "an expression": ({}, ["--", "-k", "${{ github.token }}"], "change that name or argument"),
    "a line break": ({}, ["--", "-k", "a\nb"], "change that name or argument"),
    "our own flag": ({}, ["--", "--compile-timing-save=a.json"], "init adds the flags"),
    "no such settings": ({}, ["--", "-c", "a.ini"], "there is no file"),
    "a host": ({}, ["--host=other"], "is not one of"),
    "no dashes": ({}, ["tests"], "pytest's arguments go after --"),
}


@pytest.mark.parametrize(("files", "args", "said"), BAD_INPUT.values(), ids=BAD_INPUT)
def test_bad_input_is_refused_before_anything_is_written(repo, files, args, said):
    repo.write(files)
    before = repo.contents()
    done = cli("init", *args)
    assert done.ret == 2
    assert said in done.text
    assert repo.contents() == before


@pytest.mark.parametrize(("check", "gates"), [("cuda.is_available()", 2), ("True", 1)])
def test_a_project_with_a_cpu_path_and_a_gpu_path_gets_a_gate_for_each(repo, check, gates):
    repo.write({"lib.py": f"from numba import cuda, njit\nON_GPU = {check}"})
    done = repo.init()
    steps = [
        step["run"] for step in load(repo.path / WORKFLOW)["jobs"]["gate"]["steps"] if "pytest " in step.get("run", "")
    ]
    assert ["--compile-timing-dry-run" in step for step in steps] == [False, True][:gates]
    assert ("compile_timing_dry_run" in (repo.path / "pytest.ini").read_text()) == (gates == 1)
    assert done.text.count("pytest --compile-timing-save=compiletime.json") == gates
