"""TileLang in a precompiled run: a kernel that the folder lacks is compiled in the pool, while its test goes on."""

from __future__ import annotations

import functools
import sys
import threading
from typing import Any

from pytest_compiletime.api import Function, PrecompileHooks


def install(hooks: PrecompileHooks) -> None:
    """Hook the request for a kernel, and the look-up on disk."""
    if hooks.ahead:
        load = "tilelang.cache.kernel_cache:KernelCache._load_kernel_from_disk"
        hooks.replace(load, functools.partial(_handing_over, hooks))
        hooks.pool("tilelang.cache:cached", lambda cached, *args, **kwargs: cached(*args, **kwargs), _instead)


def _handing_over(hooks: PrecompileHooks, original: Function) -> Function:
    @functools.wraps(original)
    def load(cache: Any, key: str, *args: Any, **kwargs: Any) -> Any:
        kernel = original(cache, key, *args, **kwargs)
        if kernel is None:
            hooks.hand_over(key)
        return kernel

    return load


def _instead(func: Any = None, out_idx: Any = None, *args: Any, **options: Any) -> Function | None:
    from pytest_compiletime.compilers.tilelang import dry_run

    if threading.current_thread() is not threading.main_thread():  # TileLang's own threads use all cores already
        return None
    choices = [options.get(name) for name in ("target", "target_host", "execution_backend")]
    _, context, _ = sys.modules["tilelang.cache"]._resolve_cache_dispatch(*choices, False)
    if not dry_run.is_plain_cuda(context.target):
        return None
    return functools.partial(_without_code, func, out_idx, context)


def _without_code(program: Any, out_idx: Any, context: Any) -> Any:
    """Return a kernel that a dry run can launch. A test that needs its code fails, and is then run again."""
    tilelang = sys.modules["tilelang"]
    kind = sys.modules["tilelang.jit.adapter"].TVMFFIKernelAdapter
    parameters = sys.modules["tilelang.engine.lower"].extrac_params(program)
    adapter = kind(parameters, out_idx, context.target, program)
    kernel = tilelang.JITKernel(program, from_database=True, backend_context=context)
    kernel._set_adapter(adapter)
    return kernel
