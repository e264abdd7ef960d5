"""Runs the recipes' own commands. Each job gets a new clone, and only what its recipe carries over."""

import itertools
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest
import yaml
from programs import cli

ROOT = Path(__file__).parents[2]
SYSTEMS = ("github", "gitlab")
RECIPES = sorted(ROOT.glob("recipes/*/*.yml"))
INSTALL = "pip install -r requirements.txt"
IN_CI = bool(os.environ.get("CI"))

SCENE = "def build():\n    return sum(len(str(i)) for i in range({}))\n"
SCENE_TESTS = """
import lib

def test_small(compile_timer):
    with compile_timer.build("small"):
        str(lib)

def test_scene(compile_timer):
    with compile_timer.build("scene"):
        lib.build()
"""
KERNEL_TESTS = """
def test_nothing():
    pass

def test_scene():
    import lib
    lib.scene.compile("void(float32[::1])")
"""


def kernels(decorator):
    """A small kernel, and the same after an edit."""
    bodies = ("".join(f"    a[{i}] += a[{i + 1}]\n" for i in range(lines)) for lines in (1, 20))
    return [f"from numba import {decorator.split('.')[0]}\n\n@{decorator}\ndef scene(a):\n{body}" for body in bodies]


def load(path):
    return yaml.safe_load(path.read_text(encoding="utf-8"))


class Job(NamedTuple):
    commands: list  # of (line, variables)
    depth: int
    restores: list  # paths, from the cache
    saves: list
    downloads: bool
    uploads: list  # paths that are kept on failure too


def github_jobs(recipe, event, base):
    if event not in recipe[True]:  # YAML reads the key `on` as true
        return
    applies = {None: True, "${{ !cancelled() }}": True}
    applies |= {f"github.event_name == '{each}'": each == event for each in ("push", "pull_request")}
    for job in recipe["jobs"].values():
        steps = [step for step in job["steps"] if applies[step.get("if")]]
        used = {step["uses"].split("@")[0].removeprefix("actions/"): step for step in steps if "uses" in step}
        paths = {name: [step["with"].get("path")] for name, step in used.items()}
        upload = used["upload-artifact"]
        kept = upload.get("if") == "${{ !cancelled() }}" and upload["with"].get("include-hidden-files")
        for shard in job.get("strategy", {}).get("matrix", {}).get("shard", [None]):
            values = {"${{ matrix.shard }}": str(shard)}
            commands = []
            for step in steps:
                variables = {name: values[value] for name, value in step.get("env", {}).items()}
                commands += [(line, variables) for line in step.get("run", "").splitlines()]
            yield Job(
                commands,
                used["checkout"]["with"].get("fetch-depth", 1),
                paths.get("cache/restore", []),
                paths.get("cache/save", []),
                "download-artifact" in used,
                paths["upload-artifact"] if kept else [],
            )


def gitlab_jobs(recipe, event, base):
    rule = {
        "push": "$CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH",
        "pull_request": '$CI_PIPELINE_SOURCE == "merge_request_event"',
    }[event]
    for job in recipe.values():
        if rule not in [each["if"] for each in job["rules"]]:
            continue
        cache, total = job.get("cache", {}), job.get("parallel", 1)
        for index in range(1, total + 1):
            variables = {"CI_NODE_INDEX": str(index), "CI_NODE_TOTAL": str(total)}
            if event == "pull_request":
                variables["CI_MERGE_REQUEST_DIFF_BASE_SHA"] = base
            yield Job(
                [(line, variables) for line in job["before_script"] + job["script"]],
                int(job.get("variables", {}).get("GIT_DEPTH", 1)),
                cache.get("paths", []),
                cache["paths"] if cache.get("policy") == "pull-push" else [],
                "needs" in job,
                job["artifacts"]["paths"] if job["artifacts"].get("when") == "always" else [],
            )


def carry(paths, source, target):
    for path in paths:
        if (source / path).is_dir():
            shutil.copytree(source / path, target / path, dirs_exist_ok=True)
        elif (source / path).exists():
            (target / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source / path, target / path)


def words_of(line, folder, variables):
    """Return the words of one command, as the runner's shell would expand them."""
    script = f"printf '%s\\0' {line}"
    printed = subprocess.check_output(["bash", "-ec", script], cwd=folder, env=os.environ | variables, text=True)
    return printed.split("\0")[:-1]


class Outcome(NamedTuple):
    codes: list
    text: str
    artifacts: Path


