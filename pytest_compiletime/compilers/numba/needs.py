"""Notes which kernels each of numba's compilations needs, whether or not they are compiled already."""

from __future__ import annotations

import sys
import threading
from types import FrameType
from typing import Any
from weakref import WeakKeyDictionary

from pytest_compiletime.record import meters
from pytest_compiletime.record.recorder import recorder
from pytest_compiletime.record.stack import Need, OpenSpan

# The compilations that the decorators in these modules ask for are declared.
DECORATORS = ("numba.core.decorators", "numba.np.ufunc.decorators", "numba.cuda.decorators")
MAX_FRAMES_TO_DECORATOR = 32  # half of them are our own wrappers

# By a function or its code, and then by the compiler and the codes of the argument types.
_needs: WeakKeyDictionary[Any, dict[tuple[object, ...], Need]] = WeakKeyDictionary()


class _PerThread(threading.local):
    # The call of a decorator that has last asked for a signature, and that signature.
    declared: tuple[tuple[int, int], Need] | None = None


_thread = _PerThread()


@meters.uncounted
def ask(compiler: str, function: Any, signature: Any) -> Need:
    """Note that the open compilation needs a function with a signature. Return what stands for that kernel."""
    try:
        codes = [each._code for each in getattr(signature, "args", signature)]
        need = _needs.setdefault(function, {}).setdefault((compiler, *codes), Need())
    except (AttributeError, TypeError):  # a signature as text, which only a decorator gives
        return Need()
    caller = recorder.current
    if caller is not None and caller.compiler is not None:
        caller.needs.add(need)
    return need


@meters.uncounted
def join_declared(span: OpenSpan) -> None:
    """Let a signature that a decorator lists need the one before it, since none comes without the others."""
    frame: FrameType | None = sys._getframe()
    for _ in range(MAX_FRAMES_TO_DECORATOR):
        if frame is None or span.meets is None:
            return
        if frame.f_globals.get("__name__") in DECORATORS:
            call = id(frame), id(span.subject)
            if _thread.declared is not None and _thread.declared[0] == call:
                span.needs.add(_thread.declared[1])
            _thread.declared = call, span.meets
            return
        frame = frame.f_back
