"""What the program of `compiletime run` does besides what any child of a run does: it says what it knows as it exits.

This is loaded while Python starts, before the program's first line. So it imports the rest only when it needs it.
"""

from __future__ import annotations

import atexit
import contextlib
import functools
import json
import os
import sys
from collections.abc import Callable
from types import TracebackType
from typing import Any

# The parent finds these files beside the spool.
JOINED_FILE = "joined"  # empty, or why the program was not started
PARCEL_FILE = "parcel"  # missing if it skipped its exit handlers, as with `os._exit`
IMPORTED_FILE = "imported"  # the files of its modules, as JSON

_PACKAGE = os.path.dirname(os.path.dirname(__file__))
_FOLDERS_OF_HOOKS = (os.path.join(_PACKAGE, "record", ""), os.path.join(_PACKAGE, "compilers", ""))


def join(plan_text: str, follow: Callable[[], None]) -> None:
    """Join the run by calling `follow`, and arrange to report at the exit. `runner/programs.py` writes the plan."""
    program = _Program(json.loads(plan_text))
    try:
        program.begin(follow)
    except Exception as error:  # the program must not run unrecorded, nor on a real GPU in place of a dry run
        program.write(JOINED_FILE, str(error) or repr(error))
        os._exit(1)
    program.write(JOINED_FILE, "")
    atexit.register(program.end)  # the first to be registered is the last to be called
    # Both, since libraries compare them to learn whether the program has a hook of its own.
    vars(sys)["excepthook"] = vars(sys)["__excepthook__"] = functools.partial(_show_error, sys.excepthook)


class _Program:
    """The program's main process."""

    def __init__(self, plan: dict[str, Any]) -> None:
        self._plan = plan
        self._pid = os.getpid()
        self._path_at_start = list(sys.path)
        self._dry_run = contextlib.ExitStack()

    def begin(self, follow: Callable[[], None]) -> None:
        follow()
        if self._plan["dry_run"]:
            from pytest_compiletime.compilers.device import endings

            self._dry_run.enter_context(endings.whole_program())
        if self._plan["repeated"]:
            from pytest_compiletime.record import meters, profiling

            profiling.start_if_asked()
            if self._plan["calls"]:
                meters.count_calls_instead()

    def end(self) -> None:
        if os.getpid() != self._pid:  # a fork has inherited the handler
            return
        # Python is to die of SIGINT after Ctrl-C, but forgets that if a module with a named tuple is imported now.
        if isinstance(getattr(sys, "last_value", None), KeyboardInterrupt):
            self._dry_run.close()
            return
        # Or our imports could run one of the user's files that has the name of a standard module.
        sys.path[:0] = self._path_at_start
        # The parent does without the report, and a traceback of ours would read as the program's.
        with contextlib.suppress(Exception), self._dry_run:
            self._report()

    def write(self, name: str, text: str) -> None:
        with open(os.path.join(self._plan["folder"], name), "w", encoding="utf-8") as file:
            file.write(text)

    def _report(self) -> None:
        from pathlib import Path

        from pytest_compiletime.compilers import registry, settings
        from pytest_compiletime.model.runs import Outcome, TestResult
        from pytest_compiletime.record import cold_cache, meters, paths, wire
        from pytest_compiletime.record.recorder import recorder

        recorder.held_steps.release_all()
        cold_cache.variables = self._plan["caches"]
        not_cold = registry.why_not_cold()
        problems = [] if not_cold is None else [f"{not_cold}, or pass --compile-timing-cache=keep"]
        gc_seconds = recorder.gc_nanoseconds / 1e9
        result = TestResult("", Outcome.PASSED, "main", 0.0, gc_seconds=gc_seconds, peak_memory=meters.peak_memory())
        refusal = None
        if self._plan["dry_run"]:
            from pytest_compiletime.compilers import dry_run
            from pytest_compiletime.compilers.device import endings

            refusal = next(iter(dry_run.problems), None)
            error = getattr(sys, "last_value", None)  # the exception that has ended the program
            if endings.is_excused(error):
                stopped = endings.why_stopped(endings.ending_of(error))
                result = result._replace(outcome=Outcome.COMPILED_ONLY, stopped_early=stopped)

        modules = paths.Paths(Path(self._plan["root"])).modules()
        facts = wire.ProcessFacts(settings.environment(), modules, problems, deselected=0, bad_marker=refusal)
        if self._plan["repeated"]:
            self.write(IMPORTED_FILE, json.dumps(paths.imported_files()))
        self.write(PARCEL_FILE, wire.parcel_to_text(wire.Parcel([], [(0, result)], facts)))


def _show_error(
    original: Callable[..., object], kind: type, error: BaseException, traceback: TracebackType | None
) -> None:
    """Print an uncaught error as Python would, which is without the frames of our hooks."""
    pending: list[BaseException | None] = [error]
    seen = set()
    while pending:
        each = pending.pop()
        if each is not None and id(each) not in seen:
            seen.add(id(each))
            each.__traceback__ = _without_hooks(each.__traceback__)
            pending += [each.__cause__, each.__context__]
    original(kind, error, _without_hooks(traceback))


def _without_hooks(traceback: TracebackType | None) -> TracebackType | None:
    entries = []
    while traceback is not None:
        if not traceback.tb_frame.f_code.co_filename.startswith(_FOLDERS_OF_HOOKS):
            entries.append(traceback)
        traceback = traceback.tb_next
    for entry in reversed(entries):
        traceback = TracebackType(traceback, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
    return traceback
