"""`compiletime doctor`: finds out what is hooked here, how noisy the machine is, and what the gate can see on it."""

from __future__ import annotations

import importlib
import math
import os
import statistics
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import click

from pytest_compiletime import gate
from pytest_compiletime.api import Adapter
from pytest_compiletime.commands import common
from pytest_compiletime.compilers import registry, versions
from pytest_compiletime.gate import take_snapshot, total_work
from pytest_compiletime.model import unrecorded
from pytest_compiletime.model.errors import UserError
from pytest_compiletime.model.snapshots import Member, Scope
from pytest_compiletime.model.verdicts import Policy
from pytest_compiletime.model.words import duration
from pytest_compiletime.record import meters
from pytest_compiletime.record.patching import imports, targets
from pytest_compiletime.record.recorder import recorder
from pytest_compiletime.report.text import Line, wrapped
from pytest_compiletime.report.wording import blind_sentence
from pytest_compiletime.runner import scratch, self_check
from pytest_compiletime.runner.rerun import PytestCommand
from pytest_compiletime.store import database

# The size of suite that the answers are for. More kernels give chance more tries.
TYPICAL_KERNELS = 100
# No smaller change in work is promised, since the first kernel of a process pays about this much more.
_MIN_VISIBLE_WORK = 0.02
# A change this many standard deviations above the margin stays above it in the first run and in the fresh ones,
# nine times in ten.
_SAFE_DEVIATIONS = 1.7
# The share of runs in which noise alone may pass for a change.
_RARELY = 0.02
_NUMBA_PROBE = """
import numba, pytest

@pytest.mark.parametrize("dtype", ["int32", "int64", "float32", "float64"])
def test_probe(dtype):
    @numba.njit(f"void({dtype}[:, ::1], {dtype}[:, ::1])")
    def probe(a, out):
        for i in range(1, a.shape[0] - 1):
            for j in range(1, a.shape[1] - 1):
                out[i, j] = a[i - 1, j] + a[i + 1, j] + a[i, j - 1] + a[i, j + 1]
"""
_PLAIN_PROBE = """
import ast, inspect, pytest

@pytest.mark.parametrize("number", range(4))
def test_probe(compile_timer, number):
    source = inspect.getsource(inspect)
    with compile_timer.build("probe"):
        ast.unparse(ast.parse(source))
"""


class CompilerStatus(NamedTuple):
    """Whether one installed compiler could be hooked."""

    compiler: str
    version: str | None = None
    hooks_installed: int = 0
    hooks_missing: int = 0
    import_error: str | None = None
    missing_details: Sequence[str] = ()
    refusal: str | None = None  # why it is not recorded at all
    newer_than: str | None = None  # the newest tested version, if this one is newer still
    checked: bool = False  # its self-check has run
    failed_check: str | None = None


class RecordingStatus(NamedTuple):
    """What can be recorded in this environment."""

    compilers: Sequence[CompilerStatus]
    not_installed: Sequence[str]
    problems: Sequence[str]
    counter: bool
    tells_waiting_from_sleeping: bool
    database_problem: str | None
    unrecorded: Sequence[str] = ()  # the installed compilers that have no adapter


class Noise(NamedTuple):
    """How much one probe's figures vary between fresh processes, and so what the gate can see. All are fractions."""

    wall_time: float
    steady_time: float  # without waiting, and corrected for the machine's speed
    work: float | None  # None without the allocation counter
    visible_in_work: float | None
    visible_in_time: float
    time_margin: float
    will_often_remeasure: bool


@click.command("doctor")
@click.option("--rounds", type=click.IntRange(3, 1000), default=8, show_default=True, help="Fresh processes to run.")
@common.db_option
def command(rounds: int, db: Path) -> None:
    """Check what can be recorded and gated on this machine.

    It says what is hooked, how noisy the machine is, and the smallest change that the gate can see.
    """
    common.echo(_recording_lines(recording_status(db), db))
    with_numba = has_numba()
    common.echo(noise_heading(with_numba, rounds))
    common.echo(_noise_lines(measure_noise(rounds, with_numba), TYPICAL_KERNELS))


def recording_status(db: Path) -> RecordingStatus:
    """Import each installed compiler, and return what could be hooked and what can be measured."""
    registry.install()
    compilers = []
    not_installed = []
    for adapter in registry.adapters():
        status = _compiler_status(adapter)
        if status is None:
            not_installed.append(adapter.compiler)
        else:
            compilers.append(status)

    database_problem = None
    try:
        database.check_writable(db)
    except UserError as error:
        database_problem = str(error)
    return RecordingStatus(
        compilers=compilers,
        not_installed=not_installed,
        problems=list(recorder.problems),
        counter=meters.HAVE_COUNTER,
        tells_waiting_from_sleeping=meters.waited() is not None,
        database_problem=database_problem,
        unrecorded=unrecorded.among(list(filter(imports.exists, unrecorded.COMPILERS)), registry.hooked),
    )


def has_numba() -> bool:
    """Say whether `recording_status` has found numba, which gives the most telling probe."""
    return "numba" in registry.hooked and registry.hooked["numba"].refusal is None


