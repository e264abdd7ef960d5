"""Names the frames that Dynamo compiles.

A signature has no sizes and no numbers. Dynamo specialises on the first that it sees and generalises at the second, so
those would follow the order of the tests. A frame that is compiled again for them is a recompilation of one kernel.
"""

from __future__ import annotations

import inspect
import sys
from collections.abc import Mapping, Sequence
from types import CellType, CodeType, FunctionType, MethodType
from typing import Any

from pytest_compiletime.api import Kernel
from pytest_compiletime.compilers.torch import graphs

_BACKWARD = " backward"
_RESUMED = "torch_dynamo_resume_in"
_WRAPPERS = "torch._dynamo.external_utils"  # its frames stand in for a module or a function of PyTorch's own
_MAX_TEXT = 24  # a longer string is more likely data than an option
_MAX_DEPTH = 2
_MAX_KINDS = 4  # of the items of one container


def describe(
    code: CodeType, global_names: dict[str, Any], local_names: Mapping[str, Any]
) -> tuple[Kernel, Sequence[str]]:
    """Return the kernel of a frame, and the names that its `args` stand for.

    The frame of a decorator's wrapper is named for the function that was decorated.
    """
    kernel = _as_it_is(code, global_names, local_names)
    decorated = _decorated(code, global_names, local_names)
    if decorated is None:
        return kernel, ()
    function = _function(decorated.__code__, decorated.__globals__)
    signature = kernel.signature if is_resumed(code) else _signature(_passed_on(code, local_names))
    named = Kernel(function, signature, variant=kernel.variant, formerly=kernel)
    return named, _parameters(decorated, code, local_names)


def backward_of(forward: Kernel) -> Kernel:
    """Return the kernel of a frame's backward pass."""
    formerly = None if forward.formerly is None else backward_of(forward.formerly)
    return Kernel(forward.function, forward.signature + _BACKWARD, formerly=formerly)


def _parameters(decorated: FunctionType, wrapper: CodeType, local_names: Mapping[str, Any]) -> Sequence[str]:
    """Return the names that a wrapper's `args` stand for, as far as that is certain. It may add arguments itself."""
    names = decorated.__code__.co_varnames[wrapper.co_argcount : decorated.__code__.co_argcount]
    args = local_names.get("args")
    if type(args) is not tuple or not args:
        return ()
    if names[:1] == ("self",) and len(args) != len(names):
        return names[:1] if _is_module(args[0]) else ()
    return names if len(args) == len(names) else ()


def _passed_on(code: CodeType, local_names: Mapping[str, Any]) -> list[Any]:
    """Return a wrapper's arguments, as the function behind it gets them."""
    arguments = inspect.getargs(code)
    named = [local_names[name] for name in arguments.args if name in local_names]
    more, keywords = local_names.get(arguments.varargs or ""), local_names.get(arguments.varkw or "")
    return [*named, *(more if type(more) is tuple else ()), *(keywords.values() if type(keywords) is dict else ())]


def _signature(values: Sequence[Any]) -> str:
    return f"({', '.join(_spelling(value, _MAX_DEPTH) for value in values)})"


def _decorated(code: CodeType, global_names: dict[str, Any], local_names: Mapping[str, Any]) -> FunctionType | None:
    """Return the user's function behind a frame that is only a wrapper around it."""
    if global_names.get("__name__") == _WRAPPERS:
        return _innermost(_forward_or_itself(local_names.get("fn")))
    code = _original(code)
    if not code.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS):
        return None
    held = [local_names[name] for name in code.co_freevars if type(local_names.get(name)) is FunctionType]
    # A function that still stands under its own name is merely called by this one.
    functions = [each for each in map(_innermost, held) if each is not None and _under_its_name(each) is not each]
    return functions[0] if len(functions) == 1 else None


