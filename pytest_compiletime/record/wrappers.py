"""The wrappers that hooks put around a compiler's functions. A failure of ours in one never reaches the user's test."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from pytest_compiletime.api import Elsewhere, Function
from pytest_compiletime.model.phases import RECORDING_PASS
from pytest_compiletime.record import helper_cpu
from pytest_compiletime.record.recorder import recorder


def with_callbacks(original: Function, where: str, before: Function | None, after: Function | None) -> Function:
    """Return a wrapper that calls `before(*args)` and `after(result, *args)`, and ends whatever `before` began.

    `where` names the hook in the message about a callback that has failed.
    """

    @functools.wraps(original)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        if not recorder.listeners:
            return original(*args, **kwargs)
        levels = recorder.levels
        depth = len(levels)
        if before is not None:
            try:
                before(*args, **kwargs)
            except Exception as error:
                recorder.report_failure(where, error)
        began = len(levels) > depth
        failed = True
        try:
            result = original(*args, **kwargs)
            failed = False
            if after is not None:
                try:
                    after(result, *args, **kwargs)
                except Exception as error:
                    recorder.report_failure(where, error)
            return result
        finally:
            if began:
                recorder.leave(depth, failed)

    return wrapper


@contextmanager
def block_with_callback(where: str, before: Function) -> Iterator[None]:
    """Call `before()`, and end whatever it began when the block ends."""
    depth = len(recorder.levels)
    if recorder.listeners:
        try:
            before()
        except Exception as error:
            recorder.report_failure(where, error)
    failed = True
    try:
        yield
        failed = False
    finally:
        if len(recorder.levels) > depth:
            recorder.leave(depth, failed)


def with_lock(original: Function, lock: AbstractContextManager[Any]) -> Function:
    """Return a wrapper that holds a lock for the length of each call."""

    @functools.wraps(original)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        with lock:
            return original(*args, **kwargs)

    return wrapper


def first_call_through(wrapped: Function, original: Function) -> Function:
    """Return a wrapper that calls `wrapped` the first time, and `original` from then on."""
    pending = [wrapped]

    @functools.wraps(original)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        return (pending.pop() if pending else original)(*args, **kwargs)

    return wrapper


def with_helper_cpu(original: Function, elsewhere: Elsewhere) -> Function:
    """Return a wrapper that charges the open pass with what threads or subprocesses spend, not with its wait."""
    start_meter = unmeasured(helper_cpu.METERS[elsewhere])

    @functools.wraps(original)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        if recorder.current is None:
            return original(*args, **kwargs)
        read_meter = start_meter()
        try:
            return original(*args, **kwargs)
        finally:
            recorder.add_helpers_cost(*unmeasured(read_meter)())

    return wrapper


def unmeasured(function: Function) -> Function:
    """Return a wrapper whose cost goes to the `recording` pass, which is never gated."""

    @functools.wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        depth = recorder.enter("other", RECORDING_PASS, counted=False, timed=False)
        try:
            return function(*args, **kwargs)
        finally:
            if depth is not None:
                recorder.leave(depth)

    return wrapper
