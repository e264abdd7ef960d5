"""Triton in a precompiled run: its cache may have moved, its launches go to the pool, and its launchers are built."""

from __future__ import annotations

import contextlib
import functools
import json
import os
import sys
import tempfile
from typing import Any

from pytest_compiletime.api import Function, PrecompileHooks

_RUN = "triton.runtime.jit:JITFunction.run"
_NVIDIA = "triton.backends.nvidia.driver"


def install(hooks: PrecompileHooks) -> None:
    """Hook the cache's look-up and the launch."""
    hooks.replace("triton.runtime.cache:FileCacheManager.get_group", functools.partial(_wherever_it_is, hooks))
    if hooks.ahead and hasattr(sys.modules.get(_NVIDIA), "make_launcher"):  # newer versions have one for all kernels
        hooks.replace(_RUN, _building_launchers)
    hooks.pool(_RUN, _compile, _instead)


def _wherever_it_is(hooks: PrecompileHooks, original: Function) -> Function:
    """An entry lists its files by the absolute paths that they had when it was written."""

    @functools.wraps(original)
    def get_group(manager: Any, filename: str) -> dict[str, str] | None:
        try:
            with open(os.path.join(manager.cache_dir, f"__grp__{filename}"), encoding="utf-8") as file:
                listed = json.load(file)["child_paths"]
            group = {name: os.path.join(manager.cache_dir, os.path.basename(path)) for name, path in listed.items()}
        except (OSError, ValueError, KeyError):
            group = {}
        if group and all(map(os.path.exists, group.values())):
            return group
        hooks.hand_over(manager.key)
        return None

    return get_group


def _compile(run: Function, /, *args: Any, **kwargs: Any) -> None:
    run(*args, **kwargs | {"warmup": True})


def _instead(*args: Any, warmup: bool, **kwargs: Any) -> Function | None:
    from pytest_compiletime.compilers.device import tally

    return None if warmup else tally.count_launch  # a warm-up is called for the kernel that it returns


def _building_launchers(original: Function) -> Function:
    """A GPU's run builds a C module for each signature, which the dry run's own driver does without."""
    built = set()

    @functools.wraps(original)
    def run(*args: Any, **kwargs: Any) -> Any:
        kernel = original(*args, **kwargs)
        if kernel is not None and kernel.hash not in built:
            built.add(kernel.hash)
            _link_against_stand_in()
            with contextlib.suppress(Exception):  # as with no C compiler; the GPU's run then builds it as usual
                sys.modules[_NVIDIA].CudaLauncher(kernel.src, kernel.metadata)
        return kernel

    return run


@functools.cache
def _link_against_stand_in() -> None:
    """The stand-in has the driver's soname, so a module that is linked against it loads the real driver later."""
    from pytest_compiletime.compilers.device import _stub, writes

    folder = tempfile.mkdtemp(dir=writes.own_folder())
    for name in ("libcuda.so", "libcuda.so.1"):
        os.symlink(_stub.__file__, os.path.join(folder, name))
    sys.modules["triton.knobs"].nvidia.libcuda_path = folder