class Service:
    """As much of GitHub or GitLab as the recipes use."""

    def __init__(self, project, system, folder):
        self.project, self.system, self.folder = project, system, folder
        self.numbers = itertools.count()
        (project.path / "tests").mkdir()
        # With no re-measuring, noise can make a run inconclusive but cannot fail it.
        project.write_ini("[pytest]\npythonpath = .\ncompile_timing_confirm = 0")
        project.git("init", "-q", "-b", "main")

    def start(self, lib, tests, *save):
        self.project.write(**{"lib": lib, "tests/test_lib": tests})
        if save:
            assert self.project.pytest(*save).ret == 0
        self.project.git("add", "lib.py", "tests", "tox.ini", *["compiletime.json"] * bool(save))
        self.project.git("commit", "-qm", "Start")

    def propose(self, recipe, lib):
        git = self.project.git
        git("checkout", "-qB", "change", "main")
        self.project.write(lib=lib)
        git("commit", "-qam", "Change", "--allow-empty")
        if self.system == "github":  # it tests the merge
            git("checkout", "-qB", "merged", "main")
            git("merge", "-q", "--no-ff", "-m", "Merge", "change")
        return self.run(recipe, "pull_request")

    def run(self, recipe, event):
        git, artifacts = self.project.git, self.folder / f"artifacts-{next(self.numbers)}"
        jobs = {"github": github_jobs, "gitlab": gitlab_jobs}[self.system]
        codes, text = [], ""
        for job in jobs(load(ROOT / "recipes" / self.system / f"{recipe}.yml"), event, git("rev-parse", "main")):
            clone = self.folder / f"job-{next(self.numbers)}"
            git("clone", "-q", *[f"--depth={job.depth}"] * bool(job.depth), self.project.path.as_uri(), str(clone))
            git("-C", str(clone), "checkout", "-q", "--detach")
            carry(job.restores, self.folder / "cache", clone)
            carry(["."] * job.downloads, artifacts, clone)
            assert job.commands[0][0] == INSTALL
            for line, variables in job.commands[1:]:
                variables = variables | {"GITHUB_ACTIONS": str(self.system == "github").lower()}
                done = self.project.command(words_of(line, clone, variables), clone, **variables)
                text += done.stdout + done.stderr
                if done.ret:
                    break
            else:
                carry(job.saves, clone, self.folder / "cache")
            codes.append(done.ret)
            carry(job.uploads, clone, artifacts)
        return Outcome(codes, " ".join(text.split()), artifacts / ".compiletime")

    def check_gate(self, recipe, same, slower, codes=(1,)):
        passed = self.propose(recipe, same)
        assert passed.codes == [0] * len(codes), passed.text
        self.check_failure(recipe, slower, codes)

    def check_failure(self, recipe, slower, codes=(1,)):
        failed = self.propose(recipe, slower)
        assert failed.codes == list(codes), failed.text
        assert ("::error " in failed.text) == (self.system == "github")
        for report in ("report.md", "report.html"):
            assert "scene" in (failed.artifacts / report).read_text(encoding="utf-8")
        stored = cli("export", "--db", failed.artifacts / "timings.db").stdout
        assert re.search(r'"status": "regressed", "basis": "work"', stored), stored


@pytest.fixture(params=SYSTEMS)
def service(request, project, tmp_path_factory):
    return Service(project, request.param, tmp_path_factory.mktemp("service"))


# The small one is far below the least change that the gate acts on, and the large one far above it.
SMALL, LARGE = SCENE.format(5_000), SCENE.format(1_000_000)
SAVE = "--compile-timing-save=compiletime.json"


def test_committed_baseline(service):
    service.start(SMALL, SCENE_TESTS, SAVE)
    service.check_gate("committed-baseline", SMALL, LARGE)


def test_main_branch_baseline(service):
    service.start(SMALL, SCENE_TESTS)
    early = service.propose("main-branch-baseline", LARGE)
    assert early.codes == [0]
    assert "no clean, complete run is stored" in early.text
    service.project.git("checkout", "-q", "main")
    assert service.run("main-branch-baseline", "push").codes == [0]
    cache = service.folder / "cache" / ".compiletime" / "timings.db"
    recorded = cache.read_bytes()
    service.check_gate("main-branch-baseline", SMALL, LARGE)
    assert cache.read_bytes() == recorded


def test_ab(service):
    service.start(SMALL, SCENE_TESTS)
    service.check_failure("ab", LARGE)  # its one command is seen to pass in test_remeasuring.py


def test_shards(service, monkeypatch):
    small, large = kernels("njit")  # more work in a shard's build would need re-measuring, which is off
    service.start(small, KERNEL_TESTS, SAVE)
    monkeypatch.setenv("PYTEST_PLUGINS", "pytest_split.plugin", prepend=",")
    service.check_gate("shards", small, large, codes=(0, 0, 1))


