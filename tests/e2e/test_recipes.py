"""Runs the recipes' own commands. Each job gets a new clone, and only what its recipe carries over."""

import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
from ci_hosts import (
    Runner,
    carry,
    check_with_actionlint,
    github_jobs,
    gitlab_jobs,
    gitlab_pipeline,
    gitlab_variables,
    load,
)
from programs import Result, cli

ROOT = Path(__file__).parents[2]
SYSTEMS = ("github", "gitlab")
RECIPES = sorted(ROOT.glob("recipes/*/*.yml"))
INSTALL = "pip install -r requirements.txt"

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


class Service(Runner):
    """A project on GitHub or GitLab that uses the recipes."""

    def __init__(self, project, system, folder):
        super().__init__(project, folder)
        self.system = system
        (project.path / "tests").mkdir()
        # With no re-measuring, noise cannot make a regression.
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
        config = load(ROOT / "recipes" / self.system / f"{recipe}.yml")
        if self.system == "github":
            jobs = github_jobs(config, event)
        else:
            kind = {"push": "default branch", "pull_request": "merge request"}[event]
            jobs = gitlab_jobs(config, gitlab_variables(kind, merge_base=self.project.git("rev-parse", "main")))
        outcome = self.run_jobs(jobs)
        assert outcome.installs == [INSTALL.split()[1:]] * len(outcome.codes)
        return outcome._replace(artifacts=outcome.artifacts / ".compiletime")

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
    service.check_failure("main-branch-baseline", LARGE)  # before any run of main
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
    launching = KERNEL_TESTS.replace('.compile("void(float32[::1])")', '[1, 1](lib.cuda.device_array(30, "float32"))')
    service.start(small, launching, SAVE, "--compile-timing-dry-run")
    service.check_gate("gpu-on-cpu", small, large)


def test_kept_kernels(service):
    small, large = kernels("njit")
    service.start(small, KERNEL_TESTS)
    assert "0 hits, and 1 miss" in service.run("kept-kernels", "push").text
    assert "and 0 misses" in service.propose("kept-kernels", small).text
    assert "lib.scene: an edit" in service.propose("kept-kernels", large).text


def test_precompile(service):
    # With no GPU, the second job can compile for a stand-in, though it cannot launch.
    service.project.write_ini("[pytest]\npythonpath = .\ncompile_timing_arch = sm_90")
    service.start(kernels("cuda.jit")[0], KERNEL_TESTS)
    outcome = service.run("precompile", "push")
    assert outcome.codes == [0, 0], outcome.text
    assert re.search(r"Precompiled: 1 hit.* and 0 misses", outcome.text)


SHARING = """
import cupy

def scene():
    kernel = cupy.RawKernel('extern "C" __global__ void scene(float *x) {{ x[0] = 1; }}', "scene")
    kernel.max_dynamic_shared_size_bytes = {0}
    kernel((1,), (1,), (cupy.zeros(1, "float32"),), shared_mem={0})
"""


