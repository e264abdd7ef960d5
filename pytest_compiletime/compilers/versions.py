"""Finds the version of a compiler, and sets it against those that its adapter supports."""

from __future__ import annotations

import re
from collections.abc import Mapping
from fnmatch import fnmatchcase

from pytest_compiletime.api import Adapter
from pytest_compiletime.record.environment import normalised


def package_of(adapter: Adapter, versions: Mapping[str, str]) -> str | None:
    """Return which of these packages is the compiler itself."""
    for package in versions:
        if adapter.requirement is not None:
            if re.fullmatch(adapter.requirement, package):
                return package
        elif adapter.distributions and fnmatchcase(package, normalised(adapter.distributions[0])):
            return package
    return None


def version_of(adapter: Adapter, versions: Mapping[str, str]) -> str | None:
    """Return the compiler's version, given those of the installed packages."""
    return versions.get(package_of(adapter, versions) or "")


def is_too_old(adapter: Adapter, version: str) -> bool:
    """Say whether a version is older than the oldest that the adapter supports."""
    return adapter.oldest is not None and _compare(version, adapter.oldest) < 0


def is_untested(adapter: Adapter, version: str) -> bool:
    """Say whether a version is newer than the adapter has been tested with."""
    return adapter.tested is not None and _compare(version, adapter.tested) > 0


def _compare(version: str, limit: str) -> int:
    """Return -1, 0 or 1. Only as many numbers count as the limit has, so 3.9.1 and 3.9.0rc1 both equal 3.9."""
    wanted = _numbers(limit)
    found = (_numbers(version) + [0] * len(wanted))[: len(wanted)]
    return (found > wanted) - (found < wanted)


def _numbers(version: str) -> list[int]:
    # Importing `packaging` for this would slow every run.
    release = re.split(r"[^\d.]", version)[0]
    return [int(number) for number in release.split(".") if number]
