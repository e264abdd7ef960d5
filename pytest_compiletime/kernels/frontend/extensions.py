"""Finds what code outside the toolchain has registered with numba: overloads, intrinsics, templates and lowerings."""

from __future__ import annotations

import inspect
import sys
import threading
from types import FunctionType
from typing import Any, NamedTuple

from pytest_compiletime.kernels.frontend.numba_state import home, is_toolchain

REGISTRIES = (
    ("numba.cuda.typing.templates", "builtin_registry"),
    ("numba.core.typing.templates", "builtin_registry"),
    ("numba.cuda.cudadecl", "registry"),
    ("numba.cuda.core.imputils", "builtin_registry"),
    ("numba.core.imputils", "builtin_registry"),
    ("numba.cuda.cudaimpl", "registry"),
)


class Jitable(NamedTuple):
    """A user's function that `register_jitable` has made callable from kernels."""

    options: dict[str, object]


class Extensions:
    """What code outside the toolchain has registered with numba, by how a kernel would reach it."""

    def __init__(self) -> None:
        self.jitable: dict[int, Jitable] = {}  # by id, which is safe since the registries keep their keys
        self.by_value: dict[int, str] = {}
        self.by_attribute: dict[str, str] = {}
        # Overloads and typing templates that syntax or numba's own helpers can reach, with no name in the code.
        self.unnamed: dict[Any, str] = {}
        self.everywhere: str | None = None  # the same, but with no way to see
        self._seen: dict[tuple[str, str], int] = {}
        self._lock = threading.Lock()

    def update(self) -> None:
        """Look at what has been registered since the last call. Registries only grow."""
        with self._lock:
            for module, name in REGISTRIES:
                registry = getattr(sys.modules.get(module), name, None)
                for kind, entries in getattr(registry, "__dict__", {}).items():
                    if type(entries) is list and len(entries) > (seen := self._seen.get((module, kind), 0)):
                        fresh = entries[seen:]
                        self._seen[module, kind] = seen + len(fresh)
                        for entry in fresh:
                            self._note(kind, entry)

    def _note(self, kind: str, entry: Any) -> None:
        if kind == "globals":
            for template in getattr(entry[1], "templates", ()):
                self._template(template, entry[0])
        elif isinstance(entry, tuple):
            self._lowering(kind, entry)
        elif kind == "functions":
            self._template(entry, getattr(entry, "key", None))
        elif not is_toolchain(home(author := getattr(entry, "_overload_func", entry))) and _is_stock(entry.key):
            resolved = [name.removeprefix("resolve_") for name in vars(entry) if name.startswith("resolve_")]
            for attribute in [entry._attr] if hasattr(entry, "_attr") else resolved:
                self.by_attribute[attribute] = _name(author)
            if "generic_resolve" in vars(entry):
                self.everywhere = _name(author)

    def _template(self, template: Any, key: object) -> None:
        if getattr(template, "metadata", {}).get("target") not in (None, "cuda", "generic"):
            return
        author = getattr(template, "_overload_func", None) or getattr(template, "_definition_func", None)
        if author is None:  # register_global subclasses the template that it is given
            author = next((base for base in template.__mro__[:-1] if not is_toolchain(base.__module__)), template)
            if author.__module__ == "abc":
                return
        if _is_jitable(author):
            if not is_toolchain(home(key)):
                self.jitable[id(key)] = Jitable({**template._jit_options, "inline": template._inline.value})
        elif not is_toolchain(home(author)):
            if not _is_implicit(key):
                self.by_value[id(key)] = _name(author)
            if _is_implicit(key) or (isinstance(author, FunctionType) and is_toolchain(home(key))):
                self.unnamed[author] = f"the overload {_name(author)} of {getattr(key, '__name__', key)}"

    def _lowering(self, kind: str, entry: tuple[Any, ...]) -> None:
        author, key, types = entry[0], entry[1], entry[-1]
        author = inspect.unwrap(author)
        # One for a type of the user's own needs a value of that type, which is refused where it is met.
        if is_toolchain(home(author)) or not all(map(_is_stock, types)):
            return
        if kind == "functions" and not _is_implicit(key):
            self.by_value[id(key)] = _name(author)
        elif kind != "functions" and isinstance(key, str):
            self.by_attribute[key] = _name(author)
        else:
            self.everywhere = _name(author)


def users_overload(template: Any) -> str | None:
    """Return the name of an overload from outside the toolchain, or None. `register_jitable`'s are the toolchain's."""
    author = template._overload_func
    return None if is_toolchain(home(author)) else _name(author)


def _is_jitable(author: Any) -> bool:
    return bool(getattr(author, "__qualname__", "").startswith("register_jitable.") and is_toolchain(home(author)))


def _is_stock(type_: object) -> bool:
    return is_toolchain((type_ if isinstance(type_, type) else type(type_)).__module__)


def _is_implicit(key: object) -> bool:
    """Say whether syntax reaches an extension of this key, with no name in the code."""
    return isinstance(key, str) or key is bool or getattr(key, "__module__", None) in ("operator", "_operator")


def _name(author: Any) -> str:
    return f"{home(author)}.{getattr(author, '__qualname__', type(author).__name__)}"


extensions = Extensions()
