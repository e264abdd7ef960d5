"""Decides where the CI job goes: into a new GitHub workflow, or at the end of .gitlab-ci.yml."""

from __future__ import annotations

import os
import re
import shlex
import string
import sys
from collections.abc import Sequence
from importlib import resources
from pathlib import Path
from typing import Any

import yaml

from pytest_compiletime.commands.init import repository
from pytest_compiletime.commands.init.plans import Change, Host, Job, Step
from pytest_compiletime.model.errors import UserError
from pytest_compiletime.runner import config_files

_HEADING = "# Fails when compile time regresses against the committed baseline.\n"
# Each of these is in a job that gates, and in none that only records.
_GATING = re.compile(r"--compile-timing-baseline|compiletime ab |uses: *\S+/pytest-compiletime@")
_BASELINE_FLAG = "--compile-timing-baseline="
# The top-level keys of a GitLab file that add no job.
_NOT_JOBS = (
    "after_script",
    "before_script",
    "cache",
    "default",
    "image",
    "services",
    "stages",
    "variables",
    "workflow",
)
_JOIN_PIPELINES = [
    "  stage: .post # A job of this stage joins your pipelines, and never makes one of its own.",
    "  needs: [] # to start at once",
    "  rules:",
    "    - if: $CI_MERGE_REQUEST_IID || $CI_COMMIT_BRANCH",
]


def path_of(host: Host, top: Path, job: Job) -> Path:
    """Return the file that holds the job."""
    if host is Host.GITLAB:
        return top / repository.GITLAB_FILE
    return top / repository.GITHUB_FOLDER / f"{job_name(job)}.yml"


def change_for(host: Host, top: Path, job: Job, notes: list[str]) -> Change | None:
    """Return the change that adds the job, or None with a note if the project has such a job."""
    return _for_github(top, job, notes) if host is Host.GITHUB else _for_gitlab(top, job, notes)


def _for_github(top: Path, job: Job, notes: list[str]) -> Change | None:
    path = path_of(Host.GITHUB, top, job)
    text = _HEADING + github_workflow(job)
    if os.path.lexists(path):
        notes.append(f"{path.relative_to(top).as_posix()} exists, and is kept. For a new one, move it away.")
        return None
    for other in sorted(path.parent.glob("*.y*ml")):
        if not other.name.startswith("compile-time-") and _gates(other, job):
            notes.append(f"{other.relative_to(top).as_posix()} has a compile-time job already, and is kept.")
            return None
    return Change(path, text, text)


def _for_gitlab(top: Path, job: Job, notes: list[str]) -> Change | None:
    if job.python.endswith("t"):
        notes.append("The job's image has no free-threaded Python. Change it to one that has.")
    path = path_of(Host.GITLAB, top, job)
    if not os.path.lexists(path):
        text = _HEADING + gitlab_job(job, own_stage="test")
        return Change(path, text, text)

    old_text = config_files.exact_text(path)
    try:
        entries = _entries(path, old_text)
    except yaml.YAMLError as error:
        problem = " ".join(str(error).replace('in "<unicode string>",', "at").split())
        raise UserError(f"{path} is not valid YAML: {problem}; correct it, and run this again") from None
    name = job_name(job)
    has_jobs_of_ours = any(key.startswith("compile-time-") for key in entries)
    if name in entries or (not has_jobs_of_ours and _gates(path, job)):
        notes.append(f"{repository.GITLAB_FILE} has a compile-time job already, and is kept.")
        return None

    text = _HEADING + gitlab_job(job, _own_stage(entries))
    whole_text = config_files.appended(old_text, text)
    try:
        fits = list(_entries(path, whole_text)) == [*entries, name]
    except yaml.YAMLError:
        fits = False
    if not fits:
        raise UserError(
            f"cannot add a job at the end of {path}; begin each of its top-level keys in the first column, "
            "and remove any `...` or `---` at its end"
        )
    return Change(path, text, whole_text, adds_lines=True)


def _gates(path: Path, job: Job) -> bool:
    """Say whether a CI file gates the project already. One for a subfolder would have to mention that folder."""
    rows = [row for row in config_files.lines(path) if not row.lstrip().startswith("#")]
    text = "\n".join(rows)
    return _GATING.search(text) is not None and (job.folder == "." or job.folder in text)


def _entries(path: Path, text: str) -> dict[str, Any]:
    """Return the top-level keys of a GitLab file with their YAML nodes. Values would need GitLab's own tags."""
    documents = list(yaml.compose_all(text, Loader=yaml.SafeLoader))
    if not documents or documents[-1].value == "":
        return {}
    jobs = documents[-1]  # a header with inputs may come first
    if not isinstance(jobs, yaml.MappingNode):
        raise UserError(f"{path} must map the names of jobs to their settings; correct it, and run this again")
    return {str(key.value): value for key, value in jobs.value}


def _own_stage(entries: dict[str, Any]) -> str | None:
    """Return a stage for the job if the project has no other, since no pipeline would exist for it to join."""
    for key in entries:
        if key not in _NOT_JOBS and not key.startswith("."):
            return None  # a job, or an `include`
    stages = entries.get("stages")
    if isinstance(stages, yaml.SequenceNode):
        for stage in stages.value:
            if isinstance(stage, yaml.ScalarNode) and not stage.value.startswith("."):
                return str(stage.value)
    return "test"


