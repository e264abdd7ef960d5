"""Spells a CI job as a GitHub workflow or a GitLab job.

`compiletime init` and the recipes for a committed baseline both come from here. Every value is quoted twice: for the
shell, if it is part of a command, and then for YAML.
"""

from __future__ import annotations

import re
import shlex
import string
import sys
from collections.abc import Sequence
from importlib import resources

import yaml

from pytest_compiletime.model.errors import UserError
from pytest_compiletime.model.plans import Job

_JOIN_PIPELINES = [
    "  stage: .post # A job of this stage joins your pipelines, and never makes one of its own.",
    "  needs: [] # to start at once",
    "  rules:",
    "    - if: $CI_MERGE_REQUEST_IID || $CI_COMMIT_BRANCH",
]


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
        steps += _command("        run: ", step.words, indent=10)
    return _filled(
        "github.yml",
        name=_scalar(name),
        branch=_scalar(re.sub(r"[!+\]]", r"\\\g<0>", job.branch)),  # GitHub reads it as a pattern
        python=job.python,
        defaults=defaults,
        install=[f"      - run: {_scalar(shlex.join(words))}" for words in job.install],
        steps=steps,
        artifact=_folder_pattern(job.artifact_folder),
    )


def gitlab_job(job: Job, own_stage: str | None = None) -> str:
    """Return one job of a .gitlab-ci.yml. It needs a stage of its own only if the project has no other job."""
    placement = _JOIN_PIPELINES
    if own_stage is not None:
        placement = [f"  stage: {_scalar(own_stage)}"]
    install = list(job.install)
    if job.folder != ".":
        install.insert(0, ["cd", f"./{job.folder}"])
    steps = []
    for step in job.steps:
        steps += _command("    - ", step.words, indent=6, comment=step.comment)
    return _filled(
        "gitlab.yml",
        name=_scalar(job_name(job)),
        python=job.python.removesuffix("t"),
        placement=placement,
        install=[f"    - {_scalar(shlex.join(words))}" for words in install],
        steps=steps,
        artifact=_folder_pattern(job.artifact_folder),
    )


def _filled(template: str, /, **fields: str | list[str]) -> str:
    """Fill in a template. A list takes the place of a whole line, so an empty one leaves no line."""
    text = (resources.files(__package__) / "templates" / template).read_text(encoding="utf-8")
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
    """Spell a text for YAML, with quotes where it needs them."""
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
