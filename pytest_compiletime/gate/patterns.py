"""Matches the names of kernels and builds against the glob patterns that users write."""

from __future__ import annotations

from collections.abc import Iterable
from fnmatch import fnmatchcase


def matches_any(name: str, patterns: Iterable[str]) -> bool:
    """Say whether a pattern matches a name, or the end of it: `smooth*` matches `lib.smooth_2d`."""
    return any(fnmatchcase(name, pattern) or fnmatchcase(name, f"*.{pattern}") for pattern in patterns)
