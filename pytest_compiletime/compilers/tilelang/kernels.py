"""Says which kernel each of TileLang's entry points compiles.

Most programs are called `main`, so a kernel goes by the Python function that made it, and by that function's constants.
"""

from __future__ import annotations

import contextlib
import dataclasses
import enum
import functools
import inspect
import numbers
import re
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import CodeType
from typing import Any
from weakref import WeakKeyDictionary

from pytest_compiletime.api import Function, Hooks, Kernel
from pytest_compiletime.compilers.texts import cuda_target

_WORD = re.compile(r"[\w.+\[\]-]{0,32}")
_PLAIN_TYPES = ("dtype", "Var", "IntImm")  # of PyTorch and TVM
_OPTIONS = ("out_idx", "execution_backend", "compile_flags")

_origins: WeakKeyDictionary[Any, Kernel] = WeakKeyDictionary()  # for each program that `tilelang.jit` has traced


def install(hooks: Hooks) -> None:
    """Hook the entry points. One that another has called for the same kernel is part of that compilation."""

    def hook(target: str, describe: Function) -> None:
        def before(*args: Any, **kwargs: Any) -> None:
            kernel = hooks.unmeasured(describe)(*args, **kwargs)
            if kernel is not None:
                hooks.begin_compilation(kernel)
                hooks.unmeasured(_note_inputs)(hooks, kernel)

        hooks.observe(target, before)

    with hooks.optional():  # first, so that it runs inside the compilation
        hooks.observe("tilelang.cache:cached", hooks.unmeasured(functools.partial(_note_options, hooks)))
    hooks.observe("tilelang.jit:JITImpl.get_tir", after=hooks.unmeasured(_remember))
    hook("tilelang.jit:JITImpl.compile", _of_jit)
    hook("tilelang.cache:cached", _of_request)
    hook("tilelang.cache.kernel_cache:KernelCache.compile_to_disk", _of_worker)
    hook("tilelang.jit.kernel:JITKernel.__init__", _of_constructor)
    hook("tilelang.engine.lower:lower", _of_lowering)
    hook("tilelang.autotuner.grouped_compile:compile_grouped_unit_tvm_ffi", _of_group)


def _remember(program: Any, jit: Any, /, *args: Any, **kwargs: Any) -> None:
    _origins[program] = _of_jit(jit, *args, **kwargs)


def _of_jit(jit: Any, /, *args: Any, **kwargs: Any) -> Kernel:
    function = jit.func.orig_func
    constants = {}
    with contextlib.suppress(Exception):  # the user's mistake, which TileLang is about to raise
        constants = dict(jit.func._argument_binder.bind(args, kwargs).compile_kwargs)
        if jit.func.tensor_args and jit.initialize_jit_mode(*args, **kwargs) == "eager":
            constants = _sizes_from_tensors(jit, args, kwargs) | constants
    signature = ", ".join(_named(constants | _closure(function)))
    return Kernel(function, f"({signature})", variant=_target_name(jit.target))


def _sizes_from_tensors(jit: Any, args: Any, kwargs: Any) -> dict[str, Any]:
    """Return the value of each `T.const`. The tensors' other sizes are dynamic, and follow the order of the calls."""
    with jit._get_frontend_target_context():  # TileLang's own first step, whose result it keeps
        (template_key, values), _ = jit.func.parse_args(*args, **kwargs)
    names = [variable.orig_name for variable in jit.func.p1_cache[template_key].matcher]
    return dict(sorted(zip(names, values, strict=True)))


def _of_request(func: Any = None, *args: Any, target: Any = None, **kwargs: Any) -> Kernel | None:
    return _of_program(func, target)


def _of_worker(cache: Any, func: Any, *, backend_context: Any, **kwargs: Any) -> Kernel | None:
    return _of_program(func, backend_context.target)


def _of_constructor(
    kernel: Any,
    func: Any = None,
    out_idx: Any = None,
    execution_backend: Any = None,
    target: Any = "auto",
    *args: Any,
    **kwargs: Any,
) -> Kernel | None:
    return None if kwargs.get("from_database") else _of_program(func, target)


def _of_lowering(func_or_mod: Any, target: Any = "auto", *args: Any, **kwargs: Any) -> Kernel | None:
    if hasattr(func_or_mod, "functions"):  # a module goes by its first program
        func_or_mod = next(iter(func_or_mod.functions.values()), None)
    kernel = _of_program(func_or_mod, target)
    return kernel and dataclasses.replace(kernel, signature=f"{kernel.signature} [lower]")


