"""A run's summary for a terminal: its totals, and its slowest tests, kernels and phases."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence

from pytest_compiletime.model import unrecorded
from pytest_compiletime.model.events import EventKind
from pytest_compiletime.model.runs import Run, RunInfo
from pytest_compiletime.model.spans import Span
from pytest_compiletime.model.verdicts import Verdict
from pytest_compiletime.model.words import duration, first_few, plural
from pytest_compiletime.report import commands, tables
from pytest_compiletime.report.figures import Totals
from pytest_compiletime.report.text import Line, table, visible, wrapped
from pytest_compiletime.report.wording import blind_sentence, dry_run_sentence, short_commit

# The rows of a table: by default, with -v, and with -vv.
_ROWS_BY_VERBOSITY = (5, 20, sys.maxsize)
# With -v, a pass is listed if it has this share of the wall time. A pipeline has dozens of tiny ones.
_NOTABLE_PASS = 0.005

RUNS_HEADING = Line(
    f"{'run':>4}  {'started (UTC)':<16}  {'commit':<8}  tests  compiling  {'verdict':<12}  notes", bold=True
)


def summary(run: Run, verbosity: int, origin: commands.Origin = commands.LAST_RUN) -> Iterator[Line]:
    """Yield a run's summary. A verbosity below 0 leaves the tables out."""
    totals = Totals(run)
    yield from wrapped(tables.total_sentence(totals))
    yield from wrapped(tables.left_out_sentence(totals) or "")
    if not run.info.environment.counter:
        yield from wrapped(
            "The allocation counter was not built, so the gate has only counts, sizes and time to go on. "
            "To get it, install a C compiler and reinstall pytest-compiletime.",
            colour="yellow",
        )
    blind = unrecorded.among(run.modules, {span.compiler for span in run.compilations})
    if blind:
        yield from wrapped(f"WARNING {blind_sentence(blind, 'The tests import')}", colour="yellow", bold=True)
    limit = _ROWS_BY_VERBOSITY[min(max(verbosity, 0), len(_ROWS_BY_VERBOSITY) - 1)]
    if run.info.environment.dry_run:
        yield from _dry_run(run, limit)
    yield from _events(run.compilations, limit if verbosity >= 0 else 0)
    if verbosity < 0:
        return
    yield from _tests(totals, limit)
    yield from _functions(totals, limit, origin)
    compilers = [(seconds, compilations, label) for label, seconds, compilations in tables.compilers(totals)]
    yield from table(("time", "compilations", "compiler"), compilers)
    if totals.seconds:
        yield from _phases(totals)
    if verbosity > 0:
        yield from _passes(totals, least_share=_NOTABLE_PASS if verbosity == 1 else 0.0)


def heading(info: RunInfo) -> Iterator[Line]:
    """Yield when, on which commit and on what machine a stored run was made."""
    parts = [f"run {info.number}", info.started]
    if info.commit:
        edits = " with edits" if info.dirty else ""
        parts.append(f"{short_commit(info.commit)}{edits} on {info.branch or 'no branch'}")
    yield from wrapped(", ".join([*parts, info.status]), bold=True)
    environment = info.environment
    versions = [f"{name} {version}" for name, version in environment.versions.items()]
    yield from wrapped(", ".join([environment.cpu, f"Python {environment.python}", *versions]))


def runs_row(info: RunInfo, verdict: Verdict | None, tests: int, seconds: float, baselines: Sequence[str]) -> Line:
    """Return a run's row under `RUNS_HEADING`. `baselines` are the names that point to it."""
    commit = short_commit(info.commit or "-")
    if info.dirty:
        commit += "+"
    notes = [f"= {name}" for name in baselines]
    if not info.complete:
        notes.append(info.status)
    if info.branch:
        notes.append(info.branch)
    started = info.started[: len("2026-01-02T03:04")].replace("T", " ")
    figures = f"{info.number:>4}  {started}  {commit:<8}  {tests:>5}  {duration(seconds):>9}"
    return Line(f"{figures}  {verdict or '-':<12}  {visible(', '.join(notes))}".rstrip())


