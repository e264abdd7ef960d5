"""What CuPy's own kernels do, in NumPy. The tables at the end hold all the private names that this depends on.

Each array here is a NumPy view of the device's memory. A function may raise any error to decline, but must not warn.
"""

from __future__ import annotations

import ctypes
import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy

from pytest_compiletime.api import Function

Array = Any

MOST_ELEMENTS = 2**20  # in any one array of a call; larger ones would make a dry run slow
_SCANS: tuple[Any, ...] = (numpy.add, numpy.multiply)  # in the order of CuPy's `scan_op`


def view(
    address: int, shape: Sequence[int], dtype: Any, strides: Any = None, offset: int = 0, size: int | None = None
) -> Array:
    """Return an array in the `size` bytes at an address. Raise an error if it is large or does not lie within them."""
    elements = math.prod(shape)
    if elements == 0:
        return numpy.empty(shape, dtype)
    if elements > MOST_ELEMENTS or address == 0:
        raise ValueError("the array is too large, or has no memory")
    if size is None:
        size = elements * numpy.dtype(dtype).itemsize
    memory: Any = (ctypes.c_char * size).from_address(address)
    return numpy.ndarray(shape, dtype, memory, offset, strides)


def _cast(values: Any, dtype: Any) -> Array:
    """Convert values as a kernel does, which drops an imaginary part without a warning."""
    array = numpy.asarray(values)
    if numpy.dtype(dtype).kind not in "cb":
        array = array.real
    return array.astype(dtype, copy=False)


def _store(out: Array, values: Any, where: Any = True) -> None:
    numpy.copyto(out, _cast(values, out.dtype), where=where)


# Each kind of kernel has its own way of being called.


def _ufunc(
    equivalent: Function, kernel: Any, result: Any, *args: Any, dtype: Any = None, _where: Any = None, **unused: Any
) -> None:
    """Store what an equivalent returns for a ufunc's inputs."""
    outputs = result if kernel.nout > 1 else (result,)
    inputs = args[: kernel.nin]
    if equivalent is _ramp:
        values = _ramp(result.size, *inputs)
    elif dtype is not None and isinstance(equivalent, numpy.ufunc) and numpy.dtype(dtype).kind != "b":
        values = equivalent(*[_cast(each, dtype) for each in inputs])
    else:
        values = equivalent(*inputs)
    for out, value in zip(outputs, values if kernel.nout > 1 else (values,), strict=True):
        _store(out, value, True if _where is None else _where)


def _reduction(
    equivalent: Function,
    kernel: Any,
    result: Array,
    a: Array,
    axis: Any = None,
    dtype: Any = None,
    *rest: Any,
    **_: Any,
) -> None:
    """Store what an equivalent returns for the input of a reduction."""
    if dtype is not None and "arg" not in equivalent.__name__:  # for argmax and its kin, it is the index's type
        a = _cast(a, dtype)
    _store(result, numpy.reshape(equivalent(a, axis=axis), result.shape))


def _general_reduction(
    equivalent: Function, kernel: Any, result: Array, *args: Any, axis: Any = None, **_: Any
) -> None:
    """Store what an equivalent returns for the inputs of a `ReductionKernel`."""
    _store(result, numpy.reshape(equivalent(*args[: kernel.nin], axis=axis), result.shape))


def elementwise(equivalent: Function, kernel: Any, result: Any, *args: Any, **unused: Any) -> None:
    """Call an equivalent with the inputs and the outputs of an `ElementwiseKernel`. It writes to those itself."""
    new_outputs = (result,) if len(args) == kernel.nin else ()
    equivalent(*args, *new_outputs)


# Ufuncs and reductions


def _ramp(size: int, start: Any, step: Any, divisor: Any = None) -> Array:
    steps = numpy.arange(size) * step
    return start + (steps if divisor is None else steps / divisor)


def _variance(x: Array, mean: Array, factor: float, axis: Any) -> Array:
    return factor * numpy.sum(abs(x - mean) ** 2, axis=axis)


def _cub_reduction(result: Array, a: Array, op: Any, axis: Any = None, *unused: Any) -> None:
    equivalent = getattr(numpy, op.name.removeprefix("CUPY_CUB_").lower())
    _reduction(equivalent, None, result, a, axis)


def _cub_histogram(result: Array, x: Array, counts: Array, bins: Any) -> None:
    if numpy.ndim(bins) == 0:
        _store(counts, numpy.bincount(x.astype(numpy.intp), minlength=counts.size))
    else:
        _store(counts, numpy.histogram(x + 0, bins)[0])  # NumPy warns of booleans


# Scans


