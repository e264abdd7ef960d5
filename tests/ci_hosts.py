"""Imitates as much of GitHub Actions and GitLab CI as the recipes, the action and `compiletime init` use."""

import itertools
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import pytest
import yaml

ROOT = Path(__file__).resolve().parent.parent
IN_CI = bool(os.environ.get("CI"))
# Each of these programs asks the test to run it, since the test can start Python far faster than a shell can.
STAND_INS = """
exec 3>&1 4<&0 1>&2 </dev/null
hand_over() { printf '%s\\0' "$PWD" "$@" >&3; echo >&3; read -r status <&4; return "$status"; }
pytest() { hand_over pytest "$@"; }
compiletime() { hand_over compiletime "$@"; }
pip() { hand_over pip "$@"; }
"""


def load(path):
    return yaml.safe_load(path.read_text(encoding="utf-8"))


def need(program):
    if shutil.which(program) is None:
        (pytest.fail if IN_CI else pytest.skip)(f"needs {program} on PATH")


def check_with_actionlint(*paths):
    need("actionlint")
    done = subprocess.run(["actionlint", *paths], capture_output=True, text=True)
    assert done.stdout + done.stderr == ""
    assert done.returncode == 0


class ShellResult(NamedTuple):
    code: int
    text: str
    installs: list  # the arguments of each call of pip, which is not run


def run_shell(project, script, folder, variables):
    """Run a script in bash, which stops at the first command that fails."""
    text, installs = "", []
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "encoding": "utf-8"}
    with tempfile.TemporaryFile() as output:
        command = ["bash", "-ec", STAND_INS + script]
        with subprocess.Popen(command, cwd=folder, env=os.environ | variables, stderr=output, **pipes) as shell:
            for request in shell.stdout:
                where, *words = request.split("\0")[:-1]
                status = 0
                if words[0] == "pip":
                    installs.append(words[1:])
                else:
                    done = project.command(words, Path(where), **variables)
                    text += done.stdout + done.stderr
                    status = done.ret
                print(status, file=shell.stdin, flush=True)
        output.seek(0)
        return ShellResult(shell.returncode, text + output.read().decode(), installs)


def write_program(path, script):
    path.write_text(f"#!/bin/bash\n{script}\n")
    path.chmod(0o755)


class FakeGitHub:
    """A repository's pull requests, comments and artifacts. Its scripts find the stand-in for `gh` on their PATH."""

    def __init__(self, folder):
        need("jq")
        self.folder, self.programs, self.artifacts = folder, folder / "bin", folder / "artifacts"
        self.pulls, self.comments = [], []
        self.can_write = True
        self.user = None  # the person whose token it is, if it is not the job's own
        self.programs.mkdir(parents=True)
        gh = shlex.join([sys.executable, "-IS", str(ROOT / "tests" / "fake_gh.py")])
        write_program(self.programs / "gh", f'exec {gh} "$@"')

    def run_step(self, step, context, workspace, variables):
        """Run a step's script as `shell: bash` does, with its expressions filled in from the context."""
        state = self.folder / "state.json"
        names = ("pulls", "comments", "can_write", "user")
        state.write_text(json.dumps({name: getattr(self, name) for name in names}))
        environment = os.environ | variables | {name: expand(text, context) for name, text in step["env"].items()}
        environment |= {"GITHUB_REPOSITORY": "org/project", "RUNNER_TEMP": context["runner.temp"]}
        environment["FAKE_GITHUB"] = str(state)
        environment["PATH"] = os.pathsep.join([str(self.programs), os.path.dirname(sys.executable), os.environ["PATH"]])
        command = ["bash", "-eo", "pipefail", "-c", expand(step["run"], context)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "encoding": "utf-8"}
        done = subprocess.run(command, cwd=workspace, env=environment, **pipes)
        self.comments = json.loads(state.read_bytes())["comments"]
        return done


def expand(text, context):
    return re.sub(r"\$\{\{ (.*?) \}\}", lambda match: context[match[1]], text)


def step_applies(step, context, has_failed):
    """Evaluate the `if` of an action's step. It may have && and ==."""
    terms = step.get("if", "").removeprefix("${{ ").removesuffix(" }}").split(" && ")
    if has_failed and "!cancelled()" not in terms:
        return False
    for term in set(terms) - {"", "!cancelled()"}:
        name, _, wanted = term.partition(" == ")
        value = context.get(name, "")
        if not value or (wanted and value != wanted.strip("'")):
            return False
    return True


class ActionResult(NamedTuple):
    code: int
    text: str
    summary: str


ACTION = load(ROOT / "action.yml")


