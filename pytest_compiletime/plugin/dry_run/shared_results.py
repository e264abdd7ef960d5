"""Finds the tests that can get at the result of an earlier launch, through a cached function or a global.

It follows the names in a test's code to the places where the project keeps things. A place that has changed while a
launch was made is taken to hold that launch's result. None of the user's code is run for this.
"""

from __future__ import annotations

import functools
import itertools
import sys
import types
from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

import pytest

from pytest_compiletime.record.outlines import with_nested
from pytest_compiletime.record.patching.imports import namespaces
from pytest_compiletime.record.recorder import recorder

_Names = tuple[str, ...]

_MAX_STEPS = 5000  # in following one test's names
# How much of one value is looked at.
_MAX_DEPTH, _MAX_ITEMS, _MAX_ELEMENTS = 2, 50, 100_000
_SET_UP_METHODS = ("setUp", "setUpClass", "setup_method", "setup_class")
_PLAIN = (bool, int, float, complex, str, bytes, type(None))
_CACHED_FUNCTION = type(functools.cache(len))
# The attribute in which each of these has its function.
_WRAPPED_IN: Mapping[type, str] = {
    staticmethod: "__func__",
    classmethod: "__func__",
    types.MethodType: "__func__",
    property: "fget",
    functools.cached_property: "func",
    functools.partial: "func",
    _CACHED_FUNCTION: "__wrapped__",
}


class _Place(NamedTuple):
    """A global, an attribute or a closure's variable."""

    owner: int  # the id of what has it
    name: str


class SharedResults:
    """The places that may hold a made-up result."""

    def __init__(self) -> None:
        self._made_up: set[_Place] = set()
        self._before: dict[_Place, object] = {}
        self._modules: set[str] = set()

    def test_begins(self, item: pytest.Item) -> bool:
        """Note what a test can get at, and say whether any of that may be a made-up result."""
        self._before = {place: state_of(value) for place, value in _reached_by(item).items()}
        return not self._made_up.isdisjoint(self._before)

    def test_has_launched(self, item: pytest.Item) -> None:
        """Note the places that a test with a launch has changed, and the arrays that it may have launched on."""
        for place, value in _reached_by(item).items():
            if self._before.get(place) != state_of(value) or _is_array(value):
                self._made_up.add(place)

    def imports_ended(self, launched: bool) -> None:
        """If the imports since the last call have launched, take all data in the project's new modules for results."""
        for module, names in namespaces().items() if launched else ():
            if module not in self._modules and _is_projects(names):
                self._made_up.update(_Place(id(names), name) for name, value in names.items() if _is_data(name, value))
        self._modules = set(sys.modules)


def _reached_by(item: pytest.Item) -> dict[_Place, Any]:
    """Return each place that the code of a test, of its class or of its fixtures names, with its value."""
    test, test_class = getattr(item, "function", None), getattr(item, "cls", None)
    fixtures = getattr(getattr(item, "_fixtureinfo", None), "name2fixturedefs", {})
    pending: list[tuple[Any, _Names]] = [(test_class, _SET_UP_METHODS)]
    for function in (test, *(overrides[-1].func for overrides in fixtures.values() if overrides)):
        pending += [(function, ()), (test_class, _names_in(getattr(function, "__code__", None)))]

    package = str(getattr(test, "__module__", "")).partition(".")[0]
    found: dict[_Place, Any] = {}
    followed: set[tuple[int, _Names]] = set()  # each function may name other attributes of one module or object
    try:
        while pending and len(followed) < _MAX_STEPS:
            owner, attributes = pending.pop()
            step = id(owner), () if type(owner) is types.FunctionType else attributes
            if step not in followed:
                followed.add(step)
                for place, value, names in _places_of(owner, attributes, package):
                    found[place] = value
                    pending.append((value, names))
    except Exception as error:
        recorder.report_failure("following the results of launches", error)
    return found


def _places_of(owner: Any, attributes: _Names, package: str) -> Iterator[tuple[_Place, Any, _Names]]:
    """Yield the places that one value leads to, each with its value and the attributes that code may ask that for."""
    kind = type(owner)
    if kind in _WRAPPED_IN:
        owner = getattr(owner, _WRAPPED_IN[kind])
    if type(owner) is types.FunctionType:
        yield from _places_of_function(owner, package)
        return
    for key, names in _namespaces_of(owner, package):
        for name in (*attributes, "__init__", "__call__"):
            if name in names:
                yield _Place(key, name), names[name], attributes


