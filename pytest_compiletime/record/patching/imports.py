"""Runs a callback once the user's code has imported a module, so that we never import a compiler ourselves."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

_waiting: dict[str, list[Callable[[], None]]] = {}


def when_imported(name: str, callback: Callable[[], None]) -> None:
    """Call `callback` just after a module has been imported, or now if it has been already."""
    if sys.modules.get(name) is not None:
        callback()
        return
    _waiting.setdefault(name, []).append(callback)
    if _finder not in sys.meta_path:
        sys.meta_path.insert(0, _finder)


def namespaces(prefix: str = "") -> dict[str, dict[str, Any]]:
    """Return the globals of every loaded module whose name starts like this.

    This avoids getattr, which would wake a lazy module.
    """
    found = {}
    for name, module in list(sys.modules.items()):
        if name.startswith(prefix) and issubclass(type(module), ModuleType):
            found[name] = object.__getattribute__(module, "__dict__")
    return found


def exists(name: str) -> bool:
    """Say whether a module could be imported, without importing it or any package above it."""
    path = None
    parts = name.split(".")
    for depth in range(1, len(parts) + 1):
        above = ".".join(parts[:depth])
        if above in sys.modules:
            path = list(getattr(sys.modules[above], "__path__", ()))
        elif (spec := PathFinder.find_spec(parts[depth - 1], path)) is not None:
            path = list(spec.submodule_search_locations or ())
        else:
            return False
    return True


class _Loader:
    """Stands in for the real loader until the module runs, and leaves no trace in it."""

    def __init__(self, spec: ModuleSpec) -> None:
        self._spec = spec
        self._real: Any = spec.loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)

    def exec_module(self, module: ModuleType) -> None:
        __tracebackhide__ = True
        self._spec.loader = module.__loader__ = self._real
        self._real.exec_module(module)
        for callback in _waiting.pop(self._spec.name, ()):
            callback()


class _Finder(threading.local):
    """Asks the other finders for a module that is being waited for, and wraps the loader that they give."""

    asking = False  # other finders walk sys.meta_path too, and would come back here

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name not in _waiting or self.asking:
            return None
        self.asking = True
        try:
            spec = None
            for finder in list(sys.meta_path):
                if spec is None and hasattr(finder, "find_spec"):
                    spec = finder.find_spec(name, path, target)
        finally:
            self.asking = False
        if spec is not None and hasattr(spec.loader, "exec_module"):
            spec.loader = _Loader(spec)  # type: ignore[assignment]
        return spec


_finder = _Finder()
