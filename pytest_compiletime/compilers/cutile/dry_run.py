"""cuTile in a dry run. It launches through the stand-in driver, but its autotuner's timer needs a CUDA graph."""

from __future__ import annotations

import sys
from typing import Any

from pytest_compiletime.api import DeviceHooks

_TUNER = "cuda.tile.tune._tune"
_MICROSECONDS = 1000.0


def install(hooks: DeviceHooks) -> None:
    """Have the autotuner find every candidate equally fast. It then picks the first that compiles."""

    def replace_timers() -> None:
        hooks.replace(f"{_TUNER}:_benchmark", lambda original: _benchmark)
        hooks.replace(f"{_TUNER}:benchmark_with_timeout", lambda original: _benchmark_with_timeout)

    hooks.when_imported(_TUNER, replace_timers)


def _benchmark(stream: Any, grid: Any, kernel: Any, arguments: Any, *args: Any, **kwargs: Any) -> float:
    sys.modules["cuda.tile"].launch(stream, grid, kernel, arguments)
    return _MICROSECONDS


def _benchmark_with_timeout(*args: Any, **kwargs: Any) -> tuple[float, None]:
    return _benchmark(*args, **kwargs), None
