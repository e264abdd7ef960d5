"""Decides where the CI job goes: into a new GitHub workflow, or at the end of .gitlab-ci.yml."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import yaml

from pytest_compiletime.model.errors import UserError
from pytest_compiletime.model.plans import Action, Change, Host, Job, Note, Topic
from pytest_compiletime.report import ci_files
from pytest_compiletime.workflows.init import reading, repository

_HEADING = "# Fails when compile time regresses against the committed baseline.\n"
# Each of these is in a job that gates, and in none that only records.
_GATING_WORDS = ("--compile-timing-baseline", "compiletime ab ")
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


def path_of(host: Host, top: Path, job: Job) -> Path:
    """Return the file that holds the job."""
    if host is Host.GITLAB:
        return top / repository.GITLAB_FILE
    return top / repository.GITHUB_FOLDER / f"{ci_files.job_name(job)}.yml"


def for_github(top: Path, job: Job, notes: list[Note]) -> Change | None:
    """Return the new workflow, or None if the project has one."""
    path = path_of(Host.GITHUB, top, job)
    text = _HEADING + ci_files.github_workflow(job)
    if os.path.lexists(path):
        if reading.lines(path) != text.splitlines():
            notes.append(Note(Topic.FILE_DIFFERS, path.relative_to(top).as_posix()))
        return None
    for other in sorted(path.parent.glob("*.y*ml")):
        if not other.name.startswith("compile-time-") and _gates(other, job):
            notes.append(Note(Topic.JOB_EXISTS, other.relative_to(top).as_posix()))
            return None
    return Change(Action.CREATE, path, text, text)


def for_gitlab(top: Path, job: Job, notes: list[Note]) -> Change | None:
    """Return the change that adds the job to .gitlab-ci.yml, or None if it has one."""
    path = path_of(Host.GITLAB, top, job)
    if not os.path.lexists(path):
        text = _HEADING + ci_files.gitlab_job(job, own_stage="test")
        return Change(Action.CREATE, path, text, text)

    old_text = reading.exact_text(path)
    try:
        entries = _entries(path, old_text)
    except yaml.YAMLError as error:
        problem = " ".join(str(error).replace('in "<unicode string>",', "at").split())
        raise UserError(f"{path} is not valid YAML: {problem}; correct it, and run this again") from None
    name = ci_files.job_name(job)
    has_jobs_of_ours = any(key.startswith("compile-time-") for key in entries)
    if name in entries or (not has_jobs_of_ours and _gates(path, job)):
        notes.append(Note(Topic.JOB_EXISTS, repository.GITLAB_FILE))
        return None

    text = _HEADING + ci_files.gitlab_job(job, _own_stage(entries))
    whole_text = reading.appended(old_text, text)
    try:
        fits = list(_entries(path, whole_text)) == [*entries, name]
    except yaml.YAMLError:
        fits = False
    if not fits:
        raise UserError(
            f"cannot add a job at the end of {path}; begin each of its top-level keys in the first column, "
            "and remove any `...` or `---` at its end"
        )
    return Change(Action.ADD, path, text, whole_text)


def _gates(path: Path, job: Job) -> bool:
    """Say whether a CI file gates the project already. One for a subfolder would have to mention that folder."""
    rows = [row for row in reading.lines(path) if not row.lstrip().startswith("#")]
    text = "\n".join(rows)
    return any(word in text for word in _GATING_WORDS) and (job.folder == "." or job.folder in text)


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
