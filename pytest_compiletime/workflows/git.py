"""Asks git, which may be missing, about a folder, which may be no repository."""

from __future__ import annotations

import os
import subprocess
from pathlib import Path
from typing import NamedTuple

_TIMEOUT_SECONDS = 120  # enough to check out a large repository
# CI systems check out a bare commit, and say in the environment which branch it is.
_BRANCH_VARIABLES = ("GITHUB_HEAD_REF", "GITHUB_REF_NAME", "CI_COMMIT_REF_NAME")


class Checkout(NamedTuple):
    """The state of a working tree. All of it is None outside a repository."""

    commit: str | None = None
    branch: str | None = None
    dirty: bool | None = None  # a tracked file has been edited


def ask(folder: Path, *args: str) -> str | None:
    """Return what a git command prints, or None if it fails."""
    try:
        done = subprocess.run(
            ["git", "--no-optional-locks", *args],
            cwd=folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="backslashreplace",
            timeout=_TIMEOUT_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired):
        return None
    return done.stdout.strip() if done.returncode == 0 else None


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
    changes = ask(folder, "status", "--porcelain", "--untracked-files=no")
    return Checkout(commit, branch or None, dirty=None if changes is None else bool(changes))


def repository_root(folder: Path) -> Path | None:
    """Return the top of the working tree that a folder is in. This starts no process."""
    folder = folder.absolute()
    return next((each for each in (folder, *folder.parents) if (each / ".git").exists()), None)
