"""What a compiler's part of a precompiled run is given, and how each process learns of the folder."""

from __future__ import annotations

import contextlib
import functools
import json
import os
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

from pytest_compiletime.api import Adapter, Function
from pytest_compiletime.model import notes
from pytest_compiletime.record import cold_cache, identity, private
from pytest_compiletime.record.hooks import CompilerHooks
from pytest_compiletime.record.recorder import recorder

CACHES = "caches"  # the subfolder for the compilers' own caches
KERNELS = "kernels"  # and that for ours


class Plan(NamedTuple):
    """How a run uses a folder of precompiled kernels."""

    folder: str
    max_bytes: int
    loading: bool = True  # False in a gated run, which compiles everything and only adds to the folder
    ahead: bool = False  # `compiletime precompile` has started the run
    jobs: int = 0  # how many processes may compile for the tests, which then do not wait
    pool_folder: str = ""


@functools.cache
def plan() -> Plan:
    """Return this run's plan. It is read once, since a test may clear the environment."""
    return Plan(*json.loads(os.environ[cold_cache.PRECOMPILED]))


class PrecompileHooks(CompilerHooks):
    """The `api.PrecompileHooks` of one compiler."""

    @property
    def loading(self) -> bool:
        """Whether kernels may be loaded from the folder."""
        return plan().loading

    @property
    def ahead(self) -> bool:
        """Whether this run compiles for a later one."""
        return plan().ahead

    def keeps(self, variable: str) -> bool:
        """Say whether a cache variable leads into the folder."""
        return (self.cold_folder(variable) or "").startswith(os.path.join(plan().folder, CACHES))

    def pool(self, target: str, compile: Function, instead: Function) -> None:
        """Let calls of a target hand their compilations to other processes."""
        if plan().jobs:
            from pytest_compiletime.compilers import pool

            self.replace(target, functools.partial(pool.pooled, compile=compile, instead=instead))

    def hand_over(self, key: str) -> None:
        """Leave a pooled call, if another process can compile this kernel."""
        if plan().jobs:
            from pytest_compiletime.compilers import pool

            pool.hand_over(self.compiler, identity.digest(self.compiler, key))

    def explain_miss(self, reason: str) -> None:
        """Say why the open compilation was not loaded."""
        if recorder.current is not None and self.loading:
            recorder.current.notes.append(notes.Missed(private.hidden(identity.printable(reason))))


def install(adapter: Adapter, load: Callable[[Any], Function]) -> None:
    """Hook a compiler that has just been imported."""
    if adapter.kept_caches:
        _watch_use()
    if adapter.precompile is not None:
        hooks = PrecompileHooks(adapter.compiler, wait_for_imports=True)
        load(adapter.precompile)(hooks)


@functools.cache
def _watch_use() -> None:
    """Set the time of each file that a compiler opens in its cache. The files that are oldest are dropped first."""
    start = os.path.join(plan().folder, CACHES, "")

    def hear(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and isinstance(arguments[0], str | os.PathLike) and str(arguments[0]).startswith(start):
            with contextlib.suppress(OSError):
                os.utime(arguments[0])

    sys.addaudithook(hear)