def run_action(github, workspace, inputs, pull=7, matrix=None, **variables):
    """Run the steps of action.yml for a pull request, or for a push if `pull` is None."""
    assert set(inputs) <= set(ACTION["inputs"])
    temporary = Path(tempfile.mkdtemp(dir=github.folder))
    outputs, summary = temporary / "outputs", temporary / "summary"
    summary.touch()
    context = {
        "runner.temp": str(temporary),
        "toJSON(matrix)": json.dumps(matrix, indent=2),
        "github.token": "token",
        "github.server_url": "https://host.invalid",
        "github.repository": "org/project",
        "github.run_id": "1",
    }
    if pull is not None:
        context |= {"github.event.pull_request.number": str(pull), "github.event.pull_request.head.sha": "a" * 40}
    for name, declared in ACTION["inputs"].items():
        context[f"inputs.{name}"] = inputs.get(name, expand(declared["default"], context))
    variables |= {"GITHUB_ACTIONS": "true", "GITHUB_ACTION_PATH": str(ROOT), "GITHUB_WORKSPACE": str(workspace)}
    variables |= {"GITHUB_WORKFLOW": "CI", "GITHUB_JOB": "gate"}
    variables |= {"GITHUB_OUTPUT": str(outputs), "GITHUB_STEP_SUMMARY": str(summary)}

    code, text = 0, ""
    for step in ACTION["runs"]["steps"]:
        if not step_applies(step, context, has_failed=code != 0):
            continue
        if "uses" in step:
            assert step["uses"].startswith("actions/upload-artifact@")
            name = expand(step["with"]["name"], context)
            assert not re.search(r'[":<>|*?\r\n\\/]', name), "GitHub refuses the artifact's name"
            if step["with"].get("overwrite"):
                shutil.rmtree(github.artifacts / name, ignore_errors=True)
            shutil.copytree(expand(step["with"]["path"], context), github.artifacts / name)
            continue
        outputs.write_text("")
        done = github.run_step(step, context, workspace, variables)
        code, text = code or done.returncode, text + done.stdout
        for row in outputs.read_text(encoding="utf-8").splitlines():
            name, value = row.split("=", 1)
            context[f"steps.{step['id']}.outputs.{name}"] = value
    return ActionResult(code, text, summary.read_text(encoding="utf-8"))


class Job(NamedTuple):
    scripts: list  # of (text, folder, variables), each for a shell of its own; with no text, the action and its inputs
    clone_flags: list
    restores: list  # paths, from the cache
    saves: list
    downloads: bool
    uploads: list  # paths that are kept on failure too


def github_jobs(recipe, event):
    if event not in recipe[True]:  # YAML reads the key `on` as true
        return
    applies = {None: True, "${{ !cancelled() }}": True}
    applies |= {f"github.event_name == '{each}'": each == event for each in ("push", "pull_request")}
    for job in recipe["jobs"].values():
        steps = [step for step in job["steps"] if applies[step.get("if")]]
        used = {step["uses"].split("@")[0].removeprefix("actions/"): step for step in steps if "uses" in step}
        paths = {name: [step["with"].get("path")] for name, step in used.items()}
        upload = used.get("upload-artifact", {})
        kept = upload.get("if") == "${{ !cancelled() }}" and upload["with"].get("include-hidden-files")
        folder = job.get("defaults", {}).get("run", {}).get("working-directory", ".")
        depth = used["checkout"]["with"].get("fetch-depth", 1)
        [(axis, choices)] = job.get("strategy", {}).get("matrix", {"none": [None]}).items()
        for choice in choices:
            values = {"${{ matrix." + axis + " }}": str(choice)}
            scripts = []
            for step in steps:
                variables = {name: values[value] for name, value in step.get("env", {}).items()}
                if "run" in step:
                    scripts.append((step["run"], folder, variables | {"GITHUB_ACTIONS": "true"}))
                elif "/pytest-compiletime@" in step["uses"]:
                    scripts.append((None, ".", step["with"]))
            yield Job(
                scripts,
                [f"--depth={depth}"] if depth else [],
                paths.get("cache/restore", []),
                paths.get("cache/save", []),
                "download-artifact" in used,
                paths["upload-artifact"] if kept else [],
            )


def gitlab_variables(kind, merge_base="1" * 40, target_tip="2" * 40):
    """Return the variables that GitLab defines in a kind of pipeline."""
    request = {"CI_MERGE_REQUEST_IID": "7", "CI_MERGE_REQUEST_DIFF_BASE_SHA": merge_base}
    source, variables = {
        "default branch": ("push", {"CI_COMMIT_BRANCH": "main"}),
        "branch": ("push", {"CI_COMMIT_BRANCH": "change"}),
        "tag": ("push", {"CI_COMMIT_TAG": "v1"}),
        "schedule": ("schedule", {"CI_COMMIT_BRANCH": "main"}),
        "schedule of a branch": ("schedule", {"CI_COMMIT_BRANCH": "change"}),
        "merge request": ("merge_request_event", request | {"CI_MERGE_REQUEST_TARGET_BRANCH_SHA": ""}),
        "merged results": ("merge_request_event", request | {"CI_MERGE_REQUEST_TARGET_BRANCH_SHA": target_tip}),
    }[kind]
    return variables | {"CI_PIPELINE_SOURCE": source, "CI_DEFAULT_BRANCH": "main"}


