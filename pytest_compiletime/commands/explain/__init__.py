"""`compiletime explain`: compiles one kernel again, by line and then under a profiler, each in a process of its own."""

from __future__ import annotations

import dataclasses
import pstats
import shutil
from collections.abc import Sequence
from pathlib import Path

import click

from pytest_compiletime.baselines import outputs, stored
from pytest_compiletime.commands import common
from pytest_compiletime.commands.explain import profiles, text
from pytest_compiletime.commands.explain.profiles import Explained, Explanation
from pytest_compiletime.commands.run import working_tree
from pytest_compiletime.gate import first_calls, take_snapshot
from pytest_compiletime.model.errors import UserError
from pytest_compiletime.model.references import kernel_named
from pytest_compiletime.model.runs import Outcome, Run
from pytest_compiletime.model.spans import Span
from pytest_compiletime.record.profiling import KERNEL_VARIABLE, OUTPUT_VARIABLE
from pytest_compiletime.report.exports import speedscope
from pytest_compiletime.report.profile import breakdown, tree
from pytest_compiletime.report.profile.breakdown import Breakdown
from pytest_compiletime.runner import scratch, sides
from pytest_compiletime.store import files


@click.command("explain", context_settings=common.PASS_ON_UNKNOWN_OPTIONS)
@click.argument("kernel")
@common.pytest_arguments
@click.option("--run", help="The run that says which test compiles it. Default: the last one.")
@click.option("--base", help="Show the difference from this git ref, or Python interpreter.")
@click.option("--output", type=common.PATH, help="Write the profile too, for snakeviz or pstats.")
@click.option("--speedscope", type=common.PATH, help="Write the cost by line too, as a JSON file for speedscope.")
@common.db_option
def command(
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
    for path in (output, speedscope):
        if path is not None:
            outputs.check_output(path, common.baselines_of(db), what="the profile")
    explanation = explain(db, run, kernel, pytest_args, base, output, speedscope)
    common.echo(text.lines(explanation, base))


def explain(
    db: Path,
    run: str | None,
    kernel: str,
    args: Sequence[str],
    base_name: str | None,
    output: Path | None = None,
    speedscope_file: Path | None = None,
) -> Explanation:
    """Profile the test that compiled a kernel in a stored run.

    For the working tree, `output` gets the profiler's raw figures, and `speedscope_file` the cost by line.
    """
    loaded = stored.load_run(db, run).run
    span = find(loaded, kernel)
    if speedscope_file is not None and span.compiler is None:
        raise UserError(f"{span.kernel} is a build, which has no cost by line for --speedscope; use --output")
    compilers = {each.compiler or "" for each in loaded.compilations}
    head_side = working_tree(args, db, loaded)
    with scratch.folder() as temporary:
        base = None
        if base_name is not None:
            with sides.base(base_name, head_side) as base_side:
                base = _explain_side(base_side, span, compilers, temporary.path / "base")
        head = _explain_side(head_side, span, compilers, temporary.path / "head")
        if output is not None:
            output.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(temporary.path / "head", output)
    if speedscope_file is not None:
        if head.by_line is None:
            raise UserError(f"{span.kernel} was not compiled again, so there is nothing for --speedscope")
        files.write_whole(speedscope_file, speedscope.render(head.by_line))

    changes = None
    if base is not None and base.has_lines and head.has_lines:
        assert base.by_line is not None and head.by_line is not None
        changes = breakdown.changes(base.by_line, head.by_line)
    first_call = next((each for each in first_calls(take_snapshot(loaded)) if each.entry.name == span.kernel), None)
    return Explanation(span, head, base, changes, first_call)


def find(run: Run, name: str) -> Span:
    """Return the slowest compilation of the kernel or build with this name or id. A unique end of a name will do."""
    where = f"in run {run.info.number}"
    full_name = kernel_named(name, [(span.kernel_id, span.kernel, span.signature) for span in run.spans], where)
    if full_name is None:
        raise UserError(f"{name!r} names no kernel {where}; `compiletime show -vv` lists them")
    found = [span for span in run.spans if span.kernel == full_name]
    found = [span for span in found if name in (span.kernel_id, span.kernel + span.signature)] or found
    return max(found, key=lambda span: span.seconds)


def _explain_side(side: sides.Side, span: Span, compilers: set[str], path: Path) -> Explained:
    """Profile one side. The profiler slows Python far more than native code, so lines need a run without it."""
    tests = [span.test] if span.test else []
    run = _run_under_profiler(side, span, tests, path)
    stats = profiles.read_stats(vars(pstats.Stats(str(path)))["stats"])
    by_line: Breakdown | None = None
    if span.compiler is not None:
        line_run = sides.line_profile(side, tests)
        _check_complete(line_run, side)
        by_line = breakdown.of_function(tree.read(line_run), span.kernel)
    return Explained(
        name=side.name,
        profile=profiles.summarise(stats, compilers),
        by_line=by_line,
        failed_tests=[result.test for result in run.tests if result.outcome in (Outcome.FAILED, Outcome.CRASHED)],
        compile_failed=any(each.failed for each in run.spans if each.kernel == span.kernel),
    )


def _run_under_profiler(side: sides.Side, span: Span, tests: Sequence[str], path: Path) -> Run:
    command = dataclasses.replace(
        side.command, environment={**side.command.environment, KERNEL_VARIABLE: span.kernel, OUTPUT_VARIABLE: str(path)}
    )
    run = side._replace(command=command).run(tests)
    _check_complete(run, side)
    if path.exists():
        return run
    what = f"{span.test or 'collecting the tests'} did not compile {span.kernel} in {side.name}"
    if run.info.tests_failed:
        raise UserError(f"{what}, since it failed first; run it by itself to see why")
    advice = "if the suite needs options, give all of pytest's arguments after --"
    raise UserError(f"{what}, or did so in a process of its own; {advice}")


def _check_complete(run: Run, side: sides.Side) -> None:
    if run.info.problems:
        raise UserError(f"the profile of {side.name} would be incomplete: {run.info.problems[0]}")