def _innermost(function: Any) -> FunctionType | None:
    inner = inspect.unwrap(function) if type(function) is FunctionType else None
    return inner if type(inner) is FunctionType and not graphs.is_torchs(inner.__code__.co_filename) else None


def _under_its_name(function: FunctionType) -> Any:
    first, *attributes = function.__qualname__.split(".")
    found = function.__globals__.get(first)
    for name in attributes:
        found = inspect.getattr_static(found, name, None)
    return found


def _forward_or_itself(target: Any) -> Any:
    owner = target.__self__ if isinstance(target, MethodType) else target
    return inspect.getattr_static(type(owner), "forward", None) if _is_module(owner) else target


def _original(code: CodeType) -> CodeType:
    """Return the code of the whole function, if this is its rest after a graph break."""
    if not is_resumed(code):
        return code
    cache = sys.modules["torch._dynamo.resume_execution"].ContinueExecutionCache
    original: CodeType = cache.generated_code_metadata[code].code
    return original


def _as_it_is(code: CodeType, global_names: dict[str, Any], local_names: Mapping[str, Any]) -> Kernel:
    """Return the kernel of a frame. The rest of a function after a graph break has that function's name."""
    if is_resumed(code):
        original = _original(code)
        # Its arguments are whatever was on the stack, so only its place tells it from the function's other parts.
        place = str(code.co_firstlineno - original.co_firstlineno)
        return Kernel(_function(original, global_names), "(after a graph break)", variant=place)

    arguments = inspect.getargs(code)
    names = [*arguments.args, arguments.varargs or "", arguments.varkw or ""]
    signature = _signature([local_names[name] for name in names if name in local_names])
    if global_names.get("__name__") == _WRAPPERS and "fn" in local_names:
        return Kernel(_wrapped(local_names["fn"]), signature)
    return Kernel(_function(code, global_names), signature)


def is_resumed(code: CodeType) -> bool:
    """Say whether Dynamo has made this code, for the rest of a function after a graph break."""
    return code.co_name.startswith(_RESUMED)


def _function(code: CodeType, global_names: dict[str, Any]) -> FunctionType:
    """Return a function with a frame's code. It closes over nothing, since Dynamo's cache goes by the code alone."""
    return FunctionType(code, global_names, closure=tuple(CellType() for _ in code.co_freevars))


def _wrapped(target: Any) -> FunctionType | str:
    """Return the function or the name of what `torch.compile` was given, where Dynamo has put a frame around it."""
    if isinstance(target, MethodType) and _is_module(target.__self__):
        target = target.__self__
    if _is_module(target):
        forward = inspect.getattr_static(type(target), "forward", None)
        if isinstance(forward, FunctionType) and not forward.__module__.startswith("torch."):
            return _function(forward.__code__, forward.__globals__)
        target = type(target)
    module = getattr(target, "__module__", None) or "torch"
    return f"{module}.{getattr(target, '__name__', type(target).__name__)}"


def _is_module(value: Any) -> bool:
    return issubclass(type(value), sys.modules["torch"].nn.Module)


def _spelling(value: Any, depth: int) -> str:
    """Spell an argument by what every call with the same compiled code has in common."""
    kind = type(value)
    torch = sys.modules["torch"]
    if issubclass(kind, torch.Tensor):
        with torch._C.DisableTorchFunction():  # a subclass or a mode of the user's must not see this
            text = f"{str(value.dtype).removeprefix('torch.')}[{value.dim()}d]"
            if value.device.type != "cpu":
                text += f" on {value.device.type}"
            return f"{text} with grad" if value.requires_grad else text
    if value is None or kind is bool or (kind is str and value.isidentifier() and len(value) <= _MAX_TEXT):
        return str(value)
    if kind in (tuple, list, dict) and depth:
        items = value.values() if kind is dict else value
        kinds = list(dict.fromkeys(_spelling(item, depth - 1) for item in items))
        return f"[{', '.join(kinds[:_MAX_KINDS])}]"
    return str(kind.__name__)
