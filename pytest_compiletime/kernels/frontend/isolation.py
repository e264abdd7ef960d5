"""Gives our compiles private copies of the user's device functions.

A dispatcher remembers its function as it first built it, with the values, the target and the positions of that
moment. Ours are kept by fingerprint, and the user's are never built on. Other compiles pass through the hooks.
"""

from __future__ import annotations

import functools
import threading
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any

from numba.cuda import compiler, dispatcher

from pytest_compiletime.kernels import spans
from pytest_compiletime.kernels.errors import Opaque
from pytest_compiletime.kernels.fingerprint import decisions, keys
from pytest_compiletime.kernels.frontend import numba_state, ownership, private_helpers
from pytest_compiletime.kernels.frontend.extensions import extensions, users_overload
from pytest_compiletime.kernels.job import FunctionJob

_MOST_KEPT = 1024  # device functions; more than a suite has, but a bound for one that generates them

# Used only under numba's compiler lock.
_kept: OrderedDict[tuple[object, ...], Any] = OrderedDict()
_helpers_saw: dict[str, str] = {}  # the extensions as they were when the kept helpers were built


@dataclass
class Attempt:
    """One of our compiles, in progress."""

    job: FunctionJob
    lineinfo: bool
    share: bool  # whether device functions are kept for the next compile, and taken from the last
    library: Any = None
    opaque: str | None = None  # what the build used that no key can hold, so that the output must not be kept
    asked: set[Any] = field(default_factory=set)  # the user's unnamed overloads
    in_key: set[Any] | None = None  # the overloads that the job's fingerprint holds, once one has been asked
    dispatchers: dict[Any, Any] = field(default_factory=dict)  # the private one for each that was met
    keys: dict[tuple[object, ...], Any] = field(default_factory=dict)


class _Thread(threading.local):
    attempt: Attempt | None = None


_thread = _Thread()


def _current() -> Attempt | None:
    """Return our compile in progress. There is none inside a compile that the user's own code starts during ours."""
    return None if ownership.thread.mode is None else _thread.attempt


@contextmanager
def compiling(job: FunctionJob, lineinfo: bool, share: bool) -> Iterator[Attempt]:
    """Hold numba's lock for one of our compiles, and give it private device functions meanwhile."""
    attempt, outer = Attempt(job, lineinfo, share), _thread.attempt
    with spans.bookkeeping("wait for numba", "other", timed=False):
        compiler.global_compiler_lock.acquire()
    try:
        with spans.bookkeeping("fingerprint"):
            if (unnamed := keys.of_unnamed(positions=False).parts) != _helpers_saw:
                private_helpers.forget()
                _helpers_saw.clear()
                _helpers_saw.update(unnamed)
        _thread.attempt = attempt
        try:
            yield attempt
        finally:
            _thread.attempt = outer
            with spans.bookkeeping("fingerprint"):
                _keep_dispatchers(attempt)
                if attempt.opaque and attempt.asked:
                    private_helpers.forget()
    finally:
        compiler.global_compiler_lock.release()


def _keep_dispatchers(attempt: Attempt) -> None:
    for key, theirs in attempt.keys.items():
        # Another thread may have rebound a global while this one compiled.
        if attempt.opaque or key != _key(attempt, theirs):
            _kept.pop(key, None)
        else:
            _kept[key] = attempt.dispatchers[theirs]
            _kept.move_to_end(key)
    while len(_kept) > _MOST_KEPT:
        _kept.popitem(last=False)


def _key(attempt: Attempt, theirs: Any) -> tuple[object, ...] | None:
    found = keys.of_callee(theirs, attempt.lineinfo)
    # With the function itself, since a new signature is built from that one's globals.
    job = attempt.job
    return None if found.refusal else (theirs.py_func, found.key, *found.files, job.arch, job.positions)


