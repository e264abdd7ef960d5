"""Work that a profile showed numba-cuda repeating. Each shortcut gives the answer that numba-cuda would."""

from __future__ import annotations

from typing import Any

import numpy as np

from pytest_compiletime.kernels.frontend.ownership import Function, hook, thread
from pytest_compiletime.record.meters import uncounted

# Filled uncounted, or a kernel's work would depend on which kernels came before it.
_sizes: dict[str, int] = {}
_loops: dict[Any, Any] = {}


@hook("numba.cuda.core.base:BaseContext.get_abi_sizeof")
def _size(stock: Function, context: Any, llvm_type: Any) -> Any:
    """numba-cuda prints and parses an LLVM module for each, and asks at every store to a variable."""
    text = str(llvm_type)
    if "%" in text:  # a named struct, whose text leaves out its members
        return stock(context, llvm_type)
    if text not in _sizes:
        _sizes[text] = uncounted(stock)(context, llvm_type)
    return _sizes[text]


@hook("numba.cuda.typing.npydecl:ufunc_find_matching_loop")
def _loop(stock: Function, ufunc: Any, argument_types: Any) -> Any:
    """Every operator is tried as a NumPy ufunc too, by a search of all that ufunc's loops."""
    if not isinstance(ufunc, np.ufunc):  # numba's own can gain loops
        return stock(ufunc, argument_types)
    key = (ufunc, ufunc.ntypes, *argument_types)
    if key not in _loops:
        _loops[key] = uncounted(stock)(ufunc, argument_types)
    return _loops[key]


@hook("numba.cuda.core.base:BaseContext.refresh")
def _refresh(stock: Function, context: Any) -> None:
    """Every search for an implementation that finds none reloads all registries, in case one has grown."""
    registries = [*context._registries, *context.typing_context._registries]
    size = sum([len(each) for registry in registries for each in vars(registry).values() if type(each) is list])
    # For one kernel only, so that the next sees a registry that is new altogether.
    scratch = {} if thread.scratch is None else thread.scratch
    key = ("registered", id(context._registries))
    if scratch.get(key) != size:
        stock(context)
        scratch[key] = size