def _of_group(unit_items: Any, compile_args: Any, elaborate_func: Any) -> Kernel:
    configurations = ["[" + ", ".join(_named(configuration)) + "]" for _, configuration in unit_items]
    signature = f"({', '.join(configurations)})"
    return Kernel("grouped configurations", signature, variant=_target_name(compile_args.target))


def _of_program(program: Any, target: Any) -> Kernel | None:
    if not hasattr(program, "buffer_map"):  # the user's mistake
        return None
    variant = _target_name(target)
    if program in _origins:
        return dataclasses.replace(_origins[program], variant=variant)
    types = [_type(program, parameter) for parameter in program.params]
    function = getattr(program, "orig_func", None)
    if function is not None:
        return Kernel(function, f"({', '.join(types + _named(_closure(function)))})", variant=variant)
    # A program that was transformed or sent to another process knows only its file.
    name = str(program.attrs.get("global_symbol", "main"))
    if program.span is not None:
        name = f"{Path(program.span.source_name.name).stem}.{name}"
    return Kernel(name, f"({', '.join(types)})", source=program.script(), variant=variant)


def _target_name(target: Any) -> str:
    """Return a target's architecture, such as `sm_90a`, or else its kind."""
    try:
        target = target or sys.modules["tilelang.env"].env.get_default_target()
        found = sys.modules["tilelang.backend.target"].determine_target(target, return_object=True)
    except Exception:  # TileLang is about to say what is wrong with it
        return ""
    return str(found.attrs.get("arch") or found.attrs.get("mcpu") or found.kind.name)


def _type(program: Any, parameter: Any) -> str:
    if parameter not in program.buffer_map:
        return str(parameter.dtype)
    buffer = program.buffer_map[parameter]
    return f"{buffer.dtype}[{', '.join(map(str, buffer.shape))}]"


def _closure(function: Any) -> dict[str, Any]:
    """Return the constants that a function has from its factory."""
    values = sys.modules["tilelang.language.eager.utils"].get_func_nonlocals(function)
    return {name: value for name, value in values.items() if _shown(value) is not None}


def _named(constants: Mapping[str, Any]) -> list[str]:
    return [f"{name}={_shown(value) or _name_of(value)}" for name, value in constants.items()]


def _name_of(value: Any) -> str:
    return value.__name__ if inspect.isroutine(value) else type(value).__name__


def _shown(value: Any) -> str | None:
    """Return a constant as text, or None for any other object, whose text may differ from run to run."""
    if isinstance(value, enum.Enum):
        return value.name
    if isinstance(value, tuple | list):
        return f"({', '.join(_shown(item) or _name_of(item) for item in value)})"
    is_plain = value is None or isinstance(value, numbers.Number | str) or type(value).__name__ in _PLAIN_TYPES
    return str(value) if is_plain and _WORD.fullmatch(str(value)) else None


def _note_options(hooks: Hooks, *args: Any, **kwargs: Any) -> None:
    for name in _OPTIONS:
        if kwargs.get(name) is not None:
            hooks.add_option(name, kwargs[name])
    for key, value in (kwargs.get("pass_configs") or {}).items():
        hooks.add_option(str(getattr(key, "value", key)), value)


def _note_inputs(hooks: Hooks, kernel: Kernel) -> None:
    """Note the target, and the macros that the kernel calls, directly or through others."""
    hooks.set_target(cuda_target(kernel.variant) or kernel.variant)
    waiting = [] if isinstance(kernel.function, str) else [kernel.function]
    seen = set()
    while waiting:
        for name, value in _values_read(waiting.pop()):
            if type(value).__name__ == "Macro" and value not in seen:
                seen.add(value)
                hooks.add_input(name, value.orig_func.__code__)
                waiting.append(value.orig_func)


def _values_read(function: Any) -> Iterator[tuple[str, Any]]:
    yield from sys.modules["tilelang.language.eager.utils"].get_func_nonlocals(function).items()
    codes = [function.__code__]
    while codes:
        code = codes.pop()
        codes += [constant for constant in code.co_consts if isinstance(constant, CodeType)]
        yield from ((name, function.__globals__.get(name)) for name in code.co_names)
