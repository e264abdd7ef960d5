"""Names the kernels of numba and of the compilers that are derived from it."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from typing import Any

from pytest_compiletime.record import identity
from pytest_compiletime.record.identity import Identity

PACKAGES = ("numba", "numba_cuda", "numba_cuda_mlir")
_DISPATCHER_TYPES = ("Dispatcher", "CUDADispatcher", "MLIRDispatcherType")


def identify(function: Any, signature: Any, suffix: str = "") -> Identity:
    """Return the identity of a function that is compiled for a signature. `suffix` goes after the signature."""
    found = identity.of_function(function, signature_text(signature) + suffix, PACKAGES)
    # numba generates a constructor for each jitclass, and all of them have the same name and code.
    jitclass = getattr(function, "__globals__", {}).get("__numba_cls_")
    if jitclass is not None:
        return found._replace(kernel=_class_name(jitclass))
    return found


def signature_text(signature: Any) -> str:
    """Return the argument types of a signature in any of numba's forms, such as `(float32[::1], int64)`."""
    if isinstance(signature, str):
        sigutils = sys.modules.get("numba.cuda.core.sigutils") or sys.modules["numba.core.sigutils"]
        try:
            signature, _ = sigutils.normalize_signature(signature)
        except Exception:  # the compiler has told the user already
            return str(signature)
    arguments = getattr(signature, "args", signature)
    if not isinstance(arguments, Iterable):
        return str(arguments)
    return f"({', '.join(map(type_text, arguments))})"


def is_internal(function: Any) -> bool:
    """Say whether a function is one of the compiler's own."""
    module = getattr(function, "__module__", None) or ""
    return module.partition(".")[0] in PACKAGES


def is_generated(function: Any) -> bool:
    """Say whether numba made a function for one kernel alone, as it does for an array expression."""
    return str(getattr(function, "__name__", "")).startswith("__numba_")


def type_text(numba_type: Any) -> str:
    """Spell an array as users write it, a jitted function by its name, and all else as numba does."""
    kind = type(numba_type).__name__
    if kind in _DISPATCHER_TYPES:
        return identity.function_name(numba_type.dispatcher.py_func)
    if kind != "Array" or not numba_type.ndim:
        return str(numba_type)
    axes = [":"] * numba_type.ndim
    if numba_type.layout == "C":
        axes[-1] = "::1"
    elif numba_type.layout == "F":
        axes[0] = "::1"
    text = f"{numba_type.dtype}[{', '.join(axes)}]"
    if not numba_type.aligned:
        text = f"unaligned {text}"
    if not numba_type.mutable:
        text = f"readonly {text}"
    return text


def _class_name(jitclass: Any) -> str:
    init = identity.function_name(jitclass.class_type.jit_methods["__init__"].py_func)
    owner = init.removesuffix(".__init__")
    name: str = jitclass.class_type.class_name
    if owner.endswith(f".{name}"):
        return owner
    return f"{owner}.{name}"  # it inherits its __init__