def _dry_run(run: Run, limit: int) -> Iterator[Line]:
    """Yield how many tests a dry run has left unchecked, and which of them may not have reached all their kernels."""
    yield from wrapped(dry_run_sentence(run), colour="yellow")
    stopped = [result for result in run.tests if result.cut_short_by_dry_run]
    for result in stopped[:limit]:
        yield Line(visible(f"  {result.test}: {result.stopped_early}"))
    if len(stopped) > limit:
        yield Line(f"  and {len(stopped) - limit:,} more; -vv lists them all")


def _events(compilations: Sequence[Span], limit: int) -> Iterator[Line]:
    """Yield how many graph breaks there are and where, and which functions their compiler has given up on."""
    breaks, fallbacks = {}, {}
    for span in compilations:
        for event in span.events:
            if event.kind is EventKind.GRAPH_BREAK:
                breaks[event.file, event.line] = event
            elif event.kind is EventKind.FALLBACK:
                fallbacks[span.kernel] = event
    if breaks:
        yield Line(plural(len(breaks), "graph break") + (":" if limit else ""))
    for event in list(breaks.values())[:limit]:
        yield from wrapped(f"{event.file}:{event.line}: {event.reason}", 2)
    if 0 < limit < len(breaks):
        yield Line(f"  and {len(breaks) - limit:,} more; -vv lists them all")
    if fallbacks:
        yield from wrapped(f"Reached a limit, and ran uncompiled: {first_few(list(fallbacks))}", colour="yellow")


def _tests(totals: Totals, limit: int) -> Iterator[Line]:
    rows = []
    for test in totals.tests[:limit]:
        if test.wall_seconds or test.seconds:
            times = duration(test.seconds), duration(test.wall_seconds)
            rows.append((*times, str(test.compilations), str(test.cache_hits), test.name or tables.OUTSIDE_TESTS))
    return table(("time", "wall", "compilations", "hits", "slowest tests"), rows)


def _functions(totals: Totals, limit: int, origin: commands.Origin) -> Iterator[Line]:
    rows = []
    for each in totals.functions[:limit]:
        times = duration(each.seconds), duration(each.helper_seconds or None)
        rows.append((*times, str(each.signatures), str(each.compilations), each.compiler, each.name))
    yield from table(("time", "in helpers", "signatures", "times", "compiler", "slowest kernels"), rows)
    if rows and origin.is_stored:
        yield Line(visible(f"`{commands.to_advise(origin)}` says what to change to compile less."))


def _phases(totals: Totals) -> Iterator[Line]:
    rows = []
    for phase, total in totals.phases.items():
        rows.append(_cost_row(phase, total.calls, total.seconds, total.allocations, totals.seconds))
    yield from table(("calls", "time", "share", "mean", "allocations", "phase"), rows)
    other = totals.phases["other"].seconds if "other" in totals.phases else 0.0
    yield Line(f"The phases account for {1 - other / totals.seconds:.1%} of compile time.")


def _passes(totals: Totals, least_share: float) -> Iterator[Line]:
    rows = []
    for (phase, name), total in totals.passes.items():
        if totals.wall_seconds and total.seconds >= least_share * totals.wall_seconds:
            label = f"{phase}: {name}"
            rows.append(_cost_row(label, total.calls, total.seconds, total.allocations, totals.wall_seconds))
    yield from table(("calls", "wall", "share", "mean", "allocations", "pass"), rows)


def _cost_row(label: str, calls: int, seconds: float, allocations: int, whole: float) -> tuple[str, ...]:
    mean = duration(seconds / calls) if calls else "-"
    counted = f"{allocations:,}" if allocations else "-"
    return f"{calls:,}", duration(seconds), f"{seconds / whole:.1%}", mean, counted, label
