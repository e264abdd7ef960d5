"""Replaces an attribute that is named by a target, which is written `pkg.mod:Class.name`."""

import enum
import functools
import importlib
import itertools
import operator
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

from pytest_compiletime.record.patching.imports import namespaces

Function = Callable[..., Any]

# Callables that a Python function can stand in for, by the name of their type. The first kind takes `self` when it is
# reached through an instance, as a Python function does. The second kind does not.
_BINDING = (
    "function",
    "instancemethod",
    "nb_method",
    "method_descriptor",
    "wrapper_descriptor",
    "cython_function_or_method",
    "uncounted",
    "_lru_cache_wrapper",
)
_NOT_BINDING = ("builtin_function_or_method", "nb_func", "method")
_IMMUTABLE = 1 << 8  # among the flags of a class


class NotWrappable(TypeError):
    """A wrapper in place of this target would change what the user's code sees."""


class Aliases(enum.Enum):
    """Which other modules get the wrapper too, if they have imported the function by name."""

    NONE = enum.auto()
    OWN_PACKAGE = enum.auto()
    ANY_PACKAGE = enum.auto()  # but not the standard library or ours, which recording itself depends on


class Patch(NamedTuple):
    """One attribute, with its original value and its replacement."""

    owner: Any
    name: str
    original: Any
    replacement: Any

    def apply(self) -> None:
        """Put the replacement in place."""
        setattr(self.owner, self.name, self.replacement)

    def apply_if_untouched(self) -> None:
        """Put the replacement in place, unless someone else, such as a test, has patched the attribute."""
        if getattr(self.owner, self.name) is self.original:
            self.apply()

    def undo(self) -> None:
        """Put the original back, unless someone else has patched the attribute since."""
        if getattr(self.owner, self.name) is self.replacement:
            setattr(self.owner, self.name, self.original)


def module_of(target: str) -> str:
    """Return the name of a target's module."""
    return target.partition(":")[0]


def find(target: str) -> Any:
    """Return a target's value, importing its module. Raise ImportError or AttributeError if there is none."""
    return getattr(*_owner_and_name(target))


def prepare(target: str, make_replacement: Callable[[Any], Any]) -> Patch:
    """Return a patch that would replace any attribute with `make_replacement(original)`, without applying it."""
    owner, name = _owner_and_name(target)
    original = getattr(owner, name)
    return Patch(owner, name, original, make_replacement(original))


def replace_value(target: str, make_replacement: Callable[[Any], Any]) -> None:
    """Replace any attribute, such as a property or a class, with `make_replacement(original)`."""
    prepare(target, make_replacement).apply()


def wrap_function(target: str, wrap: Callable[[Function], Function], aliases: Aliases = Aliases.OWN_PACKAGE) -> None:
    """Replace a function or method with `wrap(original)`, so that callers notice nothing else.

    Raises NotWrappable for a target that is not a plain function, such as a class or a generator. Wrapping
    `__init__` of an immutable class replaces that class with a subclass, whose other methods can then be wrapped too.
    """
    import inspect  # a child process that compiles nothing loads this module too

    if target.endswith(".__init__"):
        _make_mutable(target.removesuffix(".__init__"))
    owner, name = _owner_and_name(target)
    getattr(owner, name)  # a lazy module fills the name in now, and a missing one raises the usual error
    original = inspect.getattr_static(owner, name)
    function = original.__func__ if isinstance(original, classmethod | staticmethod) else original
    _check_wrappable(function)

    wrapper = wrap(function)
    for method in ("cache_clear", "cache_info"):  # of an lru_cache; functools.wraps does not carry them over
        if hasattr(function, method):
            setattr(wrapper, method, getattr(function, method))

    replacement: Any = wrapper
    if function is not original:
        replacement = type(original)(wrapper)
    elif inspect.isclass(owner) and type(function).__name__ in _NOT_BINDING:
        replacement = staticmethod(wrapper)
    Patch(owner, name, original, replacement).apply()

    if aliases is Aliases.ANY_PACKAGE:
        _replace_aliases(function, wrapper, package=None)
    elif aliases is Aliases.OWN_PACKAGE and inspect.ismodule(owner):
        _replace_aliases(function, wrapper, package=owner.__name__.partition(".")[0])


def _make_mutable(target: str) -> None:
    """Put a subclass in place of a class that cannot be changed, such as Cython's, in all of its package's modules."""
    original = find(target)
    if not isinstance(original, type) or not original.__flags__ & _IMMUTABLE:
        return
    members = {"__module__": original.__module__, "__doc__": original.__doc__, "__slots__": ()}
    subclass = type(original.__name__, (original,), members)
    _replace_aliases(original, subclass, package=module_of(target).partition(".")[0])


def _owner_and_name(target: str) -> tuple[Any, str]:
    module, _, path = target.partition(":")
    *parents, name = path.split(".")
    return functools.reduce(getattr, parents, importlib.import_module(module)), name


def _check_wrappable(function: Any) -> None:
    import inspect

    kind = type(function).__name__
    if inspect.isclass(function):
        raise NotWrappable("it is a class; name its __init__")
    if kind not in _BINDING and kind not in _NOT_BINDING:
        raise NotWrappable(f"it is a {kind} and no function; name a function or a method that it calls")
    checks = (inspect.iscoroutinefunction, inspect.isgeneratorfunction, inspect.isasyncgenfunction)
    if any(check(function) for check in checks):
        raise NotWrappable("its body runs only after the call has returned; name a function that it calls")


def _replace_aliases(original: object, wrapper: object, package: str | None) -> None:
    """Update the modules that have imported a function already, and would go on calling the original."""
    for module, names in namespaces(package or "").items():
        top = module.partition(".")[0]
        if package is None:
            wanted = top not in sys.stdlib_module_names and top != "pytest_compiletime"
        else:
            wanted = top == package
        # The first search runs in C, which matters with thousands of modules.
        if wanted and any(map(operator.is_, list(names.values()), itertools.repeat(original))):
            for name, value in list(names.items()):
                if value is original:
                    names[name] = wrapper
