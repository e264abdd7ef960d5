"""A run's summary for a terminal: its totals, and its slowest tests, kernels and phases."""

from __future__ import annotations

import heapq
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pytest_compiletime.model.phases import PHASES
from pytest_compiletime.model.runs import Run, RunInfo
from pytest_compiletime.model.spans import Cost, Pass, Span
from pytest_compiletime.model.verdicts import Verdict
from pytest_compiletime.report import rankings
from pytest_compiletime.report.text import Line, duration, plural, table, visible, wrapped
from pytest_compiletime.report.wording import short_commit

# The rows of a table: by default, with -v, and with -vv.
_ROWS_BY_VERBOSITY = (5, 20, sys.maxsize)
# With -v, a pass is listed if it has this share of the compile time. A pipeline has dozens of tiny ones.
_NOTABLE_PASS = 0.005

RUNS_HEADING = Line(
    f"{'run':>4}  {'started (UTC)':<16}  {'commit':<8}  tests  compiling  {'verdict':<12}  notes", bold=True
)


@dataclass
class _Total:
    calls: int = 0
    seconds: float = 0.0
    allocations: int = 0

    def add(self, cost: Cost | Pass) -> None:
        self.calls += cost.calls
        self.seconds += cost.seconds
        self.allocations += cost.allocations or 0


def summary(run: Run, verbosity: int) -> Iterator[Line]:
    """Yield a run's summary. A verbosity below 0 leaves the tables out."""
    compile_seconds = sum(span.self_seconds for span in run.compilations)
    yield from wrapped(_totals(run, compile_seconds))
    if not run.info.environment.counter:
        yield from wrapped(
            "The allocation counter was not built, so the gate has only counts, sizes and time to go on. "
            "To get it, install a C compiler and reinstall pytest-compiletime.",
            colour="yellow",
        )
    if verbosity < 0:
        return
    limit = _ROWS_BY_VERBOSITY[min(verbosity, len(_ROWS_BY_VERBOSITY) - 1)]
    yield from _tests(run, limit)
    yield from _kernels(run.compilations, limit)
    yield from _compilers(run.compilations)
    if compile_seconds:
        yield from _phases(run.compilations, compile_seconds, verbosity)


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


def _totals(run: Run, compile_seconds: float) -> str:
    text = f"{duration(compile_seconds)} compiling"
    workers = run.info.workers
    available = run.info.seconds * max(1, workers)
    if available:
        whole = f"{workers} workers' {duration(available)}" if workers > 1 else "the run"
        text += f" ({compile_seconds / available:.0%} of {whole})"
    kernels = len({span.kernel_id for span in run.compilations})
    hits = sum(span.loaded for span in run.compilations)
    text += f": {plural(len(run.compilations), 'compilation')} of {plural(kernels, 'kernel')}"
    text += f", {plural(hits, 'cache hit')}"
    if run.builds:
        build_seconds = sum(span.self_seconds for span in run.builds)
        text += f"; {duration(build_seconds)} more in {plural(len(run.builds), 'build')}"
    return text


def _tests(run: Run, limit: int) -> Iterator[Line]:
    tests = []
    for result in run.tests:
        if result.build_seconds:
            tests.append((result.build_seconds, result.compilations, result.cache_hits, result.test))
    outside = [span for span in run.compilations if span.test is None]
    if outside:
        seconds = sum(span.self_seconds for span in outside)
        tests.append((seconds, len(outside), sum(span.loaded for span in outside), "(import and collection)"))
    rows = []
    for seconds, compilations, hits, test in heapq.nlargest(limit, tests):
        rows.append((duration(seconds), str(compilations), str(hits), test))
    return table(("build", "compilations", "hits", "slowest tests"), rows)


def _kernels(compilations: Sequence[Span], limit: int) -> Iterator[Line]:
    rows = []
    for kernel in rankings.slowest_kernels(compilations, limit):
        rows.append((duration(kernel.seconds), str(kernel.compilations), kernel.compiler, kernel.name))
    return table(("self", "times", "compiler", "slowest kernels"), rows)


def _compilers(compilations: Sequence[Span]) -> Iterator[Line]:
    rows = []
    for total in rankings.by_compiler(compilations):
        label = f"  {total.label}" if total.nested else total.label
        rows.append((duration(total.seconds), f"{total.compilations:,}", label))
    return table(("self", "compilations", "compiler"), rows)


def _phases(compilations: Sequence[Span], compile_seconds: float, verbosity: int) -> Iterator[Line]:
    phases: dict[str, _Total] = defaultdict(_Total)
    passes: dict[str, dict[str, _Total]] = defaultdict(lambda: defaultdict(_Total))
    for span in compilations:
        for phase, cost in span.costs.items():
            phases[phase].add(cost)
        if verbosity > 0:
            for each in span.passes:
                passes[each.phase][each.name].add(each)

    rows = []
    for phase in PHASES:
        if phase in phases:
            rows.append(_phase_row(phase, phases[phase], compile_seconds))
        for name, total in sorted(passes[phase].items(), key=lambda item: -item[1].seconds):
            if verbosity > 1 or total.seconds >= _NOTABLE_PASS * compile_seconds:
                rows.append(_phase_row(f"  {name}", total, compile_seconds))
    yield from table(("calls", "time", "share", "mean", "allocations", "phase"), rows)
    yield Line(f"The phases account for {1 - phases['other'].seconds / compile_seconds:.1%} of compile time.")


def _phase_row(label: str, total: _Total, compile_seconds: float) -> tuple[str, ...]:
    mean = duration(total.seconds / total.calls) if total.calls else "-"
    allocations = f"{total.allocations:,}" if total.allocations else "-"
    share = f"{total.seconds / compile_seconds:.1%}"
    return f"{total.calls:,}", duration(total.seconds), share, mean, allocations, label
