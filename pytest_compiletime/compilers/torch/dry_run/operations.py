"""The CUDA kernels of PyTorch's own operations.

On small tensors an operation really runs, on the CPU and in the same memory, since its result may steer the test. On
large ones, and where only a GPU has a kernel, it gives zeros of the right shape and type.
"""

from __future__ import annotations

import contextlib
import functools
import importlib
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import torch

from pytest_compiletime.api import Function
from pytest_compiletime.compilers.device import tally
from pytest_compiletime.compilers.torch.dry_run import backend

# A product of two matrices of this size takes a few milliseconds in half precision.
MOST_FLOATS = 2**16
# Indices, lengths and masks are what steers code, and operations on them are cheap.
MOST_INTEGERS = 2**22

_KEYS = torch._C.DispatchKey
_CPU = torch._C.DispatchKeySet(_KEYS.CPU)
_META = torch._C.DispatchKeySet(_KEYS.Meta)
_NUMBERS = (bool, int, float, complex)
# One kernel serves all devices, but it goes on to a device's own code without asking the dispatcher.
_BYPASSING = ("copy_", "convolution", "_convolution", "convolution_backward")
# Like views, these touch no values, so the CPU's kernel works on a GPU tensor as it is.
_LAYOUT_ONLY = ("set_", "resize_", "is_set_to")
_ALLOCATING = ("empty", "empty_strided")
_PRODUCTS = ("mm", "bmm", "addmm", "baddbmm")
# Beside the pointwise operations, these refuse a mix of devices.
_ONE_DEVICE = (*_PRODUCTS, "mv", "dot", "cat", "index_select", "gather", "convolution", "native_layer_norm")
_MADE_UP = "_compiletime_made_up"  # an attribute of a storage, so that views share it

_libraries: list[object] = []  # a registration lasts as long as its library


def install(keep_from_dynamo: Callable[[Function], None]) -> None:
    """Register a CUDA kernel for each operation that needs one for each device. A suite's own override comes first."""
    keep_from_dynamo(_kernel)
    keep_from_dynamo(_attention)
    library = torch._C._dispatch_library("IMPL", "aten", "")
    _libraries.append(library)
    with warnings.catch_warnings(action="ignore"):  # that a CUDA build's kernels are overridden
        for name in _names():
            library.impl(name, _KEYS.CUDA, functools.partial(_kernel, name), False)
        for key in (_KEYS.CUDA, _KEYS.AutogradCUDA):
            library.impl("scaled_dot_product_attention", key, _attention, False)
        collectives = torch._C._dispatch_library("IMPL", "c10d", "")
        _libraries.append(collectives)
        for name in torch._C._dispatch_get_all_op_names():
            if name.startswith("c10d::"):
                collectives.impl(name.removeprefix("c10d::"), _KEYS.CUDA, _refuse_collective, False)


def _refuse_collective(*args: Any, **kwargs: Any) -> None:
    raise tally.refusal("torch.distributed on GPU tensors")


def _names() -> set[str]:
    registered = torch._C._dispatch_get_registrations_for_dispatch_key
    everywhere = ("CompositeImplicitAutograd", "CompositeExplicitAutograd", "CompositeExplicitAutogradNonFunctional")
    names = set(torch._C._dispatch_get_all_op_names()).difference(*map(registered, everywhere))
    names.update(registered("CPU"), registered("CUDA"))
    return {name.removeprefix("aten::") for name in names if name.startswith("aten::")}.union(_BYPASSING)


def _kernel(name: str, /, *args: Any, **kwargs: Any) -> Any:
    __tracebackhide__ = True
    with torch._C.DisableTorchFunction():  # a subclass or a mode has seen the call already
        return _operation(name)(*args, **kwargs)


@functools.cache
def _operation(name: str) -> Function:
    """Return what takes the place of an operation's CUDA kernel."""
    base, _, overload = name.partition(".")
    operator = getattr(getattr(torch.ops.aten, base), overload or "default")
    if base == "record_stream":
        return lambda tensor, stream: None
    if base in ("_use_cudnn_ctc_loss", "_use_miopen_ctc_loss"):
        return lambda *args: False
    if base in _ALLOCATING:
        return functools.partial(_allocate, operator)
    if name == "set_":
        return lambda tensor: tensor.set_(tensor.new_empty(0))
    if operator.is_view or base in _LAYOUT_ONLY:
        return functools.partial(operator.redispatch, _CPU)
    return _Computation(operator, base)


