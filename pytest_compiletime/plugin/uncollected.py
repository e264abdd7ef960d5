"""Notes the files, folders and classes whose tests pytest never saw, so that they are not taken for deleted."""

from __future__ import annotations

import fnmatch
import os
import sys
import traceback
from pathlib import Path
from types import CodeType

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


def suite_has_hook_that_picks(config: pytest.Config) -> bool:
    """Say whether a conftest, or a plugin of the project's own, has the hook that can remove tests."""
    hooks = config.hook.pytest_collection_modifyitems.get_hookimpls()
    return any(_is_suites_hook(getattr(each.function, "__code__", None), config) for each in hooks)


def is_called_by_the_suite(config: pytest.Config) -> bool:
    """Say whether such a hook is among the callers, and so it is the suite and not the user that leaves tests out."""
    return any(_is_suites_hook(frame.f_code, config) for frame, _ in traceback.walk_stack(sys._getframe()))


def _is_suites_hook(code: CodeType | None, config: pytest.Config) -> bool:
    if code is None or not code.co_name.startswith("pytest_collection_modifyitems"):
        return False
    path = Path(code.co_filename)
    is_installed = "-packages" in code.co_filename or "pytest_compiletime" in path.parts
    return path.name == "conftest.py" or (path.is_relative_to(config.rootpath) and not is_installed)


def _is_left_out_by_an_option(path: Path, config: pytest.Config) -> bool:
    if any(str(path) == os.path.abspath(ignored) for ignored in config.option.ignore or ()):
        return True
    return any(fnmatch.fnmatch(str(path), os.path.abspath(glob)) for glob in config.option.ignore_glob or ())
