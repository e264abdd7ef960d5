"""Tells the errors of a kernel that does not compile from those that only follow from kernels not having run."""

from __future__ import annotations

import functools
import os
import sys
import threading
import traceback
from dataclasses import dataclass

from pytest_compiletime.compilers.device import tally
from pytest_compiletime.model.spans import Span
from pytest_compiletime.record.recorder import recorder

_MARK = "_compiletime_real_failure"
_TOO_LARGE = (
    "CUDA_ERROR_INVALID_VALUE",
    "CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES",
    "cudaErrorInvalidValue",
    "cudaErrorLaunchOutOfResources",
    "invalid argument",
)


@dataclass
class _Test:
    thread: tuple[int, int] | None = None  # its own, whose exceptions reach pytest
    launches_at_failure: int | None = None  # when a compilation last failed there, unless it expected that


test = _Test()


@functools.cache
def watch() -> None:
    """Note each compilation that fails from now on."""
    recorder.listen(_hear)


def test_runs_here() -> None:
    """Note that a test begins in this thread."""
    test.thread = _this_thread()
    test.launches_at_failure = None


def is_compiling() -> bool:
    """Say whether this thread is inside a compiler."""
    return recorder.current is not None and recorder.current.compiler is not None


def mark(error: BaseException) -> None:
    """Note that an error would have been raised on a GPU too."""
    vars(error)[_MARK] = True


def explains(error: BaseException) -> bool:
    """Say whether a failed compilation is behind an error, or may be.

    Code may catch a compiler's error and raise one of its own. If it has launched since, it has found another way.
    """
    if tally.read(tally.Counter.FAILED_COMPILES) > 0:
        return True
    return test.launches_at_failure == tally.read(tally.Counter.LAUNCHES) or _is_from_compiler(error, seen=set())


def _is_from_compiler(error: BaseException | None, seen: set[int]) -> bool:
    if error is None or id(error) in seen or tally.reports_refusal(error):
        return False
    seen.add(id(error))
    if _MARK in vars(error) or _is_too_large(error):
        return True
    for frame, _ in traceback.walk_tb(error.__traceback__):
        function = frame.f_code.co_name.rpartition(".")[2]  # Cython's names begin with the module's
        if (frame.f_globals.get("__name__", ""), function) in _checks() and not _may_be_steered():
            return True
    members = error.exceptions if isinstance(error, BaseExceptionGroup) else ()
    return any(_is_from_compiler(other, seen) for other in (error.__cause__, *members))


def _is_too_large(error: BaseException) -> bool:
    """Say whether an error is the driver's answer to a kernel that does not fit the device."""
    if not tally.read(tally.Counter.TOO_LARGE) or _may_be_steered():
        return False
    return any(phrase in str(error) for phrase in _TOO_LARGE)


def _may_be_steered() -> bool:
    """Say whether the test has read a made-up result, which may since have gone into a kernel's types or source."""
    return tally.read(tally.Counter.MADE_UP_READS) > 0


@functools.cache
def _checks() -> set[tuple[str, str]]:
    """Return the module and the name of each function that can reject a kernel outside any compilation."""
    from pytest_compiletime.compilers import registry  # a child that imports no compiler need not load the manifests

    checks: set[tuple[str, str]] = set()
    for adapter in registry.adapters():
        for module, functions in (adapter.compile_checks or {}).items():
            checks.update((module, function) for function in functions)
    return checks


def _hear(span: Span) -> None:
    if not is_compiling():
        tally.write(tally.Counter.UNLINKED, 0)
    # A compiler may try one overload after another, so only the outermost failure is final.
    if not span.failed or span.compiler is None or is_compiling():
        return
    error = sys.exception()  # the span has ended because this is on its way up
    if tally.reports_refusal(error) or _may_be_steered():  # no fault of the kernel's
        return
    if error is not None:
        mark(error)
    if _this_thread() == test.thread:
        test.launches_at_failure = tally.read(tally.Counter.LAUNCHES)
    else:
        tally.add_one(tally.Counter.FAILED_COMPILES)


def _this_thread() -> tuple[int, int]:
    return os.getpid(), threading.get_ident()
