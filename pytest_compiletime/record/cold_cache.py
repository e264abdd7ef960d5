"""Keeps track of the empty folders that stand in for the compilers' disk caches during a run."""

from __future__ import annotations

import functools
import os
import tempfile
from pathlib import Path

from pytest_compiletime.record import identity

# Environment variables, so that child processes know too.
COLD = "COMPILETIME_COLD"  # set while caches are cold
AUDIT = "COMPILETIME_AUDIT"  # the cache folder that both runs of an audit share
TESTS_BEGAN = "COMPILETIME_TESTS_BEGAN"  # when collection ended, in seconds since the epoch
PRECOMPILED = "COMPILETIME_PRECOMPILED"  # how the run uses a folder of precompiled kernels
PRECOMPILE_VARIABLE = "COMPILETIME_PRECOMPILE"  # JSON from `compiletime precompile`: [folder, jobs, the pool's folder]

# The cache variables that this process has set, kept here too since a test may clear the environment.
variables: dict[str, str] = {}


def folder_for(variable: str, chosen: str | None = None) -> str | None:
    """Return the cold folder behind a cache variable, or None to leave the cache where it is.

    `chosen` is a folder that the user's code has named, which no variable overrides. Each gets a folder of its own.
    """
    folder = variables.get(variable)
    if not folder and COLD in os.environ:
        folder = os.environ.get(variable)
    if not folder:
        return None
    if chosen is None:
        return folder
    if _is_new_temporary_folder(str(chosen)):
        return None
    # Precompiled kernels must be found from another checkout too.
    return os.path.join(folder, identity.digest(os.path.basename(chosen) if is_precompiled() else str(chosen)))


def is_precompiled() -> bool:
    """Say whether this run has a folder of precompiled kernels."""
    return PRECOMPILED in os.environ


def auditing() -> bool:
    """Say whether this is one of the runs of `compiletime audit-cache`."""
    return AUDIT in os.environ


@functools.cache
def _is_new_temporary_folder(path: str) -> bool:
    """Say whether a test has made this folder. If so it is cold already, and the test may well look into it."""
    try:
        tests_began = float(os.environ[TESTS_BEGAN])
        folder = Path(path).resolve()
        while not folder.exists():
            folder = folder.parent
        if Path(tempfile.gettempdir()).resolve() not in folder.parents:
            return False
        return all(each.stat().st_mtime >= tests_began for each in (folder, *folder.iterdir()))
    except (KeyError, ValueError, OSError):
        return False


def folder_of(variable: str, caches: str | os.PathLike[str]) -> str:
    """Return the folder that one of a compiler's variables leads to, inside a folder for all caches."""
    return os.path.join(caches, variable.lower())
