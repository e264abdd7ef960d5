"""The commands that run something again to find out more. Each imports its workflow only when it is used."""

from __future__ import annotations

import sys
from pathlib import Path

import click

from pytest_compiletime.cli import common
from pytest_compiletime.workflows import outputs


@click.command()
@click.option("--rounds", type=click.IntRange(3, 1000), default=8, show_default=True, help="Fresh processes to run.")
@common.db_option
def doctor(rounds: int, db: Path) -> None:
    """Check what can be recorded and gated on this machine.

    It says what is hooked, how noisy the machine is, and the smallest change that the gate can see.
    """
    from pytest_compiletime.report import doctor as report
    from pytest_compiletime.workflows import doctor as workflow

    common.echo(report.recording(workflow.recording_status(db), db))
    with_numba = workflow.has_numba()
    common.echo(report.noise_heading(with_numba, rounds))
    common.echo(report.noise(workflow.measure_noise(rounds, with_numba), workflow.TYPICAL_KERNELS))


@click.command(context_settings=common.PASS_ON_UNKNOWN_OPTIONS)
@click.argument("kernel")
@common.pytest_arguments
@click.option("--run", help="The run that says which test compiles it. Default: the last one.")
@click.option("--base", help="Show the difference from this git ref, or Python interpreter.")
@click.option("--output", type=common.PATH, help="Write the profile too, for snakeviz or pstats.")
@click.option("--speedscope", type=common.PATH, help="Write the cost by line too, as a JSON file for speedscope.")
@common.db_option
def explain(
    kernel: str,
    pytest_args: tuple[str, ...],
    run: str | None,
    base: str | None,
    output: Path | None,
    speedscope: Path | None,
    db: Path,
) -> None:
    """Show which lines of a kernel its compile time goes to.

    KERNEL is compiled again twice: for its cost by line, and under a profiler.
    """
    from pytest_compiletime.report import explain as report
    from pytest_compiletime.workflows import explain as workflow

    for path in (output, speedscope):
        if path is not None:
            outputs.check_output(path, common.baselines_of(db), what="the profile")
    explanation = workflow.explain(db, run, kernel, pytest_args, base, output, speedscope)
    common.echo(report.lines(explanation, base))


@click.command(cls=common.WithPytestArguments)
@click.argument("run", required=False)
@click.option("--stored", is_flag=True, help="Run no test again. There are then no call sites or lines.")
@common.db_option
@common.verbose_option
def advise(run: str | None, pytest_args: tuple[str, ...], stored: bool, db: Path, verbose: int) -> None:
    """Say what to change to compile less, largest saving first.

    The tests of RUN, by default the last one, are run again to find the lines. If they need options, give all of
    pytest's arguments after --.
    """
    from pytest_compiletime.report import advice as report
    from pytest_compiletime.workflows import advise as workflow

    advised, warnings = workflow.advise(db, run, pytest_args, not stored, common.show_progress)
    common.echo(report.lines(advised, warnings, verbose))


@click.command("audit-cache", context_settings=common.PASS_ON_UNKNOWN_OPTIONS)
@common.pytest_arguments
@common.db_option
def audit_cache(pytest_args: tuple[str, ...], db: Path) -> None:
    """List the kernels whose disk cache does not hit.

    It runs the suite with empty caches and then again. It stores nothing, so --db has no effect.
    """
    from pytest_compiletime.report import audit as report
    from pytest_compiletime.workflows import audit as workflow

    audit = workflow.audit(pytest_args)
    common.echo(report.lines(audit))
    sys.exit(1 if audit.misses else 0)


COMMANDS = [doctor, explain, advise, audit_cache]
