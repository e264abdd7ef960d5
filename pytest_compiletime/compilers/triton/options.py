"""Finds the options that a Triton kernel's `jit` and `autotune` decorators were given."""

from __future__ import annotations

import sys
from types import FrameType
from typing import Any

from pytest_compiletime.api import Hooks

_JIT_OPTIONS = ("do_not_specialize", "do_not_specialize_on_alignment", "debug", "noinline")
_AUTOTUNER = "triton.runtime.autotuner"


def note(hooks: Hooks, src: Any, *args: Any, **kwargs: Any) -> None:
    """Note the options of the kernel that is being compiled."""
    if isinstance(src, str):
        return
    for name in _JIT_OPTIONS:
        value = getattr(src.fn, name, None)
        if value:
            hooks.add_option(name, value)
    tuner = _calling_autotuner(src.fn.fn)
    if tuner is not None:
        hooks.add_option("configs", [config.all_kwargs() for config in tuner.configs])
        hooks.add_option("key", getattr(tuner, "keys", None))


def _calling_autotuner(function: Any) -> Any:
    """Return the autotuner that has asked for a kernel, if any has. A hook on it would slow down every launch."""
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        if frame.f_globals.get("__name__") == _AUTOTUNER:
            caller = frame.f_locals.get("self")
            if getattr(caller, "base_fn", None) is function:
                return caller
        frame = frame.f_back
    return None
