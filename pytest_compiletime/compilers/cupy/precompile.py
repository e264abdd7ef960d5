"""CuPy in a precompiled run: a module that is not in its cache goes to the pool."""

from __future__ import annotations

import functools
import sys
from typing import Any

from pytest_compiletime.api import Function, PrecompileHooks
from pytest_compiletime.compilers.cupy import ENTRANCE

_EMPTY_PTX = b".version 8.0\n"  # in PTX, the stand-in driver finds any name


def install(hooks: PrecompileHooks) -> None:
    """Hook the function that returns a module, and the call of NVRTC that it makes after a miss."""
    hooks.replace(ENTRANCE, functools.partial(_handing_over, hooks))
    hooks.pool("cupy.cuda.compiler:_compile_module_with_cache", _compile, _instead)


def _handing_over(hooks: PrecompileHooks, original: Function) -> Function:
    @functools.wraps(original)
    def compile(program: Any, options: Any = (), *args: Any, **kwargs: Any) -> Any:
        if program.src:  # else it is CuPy's probe, whose answer is part of the cache's key
            hooks.hand_over(f"{options} {program.src}")
        return original(program, options, *args, **kwargs)

    return compile


def _compile(compile_module: Function, /, *args: Any, **kwargs: Any) -> None:
    compile_module(*args, **kwargs)


def _instead(*args: Any, name_expressions: Any = None, to_ltoir: bool = False, **kwargs: Any) -> Function | None:
    return None if name_expressions or to_ltoir else _empty_module  # their callers read what was compiled


def _empty_module() -> Any:
    module = sys.modules["cupy.cuda.function"].Module()
    module.load(_EMPTY_PTX)
    return module
