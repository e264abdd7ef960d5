"""What `compiletime init` has found in a project, and what it plans to write."""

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
    install: Sequence[Sequence[str]]
    steps: Sequence[Step]
    folder: str = "."  # where the commands run
    artifact_folder: str = ".compiletime"


class Action(enum.Enum):
    """What is done to a file."""

    CREATE = enum.auto()
    ADD = enum.auto()  # lines are added, and none is changed
    COPY = enum.auto()


class Change(NamedTuple):
    """A file to write."""

    action: Action
    path: Path
    new_text: str = ""  # what the user is shown
    whole_text: str = ""  # what the file holds afterwards
    source: Path | None = None  # for a copy


class Topic(enum.Enum):
    """What a note is about. `commands/init/text.py` has the sentence for each."""

    HOST_ASSUMED = enum.auto()
    HOST_UNKNOWN = enum.auto()
    NO_REPOSITORY = enum.auto()
    FILE_DIFFERS = enum.auto()
    JOB_EXISTS = enum.auto()
    SETTINGS_STRICT = enum.auto()
    SETTINGS_ELSEWHERE = enum.auto()
    SETTINGS_LAYOUT = enum.auto()
    SETTINGS_NEED_PLUGIN = enum.auto()
    OTHER_PYTHON = enum.auto()
    PYTHON_PIN_DIFFERS = enum.auto()
    NO_FREE_THREADED_IMAGE = enum.auto()
    NO_DEPENDENCIES = enum.auto()
    OTHER_INSTALLER = enum.auto()
    WHEEL_MISSING = enum.auto()
    WHEEL_FOR_OTHER_PLATFORM = enum.auto()
    LISTED_BY_LOCAL_PATH = enum.auto()
    NO_HTML_REPORT = enum.auto()
    DRY_RUN = enum.auto()
    BOTH_PATHS = enum.auto()
    DRY_RUN_NEEDS_LINUX = enum.auto()
    EXTRA_MISSING = enum.auto()
    PINNED = enum.auto()


class Note(NamedTuple):
    """Something that the user should know. The subject is the name or the path that its sentence needs."""

    topic: Topic
    subject: str = ""


class Commands(NamedTuple):
    """What the user runs next, in the project's folder. A command that is not needed is empty."""

    build_wheel: Sequence[str]
    save: Sequence[str]
    gate: Sequence[str]
    add_to_git: Sequence[str]
    also_with: str = ""  # a flag with which `save` and `gate` are each run a second time


class Plan(NamedTuple):
    """All that `compiletime init` does and says."""

    folder: Path
    host: Host | None
    job: Job
    changes: Sequence[Change]
    notes: Sequence[Note]
    commands: Commands
