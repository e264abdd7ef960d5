"""A run for a terminal, apart from its verdict: its totals, its slowest tests, functions and phases, and savings."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from pytest_compiletime.model.events import EventKind
from pytest_compiletime.model.runs import PRECOMPILED, Run, RunInfo
from pytest_compiletime.model.spans import Span
from pytest_compiletime.model.verdicts import Verdict
from pytest_compiletime.model.words import duration, first_few, plural
from pytest_compiletime.report import commands, tables, wording
from pytest_compiletime.report.figures import Totals
from pytest_compiletime.report.text import Line, table, visible, wrapped

if TYPE_CHECKING:
    from pytest_compiletime.report.advice.kinds import Advised

# The rows of a table: by default, with -v, and with -vv.
_ROWS_BY_VERBOSITY = (5, 20, sys.maxsize)
_SAVINGS = 3
# With -v, a pass is listed if it has this share of the wall time. A pipeline has dozens of tiny ones.
_NOTABLE_PASS = 0.005

RUNS_HEADING = Line(
    f"{'run':>4}  {'started (UTC)':<16}  {'commit':<8}  tests  compiling  {'verdict':<12}  notes", bold=True
)


def first_run(run: Run, advised: Advised | None, origin: commands.Origin, with_caveats: bool = True) -> Iterator[Line]:
    """Yield what a run with no baseline shows: compiling's share, the slowest functions and the largest savings."""
    totals = Totals(run)
    yield from wrapped(tables.share_sentence(totals), bold=True)
    if with_caveats:
        yield from caveats(run, _ROWS_BY_VERBOSITY[0])
    if advised is None:
        return
    rows = []
    for each in totals.functions[: _ROWS_BY_VERBOSITY[0]]:
        rows.append((f"  {duration(each.seconds)}", str(each.compilations), each.name))
    yield from table(("  time", "compilations", "slowest functions"), rows)
    yield from savings(advised, origin)


def savings(advised: Advised, origin: commands.Origin) -> Iterator[Line]:
    """Yield the largest savings, and the command that gives them their lines."""
    from pytest_compiletime.report.advice import text

    largest = sorted(text.pieces(advised), key=lambda piece: (piece.is_for_later, -piece.seconds))[:_SAVINGS]
    for piece in largest:
        when = " in later runs" if piece.is_for_later else ""
        yield Line()
        yield from wrapped(f"save about {duration(piece.seconds)}{when}: {piece.title}", 2, bold=True)
        *details, cure = piece.details
        for detail in details[:_SAVINGS]:
            yield from wrapped(detail, 4)
        yield from wrapped(f"help: {cure}", 4, "cyan")
    yield Line()
    if origin.is_stored:
        yield Line(visible(f"`{commands.to_advise(origin)}` says what to change."))


def precompiled(run: Run, verbosity: int) -> Iterator[Line]:
    """Yield the hits and the misses of a run that has loaded from a folder of precompiled kernels."""
    if run.info.environment.cache == PRECOMPILED:  # other runs can do without these modules
        from pytest_compiletime.model.precompiled import outcome_of
        from pytest_compiletime.report.precompiled import lines

        if outcome := outcome_of(run):
            yield from lines(outcome, verbosity)


def caveats(run: Run, limit: int) -> Iterator[Line]:
    """Yield what a run cannot show, with up to `limit` of its tests that stopped early and of its graph breaks."""
    for text in wording.caveats(run):
        yield from wrapped(text, colour="yellow")
    stopped = [result for result in run.tests if result.cut_short_by_dry_run]
    for result in stopped[:limit]:
        yield from wrapped(f"{result.test}: {result.stopped_early}", 2)
    if len(stopped) > limit:
        yield Line(f"  and {len(stopped) - limit:,} more; -vv lists them all")
    yield from _events(run.compilations, limit)


def summary(run: Run, verbosity: int, origin: commands.Origin = commands.LAST_RUN) -> Iterator[Line]:
    """Yield a run's totals and its tables."""
    totals = Totals(run)
    yield from wrapped(tables.total_sentence(totals))
    if verbosity > 0:
        yield from wrapped(tables.left_out_sentence(totals) or "")
    limit = rows_for(verbosity)
    yield from caveats(run, limit)
    yield from _tests(totals, limit)
    yield from _functions(totals, limit, origin)
    if verbosity > 0:
        waits = [(seconds, of_needs, label) for label, seconds, of_needs in tables.waits(totals, limit)]
        yield from table(("time", "in callees", "import or first call, in a fresh process"), waits)
    compilers = [(seconds, compilations, label) for label, seconds, compilations in tables.compilers(totals)]
    yield from table(("time", "compilations", "compiler"), compilers)
    if totals.seconds:
        yield from _phases(totals)
    if verbosity > 0:
        yield from _passes(totals, least_share=_NOTABLE_PASS if verbosity == 1 else 0.0)


def rows_for(verbosity: int) -> int:
    """Return how many rows a table or a list may have."""
    return _ROWS_BY_VERBOSITY[min(verbosity, len(_ROWS_BY_VERBOSITY) - 1)]


def heading(info: RunInfo) -> Iterator[Line]:
    """Yield when, on which commit and on what machine a stored run was made."""
    parts = [f"run {info.number}", info.started]
    if info.commit:
        edits = " with edits" if info.dirty else ""
        parts.append(f"{wording.short_commit(info.commit)}{edits} on {info.branch or 'no branch'}")
    yield from wrapped(", ".join([*parts, info.status]), bold=True)
    environment = info.environment
    versions = [f"{name} {version}" for name, version in environment.versions.items()]
    yield from wrapped(", ".join([environment.cpu, f"Python {environment.python}", *versions]))


def runs_row(info: RunInfo, verdict: Verdict | None, tests: int, seconds: float, baselines: Sequence[str]) -> Line:
    """Return a run's row under `RUNS_HEADING`. `baselines` are the names that point to it."""
    commit = wording.short_commit(info.commit or "-")
    if info.dirty:
        commit += "+"
    notes = [f"= {name}" for name in baselines]
    if info.environment.program:
        notes.append(info.environment.program)
    if not info.complete:
        notes.append(info.status)
    if info.branch:
        notes.append(info.branch)
    started = info.started[: len("2026-01-02T03:04")].replace("T", " ")
    figures = f"{info.number:>4}  {started}  {commit:<8}  {tests:>5}  {duration(seconds):>9}"
    return Line(f"{figures}  {verdict or '-':<12}  {visible(', '.join(notes))}".rstrip())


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
        yield Line(plural(len(breaks), "graph break") + ":")
    for event in list(breaks.values())[:limit]:
        yield from wrapped(f"{event.file}:{event.line}: {event.reason}", 2)
    if limit < len(breaks):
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
    yield from table(("time", "in helpers", "signatures", "times", "compiler", "slowest functions"), rows)
    if rows and origin.is_stored:
        yield Line(visible(f"`{commands.to_advise(origin)}` says what to change."))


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
