"""Keeps Warp's cache cold, says whether a build came from it, and tells the audit why one did not."""

from __future__ import annotations

import functools
import os
import re
from typing import Any

from pytest_compiletime.api import Function, Hooks
from pytest_compiletime.compilers.warp import modules
from pytest_compiletime.compilers.warp.builds import Build

_VARIABLE = "WARP_CACHE_PATH"
# These read `warp.config.kernel_cache_dir`, which a suite can assign at any time.
_USERS_OF_THE_FOLDER = (modules.COMPILE, f"{modules.BUILD}:clear_kernel_cache", f"{modules.BUILD}:clear_lto_cache")


def install(hooks: Hooks) -> None:
    """Put a cold folder in place of any that the suite chooses."""
    hooks.replace(f"{modules.BUILD}:init_kernel_cache", functools.partial(_with_cold_folder, hooks))
    for target in _USERS_OF_THE_FOLDER:
        hooks.observe(target, functools.partial(keep_cold, hooks))


def keep_cold(hooks: Hooks, *args: Any, **kwargs: Any) -> None:
    """Replace a folder that the suite has assigned since Warp was initialised."""
    config = modules.config()
    if config.kernel_cache_dir is None:
        return
    cold = _cold_folder(hooks, config.kernel_cache_dir)
    if cold is not None:
        os.makedirs(cold, exist_ok=True)
        config.kernel_cache_dir = cold


def state(build: Build, compiled: bool) -> str:
    """Return the cache state of a build."""
    options = modules.options_of(build.module, build.variant.block_dim)
    if not modules.config().cache_kernels or options["verify_autograd_array_access"]:
        return "off"
    return "miss" if compiled else "disk"


class Misses:
    """Explains misses by the other entries that the cache has for the same module."""

    def __init__(self, hooks: Hooks) -> None:
        self._hooks = hooks
        self._own_entries: set[str] = set()

    def explain(self, build: Build, compiled: bool) -> None:
        """Tell the audit if another process has cached this module under another hash. Call this after each build."""
        module = build.module
        self._own_entries.add(module.get_module_identifier(build.variant.block_dim))
        folder = modules.config().kernel_cache_dir
        if not compiled or not os.path.isdir(folder):
            return
        entry = re.compile(rf"wp_{re.escape(modules.stable_name(module))}(_[0-9a-f]{{8}})?_[0-9a-f]{{7}}")
        others = set(os.listdir(folder)) - self._own_entries
        if any(map(entry.fullmatch, others)):
            reason = "the module's hash differs between processes"
            if not build.is_one_unit:
                reason += ", as it also does if the tests add their kernels in another order"
            self._hooks.explain_miss(reason)


def _with_cold_folder(hooks: Hooks, original: Function) -> Function:
    @functools.wraps(original)
    def init_kernel_cache(path: Any = None) -> Any:
        chosen = os.environ.get(_VARIABLE) if path is None else path
        return original(_cold_folder(hooks, chosen) or path)

    return init_kernel_cache


def _cold_folder(hooks: Hooks, chosen: Any) -> str | None:
    """Return the folder to use in place of a chosen one, or None to leave the choice alone."""
    cold = hooks.cold_folder(_VARIABLE)
    if cold is None or chosen is None:
        return cold
    path = os.path.realpath(chosen)
    if (path + os.sep).startswith(os.path.realpath(cold) + os.sep):
        return None
    return hooks.cold_folder(_VARIABLE, path)
