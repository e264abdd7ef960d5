"""What `compiletime doctor` prints."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from pytest_compiletime.model.investigations import CompilerStatus, Noise, RecordingStatus
from pytest_compiletime.model.verdicts import Policy
from pytest_compiletime.report.text import Line, duration, wrapped
from pytest_compiletime.report.wording import blind_sentence


def recording(status: RecordingStatus, db: Path) -> Iterator[Line]:
    """Yield what is hooked and what can be measured."""
    yield from wrapped("Recording", bold=True)
    for compiler in status.compilers:
        yield from _item(_compiler(compiler))
    if status.not_installed:
        yield from _item(f"not installed: {', '.join(status.not_installed)}")
    if status.unrecorded:
        yield from _item(blind_sentence(status.unrecorded, "not hooked:"))
    for problem in status.problems:
        yield from _item(f"problem: {problem}")
    counter = "built" if status.counter else "missing; install a C compiler and reinstall"
    yield from _item(f"allocation counter: {counter}")
    if status.tells_waiting_from_sleeping:
        yield from _item("waiting for a CPU: told from sleeping")
    else:
        yield from _item("waiting for a CPU: not reported here, so only CPU time is gated")
    yield from _item(f"database: {status.database_problem or f'{db} can be written'}")


def noise_heading(with_numba: bool, rounds: int) -> list[Line]:
    """Return the line that is printed before the probes run."""
    what = "compilation" if with_numba else "build"
    return wrapped(f"Noise of one {what}, over {rounds} fresh processes", bold=True)


def noise(measured: Noise, kernels: int) -> Iterator[Line]:
    """Yield the machine's noise, and what the gate can see in a suite of this many kernels."""
    policy = Policy()
    yield from _item(f"wall time: {measured.wall_time:.1%}")
    yield from _item(f"time without waiting, corrected for the machine's speed: {measured.steady_time:.1%}")
    if measured.work is not None:
        yield from _item(f"work: {measured.work:.2%}")
    yield from wrapped(f"The smallest change that the gate can see in one of {kernels} kernels", bold=True)
    if measured.visible_in_work is not None:
        yield from _item(f"in work: {measured.visible_in_work:.0%} (the default threshold is {policy.threshold:.0%})")
    margin = f"the margin is {measured.time_margin:.0%}"
    yield from _item(f"in time alone: {measured.visible_in_time:.0%}, nine times in ten ({margin})")
    yield from _item(f"and either must add {duration(policy.min_delta)}, unless it is spread over many kernels")
    if measured.will_often_remeasure:
        yield from _item(
            "This machine is noisy enough that some runs will re-measure; allow for it in --compile-timing-confirm."
        )


def _compiler(status: CompilerStatus) -> str:
    if status.import_error is not None:
        return f"{status.compiler}: cannot be imported: {status.import_error}"
    name = f"{status.compiler} {status.version}" if status.version else status.compiler
    return f"{name}: {status.hooks_installed} of {status.hooks_installed + status.hooks_missing} hooks"


def _item(text: str) -> list[Line]:
    return wrapped(text, indent=2)
