"""Spells the totals and the tables that several formats share. The figures themselves come from `figures.py`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from pytest_compiletime.model.changes import BUILDS, Standing
from pytest_compiletime.model.verdicts import Comparison, Status
from pytest_compiletime.model.words import duration, first_few, plural
from pytest_compiletime.report.figures import Totals
from pytest_compiletime.report.wording import estimate, has_ignored

if TYPE_CHECKING:  # the summary of every run needs this module, but not that one
    from pytest_compiletime.report.changes import Row, SideBySide

OUTSIDE_TESTS = "(import and collection)"
STANDING_WORDS = {
    Standing.COMPARED: "compared",
    Standing.NEW: "new",
    Standing.GONE: "no longer compiled",
    Standing.NO_WORK: "work not comparable",
    Standing.CACHE: "cached on one side",
    Standing.IGNORED: "ignored",
    Standing.UNGATED: "not gated yet",
    Standing.UNMATCHED: "this run only, not compared",
    Standing.UNREACHED: "baseline only, not reached",
}
NOT_COMPARED = "not compared"
UNCONFIRMED = "The changes leave out the slowdowns that are unconfirmed."
_NOTABLE_SHARE = 0.1  # of the findings' seconds, from which a phase takes their colour
_SMALLEST_SHOWN = 0.00005  # seconds; less would be spelt as 0.0 ms


class TextRow(NamedTuple):
    """A row of a table."""

    label: str
    cells: Sequence[str]
    figures: Row
    is_sum: bool = False
    tone: str = ""  # "worse" or "better", where its change is part of a finding


class Table(NamedTuple):
    """A table's headings, the first of which stands over the labels, and its rows."""

    heading: Sequence[str]
    rows: Sequence[TextRow]
    ends_in_estimate: bool = False  # its other figures are measured
    least_needed: int | None = None  # the position among the cells of the one that a phone leaves out
    footnote: str = ""


def total_sentence(totals: Totals) -> str:
    """Say how long a run spent compiling and building, and how much it compiled."""
    run = totals.run
    hits = sum(span.loaded for span in run.compilations)
    text = f"{duration(totals.seconds)} compiling: {plural(len(run.compilations), 'compilation')}"
    text += f" of {plural(len(totals.kernels), 'kernel')}, {plural(hits, 'cache hit')}"
    if run.builds:
        text += f"; {duration(totals.build_seconds)} more in {plural(len(totals.builds), 'build')}"
    return text


def share_sentence(totals: Totals) -> str:
    """Say how much of a run was compiling, by the wall clock."""
    run = totals.run
    if not run.compilations:
        return "Nothing was compiled" + (
            f", and building took {duration(totals.build_seconds)}." if run.builds else "."
        )
    available = run.info.seconds * max(1, run.info.workers)
    whole = f"{run.info.workers} workers'" if run.info.workers > 1 else "the run's"
    share = f" of {whole} {duration(available)} ({totals.wall_seconds / available:.0%})" if available else ""
    counts = f"{plural(len(run.compilations), 'compilation')} for {plural(len(totals.functions), 'function')}"
    builds = f" {plural(len(totals.builds), 'build')} took {duration(totals.build_seconds)} more." if run.builds else ""
    return f"Compiling took {duration(totals.wall_seconds)}{share}: {counts}.{builds}"


def left_out_sentence(totals: Totals) -> str | None:
    """Say what the compile time leaves out of the wall clock's. Return None if nothing was compiled."""
    if not totals.run.compilations:
        return None
    left_out = totals.left_out
    named = {
        "startup": left_out.startup,
        "gc": left_out.gc,
        "cache upkeep": left_out.cache,
        "duplicates": left_out.duplicates,
        "overhead": left_out.overhead,
        "waiting for a CPU": left_out.waiting,
    }
    parts = [f"{name} ({duration(seconds)})" for name, seconds in named.items() if seconds >= _SMALLEST_SHOWN]
    text = f"By the wall clock it is {duration(totals.wall_seconds)}{_share_of_run(totals)}"
    if parts:
        text += f", which adds {_listed(parts)}"
    if left_out.waiting <= -_SMALLEST_SHOWN:
        text += f"; threads that ran side by side saved {duration(-left_out.waiting)}"
    return f"{text}."


def compilers(totals: Totals) -> list[tuple[str, str, str]]:
    """Return each compiler's label, time and compilations. With only one there is nothing to tell."""
    if len(totals.compilers) < 2:
        return []
    rows = []
    for compiler in totals.compilers:
        rows.append((compiler.name, duration(compiler.seconds), f"{compiler.compilations:,}"))
        for part in compiler.inside.values():
            rows.append((f"  of which inside {part.name}", duration(part.seconds), f"{part.compilations:,}"))
    return rows