def _namespaces_of(owner: Any, package: str) -> Iterator[tuple[int, Mapping[str, Any]]]:
    """Yield where a module, a class or an object of the project's keeps its attributes, with a key for each."""
    kind = type(owner)
    if issubclass(kind, types.ModuleType):
        if _is_projects(_own_names(owner), package):
            yield id(_own_names(owner)), _own_names(owner)
        return
    if not issubclass(kind, type) and _is_projects(_module_of(kind), package):
        yield id(owner), _own_names(owner)
    for each in (owner if issubclass(kind, type) else kind).__mro__:
        if _is_projects(_module_of(each), package):
            yield id(each), vars(each)


def _own_names(owner: Any) -> Mapping[str, Any]:
    try:
        names: Mapping[str, Any] = object.__getattribute__(owner, "__dict__")  # a lazy module would load on `vars`
    except AttributeError:
        return {}
    return names


def _places_of_function(function: types.FunctionType, package: str) -> Iterator[tuple[_Place, Any, _Names]]:
    names = _names_in(function.__code__)
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        try:
            yield _Place(id(cell), name), cell.cell_contents, names
        except ValueError:  # not bound yet
            continue
    if _is_projects(function.__globals__, package):
        for name in names:
            if name in function.__globals__:
                yield _Place(id(function.__globals__), name), function.__globals__[name], names
            elif name in sys.modules:  # the function imports it
                yield _Place(id(sys.modules), name), sys.modules[name], names


@functools.lru_cache(maxsize=4096)
def _names_in(code: types.CodeType | None) -> tuple[str, ...]:
    if code is None:
        return ()
    return tuple(dict.fromkeys(name for each in with_nested(code) for name in each.co_names))


def _module_of(kind: type) -> Mapping[str, Any]:
    return _own_names(sys.modules.get(str(kind.__module__)))


def _is_projects(module: Mapping[str, Any], package: str = "") -> bool:
    """Say whether a module is in the test's own package, or is neither installed nor the standard library nor ours."""
    top = str(module.get("__name__")).partition(".")[0]
    file = module.get("__file__")
    if top == package:
        return True
    return (
        isinstance(file, str)
        and "-packages" not in file
        and top not in (*sys.stdlib_module_names, "pytest_compiletime")
    )


def state_of(value: Any, with_attributes: bool = False, depth: int = _MAX_DEPTH) -> object:
    """Return something that changes when a place gets another value, or a cache, a container or an array is filled."""
    kind = type(value)
    if kind is _CACHED_FUNCTION:
        return id(value), value.cache_info().misses
    if issubclass(kind, types.ModuleType) or callable(value):
        return None  # a module or a function that is new, as after an import, is no result
    if kind in _PLAIN:
        return value if value == value else "NaN"
    if _is_numpy_array(value) and not value.dtype.hasobject:
        return id(value), hash(value.flat[:_MAX_ELEMENTS].tobytes())

    items: Collection[Any] = ()
    if issubclass(kind, dict):
        items = dict.values(value)
    elif kind in (list, tuple, set):
        items = value
    elif kind is types.SimpleNamespace or (with_attributes and _is_projects(_module_of(kind))):
        items = _own_names(value).values()
    inner = itertools.islice(list(items), _MAX_ITEMS if depth else 0)
    return id(value), len(items), [state_of(each, with_attributes, depth - 1) for each in inner]


def _is_array(value: Any) -> bool:
    return _is_numpy_array(value) or hasattr(type(value), "__cuda_array_interface__")


def _is_numpy_array(value: Any) -> bool:
    return type(value).__name__ == "ndarray" and type(value).__module__ == "numpy"


def _is_data(name: str, value: Any) -> bool:
    if type(value) is _CACHED_FUNCTION:
        return bool(value.cache_info().currsize)
    return not (name.startswith(("__", "@")) or callable(value) or issubclass(type(value), types.ModuleType))