def _private(attempt: Attempt, theirs: Any) -> Any:
    with spans.bookkeeping("fingerprint"):
        key = _key(attempt, theirs) if attempt.share else None
        ours = _kept.get(key) if key else None
        fresh = ours is None
        if ours is None:
            lineinfo = False if theirs.targetoptions.get("debug") else attempt.lineinfo
            ours = dispatcher.CUDADispatcher(theirs.py_func, {**theirs.targetoptions, "lineinfo": lineinfo})
        attempt.dispatchers[theirs] = attempt.dispatchers[ours] = ours
    if fresh and (signatures := numba_state.fixed_signatures(theirs)):
        for arguments, return_type, certain in signatures:
            built = ours.compile_device(arguments, return_type)
            if not certain and numba_state.declared_return(built)[1]:
                attempt.opaque = (
                    f"the return type of {theirs.py_func.__qualname__}: {return_type} was kept, but its code now "
                    "gives another, and numba-cuda does not say whether its signature declared one; define it again"
                )
        ours.disable_compile()
    if key:
        attempt.keys[key] = theirs
    return ours


def _type_of_dispatcher(stock: ownership.Function, theirs: Any) -> Any:
    """Answer for the private copy. Every way to reach a device function ends in asking for its type."""
    attempt = _current()
    if attempt is None:
        return stock(theirs)
    ours = attempt.dispatchers.get(theirs)
    if ours is None:
        ours = _private(attempt, theirs)
    return stock(ours)


ownership.replace(
    "numba.cuda.dispatcher:CUDADispatcher._numba_type_",
    lambda stock: property(functools.partial(_type_of_dispatcher, stock.fget)),
)


@ownership.hook(*(f"numba.{part}.typing.templates:_OverloadFunctionTemplate._get_impl" for part in ("cuda", "core")))
def _overload(stock: ownership.Function, template: Any, *args: Any) -> Any:
    """An operator's overload, or one that numba's own helpers call, has no name in the kernel's code."""
    found = stock(template, *args)
    attempt, author = _thread.attempt, template._overload_func
    if attempt is None:
        return found
    if users_overload(template) is None or _is_in_key(attempt, author):
        return found
    if author in extensions.unnamed and author not in attempt.asked:
        attempt.asked.add(author)
        try:
            with spans.bookkeeping("fingerprint"):
                decisions.describe(author)
        except Opaque as opaque:
            attempt.opaque = f"{extensions.unnamed[author]}, whose answer depends on {opaque}"
    if found[0] is not None:
        attempt.opaque = f"the overload {users_overload(template)}: {_why_not_in_key(author)}"
    return found


def _is_in_key(attempt: Attempt, author: Any) -> bool:
    if not attempt.share:  # there is no key
        return False
    if attempt.in_key is None:
        with spans.bookkeeping("fingerprint"):
            attempt.in_key = keys.of_function(attempt.job).authors
    return author in attempt.in_key


def _why_not_in_key(author: Any) -> str:
    for template in extensions.unnamed_templates:
        if template.author is author:
            with spans.bookkeeping("fingerprint"):
                return keys.of_template(template, positions=False).refusal or "it changed while compiling"
    return "no name in the kernel's code leads to it"


@ownership.hook("numba.cuda.dispatcher:get_current_device")
def _current_device(stock: ownership.Function) -> Any:
    """Answer with the job's target. numba-cuda ignores ``cc=`` for a device function, and asks the device instead."""
    attempt = _current()
    if attempt is None:
        return stock()
    return SimpleNamespace(compute_capability=(attempt.job.arch.major, attempt.job.arch.minor))


@ownership.hook("numba.cuda.compiler:_compile_pyfunc_with_fixup", always=True)
def _compile_to_library(stock: ownership.Function, *args: Any, **kwargs: Any) -> Any:
    """Keep the library, which ``compile`` drops. It alone knows what else to link, such as float16 arithmetic."""
    library, return_type = stock(*args, **kwargs)
    if _thread.attempt:
        _thread.attempt.library = library
    return library, return_type