def _allocate(operator: Any, /, *args: Any, **kwargs: Any) -> Any:
    if kwargs["device"].index:
        raise RuntimeError("CUDA error: invalid device ordinal")
    kwargs["device"] = torch.device("meta")
    return backend.place_on_gpu(operator.redispatch(_META, *args, **kwargs))


def _attention(
    query: Any, key: Any, value: Any, mask: Any = None, dropout: float = 0, is_causal: bool = False, **options: Any
) -> Any:
    """Attend in one operation where a GPU would, so that Inductor makes no kernels of its steps.

    A CUDA build would ask NVIDIA's runtime which operation to take.
    """
    with torch._C.DisableTorchFunction():
        if mask is None and not dropout and _can_be_fused(query, key, value):
            fused = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu
            return fused(query, key, value, is_causal=is_causal, scale=options.get("scale"))[0]
        if mask is not None and mask.dtype == torch.bool:
            mask = torch.zeros_like(mask, dtype=query.dtype).masked_fill(~mask, -torch.inf)
        return torch._scaled_dot_product_attention_math(query, key, value, mask, dropout, is_causal, **options)[0]


def _can_be_fused(query: Any, key: Any, value: Any) -> bool:
    """Say whether a GPU would attend in one operation, and the CPU's kernel can. That one checks nothing itself."""
    if not torch.backends.cuda.flash_sdp_enabled() and not torch.backends.cuda.mem_efficient_sdp_enabled():
        return False
    if query.dim() != 4 or query.dtype == torch.float64 or key.shape != value.shape:
        return False
    has_same_heads = query.shape[:2] == key.shape[:2]
    return has_same_heads and all(each.numel() and each.stride(-1) == 1 for each in (query, key, value))


class _Computation:
    """An operation that works out values."""

    def __init__(self, operator: Any, name: str) -> None:
        self._operator = operator
        self._name = name
        self._parameters = operator._schema.arguments
        self._takes_tensor = [str(parameter.type) in ("Tensor", "Optional[Tensor]") for parameter in self._parameters]
        self._is_random = torch.Tag.nondeterministic_seeded in operator.tags
        self._is_pointwise = torch.Tag.pointwise in operator.tags
        self._needs_one_device = self._is_pointwise or name in _ONE_DEVICE
        # Its result goes to Python, as a value or as a shape.
        steering = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
        self._is_read = not steering.isdisjoint(operator.tags) and name != "index"  # a mask goes through `nonzero`

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        args = tuple(
            backend.number_as_tensor(value) if takes_tensor and type(value) in _NUMBERS else value
            for value, takes_tensor in zip(args, self._takes_tensor, strict=False)
        )
        tensors = list(_tensors([args, list(kwargs.values())]))
        if self._needs_one_device and any(tensor.is_cpu and tensor.dim() for tensor in tensors):
            raise RuntimeError(
                "Expected all tensors to be on the same device, but found at least two devices, cuda:0 and cpu!"
            )
        if self._name == "_assert_async" and tally.has_made_up_results():
            return None
        is_download = self._name == "copy_" and args[0].is_cpu
        if is_download or self._is_read:
            _note_read([tensor for tensor in tensors if tensor.is_cuda])
        ways = [self._compute, self._make_up]
        if not is_download and self._has_large_part(tensors, list(_tensors(args))):
            ways.reverse()  # a shape that follows from values, as that of `nonzero`, needs the CPU even so
        errors = {}
        for way in ways:
            try:
                result = way(args, kwargs)
            except (tally.CutOff, torch.OutOfMemoryError):
                raise
            except Exception as error:
                errors[way] = error
                continue
            if way == self._make_up or any(map(_is_marked, tensors)):
                _mark(result)
            return result
        if all(isinstance(error, NotImplementedError) for error in errors.values()):
            raise tally.refusal(f"PyTorch's {self._operator}")
        is_gpu_only = isinstance(errors[self._compute], NotImplementedError)
        raise errors[self._make_up if is_gpu_only else self._compute]

    def _has_large_part(self, tensors: list[Any], inputs: list[Any]) -> bool:
        """Say whether an argument is large, or the result of a broadcast or a product will be."""
        if any(_is_large(tensor, tensor.numel()) for tensor in tensors):
            return True
        if self._name in _PRODUCTS:
            left, right = inputs[-2:]
            return _is_large(left, left.shape[:-1].numel() * right.shape[-1:].numel())
        if self._is_pointwise and len(inputs) > 1:
            shape = functools.reduce(torch._C._infer_size, [tensor.shape for tensor in inputs])
            return _is_large(inputs[0], shape.numel())
        return False

    def _compute(self, args: Any, kwargs: dict[str, Any]) -> Any:
        __tracebackhide__ = True
        with _seeded_by(args, kwargs) if self._is_random else contextlib.nullcontext():
            return self._run(backend.view_from_cpu, _CPU, args, kwargs)

    def _make_up(self, args: Any, kwargs: dict[str, Any]) -> Any:
        __tracebackhide__ = True
        _prepare_meta_kernels()
        result = self._run(_on_meta, _META, args, kwargs)
        if not tally.has_made_up_results():  # only once, or a long reference loop would reach the limit of launches
            tally.count_launch()
        return result

    def _run(self, make_double: Function, keys: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        """Run the kernel of the CPU or of the meta device, on a double of each GPU tensor."""
        __tracebackhide__ = True
        device = torch.device("cpu" if keys is _CPU else "meta")
        pairs = {}  # each double and its tensor, by the double's id

        def to_double(value: Any) -> Any:
            if isinstance(value, torch.Tensor) and (value.is_cuda or (keys is _META and value.dim())):
                double = make_double(value)
                pairs[id(double)] = double, value
                return double
            if isinstance(value, torch.device):
                return device
            return None if isinstance(value, torch.Generator) else value

        def from_double(value: Any) -> Any:
            if id(value) in pairs:
                return pairs[id(value)][1]
            return _to_gpu(value) if isinstance(value, torch.Tensor) and value.device == device else value

        double_kwargs = {name: _mapped(to_double, value) for name, value in kwargs.items()}
        result = self._operator.redispatch(keys, *_mapped(to_double, args), **double_kwargs)
        for double, tensor in pairs.values():
            if double.shape != tensor.shape:  # an `out` argument has been resized
                values = _to_gpu(double)
                span = _on_meta(double).untyped_storage().nbytes() // double.element_size()
                tensor.resize_(span).as_strided_(double.shape, double.stride()).copy_(values)
        return _mapped(from_double, result)


@functools.cache
def _prepare_meta_kernels() -> None:
    """Import Dynamo, as the first meta kernel would. That fails in PyTorch 2.8 while torch functions are off."""
    with torch._C._EnableTorchFunction():
        importlib.import_module("torch._dynamo")


def _is_large(tensor: Any, elements: int) -> bool:
    is_float = tensor.is_floating_point() or tensor.is_complex()
    return elements > (MOST_FLOATS if is_float else MOST_INTEGERS)


def _on_meta(tensor: Any) -> Any:
    return torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device="meta")


