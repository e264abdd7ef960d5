"""Imports the rest of this package cheaply, which is much of what a recorded run costs before its first test.

PYTEST_DONT_REWRITE
"""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader

import pytest


class _OwnModules:
    """Finds our modules ahead of pytest, which rewrites the assertions in all of a plugin's package.

    That doubles the cost of an import. Where pytest may write no bytecode, it also compiles each module in every run.
    """

    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        if not name.startswith("pytest_compiletime."):
            return None
        # Nearly all are plain source files. PathFinder would first try every other kind, which costs twice as much.
        for folder in path or ():
            stem = f"{folder}{os.sep}{name.rpartition('.')[2]}"
            for file, inside in ((f"{stem}.py", None), (f"{stem}{os.sep}__init__.py", [stem])):
                if os.path.isfile(file):
                    spec = ModuleSpec(name, SourceFileLoader(name, file), origin=file)
                    spec.has_location = True
                    spec.submodule_search_locations = inside
                    return spec
        return PathFinder.find_spec(name, path)


def stop_rewriting(config: pytest.Config) -> None:
    """Have our modules imported as they are, until pytest ends."""
    sys.meta_path.insert(0, _OwnModules)
    config.add_cleanup(_remove_finder)


def _remove_finder() -> None:
    with suppress(ValueError):  # a test may have replaced the list
        sys.meta_path.remove(_OwnModules)