def _scan(result: Array, a: Array, axis: int | None, op: int, *unused: Any, **_: Any) -> None:
    if axis is None:
        a, axis = a.ravel(), 0
    values = _SCANS[op].accumulate(_cast(a, result.dtype), axis, result.dtype)
    _store(result, values.reshape(result.shape))


def _reduce_chunks(made_with: tuple[int, ...], a: Array, out: Array) -> None:
    op, chunk_size, *_ = made_with
    _store(out, _SCANS[op].reduceat(_cast(a, out.dtype), range(0, a.size, chunk_size)))


def _scan_chunks(made_with: tuple[int, ...], chunk_totals: Array, a: Array, out: Array) -> None:
    _scan(out, a, None, made_with[0])


# Indexing. CuPy wraps an index that is out of bounds.


def _nonzero(a: Array, scanned: Array, out: Array) -> None:
    _store(out, numpy.argwhere(a))


def _take(a: Array, indices: Any, *rest: Any) -> None:
    after, length, out = rest[-3:]  # the sizes before these depend on CuPy's version
    wrapped = numpy.ravel(indices).astype(numpy.intp) % length
    _store(out, a.reshape(-1, length, after)[:, wrapped].reshape(out.shape))


def _scatter(combine: Any, values: Array, indices: Array, count: int, after: int, length: int, out: Array) -> None:
    position = numpy.arange(values.size)
    wrapped = indices.ravel().astype(numpy.intp) % length
    flat = (position // (count * after) * length + wrapped) * after + position % after
    if combine is None:
        out.flat[flat] = values.ravel()
    else:
        combine.at(out, numpy.unravel_index(flat, out.shape), values.ravel())


def _get_masked(a: Array, mask: Array, scanned: Array, out: Array) -> None:
    _store(out, a[numpy.broadcast_to(mask, a.shape)].reshape(out.shape))


def _set_masked(values: Array, mask: Array, scanned: Array, out: Array) -> None:
    out[numpy.broadcast_to(mask, out.shape)] = values.ravel()


def _add_to_flat_index(indices: Array, length: int, stride: int, out: Array) -> None:
    out += indices.astype(out.dtype) % length * stride


def _concatenate_alike(addresses: Array, row_size: int, out: Array) -> None:
    shape = out.size // addresses.size // row_size, row_size
    parts = [view(address, shape, out.dtype) for address in addresses.tolist()]
    _store(out, numpy.hstack(parts).reshape(out.shape))


def _concatenate(addresses: Array, axis: int, starts: Array, strides: Array, out: Array) -> None:
    parts = numpy.split(out, starts[1:], axis)
    for address, steps, part in zip(addresses.tolist(), strides, parts, strict=True):
        if part.size:
            first = view(address, (1,), out.dtype)
            _store(part, numpy.lib.stride_tricks.as_strided(first, part.shape, steps))


# Sorting and searching. Thrust gets bare addresses.


def _order(values: Array, descending: bool) -> Array:
    """Return the indices of a stable sort along the last axis. NaNs come last in either direction."""
    if not descending:
        return values.argsort(kind="stable")
    # Inverting an integer reverses the order too, and cannot overflow.
    opposites = ~values if values.dtype.kind in "biu" else -values
    return opposites.argsort(kind="stable")


def _sort(result: None, dtype: Any, data: int, scratch: int, shape: Sequence[int], descending: bool = False) -> None:
    values = view(data, shape, dtype)
    _store(values, numpy.take_along_axis(values, _order(values, descending), -1))


def _argsort(
    result: None, dtype: Any, out: int, data: int, scratch: int, shape: Sequence[int], descending: bool = False
) -> None:
    _store(view(out, shape, numpy.intp), _order(view(data, shape, dtype), descending))


def _lexsort(result: None, dtype: Any, out: int, keys: int, count: int, length: int) -> None:
    _store(view(out, (length,), numpy.intp), numpy.lexsort(view(keys, (count, length), dtype)))


def _searchsorted(x: Array, bins: Array, count: int, right: bool, is_increasing: bool, out: Array) -> None:
    if is_increasing:
        _store(out, numpy.searchsorted(bins, x, "right" if right else "left"))
    else:
        _store(out, numpy.digitize(x, bins, right=not right))


def _drop_repeated_nans(result: None, is_new: Array, previous: Array) -> None:
    is_new &= ~numpy.isnan(previous)


_UFUNCS: dict[str, Function] = {
    **{f"cupy_{name}": value for name, value in vars(numpy).items() if isinstance(value, numpy.ufunc)},
    **{f"cupy_{name}": getattr(numpy, name) for name in ("angle", "clip", "imag", "real", "round", "where")},
    "cupy_arange": _ramp,
    "cupy_linspace": _ramp,
    "cupy_copy": numpy.asarray,
    "cupy_fix": numpy.trunc,
    "cupy_nan_to_num_": lambda x, *replacements: numpy.nan_to_num(x, True, *replacements),
    "cupy_is_close": numpy.isclose,
    "cupy_is_close_complex": numpy.isclose,
}
_REDUCTIONS: dict[str, Function] = {
    **{f"cupy_{name}": getattr(numpy, name) for name in ("all", "any", "count_nonzero", "max", "mean", "min")},
    **{f"cupy_{name}": getattr(numpy, name) for name in ("argmax", "argmin", "nanargmax", "nanargmin")},
    **{f"cupy_{name}": getattr(numpy, name) for name in ("sum", "prod", "nansum", "nanprod")},
    **{f"cupy_{name}_with_dtype": getattr(numpy, name) for name in ("sum", "prod", "nansum", "nanprod")},
    "cupy_nanmax": numpy.fmax.reduce,  # unlike `nanmax`, it does not warn
    "cupy_nanmin": numpy.fmin.reduce,
}
_GENERAL_REDUCTIONS: dict[str, Function] = {
    **{f"cupy_var_core_{suffix}": _variance for suffix in ("float16", "float32", "float64")},
    "_tensordot_core_mul_sum": lambda x, y, axis: numpy.sum(x * y, axis),
    "_exists_nan": lambda x, axis: numpy.isnan(x).any(axis),
}
_ELEMENTWISE: dict[str, Function] = {
    "cupy_fill": lambda value, out: _store(out, value),
    "cupy_tri": lambda columns, k, out: _store(out, numpy.tri(len(out), columns, k)),
    "cupy_nonzero_kernel": _nonzero,
    "cupy_take": _take,
    "cupy_take_scalar": _take,
    "cupy_scatter_update": functools.partial(_scatter, None),
    "cupy_scatter_add": functools.partial(_scatter, numpy.add),
    "cupy_scatter_max": functools.partial(_scatter, numpy.maximum),
    "cupy_scatter_min": functools.partial(_scatter, numpy.minimum),
    "cupy_getitem_mask": _get_masked,
    "cupy_scatter_update_mask": _set_masked,
    "cupy_prepare_array_indexing": _add_to_flat_index,
    "cupy_concatenate_same_size": _concatenate_alike,
    "cupy_concatenate": _concatenate,
    "cupy_searchsorted_kernel": _searchsorted,
    "cupy_exists_kernel": lambda x, bins, count, invert, out: _store(out, numpy.isin(x, bins, invert=invert)),
    "cupy_bincount_kernel": lambda x, out: numpy.add.at(out, x.astype(numpy.intp), 1),
    "cupy_bincount_with_weight_kernel": lambda x, weights, out: numpy.add.at(out, x.astype(numpy.intp), weights),
}

# For each type of kernel: the equivalents by the kernel's name, and the function that applies one to a call.
KERNELS: dict[str, tuple[dict[str, Function], Function]] = {
    "cupy:ufunc": (_UFUNCS, _ufunc),
    "cupy._core._reduction:_SimpleReductionKernel": (_REDUCTIONS, _reduction),
    "cupy:ReductionKernel": (_GENERAL_REDUCTIONS, _general_reduction),
    "cupy:ElementwiseKernel": (_ELEMENTWISE, elementwise),
}
# These make an `ElementwiseKernel` when it is first needed.
FACTORIES: dict[str, Function] = {
    "cupy._core._routines_math:_cupy_bsum_shfl": _reduce_chunks,
    "cupy._core._routines_math:_cupy_bsum_smem": _reduce_chunks,
    "cupy._core._routines_math:_cupy_scan_naive": _scan_chunks,
    "cupy._core._routines_math:_cupy_scan_btree": _scan_chunks,
    "cupy._core._routines_indexing:_nonzero_kernel_incomplete_scan": lambda made_with, *args: _nonzero(*args),
}
# These launch in other ways. Each equivalent gets the function's result, and then its arguments.
FUNCTIONS: dict[str, Function] = {
    "cupy._core._routines_math:scan_core": _scan,
    "cupy._manipulation.add_remove:_unique_update_mask_equal_nan": _drop_repeated_nans,
    "cupy.cuda.cub:cub_reduction": _cub_reduction,
    "cupy.cuda.cub:cub_histogram": _cub_histogram,
    "cupy.cuda.thrust:sort": _sort,
    "cupy.cuda.thrust:argsort": _argsort,
    "cupy.cuda.thrust:lexsort": _lexsort,
}
