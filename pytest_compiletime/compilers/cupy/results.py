"""Gives CuPy's own kernels their results in a dry run, since those often decide which kernels come next.

CuPy compiles and launches each kernel as usual. Afterwards NumPy works the result out, on views of the device's memory.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import cupy
import numpy

from pytest_compiletime.api import Function
from pytest_compiletime.compilers.cupy import _relay, equivalents
from pytest_compiletime.compilers.device import tally
from pytest_compiletime.record.patching import targets
from pytest_compiletime.record.patching.imports import namespaces
from pytest_compiletime.record.wrappers import unmeasured

Finish = Callable[[Any, Any, Any], None]  # takes a call's result, arguments and keywords

# How to compute each kernel that is known to be CuPy's own. It takes the call's result, and then its arguments.
_known: dict[Any, Function] = {}


def install() -> None:
    """Watch the calls of CuPy's kernels, and of its functions that launch in other ways."""
    for kind, (table, apply) in equivalents.KERNELS.items():
        _relay.watch_calls(targets.find(kind), unmeasured(functools.partial(_before_kernel, table, apply)))
    for table, wrap in ((equivalents.FACTORIES, _noting_kernels), (equivalents.FUNCTIONS, _with_results)):
        for target, equivalent in table.items():
            # If CuPy has moved one, its results stay made-up. That is no reason to refuse the whole run.
            with contextlib.suppress(ImportError, AttributeError):
                targets.replace_value(target, functools.partial(wrap, equivalent))


def _before_kernel(table: dict[str, Function], apply: Function, kernel: Any) -> Finish | None:
    """Return what computes the result of a kernel that is about to be called, or None if nothing can."""
    if kernel not in _known:
        if kernel.name not in table or not _belongs_to_cupy(kernel):
            return None
        _known[kernel] = functools.partial(apply, table[kernel.name], kernel)
    return functools.partial(_finish, _known[kernel], _made_up_launches())


def _belongs_to_cupy(kernel: Any) -> bool:
    """Say whether one of CuPy's modules holds a kernel. Its name proves nothing, since a user may choose any."""
    modules = namespaces("cupy.").values()
    if any(value is kernel for names in modules for value in list(names.values())):
        return True
    # Python cannot see a compiled module's variables. Replacing an address with itself counts those that hold it.
    files = [names.get("__file__") or "" for names in modules]
    return any(_relay.rewrite(file, {id(kernel): id(kernel)}) for file in files if file.endswith(".so"))


def _noting_kernels(equivalent: Function, factory: Function) -> Function:
    """Wrap a function that makes kernels. Their equivalent gets the function's arguments before their own."""

    @functools.wraps(factory)
    def wrapper(*args: Any) -> Any:
        kernel = factory(*args)
        _known[kernel] = functools.partial(equivalents.elementwise, functools.partial(equivalent, args), kernel)
        return kernel

    return wrapper


def _with_results(equivalent: Function, function: Function) -> Function:
    """Wrap a function, so that its equivalent computes the results of its launches."""

    @functools.wraps(function, updated=())
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        earlier = _made_up_launches()
        result = function(*args, **kwargs)
        _finish(equivalent, earlier, result, args, kwargs)
        return result

    return wrapper


def _made_up_launches() -> int:
    return tally.read(tally.Counter.LAUNCHES) - tally.read(tally.Counter.COMPUTED)


@unmeasured
def _finish(compute: Function, earlier: int, result: Any, args: tuple[Any, ...], kwargs: dict[str, Any] | None) -> None:
    """Compute the result of a call, and count its launches as computed. On any error they stay made-up."""
    launches = _made_up_launches() - earlier
    if launches <= 0:  # the arrays are empty, the call is being fused, or the calls inside it were computed
        return
    with contextlib.suppress(Exception), numpy.errstate(all="ignore"):
        keywords = {name: _on_host(value) for name, value in (kwargs or {}).items()}
        compute(_on_host(result), *_on_host(args), **keywords)
        for _ in range(launches):
            tally.add_one(tally.Counter.COMPUTED)


def _on_host(value: Any) -> Any:
    """Return a value with a NumPy view in the place of each CuPy array."""
    if isinstance(value, tuple):
        return tuple(map(_on_host, value))
    if not isinstance(value, cupy.ndarray):
        if hasattr(value, "__cuda_array_interface__") or hasattr(value, "__cupy_get_ndarray__"):
            raise TypeError("NumPy would read another library's array through that library's code")
        return value
    memory = value.data.mem
    offset = value.data.ptr - memory.ptr
    return equivalents.view(memory.ptr, value.shape, value.dtype, value.strides, offset, memory.size)