# Formats a CI job as a GitHub workflow or a GitLab job.
#
# `compiletime init` and the recipes for a committed baseline both come from here. Every value is quoted twice: for the
# shell, if it is part of a command, and then for YAML.


class _Template(string.Template):
    """Its fields begin with a percent sign, since both hosts give the dollar sign a meaning."""

    delimiter = "%"


def job_name(job: Job) -> str:
    """Return the name of a GitLab job or of a workflow's file. Each project of a repository gets its own."""
    if job.folder == ".":
        return "compile-time"
    return "compile-time-" + re.sub(r"[^\w.]+", "-", job.folder)


def github_workflow(job: Job) -> str:
    """Return a whole workflow file."""
    name = "Compile time"
    defaults = []
    if job.folder != ".":
        name += f" of {job.folder}"
        defaults = ["    defaults:", "      run:", f"        working-directory: {_scalar(job.folder)}"]
    steps = []
    for step in job.steps:
        steps.append(f"      - name: {_scalar(step.name)}{_comment(step.comment)}")
        steps += _action_step(job, step) if job.action else _command("        run: ", step.words, indent=10)
    return _filled(
        "github-action.yml" if job.action else "github.yml",
        name=_scalar(name),
        branch=_scalar(re.sub(r"[!+\]]", r"\\\g<0>", job.branch)),  # GitHub reads it as a pattern
        python=job.python,
        defaults=defaults,
        install=[f"      - run: {_scalar(line)}" for line in job.install],
        steps=steps,
        artifact=_folder_pattern(job.artifact_folder),
    )


def _action_step(job: Job, step: Step) -> list[str]:
    """Return the lines that have the GitHub Action run a step's pytest command."""
    [baseline] = [word for word in step.words if word.startswith(_BASELINE_FLAG)]
    inputs = {
        "baseline": baseline.removeprefix(_BASELINE_FLAG),
        "args": shlex.join(word for word in step.words[1:] if word != baseline),
        "working-directory": "" if job.folder == "." else job.folder,
        "name": step.name.removeprefix("Gate the ") if len(job.steps) > 1 else "",
    }
    rows = [f"          {name}: {_scalar(value)}" for name, value in inputs.items() if value]
    return [f"        uses: {job.action}", "        with:", *rows]


def gitlab_job(job: Job, own_stage: str | None = None) -> str:
    """Return one job of a .gitlab-ci.yml. It needs a stage of its own only if the project has no other job."""
    placement = _JOIN_PIPELINES
    if own_stage is not None:
        placement = [f"  stage: {_scalar(own_stage)}"]
    install = list(job.install)
    if job.folder != ".":
        install.insert(0, shlex.join(["cd", f"./{job.folder}"]))
    steps = []
    for step in job.steps:
        steps += _command("    - ", step.words, indent=6, comment=step.comment)
    return _filled(
        "gitlab.yml",
        name=_scalar(job_name(job)),
        python=job.python.removesuffix("t"),
        placement=placement,
        install=[f"    - {_scalar(line)}" for line in install],
        steps=steps,
        artifact=_folder_pattern(job.artifact_folder),
    )


def _filled(template: str, /, **fields: str | list[str]) -> str:
    """Fill in a template. A list takes the place of a whole line, so an empty one leaves no line."""
    text = (resources.files("pytest_compiletime.report") / "templates" / template).read_text(encoding="utf-8")
    values = {}
    for name, value in fields.items():
        if isinstance(value, list):
            text = text.replace(f"%{name}\n", f"%{{{name}}}")
            value = "".join(f"{line}\n" for line in value)
        values[name] = value
    return _Template(text).substitute(values)


def _command(start: str, words: Sequence[str], indent: int, comment: str = "") -> list[str]:
    """Return the lines of a command. Each of our own flags begins a line, which YAML joins with a space."""
    rows: list[str] = []
    for word in words:
        quoted = shlex.quote(word)
        if not rows or word.startswith("--compile-timing"):
            rows.append(quoted)
        else:
            rows[-1] += f" {quoted}"
    if len(rows) == 1:
        return [f"{start}{_scalar(rows[0])}{_comment(comment)}"]
    return [f"{start}>-{_comment(comment)}", *(" " * indent + _checked(row) for row in rows)]


def _comment(text: str) -> str:
    return f" # {text}" if text else ""


def _folder_pattern(folder: str) -> str:
    """Return a pattern that matches only this folder. Between brackets, a character means itself on both hosts."""
    pattern = re.sub(r"[\[*?{}$]", r"[\g<0>]", _checked(folder))
    if "\\" in folder:
        raise UserError(f"cannot name the folder {folder} in a CI file, as it has a backslash; rename it")
    if pattern.startswith(("!", "#", "~", " ")):
        pattern = f"./{pattern}"
    return _scalar(f"{pattern}/")


def _scalar(text: str) -> str:
    """Format a text for YAML, with quotes where it needs them."""
    item: str = yaml.safe_dump([_checked(text)], width=sys.maxsize, allow_unicode=True)
    return item.removeprefix("- ").removesuffix("\n")


def _checked(text: str) -> str:
    """Refuse a text that no quoting would keep as it is. The hosts fill in their expressions before a shell starts."""
    if "${{" in text or "$[[" in text or not text.isprintable():
        raise UserError(
            f"cannot put {text!r} into a CI file, as it has a control character, `${{{{` or `$[[`; "
            "change that name or argument"
        )
    return text
