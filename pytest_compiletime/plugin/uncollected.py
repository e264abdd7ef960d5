"""Notes the files, folders and classes whose tests pytest never saw, so that they are not taken for deleted."""

from __future__ import annotations

import fnmatch
import os
import sys
import traceback
from pathlib import Path

import pytest

from pytest_compiletime.model.runs import Outcome

_SIGNS_OF_A_VIRTUAL_ENVIRONMENT = ("pyvenv.cfg", "conda-meta")


def outcome_of(report: pytest.CollectReport) -> Outcome | None:
    """Return why a collector gave no tests, or None if it was collected."""
    if report.failed:
        return Outcome.FAILED
    if report.skipped:
        return Outcome.SKIPPED
    return None


def is_ignored_by_the_suite(path: Path, config: pytest.Config) -> bool:
    """Given a path that pytest ignores, say whether that is a conftest's or a plugin's doing."""
    if path.name.startswith(".") or path.name == "__pycache__":
        return False
    if _is_left_out_by_an_option(path, config):
        return False
    if not os.path.isdir(path):
        return True
    if any(os.path.exists(path / name) for name in _SIGNS_OF_A_VIRTUAL_ENVIRONMENT):
        return False
    return not any(path.match(pattern) for pattern in config.getini("norecursedirs"))


def has_conftest_that_picks(config: pytest.Config) -> bool:
    """Say whether a conftest has the hook that can remove tests."""
    return any(_is_conftest(each.plugin_name) for each in config.hook.pytest_collection_modifyitems.get_hookimpls())


def is_called_by_a_conftest() -> bool:
    """Say whether a conftest is among the callers, and so it is the suite and not the user that leaves tests out."""
    return any(_is_conftest(frame.f_code.co_filename) for frame, _ in traceback.walk_stack(sys._getframe()))


def _is_conftest(path: str) -> bool:
    return os.path.basename(path) == "conftest.py"


def _is_left_out_by_an_option(path: Path, config: pytest.Config) -> bool:
    if any(str(path) == os.path.abspath(ignored) for ignored in config.option.ignore or ()):
        return True
    return any(fnmatch.fnmatch(str(path), os.path.abspath(glob)) for glob in config.option.ignore_glob or ())