def test_gpu_on_cpu(service):
    small, large = kernels("cuda.jit")
    service.start(small, KERNEL_TESTS, SAVE, "--compile-timing-arch=sm_90")
    service.check_gate("gpu-on-cpu", small, large)


def scripts_of(system, recipe):
    """Return the shell script of each job, without its installing."""
    jobs = load(ROOT / "recipes" / system / f"{recipe}.yml")
    if system == "gitlab":
        return ["\n".join(job["script"]) for job in jobs.values()]
    steps = [[step.get("run", "") for step in job["steps"]] for job in jobs["jobs"].values()]
    return ["\n".join(line for line in job if line != INSTALL) for job in steps]


def test_refresh_baseline(service, tmp_path):
    project, remote = service.project, tmp_path / "host" / "project.git"
    (tmp_path / "gh").write_text(f'#!/bin/sh\necho "$@" >> {tmp_path}/gh.log\n')
    (tmp_path / "gh").chmod(0o755)
    variables = {
        "PATH": os.pathsep.join([str(tmp_path), os.path.dirname(sys.executable), os.environ["PATH"]]),
        "CI_DEFAULT_BRANCH": "main",
        "BASELINE_TOKEN": "x",
        "CI_SERVER_FQDN": "host.invalid",
        "CI_PROJECT_PATH": "project",
        "GIT_CONFIG_COUNT": "1",
        "GIT_CONFIG_VALUE_0": "https://oauth2:x@host.invalid/",
        "GIT_CONFIG_KEY_0": f"url.{remote.parent.as_uri()}/.insteadOf",
    }

    def scheduled_run():
        project.git("push", "-q", str(remote), "main")
        clones = [service.folder / f"job-{next(service.numbers)}" for _ in range(2)]
        for clone, script in zip(clones, scripts_of(service.system, "refresh-baseline"), strict=True):
            project.git("clone", "-q", str(remote), str(clone))
            carry(["refresh.patch"] * (clone != clones[0]), clones[0], clone)
            subprocess.run(["bash", "-ec", script], cwd=clone, env=os.environ | variables, check=True)
        return project.git("-C", str(remote), "branch", "--format=%(refname:short)").split()

    service.start(LARGE, SCENE_TESTS, SAVE)
    project.git("init", "-q", "--bare", "-b", "main", str(remote))
    project.git("-C", str(remote), "config", "receive.advertisePushOptions", "true")
    assert scheduled_run() == ["main"]
    project.write(lib=SMALL)
    project.git("commit", "-qam", "A gain")
    assert scheduled_run() == ["main", "refresh-compile-time-baseline"]
    if service.system == "github":
        assert "pr create --base main" in (tmp_path / "gh.log").read_text()
    project.git("pull", "-q", "--ff-only", str(remote), "refresh-compile-time-baseline")
    assert "refreshed from the main branch" in (project.path / "compiletime.json").read_text(encoding="utf-8")
    service.check_failure("committed-baseline", LARGE)


@pytest.mark.parametrize("path", RECIPES, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_every_recipe_is_tested_and_documented(path):
    assert f"test_{path.stem.replace('-', '_')}" in globals()
    assert f"(../{path.relative_to(ROOT).as_posix()})" in (ROOT / "docs" / "ci.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("path", sorted(ROOT.glob("recipes/github/*.yml")), ids=lambda path: path.name)
def test_workflows_run_tests_with_read_access_only_and_put_no_expression_into_a_shell(path):
    recipe = load(path)
    assert recipe["permissions"] == {"contents": "read"}
    for job in recipe["jobs"].values():
        commands = " ".join(step.get("run", "") for step in job["steps"])
        assert "${{" not in commands
        if "permissions" in job:
            assert set(recipe[True]) <= {"schedule", "workflow_dispatch"}
            assert not re.search(r"\b(pip|pytest|python|compiletime) ", commands)
        else:
            assert set(recipe[True]) <= {"push", "pull_request", "schedule", "workflow_dispatch"}
            assert job["steps"][0]["with"]["persist-credentials"] is False


def test_actionlint_accepts_the_workflows():
    if shutil.which("actionlint") is None:
        (pytest.fail if IN_CI else pytest.skip)("needs actionlint on PATH")
    done = subprocess.run(["actionlint", *ROOT.glob("recipes/github/*.yml")], capture_output=True, text=True)
    assert done.returncode == 0
    assert done.stdout + done.stderr == ""
