"""Raises Python's recursion limit by the stack frames that our hooks add, while compilations are deeply nested.

Without that, a long chain of kernels that call each other would overflow the stack only when it is recorded.
"""

from __future__ import annotations

import os
import sys
import threading
from types import FrameType

_OUR_FOLDER = os.path.dirname(__file__)
# For the hooks of the innermost compilation, which are still to come, and for the recorder's own calls.
_FRAMES_TO_COME = 20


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
