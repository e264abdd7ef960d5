"""Records a run in one process: makes the caches cold, hooks the compilers, and collects spans, its children's too."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

from pytest_compiletime.compilers import follow, registry
from pytest_compiletime.model.spans import Span
from pytest_compiletime.record import cold_cache, meters, tools
from pytest_compiletime.record.children import Received, Spool, Usage
from pytest_compiletime.record.recorder import recorder
from pytest_compiletime.runner.scratch import Scratch

if TYPE_CHECKING:
    from pytest_compiletime.compilers.wrapped import Wrap


# A new file's time can lag the clock by a tick of the kernel.
_FILE_TIME_LAG_SECONDS = 0.02
# A child that uses the bundled compiler is recorded too, though a cache hit there imports no other compiler.
_BUNDLED_COMPILER = "pytest_compiletime.kernels"


class Recording:
    """One process's recording. It changes the environment when it starts, and `stop` puts that back."""

    def __init__(self, cold: bool, arch: str | None, wraps: Sequence[Wrap], dry_run: bool = False) -> None:
        self.original_environment = dict(os.environ)
        self._pid = os.getpid()
        self._scratch = Scratch()
        self.folder = self._scratch.path
        self.cache_folder = os.environ.get(cold_cache.AUDIT, str(self._scratch.path))
        self._spool = Spool(str(self._scratch.path / "children"))
        self._wraps = wraps
        self._spans: list[Span] = []
        self._outer_caches = cold_cache.variables  # pytest can be run inside pytest
        self.caches = registry.cold_cache_variables(self.cache_folder) if cold else {}
        self._triggers = [adapter.module for adapter in registry.adapters()]
        self._triggers += [_BUNDLED_COMPILER, *(wrap.module for wrap in wraps)]
        self._variables = self.caches | follow.variables(self._spool.path, self._triggers, arch, wraps, dry_run)
        self._dry_run_arch = arch if dry_run else None
        self.free_folders: Sequence[str] = ()  # where a dry run may write at any time
        self.before_removal: Callable[[], None] | None = None  # called while the cold caches are still there

    @property
    def in_forked_child(self) -> bool:
        """Whether this is a copy of the process that started the recording."""
        return os.getpid() != self._pid

    def add_variables(self, variables: Mapping[str, str]) -> None:
        """Have `start` set these in the environment too."""
        self._variables |= variables

    def move_caches(self, folders: Mapping[str, str]) -> None:
        """Have `start` give some cache variables these folders, and not empty ones."""
        self.caches |= folders
        self.add_variables(folders)

    def start(self) -> None:
        """Set the environment, hook the compilers, and in a dry run stand in for the device."""
        self._spool.create()
        os.environ.update(self._variables)
        cold_cache.variables = self.caches
        recorder.listen(self._hear)
        recorder.problem_listeners.append(self._hear_problem)
        registry.install()
        tools.watch()
        if self._wraps:
            from pytest_compiletime.compilers import wrapped

            for wrap in self._wraps:
                wrapped.install(wrap)
        if self._dry_run_arch is not None:
            follow.start_dry_run(self._spool.path, self._dry_run_arch, self._triggers)
            from pytest_compiletime.compilers.device import writes

            for folder in filter(None, self.free_folders):
                writes.add_temporary(folder)

    def start_for_child(self) -> dict[str, str]:
        """Record only a child process, and leave this one as it is. Return the variables that the child needs."""
        self._spool.create()
        return self._variables | {cold_cache.TESTS_BEGAN: str(meters.now() - _FILE_TIME_LAG_SECONDS)}

    def stop(self) -> None:
        """Stop listening, put the environment back and delete the cold caches. Calling this again does nothing."""
        recorder.forget(self._hear)
        if self._hear_problem in recorder.problem_listeners:
            recorder.problem_listeners.remove(self._hear_problem)
        for name in self._variables:
            if name in self.original_environment:
                os.environ[name] = self.original_environment[name]
            else:
                os.environ.pop(name, None)
        self._variables = {}
        cold_cache.variables = self._outer_caches
        if self.in_forked_child:
            return
        if self.before_removal is not None:
            self.before_removal()
        self._scratch.remove()

    def tests_begin(self) -> None:
        """Note that collection has ended, and report what it has done to the cache variables."""
        began = str(meters.now() - _FILE_TIME_LAG_SECONDS)
        self._variables[cold_cache.TESTS_BEGAN] = os.environ[cold_cache.TESTS_BEGAN] = began
        problem = registry.why_not_cold()
        if problem is not None:
            recorder.report(f"{problem}, or pass --compile-timing-cache=keep")
        self._restore_variables()

    def before_test(self) -> None:
        """Put our variables back if an earlier test has cleared the environment."""
        if follow.FOLLOW not in os.environ:
            self._restore_variables()

    def send_usage(self, usage: Usage) -> None:
        """Send a forked test's usage to the process that started the recording."""
        self._spool.send_usage(usage)

    def take(self) -> Received:
        """Return all that has ended since the last call, here and in child processes."""
        recorder.held_steps.release_all()
        # The list is not swapped for a new one, since another thread may be appending to it.
        spans = self._spans[:]
        del self._spans[: len(spans)]
        from_children = self._spool.receive()
        return Received([*spans, *from_children.spans], from_children.usage)

    def report_losses(self) -> None:
        """Mark the run if a child's records did not all arrive. Call this after the last `take`."""
        self._spool.report_losses()

    def _hear_problem(self, problem: str) -> None:
        if self.in_forked_child:
            self._spool.send_problem(problem)

    def _hear(self, span: Span) -> None:
        if self.in_forked_child:
            self._spool.send_span(span)
        else:
            self._spans.append(span)

    def _restore_variables(self) -> None:
        for name, value in self._variables.items():
            os.environ.setdefault(name, value)
