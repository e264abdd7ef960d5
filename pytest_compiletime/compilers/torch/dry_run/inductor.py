"""Inductor in a dry run. It generates and compiles its Triton kernels, and launches them through Triton's driver."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any

import torch

from pytest_compiletime.api import DeviceHooks, Function
from pytest_compiletime.compilers.device import specs
from pytest_compiletime.record.patching import targets

_INDUCTOR = "torch._inductor"
_BENCHMARKING = f"{_INDUCTOR}.runtime.benchmarking"


def install(hooks: DeviceHooks) -> None:
    """Replace what Inductor does with a real GPU. Each hook waits for its module."""
    targets.replace_value("torch._C:_dynamo.guards._empty_strided_cuda", lambda original: _empty_strided)
    hooks.when_imported(_BENCHMARKING, functools.partial(_find_all_equally_fast, hooks))
    replacements: dict[str, Callable[[Function], Function]] = {
        # The launcher that it prefers is part of a CUDA build's C++.
        "runtime.triton_heuristics:StaticTritonCompileResult.can_statically_launch": lambda original: _nothing,
        # `mode="reduce-overhead"` replays the same kernels from a CUDA graph.
        "compile_fx:cudagraphify": lambda original: _without_graph,
        # A winner among equals must not be kept where a run on a real GPU would find it.
        "runtime.autotune_cache:AutotuneCache.create": lambda original: _nothing,
        "codecache:CacheBase.get_system": _as_another_system,
    }
    for name, wrap in replacements.items():
        target = f"{_INDUCTOR}.{name}"
        hooks.when_imported(target.partition(":")[0], functools.partial(hooks.replace, target, wrap))


def _empty_strided(size: Any, stride: Any, dtype: Any) -> Any:
    return torch.empty_strided(size, stride, dtype=dtype, device="cuda")


def _nothing(*args: Any, **kwargs: Any) -> None:
    return None


def _without_graph(model: Function, *args: Any, **kwargs: Any) -> Function:
    return model


def _find_all_equally_fast(hooks: DeviceHooks) -> None:
    module = sys.modules[_BENCHMARKING]
    for name, value in list(vars(module).items()):
        if isinstance(value, type) and "benchmark_gpu" in vars(value):
            hooks.replace(f"{_BENCHMARKING}:{name}.benchmark_gpu", lambda original: _benchmark)


def _benchmark(benchmarker: Any, launch: Callable[[], object], *args: Any, **kwargs: Any) -> float:
    launch()
    return specs.ELAPSED_MILLISECONDS


def _as_another_system(get_system: Function) -> Function:
    """Change the description of the machine, which is in the key of each cached graph and of each cached timing."""

    @functools.wraps(get_system)
    def describe() -> dict[str, Any]:
        system = get_system()
        return {**system, "hash": f"dry-run-{system['hash']}"}

    return describe
