"""Inductor's part of a torch.compile: its passes, the C++ compiler, its caches and its one-time costs."""

from __future__ import annotations

import functools
import os
import sys
import threading
from collections.abc import Callable
from typing import Any

from pytest_compiletime.api import Function, Hooks
from pytest_compiletime.compilers.torch import bypasses, graphs

_INDUCTOR = "torch._inductor"
_FX_CACHE = f"{_INDUCTOR}.codecache:FxGraphCache"
_AOT_MODULE = "torch._functorch._aot_autograd.autograd_cache"
_AOT_CACHE = f"{_AOT_MODULE}:AOTAutogradCache"
_CACHE_VARIABLE = "TORCHINDUCTOR_CACHE_DIR"
# The C++ compiler's allocations cannot be counted. These are what its time is worth in Python's.
_CPP_KERNEL = 2_000_000
_CPP_STATEMENT = 5_000
# Each remembers its answer, so only a process's first compilation pays for it.
_SETUP = (
    f"{_INDUCTOR}.codecache:torch_key",
    f"{_INDUCTOR}.codecache:CacheBase.get_system",
    f"{_INDUCTOR}.codecache:_precompile_header",
    f"{_INDUCTOR}.cpu_vec_isa:valid_vec_isa_list",
    f"{_INDUCTOR}.cpp_builder:cpp_compiler_search",
    f"{_INDUCTOR}.cpp_builder:get_compiler_version_info",
    f"{_INDUCTOR}.fx_passes.joint_graph:lazy_init",
    f"{_INDUCTOR}.fx_passes.post_grad:lazy_init",
    f"{_INDUCTOR}.fx_passes.pre_grad:lazy_init",
)


class _Graph(threading.local):
    size = 0  # of the one that is being compiled, until its generated module is loaded


_graph = _Graph()


def install(hooks: Hooks, is_recompiling: Callable[[], bool]) -> None:
    """Hook Inductor. Each hook waits for its module, which other back ends never import."""

    def hit() -> str:
        """Return the state of a frame whose graph was in a cache. No cache spares Dynamo a recompilation."""
        return "off" if is_recompiling() else "disk"

    hooks.observe(f"{_INDUCTOR}.compile_fx:fx_codegen_and_compile", functools.partial(_begin_graph, hooks))
    # Running the generated module starts the C++ compiler on other threads, and then waits for it.
    load_module = f"{_INDUCTOR}.codecache:PyCodeCache.load_by_key_path"
    hooks.observe(load_module, functools.partial(_begin_build, hooks), elsewhere="processes")
    hooks.observe(f"{_INDUCTOR}.async_compile:AsyncCompile.cpp_pybinding", functools.partial(_add_cpp_kernel, hooks))
    hooks.replace(f"{_INDUCTOR}.async_compile:AsyncCompile.use_process_pool", functools.partial(_no_pool, hooks))

    for target in (f"{_FX_CACHE}.prepare_key", f"{_FX_CACHE}.load_with_key"):
        hooks.phase(target, "cache", "load", lambda *args, **kwargs: graphs.EMPTY_SIZE)
    hooks.phase(f"{_FX_CACHE}._save_graph", "cache", "save", lambda *args, **kwargs: 0)
    hooks.phase(f"{_AOT_CACHE}.save", "cache", "save", lambda *args, **kwargs: 0)
    hooks.cache(f"{_FX_CACHE}.load_with_key", functools.partial(_graph_cache_state, hooks, hit))
    hooks.when_imported(_AOT_MODULE, functools.partial(_hook_autograd_cache, hooks, hit))
    hooks.observe(f"{_INDUCTOR}.runtime.cache_dir_utils:cache_dir", functools.partial(_keep_cold, hooks))
    bypasses.install(hooks, _FX_CACHE, _AOT_MODULE)
    with hooks.optional():
        for target in _SETUP:
            hooks.setup(target)


def _hook_autograd_cache(hooks: Hooks, hit: Callable[[], str]) -> None:
    name = "try_load" if hasattr(sys.modules[_AOT_MODULE].AOTAutogradCache, "try_load") else "_lookup"  # as in 2.8
    hooks.phase(f"{_AOT_CACHE}.{name}", "cache", "load", lambda *args, **kwargs: graphs.EMPTY_SIZE)

    def state(result: Any, *args: Any, **kwargs: Any) -> str | None:
        compiled = result[0] if name == "try_load" and isinstance(result, tuple) else result  # a pair in 2.13
        return None if compiled is None else hit()

    hooks.cache(f"{_AOT_CACHE}.{name}", state)


def _begin_graph(hooks: Hooks, graph_module: Any, *args: Any, **kwargs: Any) -> None:
    if hooks.compiling:
        _graph.size = graphs.size(hooks.unmeasured(graphs.operations)(graph_module))
        hooks.begin_pass("optimize", "Inductor", _graph.size)


def _begin_build(hooks: Hooks, *args: Any, **kwargs: Any) -> None:
    if hooks.compiling:
        size, _graph.size = _graph.size, 0
        hooks.begin_pass("codegen", "build the generated code", size)
        hooks.add_work(0)  # the kernels that follow are all that its subprocesses do


def _add_cpp_kernel(hooks: Hooks, compiler: Any, argument_types: Any, source_code: str) -> None:
    """Add the C++ compiler's work on one kernel, even if an earlier graph had the same one. That follows the order."""
    if hooks.ran("optimize"):
        hooks.add_work(_CPP_KERNEL + _CPP_STATEMENT * source_code.count(";"))


def _no_pool(hooks: Hooks, original: Function) -> Function:
    """Have Triton's kernels compiled in this process, as they are until the pool is ready.

    A worker of the pool cannot tell whose kernel it compiles, and when the pool takes over is a matter of chance.
    """

    @functools.wraps(original)
    def use_process_pool(*args: Any, **kwargs: Any) -> Any:
        return False if hooks.compiling else original(*args, **kwargs)

    return use_process_pool


def _graph_cache_state(hooks: Hooks, hit: Callable[[], str], result: Any, *args: Any, **kwargs: Any) -> str | None:
    compiled, _ = result
    if compiled is None:
        hooks.explain_miss("its graph, its inputs or Inductor's settings differ between processes")
        return "miss"
    return None if hooks.ran("optimize") else hit()  # a frame can have several graphs


def _keep_cold(hooks: Hooks) -> None:
    """Inductor reads the variable each time, and a test may have cleared the environment."""
    folder = hooks.cold_folder(_CACHE_VARIABLE)
    if folder is not None:
        os.environ.setdefault(_CACHE_VARIABLE, folder)
