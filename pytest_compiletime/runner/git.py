"""Asks git, which may be missing, about a folder, which may be no repository."""

import os
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from pytest_compiletime.model.errors import UserError
from pytest_compiletime.runner.janitor import REPOSITORY_VARIABLES

_TIMEOUT_SECONDS = 120  # enough to check out a large repository
# CI systems check out a bare commit, and say in the environment which branch it is.
_BRANCH_VARIABLES = ("GITHUB_HEAD_REF", "GITHUB_REF_NAME", "CI_COMMIT_REF_NAME")


class Checkout(NamedTuple):
    """The state of a working tree. All of it is None outside a repository."""

    commit: str | None = None
    branch: str | None = None
    dirty: bool | None = None  # a tracked file has been edited
    untracked: Sequence[Path] = ()  # files, and folders that have no tracked file

    def is_untracked(self, path: Path) -> bool:
        """Say whether a file exists, and git neither tracks nor ignores it."""
        return any(path.is_relative_to(each) for each in self.untracked) and os.path.isfile(path)


class Refusal(UserError):
    """A git command has failed. The message is git's own."""


def without_repository(environment: Mapping[str, str]) -> dict[str, str]:
    """Return an environment in which git finds its repository and its index by the folder, unlike that of a hook."""
    return {name: value for name, value in environment.items() if name not in REPOSITORY_VARIABLES}


def run(folder: Path, *args: str) -> str:
    """Return what a git command prints, or raise Refusal."""
    try:
        done = subprocess.run(
            ["git", "--no-optional-locks", *args],
            cwd=folder,
            env=without_repository(os.environ),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="backslashreplace",
            timeout=_TIMEOUT_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise Refusal(f"git could not be run: {error}") from None
    if done.returncode:
        raise Refusal(f"git says: {' '.join(done.stderr.split())}")
    return done.stdout.strip()


def ask(folder: Path, *args: str) -> str | None:
    """Return what a git command prints, or None if it fails."""
    try:
        return run(folder, *args)
    except Refusal:
        return None


def top_of(folder: Path) -> Path:
    """Return the top of the working tree that a folder is in, or say why git gives none."""
    if repository_root(folder) is None:
        raise UserError(f"git finds no checkout at {folder}; run this in the project's repository")
    return Path(run(folder, "rev-parse", "--show-toplevel")).resolve()


def why_refused(folder: Path) -> str | None:
    """Return git's message if a folder is in a repository that git will not use, as one that another user owns."""
    if repository_root(folder) is None:
        return None
    try:
        top_of(folder)
    except Refusal as refusal:
        return str(refusal)
    return None


def head_commit(folder: Path) -> str | None:
    """Return the commit that is checked out."""
    return ask(folder, "rev-parse", "--verify", "--quiet", "HEAD")


def commit_of(folder: Path, name: str) -> str | None:
    """Return the commit that a name stands for. A CI checkout has a branch only as origin's, so that is tried too."""
    for spelling in (name, f"origin/{name}"):
        commit = ask(folder, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{spelling}^{{commit}}")
        if commit:
            return commit
    return None


def checkout(folder: Path) -> Checkout:
    """Return the state of the working tree that a folder is in."""
    commit = head_commit(folder)
    if commit is None:
        return Checkout()
    branch = ask(folder, "symbolic-ref", "--quiet", "--short", "HEAD")
    for variable in _BRANCH_VARIABLES:
        branch = branch or os.environ.get(variable)
    changes = ask(folder, "status", "--porcelain", "-z", "--no-renames", "--untracked-files=normal")
    if changes is None:
        return Checkout(commit, branch or None)
    rows = list(filter(None, changes.split("\0")))
    top = repository_root(folder) or folder
    untracked = [top / row.removeprefix("?? ") for row in rows if row.startswith("?? ")]
    return Checkout(commit, branch or None, dirty=len(rows) > len(untracked), untracked=untracked)


def repository_root(folder: Path) -> Path | None:
    """Return the top of the working tree that a folder is in. This starts no process."""
    folder = folder.absolute()
    return next((each for each in (folder, *folder.parents) if (each / ".git").exists()), None)