def _to_gpu(result: Any) -> Any:
    """Return a GPU tensor with the layout of a kernel's result, and with its values if it has any."""
    if result.layout != torch.strided or result.is_quantized or result.is_nested:
        raise tally.refusal("PyTorch's sparse, nested and quantized tensors")
    tensor = backend.place_on_gpu(_on_meta(result))
    if result.is_cpu:
        backend.view_from_cpu(tensor).copy_(result)
    return tensor


def _mark(result: Any) -> None:
    for tensor in _tensors(result):
        if tensor.is_cuda:
            vars(tensor.untyped_storage())[_MADE_UP] = True


def _is_marked(tensor: Any) -> bool:
    return bool(tensor.is_cuda) and hasattr(tensor.untyped_storage(), _MADE_UP)


def _note_read(tensors: list[Any]) -> None:
    """Count a wait for some tensors, and note if they are made up and small enough to steer the code."""
    tally.count_wait()
    if not tally.has_made_up_results():
        return
    for tensor in tensors:
        # What a kernel should have filled is still zero. Any other value, such as a sequence's length, is real.
        if not _is_large(tensor, tensor.numel()) and (_is_marked(tensor) or _is_zero(tensor)):
            tally.note_read()


def _is_zero(tensor: Any) -> bool:
    return not backend.view_from_cpu(tensor).bool().any()


@contextlib.contextmanager
def _seeded_by(args: Any, kwargs: dict[str, Any]) -> Iterator[None]:
    """Have the CPU's generator follow a call's GPU generator in this block, and leave it as it was."""
    given = [value for value in (*args, *kwargs.values()) if isinstance(value, torch.Generator)]
    generator = given[0] if given else torch.cuda.default_generators[0]
    offset = generator.get_offset()
    generator.set_offset(offset + 4)  # a GPU's offsets are multiples of four
    state = torch.default_generator.get_state()
    torch.default_generator.manual_seed(hash((generator.initial_seed(), offset)))
    try:
        yield
    finally:
        torch.default_generator.set_state(state)


def _mapped(function: Function, value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)([_mapped(function, item) for item in value])
    return function(value)


def _tensors(value: Any) -> Iterator[Any]:
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _tensors(item)
