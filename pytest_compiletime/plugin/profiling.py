"""The pytest plugin of `compiletime explain`. It profiles one kernel's compilations, and nothing around them."""

from __future__ import annotations

import cProfile
import functools
import os
import threading
from typing import Any

import pytest

from pytest_compiletime.api import Function
from pytest_compiletime.plugin import nanobind
from pytest_compiletime.record.patching import targets
from pytest_compiletime.record.stack import OpenSpan
from pytest_compiletime.workflows.explain import KERNEL_VARIABLE, OUTPUT_VARIABLE

_RECORDER = "pytest_compiletime.record.recorder:recorder"


class _KernelProfiler:
    """Switches a profiler on and off as the recorder's stack grows and shrinks. One thread has it at a time."""

    def __init__(self, kernel: str, output: str) -> None:
        self._kernel = kernel
        self._output = output
        self._profile = cProfile.Profile()
        self._thread: int | None = None  # the one that is being profiled
        self._is_build = False
        self._began_at = 0  # these two are depths of the stack
        self._paused_at: int | None = None

    def open(self, original: Function, span: OpenSpan) -> int:
        wanted = self._thread is None and span.identify().kernel == self._kernel
        if wanted:
            nanobind.reveal()
        depth: int = original(span)
        if wanted:
            self._thread = threading.get_ident()
            self._began_at = depth
            self._is_build = span.compiler is None
            self._profile.enable()
        elif self._is_build and span.compiler is not None:  # a build is gated without its compilations
            self._pause(depth)
        return depth

    def enter(self, original: Function, phase: str | None, *args: Any, **kwargs: Any) -> int | None:
        depth: int | None = original(phase, *args, **kwargs)
        if phase == "startup" and depth is not None:
            self._pause(depth)
        return depth

    def leave(self, original: Function, depth: int, failed: bool = False) -> None:
        if self._thread == threading.get_ident():
            if depth <= self._began_at:
                self._profile.disable()
                self._thread = self._paused_at = None
                self._profile.dump_stats(self._output)  # at once, since a forked test never gets to the session's end
            elif self._paused_at is not None and depth <= self._paused_at:
                self._paused_at = None
                self._profile.enable()
        original(depth, failed)

    def _pause(self, depth: int) -> None:
        if self._thread == threading.get_ident() and self._paused_at is None:
            self._profile.disable()
            self._paused_at = depth


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests() -> None:
    """Put the profiler around the recorder, before a conftest can compile anything."""
    profiler = _KernelProfiler(os.environ[KERNEL_VARIABLE], os.environ[OUTPUT_VARIABLE])
    targets.replace_value(f"{_RECORDER}.open", lambda original: functools.partial(profiler.open, original))
    targets.replace_value(f"{_RECORDER}.enter", lambda original: functools.partial(profiler.enter, original))
    targets.replace_value(f"{_RECORDER}.leave", lambda original: functools.partial(profiler.leave, original))
