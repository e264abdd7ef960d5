"""What `compiletime init` plans to write and to say."""

from __future__ import annotations

import enum
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple


class Host(enum.StrEnum):
    """A service that runs CI."""

    GITHUB = "github"
    GITLAB = "gitlab"


class Step(NamedTuple):
    """One command of a CI job, as words that are not yet quoted for a shell."""

    name: str
    words: Sequence[str]
    comment: str = ""


class Job(NamedTuple):
    """A CI job that gates against a committed baseline. Its folders start at the top of the repository."""

    python: str  # the minor version, with a t at the end for a free-threaded build
    branch: str
    install: Sequence[str]  # lines for a shell
    steps: Sequence[Step]
    folder: str = "."  # where the commands run
    artifact_folder: str = ".compiletime"
    action: str | None = None  # the GitHub Action that runs the steps, as OWNER/REPOSITORY@REF


class Change(NamedTuple):
    """A file to create, or to add lines to."""

    path: Path
    new_text: str = ""  # what the user is shown
    whole_text: str = ""  # what the file holds afterwards
    adds_lines: bool = False
    copy_of: Path | None = None


class Plan(NamedTuple):
    """All that `compiletime init` does and says."""

    host: Host | None
    job: Job
    changes: Sequence[Change]
    notes: Sequence[str]
    next_steps: Sequence[tuple[str, Sequence[Sequence[str]]]]  # a sentence, and its commands
