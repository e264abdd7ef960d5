"""Chooses the Python that CI runs."""

from __future__ import annotations

import re
import sys
import sysconfig
from pathlib import Path

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from pytest_compiletime.model.errors import UserError
from pytest_compiletime.model.plans import Note, Topic
from pytest_compiletime.workflows.init import reading

_SUPPORTED = ("3.11", "3.12", "3.13", "3.14")


def running() -> str:
    """Return the minor version of this interpreter, with a t at the end for a free-threaded build."""
    version = f"{sys.version_info.major}.{sys.version_info.minor}"
    return f"{version}t" if sysconfig.get_config_var("Py_GIL_DISABLED") else version


def choose(folder: Path, requires_python: str, notes: list[Note]) -> str:
    """Return this interpreter's version if the project allows it, since it is the one that will save the baseline."""
    try:
        allowed = SpecifierSet(requires_python)
    except InvalidSpecifier:
        raise UserError(f'cannot read the required Python, {requires_python!r}; write it like ">=3.11"') from None
    pinned = re.search(r"^[a-z@-]*(3\.\d+)", "\n".join(reading.lines(folder / ".python-version")), re.MULTILINE)

    if _allows(allowed, running()):
        if pinned is not None and pinned[1] != running().removesuffix("t"):
            notes.append(Note(Topic.PYTHON_PIN_DIFFERS, pinned[1]))
        return running()
    candidates = [version for version in _SUPPORTED if _allows(allowed, version)]
    if not candidates:
        raise UserError(
            f"the project requires Python {requires_python}, and pytest-compiletime supports {_SUPPORTED[0]} to "
            f"{_SUPPORTED[-1]}; allow one of those"
        )
    chosen = pinned[1] if pinned is not None and pinned[1] in candidates else candidates[0]
    notes.append(Note(Topic.OTHER_PYTHON, chosen))
    return chosen


def _allows(allowed: SpecifierSet, minor: str) -> bool:
    """Say whether any release of a minor version is allowed."""
    return any(f"{minor.removesuffix('t')}.{patch}" in allowed for patch in range(100))