def test_architectures(service):
    project = service.project
    tests = "import lib\n\ndef test_scene():\n    lib.scene()\n"
    project.write(**{"lib": SHARING.format(90_000), "tests/test_lib": tests})
    for arch in ("sm_86", "sm_120"):
        assert project.pytest(SAVE, "--compile-timing-dry-run", f"--compile-timing-arch={arch}").ret == 0
    service.start(SHARING.format(90_000), tests, SAVE, "--compile-timing-dry-run")
    too_large = service.propose("architectures", SHARING.format(200_000))
    assert too_large.codes == [1, 0, 1], too_large.text
    assert "CUDA_ERROR_INVALID_VALUE" in too_large.text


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
    test = f"test_{path.stem.replace('-', '_')}"
    assert test in globals() or Path(__file__).with_name(f"{test}_recipe.py").exists()
    assert f"(../{path.relative_to(ROOT).as_posix()})" in (ROOT / "docs" / "ci.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("path", sorted(ROOT.glob("recipes/github/*.yml")), ids=lambda path: path.name)
def test_workflows_run_tests_with_read_access_only_and_put_no_expression_into_a_shell(path):
    recipe = load(path)
    assert recipe["permissions"] == {"contents": "read"}
    for job in recipe["jobs"].values():
        commands = " ".join(step.get("run", "") for step in job["steps"])
        assert "${{" not in commands
        if "permissions" in job:
            assert set(recipe[True]) <= {"schedule", "workflow_dispatch", "workflow_run"}
            assert not re.search(r"\b(pip|pytest|python|compiletime) ", commands)
            for step in job["steps"]:
                if "checkout" in step.get("uses", ""):
                    assert "workflow_run" not in recipe[True]
        else:
            assert set(recipe[True]) <= {"push", "pull_request", "schedule", "workflow_dispatch"}
            assert job["steps"][0]["with"]["persist-credentials"] is False


def test_the_recipes_that_share_their_text_with_init_or_the_action_are_up_to_date():
    texts = dict(runpy.run_path(ROOT / "scripts" / "write_recipes.py")["texts"]())
    assert texts
    assert {path: path.read_text(encoding="utf-8") for path in texts} == texts, "run scripts/write_recipes.py"


def test_actionlint_accepts_the_workflows():
    check_with_actionlint(*ROOT.glob("recipes/github/*.yml"))


MERGE_REQUESTS = {"if": '$CI_PIPELINE_SOURCE == "merge_request_event"'}
DEFAULT_BRANCH = {"if": "$CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH"}
GITLAB_PROJECTS = {
    "branch pipelines": {"own": {}},
    "no stage called test": {"stages": ["check"], "own": {"stage": "check"}},
    "merge request pipelines by workflow": {"workflow": {"rules": [MERGE_REQUESTS, DEFAULT_BRANCH]}, "own": {}},
    "merge request pipelines by job": {"own": {"rules": [MERGE_REQUESTS, DEFAULT_BRANCH]}},
    "both": {"own": {}, "lint": {"rules": [MERGE_REQUESTS]}},
}
CHANGES = ("branch", "merge request", "merged results")
PIPELINES = (*CHANGES, "default branch", "tag", "schedule", "schedule of a branch")


@pytest.mark.parametrize("own", GITLAB_PROJECTS.values(), ids=GITLAB_PROJECTS)
@pytest.mark.parametrize("path", sorted(ROOT.glob("recipes/gitlab/*.yml")), ids=lambda path: path.name)
def test_a_gitlab_recipe_joins_the_projects_pipelines_and_makes_none(path, own):
    recipe = load(path)
    for kind in PIPELINES:
        before = gitlab_pipeline(own, gitlab_variables(kind))
        after = gitlab_pipeline(own | recipe, gitlab_variables(kind))
        assert bool(after) == bool(before), kind
        assert set(after) - set(recipe) == set(before), kind
        if before and path.stem == "refresh-baseline":
            assert ("propose-baseline" in after) == (kind == "schedule"), kind
        elif before and kind in CHANGES and path.stem in ("kept-kernels", "precompile"):
            assert set(recipe) <= set(after), kind
        elif before and kind in CHANGES:
            assert "compile-time" in after, kind


@pytest.mark.parametrize("kind", CHANGES)
@pytest.mark.parametrize("recipe", ["ab", "main-branch-baseline"])
def test_the_base_on_gitlab_is_the_commit_that_the_pipeline_builds_on(project, tmp_path, monkeypatch, recipe, kind):
    git = project.git
    git("init", "-q", "-b", "main")
    git("commit", "-q", "--allow-empty", "-m", "Where the branch leaves")
    merge_base = git("rev-parse", "HEAD")
    git("commit", "-q", "--allow-empty", "-m", "Someone else's change")
    tip = git("rev-parse", "HEAD")
    git("checkout", "-qb", "change", merge_base)
    git("commit", "-q", "--allow-empty", "-m", "Change")
    if kind == "merged results":
        git("checkout", "-qb", "merged", "main")
        git("merge", "-q", "--no-ff", "-m", "Merge", "change")

    def print_the_command(words, folder, **variables):
        return Result(0, " ".join(words), "")

    monkeypatch.setattr(project, "command", print_the_command)
    config = load(ROOT / "recipes" / "gitlab" / f"{recipe}.yml")
    outcome = Runner(project, tmp_path).run_jobs(gitlab_jobs(config, gitlab_variables(kind, merge_base, tip)))
    assert outcome.codes == [0], outcome.text
    assert re.findall(r"(?:--base |git:)(\w*)", outcome.text) == [tip if kind == "merged results" else merge_base]


def test_a_checkout_of_the_plugin_inside_a_project_is_not_collected(project):
    checkout = project.path / "vendor" / "any-name"
    (checkout / "tests").mkdir(parents=True)
    for name in ("setup.py", "pytest_compiletime.pth", "tests/conftest.py", "tests/test_docs.py"):
        (checkout / name).write_bytes((ROOT / name).read_bytes())
    project.write(**{"test_own": "def test_own(): pass", "vendor/test_other": "def test_other(): pass"})
    result = project.pytest()
    assert result.ret == 0
    result.assert_outcomes(passed=2)
