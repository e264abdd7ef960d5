"""What a terminal says of a precompiled run: its hits, the time saved, and its misses by reason."""

from __future__ import annotations

import sys
from collections import defaultdict
from collections.abc import Iterator

from pytest_compiletime.model.precompiled import Outcome
from pytest_compiletime.model.spans import Span
from pytest_compiletime.model.words import duration, first_few, plural
from pytest_compiletime.report.signatures import short
from pytest_compiletime.report.text import Line, wrapped

_REASONS_SHOWN = 5  # without -v


def lines(outcome: Outcome, verbosity: int) -> Iterator[Line]:
    """Yield the totals, and then each reason with its kernels, the costliest first."""
    count = len(outcome.misses)
    saved = f", which saved about {duration(outcome.seconds_saved)}" if outcome.seconds_saved else ""
    totals = f"{plural(outcome.hits, 'hit')}{saved}, and {count:,} {'miss' if count == 1 else 'misses'}"
    yield from wrapped(f"Precompiled: {totals}.", bold=True)
    by_reason: dict[str, list[Span]] = defaultdict(list)
    for miss in outcome.misses:
        by_reason[miss.reason].append(miss.span)
    limit = sys.maxsize if verbosity > 0 else _REASONS_SHOWN
    for reason, spans in list(by_reason.items())[:limit]:
        if verbosity > 0:
            yield from wrapped(f"{reason}:", 2)
            for span in spans:
                yield from wrapped(f"{span.kernel}{short(span.signature)}: {duration(span.seconds)}", 4)
        else:
            yield from wrapped(f"{first_few(list(dict.fromkeys(span.kernel for span in spans)))}: {reason}", 2)
    if len(by_reason) > limit:
        yield Line(f"  and {plural(len(by_reason) - limit, 'more reason')} (-v shows all)")
