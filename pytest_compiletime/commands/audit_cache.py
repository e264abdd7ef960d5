"""`compiletime audit-cache`: runs a suite cold, and then warm in a new process, where nothing cached should compile."""

from __future__ import annotations

import dataclasses
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import click

from pytest_compiletime.commands import common
from pytest_compiletime.model import notes, outlines
from pytest_compiletime.model.errors import UserError
from pytest_compiletime.model.events import Event, EventKind, of_kind
from pytest_compiletime.model.runs import Run
from pytest_compiletime.model.spans import Span
from pytest_compiletime.model.words import duration, plural
from pytest_compiletime.record import cold_cache
from pytest_compiletime.report.text import Line, wrapped
from pytest_compiletime.runner import scratch, sides
from pytest_compiletime.runner.rerun import Command


class CacheMiss(NamedTuple):
    """A kernel that asked to be cached, and that the warm run of an audit compiled again."""

    span: Span  # its first compilation in the warm run
    seconds_lost: float
    reason: str | None  # as its adapter gave it
    in_cold_run: bool  # False if the cold run had no kernel with its id
    changed_reads: Sequence[str] = ()  # the globals that it reads, and that had other values in the cold run
    refusal: Event | None = None  # why no process can load it, where its adapter knows that


class Audit(NamedTuple):
    """The outcome of running a suite with empty caches, and again with what that run saved."""

    cold_seconds: float
    warm_seconds: float
    cached_kernels: int  # how many asked to be cached
    hits: int
    misses: Sequence[CacheMiss]  # the costliest first


@click.command("audit-cache", context_settings=common.PASS_ON_UNKNOWN_OPTIONS)
@common.pytest_arguments
@common.db_option
def command(pytest_args: tuple[str, ...], db: Path) -> None:
    """List the kernels whose disk cache does not hit.

    It runs the suite with empty caches and then again. It stores nothing, so --db has no effect.
    """
    audit = audit_caches(pytest_args)
    common.echo(lines(audit))
    sys.exit(1 if audit.misses else 0)


def audit_caches(args: Sequence[str]) -> Audit:
    """Run pytest twice with one new cache folder, and return what the second run compiled again."""
    command = sides.head(args).command
    with scratch.folder() as temporary:
        folder = str(temporary.path)
        command = dataclasses.replace(command, environment={**command.environment, cold_cache.AUDIT: folder})
        cold = _run(command, "cold")
        warm = _run(command, "warm")
    return Audit(
        cold_seconds=sum(span.self_seconds for span in cold.compilations),
        warm_seconds=sum(span.self_seconds for span in warm.compilations),
        cached_kernels=len({span.kernel_id for span in warm.compilations if _asked_for_cache(span)}),
        hits=sum(span.loaded and not _has_missed(span) for span in warm.compilations),
        misses=_misses(cold, warm),
    )


def _run(command: Command, name: str) -> Run:
    run = command.run().run
    if not run.info.succeeded or not run.tests or run.info.problems:
        advice = run.info.problems[0] if run.info.problems else "choose tests that pass"
        raise UserError(f"the {name} run did not pass in full, so the audit could miss kernels; {advice}")
    return run


def _asked_for_cache(span: Span) -> bool:
    return not span.internal and (span.cache != "off" or _has_missed(span))


def _has_missed(span: Span) -> bool:
    """Say whether any layer of a compilation's cache has missed. Another one may have hit."""
    return span.cache == "miss" or _refusal([span]) is not None or _reason([span]) is not None


def _misses(cold: Run, warm: Run) -> list[CacheMiss]:
    by_kernel: dict[str, list[Span]] = defaultdict(list)
    for span in warm.compilations:
        if _has_missed(span) and not span.failed and not span.internal:
            by_kernel[span.kernel_id].append(span)
    in_cold_run: dict[str, Span] = {}
    for span in cold.compilations:
        in_cold_run.setdefault(span.kernel_id, span)

    misses = []
    for kernel_id, spans in by_kernel.items():
        # This includes its callees, which a hit would have spared too.
        seconds_lost = sum(span.seconds - span.phases.get("startup", 0.0) for span in spans)
        first = in_cold_run.get(kernel_id)
        changed = _changed_reads(first, spans[0]) if first is not None else []
        misses.append(CacheMiss(spans[0], seconds_lost, _reason(spans), first is not None, changed, _refusal(spans)))
    return sorted(misses, key=lambda miss: -miss.seconds_lost)


def _changed_reads(cold: Span, warm: Span) -> list[str]:
    before = outlines.from_text(cold.outline).reads
    after = outlines.from_text(warm.outline).reads
    return [name for name, value in after.items() if before.get(name, value) != value]


def _refusal(spans: Sequence[Span]) -> Event | None:
    return next((event for span in spans for event in of_kind(span.events, EventKind.NOT_CACHED)), None)


def _reason(spans: Sequence[Span]) -> str | None:
    """Return why the first span that says so has missed. Of several layers, the last is why the others missed."""
    for span in spans:
        for note in reversed(notes.from_text(span.notes)):
            if isinstance(note, notes.Missed):
                return note.reason
    return None


# What `compiletime audit-cache` prints.


def lines(audit: Audit) -> Iterator[Line]:
    """Yield the audit's outcome, and each kernel that compiled again."""
    if audit.misses:
        word, colour = "FAILED", "red"
    elif audit.cached_kernels:
        word, colour = "PASSED", "green"
    else:
        word, colour = "NOTHING TO CHECK", "yellow"
    counts = f"{len(audit.misses)} of {plural(audit.cached_kernels, 'kernel')}"
    yield from wrapped(f"{word} cache audit: {counts} that asked to be cached compiled again", colour=colour, bold=True)
    times = f"{duration(audit.cold_seconds)} compiling cold and {duration(audit.warm_seconds)} warm"
    yield from wrapped(f"{times}, with {plural(audit.hits, 'cache hit')}", 2)
    for miss in audit.misses:
        span = miss.span
        yield Line()
        yield from wrapped(f"{span.kernel}{span.signature}   {span.file}:{span.line}", 2, "red", bold=True)
        yield from wrapped(f"{duration(miss.seconds_lost)} lost: {_why(miss)}", 4)
        for name in miss.changed_reads:
            yield from wrapped(f"{name}, which it reads, has another value in each process", 4)
        if miss.refusal is not None and miss.refusal.line:
            yield from wrapped(f"{miss.refusal.file}:{miss.refusal.line} | {miss.refusal.source}", 4)
        if miss.refusal is not None and miss.refusal.cure:
            yield from wrapped(f"help: {miss.refusal.cure}", 4, "cyan")


def _why(miss: CacheMiss) -> str:
    if miss.refusal is not None:
        return miss.refusal.reason
    if not miss.in_cold_run:
        return "its name or signature differs from run to run"
    return miss.reason or "the compiler does not say why"
