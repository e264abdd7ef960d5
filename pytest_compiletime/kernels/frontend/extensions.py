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
_NUMBA = ("numba.", "numba_cuda.")


class Jitable(NamedTuple):
    """A user's function that `register_jitable` has made callable from kernels."""

    options: dict[str, object]


class Template(NamedTuple):
    """A user's overload or intrinsic."""

    author: Any  # the decorated function, which runs while compiling
    is_overload: bool
    options: dict[str, object]


class Method(NamedTuple):
    """A user's overload of a method or an attribute of one of numba's types."""

    author: Any
    owner: str  # the type, and whether this is a method of it or an attribute


class Extensions:
    """What code outside the toolchain has registered with numba, by how a kernel would reach it."""

    def __init__(self) -> None:
        self.jitable: dict[int, Jitable] = {}  # by id, which is safe since the registries keep their keys
        # Overloads and intrinsics, which a fingerprint can follow. Those of a method lead to a key of `templates`.
        self.templates: dict[int, list[Template]] = {}
        self.methods: dict[str, list[Method]] = {}
        # Typing templates and lowerings, which it cannot.
        self.by_value: dict[int, str] = {}
        self.by_attribute: dict[str, str] = {}
        # Overloads and typing templates that syntax or numba's own helpers can reach, with no name in the code.
        self.unnamed: dict[Any, str] = {}
        self.unnamed_templates: list[Template] = []
        self.everywhere: str | None = None  # the same, but with no way to see
        self._seen: dict[tuple[str, str], int] = {}
        self._numbas_own: set[type] = set()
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
                        self._note_all(kind, fresh)

    def _note_all(self, kind: str, entries: list[Any]) -> None:
        if kind != "globals":
            for entry in entries:
                self._note(kind, entry)
            return
        for key, function_type in entries:
            for template in getattr(function_type, "templates", ()):
                if template not in self._numbas_own:  # most are among the functions too
                    self._template(template, key)

    def _note(self, kind: str, entry: Any) -> None:
        if type(entry) is tuple:
            self._lowering(kind, entry)
        elif kind == "functions":
            self._template(entry, getattr(entry, "key", None))
        elif not is_toolchain(home(author := getattr(entry, "_overload_func", entry))) and _is_stock(entry.key):
            if hasattr(entry, "_attr"):
                owner = f"{entry.__mro__[1].__name__} of {entry.key}"
                self.methods.setdefault(entry._attr, []).append(Method(author, owner))
            for name in vars(entry):
                if name.startswith("resolve_"):
                    self.by_attribute[name.removeprefix("resolve_")] = _name(author)
            if "generic_resolve" in vars(entry):
                self.everywhere = _name(author)

    def _template(self, template: Any, key: object) -> None:
        if _is_numbas_own(template):
            self._numbas_own.add(template)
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
            is_function = isinstance(author, FunctionType)
            if _is_implicit(key) or (is_function and is_toolchain(home(key))):
                self.unnamed[author] = f"the overload {_name(author)} of {getattr(key, '__name__', key)}"
                if is_function:
                    self.unnamed_templates.append(_template_of(template, author))
            elif is_function:
                self.templates.setdefault(id(key), []).append(_template_of(template, author))
            else:
                self.by_value[id(key)] = _name(author)

    def _lowering(self, kind: str, entry: tuple[Any, ...]) -> None:
        author, key, types = entry[0], entry[1], entry[-1]
        if hasattr(author, "__wrapped__"):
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


def _is_numbas_own(template: Any) -> bool:
    """Say whether a template is plainly one of numba's hundreds, which a process's first cache hit has to pass over."""
    members = template.__dict__
    author = members.get("_overload_func") or members.get("_definition_func")
    if author is None:
        # register_global subclasses the template that it is given.
        return f"{members.get('__module__')}.".startswith(_NUMBA) and template.__base__.__module__.startswith(_NUMBA)
    function = author.__func__
    if type(function) is not FunctionType or function.__qualname__.startswith("register_jitable."):
        return False
    return f"{function.__globals__.get('__name__')}.".startswith(_NUMBA)


def _template_of(template: Any, author: FunctionType) -> Template:
    options = {"prefer_literal": template.prefer_literal, **template.metadata}
    is_overload = hasattr(template, "_overload_func")
    if is_overload:
        options |= {**template._jit_options, "inline": template._inline.value, "strict": template._strict}
    return Template(author, is_overload, options)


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
