"""`compiletime precompile`: a dry run that compiles on all cores, and leaves its kernels in a folder."""

from __future__ import annotations

import dataclasses
import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

import click

from pytest_compiletime.commands import common
from pytest_compiletime.model.errors import UserError
from pytest_compiletime.model.precompiled import outcome_of
from pytest_compiletime.model.runs import Outcome, Run
from pytest_compiletime.model.words import duration, first_few, plural
from pytest_compiletime.record.cold_cache import PRECOMPILE_VARIABLE
from pytest_compiletime.report import wording
from pytest_compiletime.report.text import Line, wrapped
from pytest_compiletime.runner import scratch, sides
from pytest_compiletime.runner.rerun import Rerun, with_options

_GATING = re.compile(r"--compile-timing-(save|baseline)(=(?!none$).*)?")
_ERRORS = re.compile(r"^=+ (?:ERRORS|FAILURES) =+$.*?(?=^=+ (?:warnings summary|compile time) =+$)", re.M | re.S)


@click.command("precompile", cls=common.WithPytestArguments)
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path, file_okay=False, resolve_path=True))
@click.option("--arch", metavar="sm_90", help="The GPU to compile for. Default: the ini file's, or else sm_90.")
@click.option("--jobs", type=click.IntRange(min=1), help="How many kernels to compile at once. Default: one a core.")
def command(folder: Path, arch: str | None, jobs: int | None, pytest_args: tuple[str, ...]) -> None:
    """Compile a GPU suite's kernels into DIR, with no GPU.

    `pytest --compile-timing-precompiled=DIR` then loads them. It exits with 1 if a kernel does not compile. Given
    --compile-timing-baseline or --compile-timing-save among pytest's arguments, it compiles everything, and gates too.
    """
    options = ["--compile-timing-dry-run", *([f"--compile-timing-arch={arch}"] if arch else [])]
    if any(map(_GATING.fullmatch, pytest_args)):
        sys.exit(_gate(folder, with_options(pytest_args, options)))
    if sys.platform != "linux":
        raise UserError("precompile makes a dry run, which needs Linux")
    args = with_options(pytest_args, [*options, "--maxfail=0", "--tb=short", "--color=no"])
    began = time.monotonic()
    passes = _precompile(folder, args, jobs or len(os.sched_getaffinity(0)))
    sys.exit(_tell(passes, time.monotonic() - began))


def _gate(folder: Path, args: Sequence[str]) -> int:
    """Run the gate as it always runs. A fork would not count a kernel's work as its test's own process does."""
    environment = {**os.environ, PRECOMPILE_VARIABLE: json.dumps([str(folder), 0, ""])}
    return subprocess.call([sys.executable, "-m", "pytest", *args], env=environment)


def _precompile(folder: Path, args: Sequence[str], jobs: int) -> list[Rerun]:
    """Run all tests with the pool. Then run without it those that may have needed to wait for a kernel."""
    from pytest_compiletime.compilers import pool

    def run(jobs: int, tests: Sequence[str] | None = None) -> Rerun:
        request = json.dumps([str(folder), jobs, str(shared.path)])
        environment = {**command.environment, PRECOMPILE_VARIABLE: request}
        return dataclasses.replace(command, environment=environment).run(tests, any_order=True)

    command = sides.head(args).command
    with scratch.folder() as shared:
        first = run(jobs)
        failed = shared.path / pool.FAILED_FILE
        again = set(failed.read_text().split("\0")) if failed.exists() else set()
        if again or any(shared.path.glob(f"{pool.TAKEN_PREFIX}*")):
            again |= {each.test for each in first.run.tests if _has_failed(each.outcome) or each.cut_short_by_dry_run}
        if not again:
            return [first]
        return [first, run(0, [each.test for each in first.run.tests if each.test in again])]


def _has_failed(outcome: Outcome) -> bool:
    return outcome in (Outcome.FAILED, Outcome.CRASHED)


def _tell(passes: Sequence[Rerun], seconds: float) -> int:
    """Print the errors and the totals, and return the exit status."""
    first, last = passes[0].run, passes[-1].run
    errors = _ERRORS.search(passes[-1].output)
    if errors is not None:
        click.echo(errors[0])
    if not first.tests:
        raise UserError("pytest ran no test, so nothing was precompiled; check its arguments")
    results = {each.test: each for each in (*first.tests, *last.tests)}
    failed = [each.test for each in results.values() if _has_failed(each.outcome)]
    broken = {span.test: span.kernel for span in last.compilations if span.failed and span.test in failed}
    lines = [*_totals([each.run for each in passes], seconds)]
    for text in wording.caveats(first._replace(tests=list(results.values()))):
        lines += wrapped(text, 2)
    others = [test for test in failed if test not in broken]
    if others:
        lines += wrapped(f"WARNING {first_few(others)} failed, and may have later kernels", colour="yellow")
    for problem in dict.fromkeys((*first.info.problems, *last.info.problems)):
        lines += wrapped(f"WARNING {problem}", colour="yellow")
    for test, kernel in broken.items():
        lines += wrapped(f"FAILED {test}: {kernel} does not compile", colour="red", bold=True)
    common.echo(lines)
    return 1 if broken or Outcome.FAILED in first.info.not_collected.values() else 0


def _totals(runs: Sequence[Run], seconds: float) -> list[Line]:
    misses = [miss for run in runs if (outcome := outcome_of(run)) for miss in outcome.misses]
    unkept = [miss for miss in misses if not miss.is_kept]
    added = [miss.span for miss in misses if miss.is_kept]
    loaded = {(span.kernel_id, span.source) for run in runs for span in run.compilations if span.cache == "disk"}
    there = len(loaded - {(span.kernel_id, span.source) for span in added})
    text = f"Precompiled {plural(len(added), 'kernel')} in {duration(seconds)}. The folder already had {there:,}."
    lines = wrapped(text, colour="green", bold=True)
    if unkept:
        names = first_few(list(dict.fromkeys(miss.span.kernel for miss in unkept)))
        lines += wrapped(f"Each run will compile {names}. For {unkept[0].span.kernel}, {unkept[0].reason}.", 2)
    return lines
