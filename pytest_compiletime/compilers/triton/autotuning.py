"""Counts the sessions of Triton's autotuner, in the same way in a dry run and on a GPU."""

from __future__ import annotations

import functools
import sys
from collections.abc import Sequence
from types import FrameType
from typing import Any

from pytest_compiletime.api import Hooks

_AUTOTUNER = "triton.runtime.autotuner"
# Triton's timer warms a configuration up for 25 ms and repeats it for 100 ms, however quick the kernel is.
_SECONDS_PER_CONFIGURATION = 0.125


def install(hooks: Hooks) -> None:
    """Hook the pruning of the configurations, which only a launch with a new value of the key comes to."""
    with hooks.optional():
        note = hooks.unmeasured(functools.partial(_note_session, hooks))
        hooks.observe(f"{_AUTOTUNER}:Autotuner.prune_configs", after=note)


def _note_session(hooks: Hooks, configs: Sequence[Any], tuner: Any, *args: Any, **kwargs: Any) -> None:
    value = _value_of_key(tuner)
    if value is None or len(configs) < 2:  # there is nothing to choose
        return
    hooks.add_tuning(
        tuner.base_fn,
        tuner.keys,
        repr([_spelling(each) for each in value]),
        len(configs) * _SECONDS_PER_CONFIGURATION,
        cached=bool(tuner.cache_results and value) and not any(config.pre_hook for config in configs),
    )


def _value_of_key(tuner: Any) -> tuple[Any, ...] | None:
    """Return what the running launch tunes for, or None for a warm-up, which compiles and times nothing."""
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        if frame.f_globals.get("__name__") == _AUTOTUNER and frame.f_code.co_name == "run":
            names = frame.f_locals
            return names.get("key") if names["self"] is tuner else None
        frame = frame.f_back
    return None


def _spelling(value: Any) -> str:
    """Spell one part of a key. A tensor goes by its type, since printing it would read the device."""
    return type(value).__name__ if hasattr(type(value), "data_ptr") else str(value)
