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
_TYPE_OF_DTYPES = {"FF": _C2C, "fF": _R2C, "Ff": _C2R, "DD": _Z2Z, "dD": _D2Z, "Dd": _Z2D}  # of input and output
_RESULT_DTYPES = {fft_type: dtypes[1] for dtypes, fft_type in _TYPE_OF_DTYPES.items()}

_thread = threading.local()


def get_current_plan() -> _Plan | None:
    """Return the plan whose `with` block this thread is in."""
    return getattr(_thread, "plan", None)


def _result(a: Any, fft_type: int, last_axis: int, last_size: int | None) -> tuple[tuple[int, ...], Any]:
    """Return the shape and dtype of a transform of `a`. One to or from real numbers changes the length of an axis."""
    shape = list(a.shape)
    if fft_type not in (_C2C, _Z2Z):
        shape[last_axis] = last_size
    return tuple(shape), cupy.dtype(_RESULT_DTYPES[fft_type])


def _check_result(a: Any, out: Any, fft_type: int, last_axis: int, last_size: int | None) -> None:
    shape, dtype = _result(a, fft_type, last_axis, last_size)
    if out is not a and (out.shape != shape or out.dtype != dtype):
        raise ValueError(f"out must have shape {shape} and dtype {dtype}")


class _Plan:
    handle = 1
    gpus = None
    work_area = None
    fft_type: int
    last_axis: int
    last_size: int | None  # the result's length along `last_axis`

    @classmethod
    def _create(cls, *args: Any, **kwargs: Any) -> Self:  # how CuPy 14.3 makes a plan
        return cls(*args, **kwargs)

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
        shape, dtype = _result(a, self.fft_type, self.last_axis, self.last_size)
        return cupy.empty(shape, dtype, order=order)

    def check_output_array(self, a: Any, out: Any) -> None:
        """Raise ValueError if `out` cannot hold the transform of `a`."""
        _check_result(a, out, self.fft_type, self.last_axis, self.last_size)


class Plan1d(_Plan):
    """A batch of transforms along the last axis."""

    def __init__(self, nx: int, fft_type: int, batch: int, *, devices: Any = None, **unused: Any) -> None:
        if devices is not None:
            raise tally.refusal("cuFFT on several devices")
        self.nx = nx
        self.fft_type = fft_type
        self.batch = batch
        self.last_axis = -1
        self.last_size = nx // 2 + 1 if fft_type in (_R2C, _D2Z) else nx


class PlanNd(_Plan):
    """A batch of transforms over several axes."""

    def __init__(self, shape: Sequence[int], *args: Any, **unused: Any) -> None:
        self.shape = tuple(shape)
        self._plan_key = (self.shape, *args[:8])  # CuPy 14.3 checks a given plan by this
        # The first six say how the input and the output lie in memory. CuPy 14.3 leaves out the last three.
        self.fft_type = args[6]
        self.order, self.last_axis, self.last_size = args[8:] or ("C", -1, None)


class XtPlanNd(_Plan):
    """A batch of transforms whose dtypes are given one by one."""

    def __init__(
        self, shape: Sequence[int], *args: Any, order: str, last_axis: int, last_size: int | None, **unused: Any
    ) -> None:
        self.shape = tuple(shape)
        self.order = order
        self.last_axis = last_axis
        self.last_size = last_size
        # The input and then the output each have three arguments for their layout, and a dtype.
        try:
            self.fft_type = _TYPE_OF_DTYPES[cupy.dtype(args[3]).char + cupy.dtype(args[7]).char]
        except (KeyError, TypeError):
            raise tally.refusal("cuFFT in half precision") from None


MEMBERS = {"Plan1d": Plan1d, "PlanNd": PlanNd, "XtPlanNd": XtPlanNd, "get_current_plan": get_current_plan}
MEMBERS |= {"_get_output_shape_and_dtype": _result, "_check_output_array": _check_result}  # for CuPy 14.3