def measure_noise(rounds: int, with_numba: bool) -> Noise:
    """Compile a few small kernels, or time a few builds, in this many fresh processes, and return their noise."""
    probes = _run_probes(_NUMBA_PROBE if with_numba else _PLAIN_PROBE, rounds)
    steady_time = _spread(probes, lambda member: member.steady_seconds / member.pace)
    time_noise = math.sqrt(2) * steady_time  # that of the ratio of two measurements
    margin = gate.MARGINS[Scope.KERNEL]

    work = visible_in_work = None
    if meters.HAVE_COUNTER:
        work = _spread(probes, total_work)
        visible_in_work = max(_MIN_VISIBLE_WORK, _reached_by_chance(math.sqrt(2) * work))
    return Noise(
        wall_time=_spread(probes, lambda member: member.seconds),
        steady_time=steady_time,
        work=work,
        visible_in_work=visible_in_work,
        visible_in_time=(1 + margin) * math.exp(_SAFE_DEVIATIONS * time_noise) - 1,
        time_margin=margin,
        will_often_remeasure=_reached_by_chance(time_noise) > margin,
    )


def _reached_by_chance(noise: float) -> float:
    """Return the growth that noise alone stays under in nearly every run, when each kernel of a suite has a try."""
    deviations = statistics.NormalDist().inv_cdf(1 - _RARELY / TYPICAL_KERNELS)
    return math.expm1(noise * deviations)


def _compiler_status(adapter: Adapter) -> CompilerStatus | None:
    """Import one compiler, count its hooks, and check it if it is untested. Return None if it is not installed."""
    version = registry.installed_version(adapter)
    package = adapter.compiler.replace("-", "_")
    has_package = package.isidentifier() and imports.exists(package)
    # The adapter's module alone proves little: numba has a `cuda` of its own, and pytools comes without loopy.
    has_only_module = not adapter.distributions and imports.exists(adapter.module)
    if version is None and not has_package and not has_only_module:
        return None

    try:
        importlib.import_module(adapter.module)
        if has_package:
            importlib.import_module(package)  # its adapter may have been installed by an earlier module, as loopy's is
        hooks = registry.hooked[adapter.compiler]
        for target in list(hooks.installed):  # a hook waits for its module
            importlib.import_module(targets.module_of(target))
    except Exception as error:
        return CompilerStatus(adapter.compiler, import_error=str(error))
    status = CompilerStatus(adapter.compiler, version, len(hooks.installed), len(hooks.missing))
    status = status._replace(missing_details=hooks.missing_details, refusal=hooks.refusal)
    if version is None or not versions.is_untested(adapter, version):
        return status
    status = status._replace(newer_than=adapter.tested)
    if adapter.self_check is None:
        return status
    problem = self_check.problem_of(adapter, version, PytestCommand([], Path.cwd(), os.environ))
    return status._replace(checked=True, failed_check=problem)


def _run_probes(source: str, rounds: int) -> list[list[Member]]:
    """Return each probe's measurements, one from each round."""
    with scratch.folder() as temporary:
        folder = temporary.path
        (folder / "pytest.ini").write_text("[pytest]\n")
        (folder / "test_probe.py").write_text(source)
        command = PytestCommand([], folder, {**os.environ, "PYTEST_ADDOPTS": ""})
        snapshots = [take_snapshot(command.run().run) for _ in range(rounds)]
    keys = [key for key, entry in snapshots[0].entries.items() if entry.name.endswith("probe")]
    if not keys:
        raise UserError("the probe compiled nothing; check that NUMBA_DISABLE_JIT is not set")
    return [[snapshot.entries[key].members[0] for snapshot in snapshots] for key in keys]


def _spread(probes: Sequence[Sequence[Member]], figure: Callable[[Member], float]) -> float:
    """Return the coefficient of variation of one figure, pooled over the probes."""
    relative_variances = []
    for measurements in probes:
        values = [figure(member) for member in measurements]
        relative_variances.append(statistics.variance(values) / statistics.fmean(values) ** 2)
    return math.sqrt(statistics.fmean(relative_variances))


# What `compiletime doctor` prints.


def _recording_lines(status: RecordingStatus, db: Path) -> Iterator[Line]:
    """Yield what is hooked and what can be measured."""
    yield from wrapped("Recording", bold=True)
    for compiler in status.compilers:
        yield from _item(_compiler(compiler))
        for remark in _remarks(compiler):
            yield from wrapped(remark, indent=4)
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


def _noise_lines(measured: Noise, kernels: int) -> Iterator[Line]:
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
    if status.refusal is not None:
        return status.refusal
    name = f"{status.compiler} {status.version}" if status.version else status.compiler
    return f"{name}: {status.hooks_installed} of {status.hooks_installed + status.hooks_missing} hooks"


def _remarks(status: CompilerStatus) -> Iterator[str]:
    if status.missing_details:
        yield f"absent, which costs only detail: {', '.join(dict.fromkeys(status.missing_details))}"
    if status.failed_check is not None:
        yield f"problem: {status.failed_check}"
    elif status.newer_than is not None:
        outcome = "passes the self-check" if status.checked else "its adapter has no self-check"
        yield f"newer than the tested {status.newer_than}, and {outcome}"


def _item(text: str) -> list[Line]:
    return wrapped(text, indent=2)
