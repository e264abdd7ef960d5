"""What `compiletime audit-cache` prints."""

from __future__ import annotations

from collections.abc import Iterator

from pytest_compiletime.model.investigations import Audit, CacheMiss
from pytest_compiletime.report.text import Line, duration, plural, wrapped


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


def _why(miss: CacheMiss) -> str:
    if not miss.in_cold_run:
        return "its name or signature differs from run to run"
    return miss.reason or "the compiler does not say why"
