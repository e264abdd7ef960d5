"""Imports the rest of this package cheaply, which is much of what a recorded run costs before its first test.

PYTEST_DONT_REWRITE
"""

from __future__ import annotations

import gc
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.machinery import ModuleSpec, PathFinder


class _OwnModules:
    """Finds our modules ahead of pytest, which rewrites the assertions in all of a plugin's package.

    That doubles the cost of an import. Where pytest may write no bytecode, it also compiles each module in every run.
    """

    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        if name.startswith("pytest_compiletime."):
            return PathFinder.find_spec(name, path)
        return None


@contextmanager
def own_imports() -> Iterator[None]:
    """Have a block import our modules as they are, with no garbage collection, since they leave no garbage."""
    was_enabled = gc.isenabled()
    gc.disable()
    sys.meta_path.insert(0, _OwnModules)
    try:
        yield
    finally:
        sys.meta_path.remove(_OwnModules)
        if was_enabled:
            gc.enable()
