"""Loads a compilation from the folder, or else compiles it and adds it. numba and numba-cuda share these steps."""

from __future__ import annotations

import abc
import functools
import io
import os
import pickle
import sys
from collections.abc import Sequence
from typing import Any, ClassVar

from pytest_compiletime.api import Function
from pytest_compiletime.compilers.precompiling import KERNELS, PrecompileHooks, plan
from pytest_compiletime.kernels.cache.levels import NEW, Cache, Disk
from pytest_compiletime.kernels.errors import Opaque
from pytest_compiletime.kernels.fingerprint.walk import Fingerprint
from pytest_compiletime.kernels.frontend import numba_state
from pytest_compiletime.kernels.stock import keys, same_code
from pytest_compiletime.model.precompiled import NOT_KEPT

_IS_CHECKING = os.environ.get("COMPILETIME_CHECK_HITS", "") not in ("", "0")
_HISTORY_BYTES = 1 << 20  # that are held in memory


class Entry(abc.ABC):
    """One compilation, with the steps that differ between the compilers. Any step may raise ``Opaque``."""

    warnings: ClassVar[int] = 0  # how many numba has made in this process

    def __init__(self, name: str, types: Sequence[object]) -> None:
        self.name = name  # with its signature
        # These are equal only to themselves, or may be. An entry refers to them by position, and a load has them anew.
        self.shared = list(types)

    @abc.abstractmethod
    def fingerprint(self) -> Fingerprint:
        """Return all that the result depends on."""

    @abc.abstractmethod
    def reduce(self, result: Any) -> Any:
        """Return what to store of a result."""

    def why_unusable(self, stored: Any) -> str | None:
        """Prepare for a load. Return a reason if this process cannot use what was stored."""
        return None

    @abc.abstractmethod
    def rebuild(self, stored: Any) -> Any:
        """Return the result that was stored."""

    @abc.abstractmethod
    def code(self, stored: Any) -> str:
        """Return the LLVM IR or the PTX of what was stored."""


@functools.cache
def watch_warnings(hooks: PrecompileHooks) -> None:
    """Count numba's warnings. A load would not repeat them, and a test may expect them."""

    def count(*args: Any, **kwargs: Any) -> None:
        Entry.warnings += 1

    hooks.observe("numba.core.errors:NumbaWarning.__init__", hooks.uncounted(count))


def load_or_compile(hooks: PrecompileHooks, entry: Entry, compile: Function) -> Any:
    """Return an entry's result. Whatever goes wrong with the folder, it is compiled as usual."""

    def step(name: str, function: Function) -> Any:
        try:
            return hooks.observed(function, lambda: hooks.begin_pass("cache", name))()
        except Opaque as opaque:
            hooks.explain_miss(f"{NOT_KEPT}, because of {opaque}")
        except Exception as error:
            hooks.explain_miss(f"{NOT_KEPT}, because the {name} failed with {error!r}")
        return None

    span = hooks.open_span
    if span is not None and hooks.loading:
        span.cache = "miss"
    found = step("key", hooks.uncounted(entry.fingerprint))
    if found is None:
        return compile()
    key = found.key
    entry.shared += found.dispatchers

    def load() -> Any:
        stored = _read(key, entry)
        reason = stored and entry.why_unusable(stored)
        if reason:
            hooks.explain_miss(reason)
        return None if reason else stored

    warnings_before = Entry.warnings
    stored = step("load", load) if hooks.loading else None
    if stored is not None and _IS_CHECKING:
        result = compile()
        same_code.check(entry.name, entry.code(stored), entry.code(entry.reduce(result)))
    else:
        result = None if stored is None else step("load", lambda: entry.rebuild(stored))
    if result is not None:
        if span is not None:
            span.cache, span.tentative = "disk", False
        return result

    hooks.hand_over(key)
    result = compile()

    def save() -> None:
        keys.check_overloads_used()
        if Entry.warnings != warnings_before:
            raise Opaque("a warning of numba's, which a load would not repeat")
        _write(key, entry, entry.reduce(result))
        _explain(hooks, entry, found)

    step("save", hooks.uncounted(save))
    return result


def _explain(hooks: PrecompileHooks, entry: Entry, found: Fingerprint) -> None:
    changes = _history().explain(entry.name, found.parts)
    if changes == NEW:
        return
    if "the target " in changes:
        changes = f"another architecture: {changes}"
    elif "the version of " in changes or "numba's setting " in changes:
        changes = f"another toolchain: {changes}"
    elif not changes.startswith(("closure variable", "its entry")):
        changes = f"an edit: {changes}"
    hooks.explain_miss(changes)


@functools.cache
def _disk() -> Disk:
    return Disk(os.path.join(plan().folder, KERNELS), plan().max_bytes, warn=False)


@functools.cache
def _history() -> Cache:
    return Cache(_disk(), _HISTORY_BYTES)


def _write(key: str, entry: Entry, stored: Any) -> None:
    positions = {id(each): position for position, each in enumerate(entry.shared)}

    class Pickler(pickle.Pickler):
        def persistent_id(self, value: Any) -> int | None:
            return positions.get(id(value))

        def reducer_override(self, value: Any) -> Any:
            if numba_state.is_a(value, "Dispatcher"):
                raise Opaque("a function among its results")
            if numba_state.is_a(value, "Type") and type(value).__name__ == "Dispatcher":
                return type(value), (value.dispatcher,)
            if isinstance(value, sys.modules["numba.core.environment"].Environment):
                return _environment, (value.globals.get("__name__"), value.consts, value.env_name)
            return NotImplemented

    data = io.BytesIO()
    Pickler(data, pickle.HIGHEST_PROTOCOL).dump(stored)
    _disk().write(key, data.getvalue())


def _read(key: str, entry: Entry) -> Any:
    data = _disk().read(key)
    if data is None:
        return None

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, position: int) -> object:
            return entry.shared[position]

    return Unpickler(io.BytesIO(data)).load()


def _environment(module: str | None, constants: list[object], name: str) -> Any:
    """Rebuild the home of a function's constants. numba would import its module, which `exec` has none of."""
    rebuild = sys.modules["numba.core.environment"]._rebuild_env
    return rebuild(module if module in sys.modules else "builtins", constants, name)
