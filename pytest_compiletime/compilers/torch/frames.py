"""Names the frames that Dynamo compiles.

A signature has no sizes and no numbers. Dynamo specialises on the first that it sees and generalises at the second, so
those would follow the order of the tests. A frame that is compiled again for them is a recompilation of one kernel.
"""

from __future__ import annotations

import inspect
import sys
from collections.abc import Mapping
from types import CellType, CodeType, FunctionType, MethodType
from typing import Any

from pytest_compiletime.api import Kernel

_RESUMED = "torch_dynamo_resume_in"
_WRAPPERS = "torch._dynamo.external_utils"  # its frames stand in for a module or a function of PyTorch's own
_MAX_TEXT = 24  # a longer string is more likely data than an option
_MAX_DEPTH = 2
_MAX_KINDS = 4  # of the items of one container


def describe(code: CodeType, global_names: dict[str, Any], local_names: Mapping[str, Any]) -> Kernel:
    """Return the kernel of a frame. The rest of a function after a graph break has that function's name."""
    if is_resumed(code):
        original = sys.modules["torch._dynamo.resume_execution"].ContinueExecutionCache.generated_code_metadata[code]
        # Its arguments are whatever was on the stack, so only its place tells it from the function's other parts.
        place = str(code.co_firstlineno - original.code.co_firstlineno)
        return Kernel(_function(original.code, global_names), "(after a graph break)", variant=place)

    arguments = inspect.getargs(code)
    names = [*arguments.args, arguments.varargs or "", arguments.varkw or ""]
    signature = f"({', '.join(_spelling(local_names[name], _MAX_DEPTH) for name in names if name in local_names)})"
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
