"""cuTile in a precompiled run: each cubin gets a database of its own, so that the folder can merge and trim them."""

from __future__ import annotations

import functools
import os
from typing import Any

from pytest_compiletime.api import Function, PrecompileHooks
from pytest_compiletime.compilers.cutile import COMPILE


def install(hooks: PrecompileHooks) -> None:
    """Hook the functions of the cache."""
    hooks.replace(f"{COMPILE}:cache_lookup", _in_own_folder)
    hooks.replace(f"{COMPILE}:cache_store", _in_own_folder)
    hooks.replace(f"{COMPILE}:evict_lru", lambda original: lambda *args: None)


def _in_own_folder(original: Function) -> Function:
    @functools.wraps(original)
    def use_cache(folder: str, key: str, *args: Any) -> Any:
        return original(os.path.join(folder, key), key, *args)

    return use_cache
