"""The adapter for Quadrants, which traces a kernel in one call and compiles it in another, at its first launch."""

from __future__ import annotations

import atexit
import contextlib
import enum
import functools
import os
import re
import shutil
import sys
import weakref
from typing import Any

from pytest_compiletime.api import Function, Hooks, Kernel

_KERNEL = "quadrants.lang.kernel:Kernel"
_PROGRAM = "quadrants._lib.core.quadrants_python:Program"
_CACHE = "QD_OFFLINE_CACHE_FILE_PATH"


def install(hooks: Hooks) -> None:
    """Hook both steps, and keep the offline cache cold."""
    traced: dict[int, Kernel] = {}  # by the address of its IR, which is all that the native compiler is given
    in_memory: weakref.WeakKeyDictionary[Any, set[str]] = weakref.WeakKeyDictionary()

    def remember(result: None, kernel: Any, key: Any, py_args: Any) -> None:
        traced[id(kernel.materialized_kernels[key])] = _describe(kernel, py_args)

    def state(result: Any, program: Any, config: Any, *args: Any) -> str | None:
        keys = in_memory.setdefault(program, set())
        hit = "memory" if result.cache_key in keys else "disk"
        keys.add(result.cache_key)
        # Its memory cache cannot be switched off, and there kernels with the same IR find each other's code.
        if hooks.auditing and not config.offline_cache:
            return None
        return hit if result.cache_hit else "miss"

    hooks.step(f"{_KERNEL}.materialize", _if_new, "frontend")
    hooks.phase(f"{_KERNEL}._try_load_fastcache", "cache", "load")
    hooks.cache(f"{_KERNEL}._try_load_fastcache", lambda result, *args: None if result is None else "disk")
    hooks.phase(f"{_KERNEL}._maybe_persist_l1_and_set_l2_key", "cache", "save")
    hooks.cache(f"{_KERNEL}._maybe_persist_l1_and_set_l2_key", remember)
    # Whichever kernel comes next lays out all the fields that have been declared since the last one.
    hooks.phase("quadrants.lang.impl:PyQuadrants.materialize", "startup", "lay out fields")
    hooks.cache_fill("quadrants.lang.ast.ast_transformer_utils:ASTTransformerFuncContext._build_pos_info")

    native = f"{_PROGRAM}.compile_kernel"
    hooks.cache(native, state)  # first, so that it runs inside the step
    hooks.step(native, lambda *args: traced.get(id(args[-1])), "codegen", size=_size, elsewhere="threads", last=True)

    hooks.observe("quadrants.lang.misc:_EnvironmentConfigurator.__init__", functools.partial(_keep_cold, hooks))
    hooks.replace("quadrants.lang.misc:init", functools.partial(_with_cold_folder, hooks))
    folder = hooks.cold_folder(_CACHE)
    if folder is not None:
        atexit.register(_leave_nothing, os.path.dirname(folder))


def _with_cold_folder(hooks: Hooks, original: Function) -> Function:
    @functools.wraps(original)
    def init(*args: Any, **options: Any) -> Any:
        chosen = options.get("offline_cache_file_path")
        if chosen:  # it wins over the variable
            options["offline_cache_file_path"] = hooks.cold_folder(_CACHE, chosen) or chosen
        return original(*args, **options)

    return init


def _keep_cold(hooks: Hooks, *args: Any, **kwargs: Any) -> None:
    # Quadrants reads the variable at each init, and a test may have cleared the environment.
    folder = hooks.cold_folder(_CACHE)
    if folder is not None:
        os.environ.setdefault(_CACHE, folder)


def _leave_nothing(folder: str) -> None:
    # Quadrants writes its cache as the process ends, which would bring back the folder that the run has removed.
    if not os.path.exists(folder):
        with contextlib.suppress(Exception):
            sys.modules["quadrants"].lang.impl.get_runtime().prog.dump_cache_data_to_disk()
        shutil.rmtree(folder, ignore_errors=True)


def _if_new(kernel: Any, key: Any, py_args: Any, arg_features: Any = None) -> Kernel | None:
    """Describe a kernel, or return None if it has been traced already. Every launch calls this."""
    known = (key or (kernel.func, 0, kernel.autodiff_mode)) in kernel.materialized_kernels
    return None if known else _describe(kernel, py_args)


def _describe(kernel: Any, values: Any) -> Kernel:
    arguments = []
    for place, (meta, value) in enumerate(zip(kernel.arg_metas, values, strict=False)):
        if place in kernel.template_slot_locations:
            arguments.append(f"{meta.name}={_text(value)}")
        else:  # only an array's type comes from the value; all else is converted to what was declared
            array = type(meta.annotation).__name__ == "NdarrayType"
            arguments.append(_text(value if array else meta.annotation))
    mode = kernel.autodiff_mode.name.lower()
    signature = f"({', '.join(arguments)})"
    if mode != "none":
        signature += f" autodiff {mode}"
    return Kernel(kernel.func, signature, internal=str(kernel.func.__module__).startswith("quadrants."))


def _text(value: Any) -> str:
    """Spell one argument. This never uses a repr of the user's, which may hold an address or read the data."""
    kind = type(value)
    if value is None or kind in (bool, int, float, str) or isinstance(value, enum.Enum):
        return str(value)
    if isinstance(value, tuple):
        return f"[{', '.join(map(_text, value))}]"
    if isinstance(value, type) or kind.__name__ in ("function", "QuadrantsCallable"):
        return str(value.__qualname__)
    if kind.__module__.partition(".")[0] not in ("quadrants", "numpy", "torch"):
        return kind.__qualname__
    if hasattr(kind, "_unwrap"):
        return _text(value._unwrap())
    if hasattr(kind, "to_string"):
        return str(value.to_string())
    if not hasattr(kind, "shape") and not kind.__name__.endswith("Ndarray"):
        return kind.__qualname__
    return _array_text(value)


def _array_text(value: Any) -> str:
    # NumPy's float32 is written f32, since both give the same code.
    element = re.sub(r"(?:torch\.)?([fiu])(?:loat|nt|int)(?=\d)", r"\1", str(getattr(value, "dtype", "?")))
    element += "".join(f"x{getattr(value, axis)}" for axis in "nm" if hasattr(value, axis))
    shape = getattr(value, "shape", None) or ()  # a field has none until it is placed
    # A field's extents are compiled in, and an array's are not.
    is_field = type(value).__name__.endswith("Field")
    axes = [str(extent) if is_field else ":" for extent in shape]
    return f"{element}[{', '.join(axes)}]"


def _size(program: Any, config: Any, capabilities: Any, kernel: Any) -> int:
    """Count the statements of the traced IR, in which loops are unrolled and functions inlined."""
    lines: int = kernel.to_string().count("\n")
    return lines
