"""Follows a recorded test into the Python processes that it starts, and `compiletime run` into its program.

The parent sets three environment variables. `pytest_compiletime.pth` sees the first in each new process and calls
`join`. Most children compile nothing, so this loads no more of the package until one imports a compiler
or starts a tool such as nvcc.
"""

from __future__ import annotations

import functools
import os
from collections.abc import Iterable, Sequence

from pytest_compiletime.record import tools
from pytest_compiletime.record.patching.imports import when_imported

FOLLOW = "COMPILETIME_FOLLOW"  # MODULE,MODULE;ARCH;PATH OF THE SPOOL
_WRAPS = "COMPILETIME_WRAPS"  # JSON: [[kind, target], ...]
_DRY_RUN = "COMPILETIME_DRY_RUN"  # 1, or nothing
PROGRAM = "COMPILETIME_PROGRAM"  # set only for the program of `compiletime run`; `program.py` reads it
WHY_NOT_JOINED = "its Python did not load pytest_compiletime.pth; install pytest-compiletime there with pip"

_joined: set[str] = set()


def variables(
    spool_path: str, triggers: Iterable[str], arch: str | None, wraps: Sequence[tuple[str, str]], dry_run: bool = False
) -> dict[str, str]:
    """Return the environment in which a child records to a spool, once it imports one of the modules `triggers`."""
    import json

    return {
        FOLLOW: f"{','.join(triggers)};{arch or ''};{spool_path}",
        _WRAPS: json.dumps(wraps),
        _DRY_RUN: "1" if dry_run else "",
    }


def join() -> None:
    """In a child, wait for a compiler to be imported, and then record it."""
    plan = os.environ.pop(PROGRAM, None)  # the program's own children must not see it
    if plan is None:
        _follow(program_pid=None)
        return
    from pytest_compiletime.compilers import program

    program.join(plan, functools.partial(_follow, os.getpid()))


def _follow(program_pid: int | None) -> None:
    triggers, arch, spool_path = os.environ[FOLLOW].split(";", 2)
    modules = triggers.split(",")
    is_dry_run = bool(os.environ.get(_DRY_RUN))
    tools.watch(functools.partial(_start_recording, spool_path, program_pid))
    for module in modules:
        when_imported(module, functools.partial(_start_recording, spool_path, program_pid))
        if arch and not is_dry_run:
            when_imported(module, functools.partial(_start_standing_in, spool_path, arch))
    # At once, since any import may load the real driver.
    if is_dry_run and os.path.exists(spool_path):
        start_dry_run(spool_path, arch, modules)


def start_dry_run(spool_path: str, arch: str, triggers: Iterable[str]) -> None:
    """Stand in for a device, with a tally that all processes which record to this spool share."""
    from pytest_compiletime.compilers import dry_run
    from pytest_compiletime.model.arch import Arch

    dry_run.start(Arch.parse(arch), f"{spool_path}.tally", triggers)


def _start_recording(spool_path: str, program_pid: int | None) -> None:
    if spool_path in _joined or not os.path.exists(spool_path):  # without its spool, the run is over
        return
    _joined.add(spool_path)  # at once, since hooking one compiler can import another
    import json

    from pytest_compiletime.compilers import registry, wrapped
    from pytest_compiletime.record.children import Spool
    from pytest_compiletime.record.recorder import LINES_VARIABLE, recorder

    if LINES_VARIABLE in os.environ:
        from pytest_compiletime.record import lines

        lines.start(os.environ[LINES_VARIABLE])
    spool = Spool(spool_path)
    recorder.listen(spool.send_span)
    recorder.problem_listeners.append(spool.send_problem)
    recorder.held_steps.holding = os.getpid() == program_pid  # only that one releases them as it exits
    registry.install()
    for kind, target in json.loads(os.environ.get(_WRAPS, "[]")):
        wrapped.install(wrapped.Wrap(kind, target))


@functools.cache
def _start_standing_in(spool_path: str, arch: str) -> None:
    if not os.path.exists(spool_path):
        return
    from pytest_compiletime.compilers import standins
    from pytest_compiletime.model.arch import Arch

    standins.start(Arch.parse(arch))