def phases(figures: SideBySide, comparison: Comparison) -> Table:
    """Return the table by phase. Its changes add up to that of the whole suite."""
    rows = dict(figures.phases)
    if rows:
        rows["all kernels"] = figures.all_kernels
    rows |= figures.besides_kernels
    if comparison.baseline_run is None:
        alone = [TextRow(name, [duration(row.after)], row, row is figures.all_kernels) for name, row in rows.items()]
        return Table(["phase", "this run"], alone)

    has_gaps = any(row.uncompared >= _SMALLEST_SHOWN for row in rows.values())

    def spelt(label: str, row: Row, change: str | None = None, is_sum: bool = False) -> TextRow:
        cells = [duration(row.before), duration(row.after)]
        if has_gaps:
            cells.append(duration(row.uncompared if row.uncompared >= _SMALLEST_SHOWN else None))
        if change is not None:
            return TextRow(label, [*cells, change], row, is_sum)
        return TextRow(label, [*cells, _change(row)], row, is_sum, _tone(row, comparison))

    texts = []
    for name, row in rows.items():
        is_sum = row is figures.all_kernels
        ignored, rest = figures.split_by_ignored(row, of_builds=name == BUILDS)
        if ignored.kernels and (is_sum or name == BUILDS):
            # A sum's change stands only beside the times that it is about.
            texts += [spelt(name, row, "-", is_sum), spelt(f"ignored {name.split()[-1]}", ignored, "ignored")]
            texts.append(spelt(f"{name.split()[-1]} without those", rest, is_sum=is_sum))
        else:
            texts.append(spelt(name, row, is_sum=is_sum))
    gaps = ["of that, not compared"] if has_gaps else []
    return Table(
        heading=[
            "phase",
            "baseline",
            "this run",
            *gaps,
            "estimated change" + (", without what is ignored" if figures.ignored else ""),
        ],
        rows=texts,
        ends_in_estimate=True,
        least_needed=2 if has_gaps else None,
        footnote=UNCONFIRMED if has_unconfirmed(comparison) else "",
    )


def without(comparison: Comparison) -> str:
    """Say what the changes leave out, such as `without what is ignored`. Return "" if they leave out nothing."""
    kinds = {"ignored": has_ignored(comparison), "unconfirmed": has_unconfirmed(comparison)}
    left_out = " or ".join(kind for kind, is_left_out in kinds.items() if is_left_out)
    return left_out and f"without what is {left_out}"


def ignored_sentence(figures: SideBySide) -> str:
    """Name what the headline ignores, with its measured times. Return "" if it ignores nothing."""
    if not figures.ignored:
        return ""
    slowest_first = sorted(figures.ignored, key=lambda each: -(each.after or 0.0))
    names = first_few(list(dict.fromkeys(each.name if each.is_build else each.function[0] for each in slowest_first)))
    before = sum(each.change.before or 0.0 for each in slowest_first)
    after = sum(each.after or 0.0 for each in slowest_first)
    return f"Ignored: {names}. That took {duration(before)} in the baseline, and {duration(after)} in this run."


def has_unconfirmed(comparison: Comparison) -> bool:
    """Say whether a verdict has a suspect or a notice, whose seconds are no part of any change."""
    return any(finding.status in (Status.INCONCLUSIVE, Status.NOTICE) for finding in comparison.findings)


def standings(figures: SideBySide) -> Table:
    """Return the table that accounts for every kernel of both sides."""
    whole = figures.both_sides
    named = [(STANDING_WORDS[standing], row) for standing, row in figures.standings.items()]
    rows = []
    for label, row in (*named, ("in all", whole)):
        rows.append(TextRow(label, [f"{row.kernels:,}", duration(row.before), duration(row.after)], row, row is whole))
    return Table(["kernels", "number", "baseline", "this run"], rows)


def _change(row: Row) -> str:
    return NOT_COMPARED if row.added is None else estimate(row.added)


def _tone(row: Row, comparison: Comparison) -> str:
    added = row.added or 0.0
    status, tone = (Status.REGRESSED, "worse") if added > 0 else (Status.IMPROVED, "better")
    found = abs(sum(finding.added_seconds for finding in comparison.with_status(status)))
    return tone if abs(added) > _NOTABLE_SHARE * found > 0 else ""


def _share_of_run(totals: Totals) -> str:
    info = totals.run.info
    available = info.seconds * max(1, info.workers)
    if not available:
        return ""
    whole = f"{info.workers} workers' {duration(available)}" if info.workers > 1 else "the run"
    return f" ({totals.wall_seconds / available:.0%} of {whole})"


def _listed(parts: Sequence[str]) -> str:
    if len(parts) == 1:
        return parts[0]
    return f"{', '.join(parts[:-1])} and {parts[-1]}"


def waits(totals: Totals, limit: int) -> list[tuple[str, str, str]]:
    """Return the longest waits of a fresh process: a label, the time, and the part of it in callees and helpers."""
    found = [(seconds, f"import {module}", None) for module, seconds in list(totals.imports.items())[:limit]]
    calls = [(call.seconds, call.entry.name, call.seconds - call.own_seconds) for call in totals.first_calls[:limit]]
    longest = sorted([*found, *calls], key=lambda each: -each[0])[:limit]
    return [(label, duration(seconds), duration(of_needs or None)) for seconds, label, of_needs in longest]
