"""Keeps Python's own one-time costs out of a kernel's work, for as long as any span is open.

This uses private names of the standard library. None of the guards changes what a function does.
"""

from __future__ import annotations

import contextlib
import os
import sys
import threading
from collections.abc import Callable
from contextvars import Context
from types import FrameType
from typing import Any

from pytest_compiletime.model.phases import IMPORT_PASS_PREFIX, READ_MODULES_PASS
from pytest_compiletime.record.meters import uncounted
from pytest_compiletime.record.patching import targets
from pytest_compiletime.record.patching.targets import Function

# Given a name and whether it is gated, begins a pass of the `startup` phase. Returns the function that ends it.
BeginStartup = Callable[[str, bool], Callable[[], None] | None]
# Whoever calls one of these first fills a cache for everybody.
CACHE_FILLS = ("abc:ABCMeta.__subclasscheck__", "linecache:updatecache", "functools:_find_impl", "re._compiler:compile")
IMPORT = "_frozen_importlib:_find_and_load"
# Their cost depends on sys.path and on whether there is a .pyc file, not on the module.
IMPORT_FILES = ("_frozen_importlib:_find_spec", "_frozen_importlib_external:SourceLoader.get_code")
# Runs each step of each task, in asyncio's own event loops.
TASK_STEP = "asyncio.events:Handle._run"
_OUR_FOLDER = os.path.dirname(__file__)
# For the hooks of the innermost compilation, which are still to come, and for the recorder's own calls.
_FRAMES_TO_COME = 20


class Guards:
    """Applies the guards when the first span of any thread opens, and removes them when the last one closes."""

    def __init__(self, begin_startup: BeginStartup) -> None:
        self._begin_startup = begin_startup
        self._lock = threading.Lock()
        self._open_spans = 0
        self.headroom = Headroom()
        self._patches: list[targets.Patch] = []
        for target in CACHE_FILLS:
            self._prepare(target, uncounted)
        for target in IMPORT_FILES:
            self._prepare(target, self._guard_reading)
        self._prepare(IMPORT, self._guard_import)

    def enter(self) -> None:
        """Note that a thread has opened its outermost span."""
        with self._lock:
            self._open_spans += 1
            if self._open_spans == 1:
                for patch in self._patches:
                    patch.apply_if_untouched()

    def leave(self) -> None:
        """Note that a thread has closed its outermost span."""
        with self._lock:
            self._open_spans -= 1
            if self._open_spans == 0:
                self._undo()
                self.headroom.give_back()

    def reset(self) -> None:
        """Start afresh in a forked child, which has none of its parent's open spans."""
        self._lock = threading.Lock()
        self._open_spans = 0
        self.headroom = Headroom()  # the limit stays raised, since the child goes on in the same deep stack
        self._undo()

    def _undo(self) -> None:
        for patch in self._patches:
            patch.undo()

    def _prepare(self, target: str, guard: Callable[[Function], Function]) -> None:
        # A Python that has moved one of these costs some precision, and a test of ours says so.
        with contextlib.suppress(ImportError, AttributeError):
            self._patches.append(targets.prepare(target, guard))

    def _guard_import(self, original: Function) -> Function:
        def find_and_load(name: str, *args: Any, **kwargs: Any) -> Any:
            __tracebackhide__ = True
            end = None
            if name not in sys.modules:
                end = self._begin_startup(IMPORT_PASS_PREFIX + name, True)
            try:
                return original(name, *args, **kwargs)
            finally:
                if end is not None:
                    end()

        return find_and_load

    def _guard_reading(self, original: Function) -> Function:
        def read(*args: Any, **kwargs: Any) -> Any:
            __tracebackhide__ = True
            end = self._begin_startup(READ_MODULES_PASS, False)
            try:
                return original(*args, **kwargs)
            finally:
                if end is not None:
                    end()

        return read


class TaskSwitches:
    """Calls `on_switch` with the context of each task that asyncio is about to run, for as long as anybody watches."""

    def __init__(self, on_switch: Callable[[Context], None]) -> None:
        self._on_switch = on_switch
        self._watchers: list[None] = []  # a list, which threads can add to and take from with no lock
        self._patch: targets.Patch | None = None

    def watch(self) -> None:
        """Add a watcher."""
        self._watchers.append(None)
        if self._patch is None:
            with contextlib.suppress(ImportError, AttributeError):
                self._patch = targets.prepare(TASK_STEP, self._guard_step)
        if self._patch is not None:
            self._patch.apply_if_untouched()

    def unwatch(self) -> None:
        """Take a watcher away."""
        self._watchers.pop()
        if not self._watchers and self._patch is not None:
            self._patch.undo()

    def _guard_step(self, original: Function) -> Function:
        def run(handle: Any) -> Any:
            __tracebackhide__ = True
            context = getattr(handle, "_context", None)
            if context is not None:
                self._on_switch(context)
            return original(handle)

        return run


# Raises Python's recursion limit by the stack frames that our hooks add, while compilations are deeply nested.
#
# Without that, a long chain of kernels that call each other would overflow the stack only when it is recorded.


class Headroom:
    """The amount by which the limit is raised. All threads share it, as they share the limit."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._added = 0
        self._raised_limit = 0

    def make_room(self) -> None:
        """Raise the limit by our frames in the calling thread's stack, unless it is that high already."""
        needed = _count_our_frames() + _FRAMES_TO_COME
        with self._lock:
            if sys.getrecursionlimit() != self._raised_limit:  # the user's code has set a limit of its own
                self._added = 0
            if needed > self._added:
                self._raised_limit = sys.getrecursionlimit() - self._added + needed
                self._added = needed
                sys.setrecursionlimit(self._raised_limit)

    def give_back(self) -> None:
        """Put the limit back, unless the user's code has changed it since."""
        with self._lock:
            if self._added and sys.getrecursionlimit() == self._raised_limit:
                sys.setrecursionlimit(self._raised_limit - self._added)
            self._added = 0


def _count_our_frames() -> int:
    count = 0
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        if frame.f_code.co_filename.startswith(_OUR_FOLDER):
            count += 1
        frame = frame.f_back
    return count
