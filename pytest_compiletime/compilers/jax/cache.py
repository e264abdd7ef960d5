"""JAX's disk cache. It is off by default and a cold cache must not switch it on, so the user's folder is swapped."""

from __future__ import annotations

import functools
import sys
from pathlib import Path
from typing import Any

from pytest_compiletime.api import Function, Hooks, PrecompileHooks
from pytest_compiletime.compilers.jax import internals

_COMPILER = "jax._src.compiler"
_CACHE = "jax._src.compilation_cache"
_FOLDER = "COMPILETIME_JAX_CACHE"
_XLA_CACHES = ("xla_gpu_kernel_cache_file", "xla_gpu_per_fusion_autotune_cache_dir")


def install(hooks: Hooks) -> None:
    """Hook the cache's reads and writes, and move its folder."""
    hooks.phase(f"{_COMPILER}:_get_cache_key", "cache", "key")
    hooks.phase(f"{_COMPILER}:_cache_read", "cache", "load")
    hooks.cache(f"{_COMPILER}:_cache_read", _state)
    hooks.phase(f"{_COMPILER}:_cache_write", "cache", "save")
    hooks.replace(f"{_CACHE}:get_file_cache", functools.partial(_with_cold_folder, hooks))
    hooks.observe(f"{_COMPILER}:get_compile_options", after=functools.partial(_move_xla_caches, hooks))
    with hooks.optional():
        # JAX skips a kernel that compiled quickly or is small. That one is neither cached nor refused.
        hooks.observe(internals.SAVE_TO_CACHE, after=lambda *args, **kwargs: hooks.set_cached("codegen"))
    if hooks.auditing:
        hooks.replace(f"{_COMPILER}:_cache_write", functools.partial(_saving_however_quick, hooks))


def _state(result: tuple[Any, Any], *args: Any, **kwargs: Any) -> str | None:
    if not sys.modules[_CACHE].is_persistent_cache_enabled():
        return None
    return "miss" if result[0] is None else "disk"


def note_callback(hooks: Hooks, file: str | None, line: int | None) -> None:
    """Say that the open compilation has a host callback, if that keeps it out of the cache."""
    if sys.modules[_CACHE].is_persistent_cache_enabled() and internals.refuses_callbacks():
        reason = "it has a host callback, such as jax.debug.print, so JAX never saves it"
        cure = "return the value and use it outside the jitted function, or put the callback behind a static flag"
        hooks.set_not_cached(reason, file=file, line=line, cure=cure)


def _with_cold_folder(hooks: Hooks, original: Function) -> Function:
    @functools.wraps(original)
    def get_file_cache(path: str, *args: Any, **kwargs: Any) -> Any:
        is_ours = path == hooks.cold_folder(_FOLDER)
        return original(path if is_ours else hooks.cold_folder(_FOLDER, path) or path, *args, **kwargs)

    return get_file_cache


def _move_xla_caches(hooks: Hooks, options: Any, *args: Any, **kwargs: Any) -> None:
    """Move the caches of XLA's own, which JAX puts inside the folder that the user chose."""
    chosen = sys.modules["jax._src.config"].compilation_cache_dir.value
    if not chosen:
        return
    debug = options.executable_build_options.debug_options
    for name in _XLA_CACHES:
        if getattr(debug, name) == str(Path(chosen, name)):
            setattr(debug, name, str(Path(hooks.cold_folder(_FOLDER, chosen) or chosen, name)))


def _saving_however_quick(hooks: Hooks, original: Function) -> Function:
    """Have JAX save every kernel. It skips those that took under a second, which would leave an audit to chance."""

    @functools.wraps(original)
    def write(key: str, seconds: float, *args: Any, **kwargs: Any) -> Any:
        least = sys.modules["jax._src.config"].persistent_cache_min_compile_time_secs.value
        hooks.explain_miss("its module or its options differ between processes, as with a random constant")
        return original(key, max(seconds, least), *args, **kwargs)

    return write


def switch_on(hooks: PrecompileHooks) -> None:
    """In a precompiled run, have JAX keep every kernel, however quick or small."""
    if not hooks.loading:  # a gated run must compile as it always does
        return
    config = sys.modules["jax"].config
    folder = hooks.cold_folder(_FOLDER)
    if folder is None or not hooks.keeps(_FOLDER):
        return
    if not config.jax_compilation_cache_dir:
        config.update("jax_compilation_cache_dir", folder)
    config.update("jax_persistent_cache_min_compile_time_secs", 0)
    config.update("jax_persistent_cache_min_entry_size_bytes", -1)
    config.update("jax_persistent_cache_enable_xla_caches", "none")  # their paths would be part of each key
