"""cuFFT's plans in a dry run. They know the shape and dtype of their results, and transform nothing."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from typing import Any, Self

import cupy

from pytest_compiletime.compilers.device import tally

_C2C, _R2C, _C2R, _Z2Z, _D2Z, _Z2D = 0x29, 0x2A, 0x2C, 0x69, 0x6A, 0x6C
CONSTANTS = {"CUFFT_C2C": _C2C, "CUFFT_R2C": _R2C, "CUFFT_C2R": _C2R, "CUFFT_FORWARD": -1}
CONSTANTS |= {"CUFFT_Z2Z": _Z2Z, "CUFFT_D2Z": _D2Z, "CUFFT_Z2D": _Z2D, "CUFFT_INVERSE": 1}
_RESULT_DTYPES = {_C2C: "F", _R2C: "F", _C2R: "f", _Z2Z: "D", _D2Z: "D", _Z2D: "d"}

_thread = threading.local()


def get_current_plan() -> _Plan | None:
    """Return the plan whose `with` block this thread is in."""
    return getattr(_thread, "plan", None)


class _Plan:
    handle = 1
    gpus = None
    work_area = None
    last_axis: int
    last_size: int | None  # the result's length along `last_axis`; a transform between complex numbers needs none
    _result_dtype: Any

    def __enter__(self) -> Self:
        _thread.plan = self
        return self

    def __exit__(self, *error: object) -> None:
        _thread.plan = None

    def fft(self, a: Any, out: Any, direction: int) -> None:
        """Count a launch, and leave `out` as it is."""
        tally.count_launch()

    def get_output_array(self, a: Any, order: str = "C") -> Any:
        """Return a new array for the transform of `a`."""
        return cupy.empty(self._result_shape(a), self._result_dtype, order=order)

    def check_output_array(self, a: Any, out: Any) -> None:
        """Raise ValueError if `out` cannot hold the transform of `a`."""
        shape = self._result_shape(a)
        dtype = cupy.dtype(self._result_dtype)
        if out is not a and (out.shape != shape or out.dtype != dtype):
            raise ValueError(f"out must have shape {shape} and dtype {dtype}")

    def _result_shape(self, a: Any) -> tuple[int, ...]:
        shape = list(a.shape)
        if self.last_size is not None:
            shape[self.last_axis] = self.last_size
        return tuple(shape)


class Plan1d(_Plan):
    """A batch of transforms along the last axis."""

    def __init__(self, nx: int, fft_type: int, batch: int, *, devices: Any = None, **unused: Any) -> None:
        if devices is not None:
            raise tally.refusal("cuFFT on several devices")
        self.nx = nx
        self.fft_type = fft_type
        self.batch = batch
        self.last_axis = -1
        self.last_size = {_R2C: nx // 2 + 1, _D2Z: nx // 2 + 1, _C2R: nx, _Z2D: nx}.get(fft_type)
        self._result_dtype = _RESULT_DTYPES[fft_type]


class PlanNd(_Plan):
    """A batch of transforms over several axes."""

    def __init__(self, shape: Sequence[int], *args: Any, **unused: Any) -> None:
        self.shape = tuple(shape)
        # Before these come six arguments that say how the input and the output lie in memory.
        self.fft_type, _batch, self.order, self.last_axis, self.last_size = args[6:]
        self._result_dtype = _RESULT_DTYPES[self.fft_type]


class XtPlanNd(_Plan):
    """A batch of transforms whose dtypes are given one by one."""

    def __init__(
        self, shape: Sequence[int], *args: Any, order: str, last_axis: int, last_size: int | None, **unused: Any
    ) -> None:
        self.shape = tuple(shape)
        self.order = order
        self.last_axis = last_axis
        self.last_size = last_size
        self._result_dtype = args[7]  # the input and then the output each have three for their layout, and a dtype


MEMBERS = {"Plan1d": Plan1d, "PlanNd": PlanNd, "XtPlanNd": XtPlanNd, "get_current_plan": get_current_plan}
