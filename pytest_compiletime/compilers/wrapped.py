"""Implements `--compile-timing-wrap`, which times any function of an in-house compiler."""

from __future__ import annotations

import inspect
import re
from typing import Any, NamedTuple

from pytest_compiletime.api import Function
from pytest_compiletime.model.errors import UserError
from pytest_compiletime.model.phases import PHASES
from pytest_compiletime.record import identity, wrappers
from pytest_compiletime.record.patching import targets
from pytest_compiletime.record.patching.imports import when_imported
from pytest_compiletime.record.recorder import recorder
from pytest_compiletime.record.stack import OpenSpan

_FORM = re.compile(r"([^=]+?)\s*=\s*(\w+(?:\.\w+)*:\w+(?:\.\w+)*)")
# The attributes under which a compiler's own kernel objects tend to hold the user's function.
_FUNCTION_ATTRIBUTES = ("py_func", "fn", "func", "function")
# These keep a signature short. Kernel ids depend on them.
_MAX_DEPTH = 2
_MAX_ITEMS = 16
_installed: set[Wrap] = set()


class Wrap(NamedTuple):
    """One function to time, and what to record each of its calls as."""

    kind: str  # compile, build, a phase, or the name of a pass
    target: str

    @classmethod
    def parse(cls, text: object, what: str) -> Wrap:
        """Read `KIND=pkg.mod:Class.fn`. `what` names the flag or ini key in an error."""
        match = _FORM.fullmatch(str(text).strip())
        if match is None:
            raise UserError(
                f"{what}: cannot read {text!r}; write it like lowering=pkg.mod:Class.fn, with a phase, "
                "a name of your own, build or compile before the ="
            )
        return cls(identity.printable(match[1]), match[2])

    @property
    def module(self) -> str:
        """The module whose import the wrap waits for."""
        return targets.module_of(self.target)

    @property
    def pass_name(self) -> str:
        """The name of the pass that each call is recorded as."""
        return self.target if self.kind in (*PHASES, "build", "compile") else f"{self.kind} ({self.target})"


def install(wrap: Wrap) -> None:
    """Wrap the target once its module is imported. Calling this again for the same wrap does nothing."""
    if wrap not in _installed:
        _installed.add(wrap)
        when_imported(wrap.module, lambda: _hook(wrap))


def _hook(wrap: Wrap) -> None:
    def observed(original: Function) -> Function:
        return wrappers.with_callbacks(original, wrap.target, _before(wrap, original), _after(wrap, original))

    try:
        targets.wrap_function(wrap.target, observed, targets.Aliases.ANY_PACKAGE)
    except (AttributeError, TypeError) as error:
        recorder.report(f"cannot wrap {wrap.target}: {error}; check --compile-timing-wrap")


def _before(wrap: Wrap, original: Function) -> Function:
    """Return the callback that begins what each call is recorded as."""
    name = wrap.target.replace(":", ".")
    compiler = name.partition(".")[0]
    phase = wrap.kind if wrap.kind in PHASES else "other"
    itself = identity.Identity(name)
    code = getattr(inspect.unwrap(original), "__code__", None)
    if code is not None:
        itself = itself._replace(file=code.co_filename, line=code.co_firstlineno)

    def before(*args: Any, **kwargs: Any) -> None:
        if wrap.kind == "compile":
            who = _kernel(name, [*args, *kwargs.values()])  # now, since the call may change its arguments
            if not who.file:
                who = who._replace(file=itself.file, line=itself.line)
            recorder.open(OpenSpan.of(compiler, who))
        elif wrap.kind == "build" or recorder.current is None:
            recorder.open(OpenSpan.of(None, itself))
        recorder.enter(phase, wrap.pass_name)

    return before


def _after(wrap: Wrap, original: Function) -> Function | None:
    """Return the callback that tells a hit from a miss, if the function is behind `functools.lru_cache`."""
    info = getattr(original, "cache_info", None)
    if wrap.kind != "compile" or info is None:
        return None
    hits = info().hits

    def after(*args: Any, **kwargs: Any) -> None:
        nonlocal hits
        before, hits = hits, info().hits
        if recorder.current is not None:
            # A clear resets the count, and the call after it is a miss.
            recorder.current.cache = "memory" if hits > before else "miss"

    return after


def _kernel(fallback: str, arguments: list[Any]) -> identity.Identity:
    """Name a kernel after the first argument that is a function, holds one, or has a name.

    The other arguments make its signature.
    """
    for i, argument in enumerate(arguments):
        # Statically, so that no property of the user's runs.
        held = [argument, *(inspect.getattr_static(argument, each, None) for each in _FUNCTION_ATTRIBUTES)]
        function = next(filter(inspect.isfunction, held), None)
        name = argument if _is_word(argument) else inspect.getattr_static(argument, "name", None)
        if function is not None or _is_word(name):
            signature = _signature(arguments[:i] + arguments[i + 1 :])
            return identity.of_function(function, signature) if function else identity.Identity(str(name), signature)
    return identity.Identity(fallback, _signature(arguments))


def _is_word(value: object) -> bool:
    return type(value) is str and re.fullmatch(r"[\w.]{1,80}", value) is not None


def _signature(arguments: list[Any]) -> str:
    return identity.stable(f"({', '.join(_described(each, _MAX_DEPTH) for each in arguments)})")


def _described(value: Any, depth: int) -> str:
    kind = type(value)
    if kind in (tuple, list) and depth:
        return f"[{', '.join(_described(each, depth - 1) for each in value[:_MAX_ITEMS])}]"
    if _is_word(value) or kind is bool or value is None:
        return str(value)
    if issubclass(kind, type):
        return str(value.__name__)
    if kind.__module__.startswith(("numpy", "cupy")):
        return f"{value.dtype}[{value.ndim}d]" if kind.__name__ == "ndarray" else kind.__name__
    return kind.__name__