def holds(condition, variables):
    """Evaluate the `if` of a GitLab rule. It may have &&, ||, == and !=, but no brackets."""

    def value(word):
        return variables.get(word[1:]) if word.startswith("$") else json.loads(word)

    def comparison(text):
        left, operator, right = re.fullmatch(r"(\S+)(?: ([=!]=) (\S+))?", text).groups()
        if operator is None:
            return bool(value(left))
        return (value(left) == value(right)) == (operator == "==")

    return any(all(map(comparison, either.split(" && "))) for either in condition.split(" || "))


def gitlab_pipeline(config, variables):
    """Return the jobs of the pipeline that GitLab makes, by name. There are none if it makes no pipeline."""

    def allow(rules):
        matching = [rule for rule in rules if holds(rule["if"], variables)]
        return bool(matching) and matching[0].get("when") != "never"

    if "workflow" in config and not allow(config["workflow"]["rules"]):
        return {}
    stages = [".pre", *config.get("stages", ["build", "test", "deploy"]), ".post"]
    jobs = {}
    for name, job in config.items():
        if name in ("workflow", "stages"):
            continue
        assert job.get("stage", "test") in stages, "GitLab refuses the whole file"
        if "rules" in job:
            included = allow(job["rules"])
        else:  # such a job is for branches and tags only, unless the workflow has rules
            included = "workflow" in config or "CI_MERGE_REQUEST_IID" not in variables
        if included:
            jobs[name] = job
    for job in jobs.values():
        assert set(job.get("needs", [])) <= set(jobs), "GitLab refuses the pipeline"
    if all(job.get("stage") in (".pre", ".post") for job in jobs.values()):
        return {}
    return jobs


def gitlab_nodes(parallel):
    """Return the variables of each copy of a job, for a number of copies or a matrix of one variable."""
    if isinstance(parallel, int):
        return [{"CI_NODE_INDEX": str(index + 1), "CI_NODE_TOTAL": str(parallel)} for index in range(parallel)]
    [(name, choices)] = parallel["matrix"][0].items()
    return [{name: choice} for choice in choices]


def gitlab_jobs(recipe, variables):
    """Yield the recipe's jobs, in a project that has a job of its own in every kind of pipeline."""
    own = {"own": {"stage": "test", "rules": [{"if": "$CI_PIPELINE_SOURCE"}]}}
    for name, job in gitlab_pipeline(own | recipe, variables).items():
        if name in own:
            continue
        cache = job.get("cache", {})
        depth = int(job.get("variables", {}).get("GIT_DEPTH", 1))
        for node in gitlab_nodes(job.get("parallel", 1)):
            yield Job(
                [("\n".join(job["before_script"] + job["script"]), ".", variables | node)],
                [f"--depth={depth}"] if depth else ["--single-branch"],  # other branches may be missing
                cache.get("paths", []),
                cache["paths"] if cache.get("policy") == "pull-push" else [],
                bool(job.get("needs")),
                job["artifacts"]["paths"] if job.get("artifacts", {}).get("when") == "always" else [],
            )


def carry(patterns, source, target):
    for pattern in patterns:
        for path in source.glob(pattern.rstrip("/")):
            copy = target / path.relative_to(source)
            if path.is_dir():
                shutil.copytree(path, copy, dirs_exist_ok=True)
            else:
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(path, copy)


class Outcome(NamedTuple):
    codes: list
    text: str
    artifacts: Path
    installs: list


class Runner:
    """Runs jobs on the project's current commit. Each gets a new clone, and only what its file carries over."""

    def __init__(self, project, folder):
        self.project, self.folder = project, folder
        self.numbers = itertools.count()

    def run_jobs(self, jobs):
        git, artifacts = self.project.git, self.folder / f"artifacts-{next(self.numbers)}"
        codes, text, installs = [], "", []
        for job in jobs:
            clone = self.folder / f"job-{next(self.numbers)}"
            git("clone", "-q", *job.clone_flags, self.project.path.as_uri(), str(clone))
            git("-C", str(clone), "checkout", "-q", "--detach")
            carry(job.restores, self.folder / "cache", clone)
            if job.downloads:
                carry(["*"], artifacts, clone)
            for script, folder, variables in job.scripts:
                if script is None:
                    github = FakeGitHub(self.folder / f"github-{next(self.numbers)}")
                    done = run_action(github, clone, variables)
                    carry(["*"], github.artifacts, artifacts)
                else:
                    done = run_shell(self.project, script, clone / folder, variables)
                    installs += done.installs
                text += done.text
                if done.code:
                    break
            else:
                carry(job.saves, clone, self.folder / "cache")
            codes.append(done.code)
            carry(job.uploads, clone, artifacts)
        return Outcome(codes, " ".join(text.split()), artifacts, installs)
