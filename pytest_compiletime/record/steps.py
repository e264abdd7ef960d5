"""Makes one compilation of steps that follow each other at once, such as JAX's tracing, lowering and compiling."""

from __future__ import annotations

import threading
from collections.abc import Callable

from pytest_compiletime.model.spans import CACHE_HITS, Span
from pytest_compiletime.record.stack import OpenSpan, Tally


class HeldSteps:
    """Holds back each thread's finished step until the thread shows whether the next one follows.

    A child process holds none, since it may be killed at any time. The gate joins its steps all the same.
    """

    def __init__(self, announce: Callable[[Span], None], holding: bool = True) -> None:
        self.holding = holding
        self.spans: dict[int, tuple[OpenSpan, Span]] = {}  # by thread
        self._announce = announce

    def offer(self, span: OpenSpan) -> None:
        """Let a span that is being opened continue the held one if it is its next step. Otherwise release that one."""
        held = self.spans.pop(threading.get_ident(), None)
        if held is None:
            return
        previous, record = held
        is_new_step = span.step is not None and span.step not in record.costs
        if is_new_step and _same_compilation(previous, span):
            span.id = previous.id
            span.identify = previous.identify
            span.earlier = held
        else:
            self._announce(record)

    def finish(self, span: OpenSpan, make_record: Callable[[], Span]) -> None:
        """Join a step that has ended with those before it. Then hold it, or announce it if no step can follow."""
        if span.earlier is None:
            record = make_record()
        else:
            previous, so_far = span.earlier
            span.earlier = None
            _absorb(span, previous)
            record = make_record()
            record = record._replace(start=so_far.start, seconds=so_far.seconds + record.seconds)
        if span.unfinished and self.holding and not span.failed and span.cache not in CACHE_HITS:
            self.hold(span, record)
        else:
            self._announce(record)

    def hold(self, span: OpenSpan, record: Span) -> None:
        """Hold a step back for this thread."""
        self.spans[threading.get_ident()] = span, record

    def release(self, thread: int | None = None) -> None:
        """Announce the step that a thread holds, by default this thread."""
        held = self.spans.pop(thread or threading.get_ident(), None)
        if held is not None:
            _, record = held
            self._announce(record)

    def release_all(self) -> None:
        """Announce the steps of all threads."""
        for thread in list(self.spans):
            self.release(thread)


def _same_compilation(one: OpenSpan, other: OpenSpan) -> bool:
    if one.compiler != other.compiler or one.parent is not other.parent or one.counted != other.counted:
        return False
    # The place may differ, since each step can be asked for from another line.
    return one.identify().what == other.identify().what


def _absorb(span: OpenSpan, previous: OpenSpan) -> None:
    """Add the figures of the previous steps to a span."""
    for (phase, name), tally in span.tallies.items():
        previous.tally(phase, name).add(tally)
    span.tallies = previous.tallies  # which has the passes in the order that they first ran
    for key, tally in previous.line_tallies.items():
        span.line_tallies.setdefault(key, Tally()).add(tally)
    for weighed, weight in previous.weights.items():
        span.weights[weighed] = span.weights.get(weighed, 0) + weight
    span.notes = previous.notes + span.notes
    span.calls |= previous.calls
    span.needs |= previous.needs
    span.after_clear |= previous.after_clear
    span.target = span.target or previous.target
    span.outline = span.outline or previous.outline
    span.own_outline = previous.own_outline
    span.inputs = {**previous.inputs, **span.inputs}
    span.options = {**previous.options, **span.options}
    span.events = previous.events + span.events
    span.native_gaps |= previous.native_gaps
    span.native_phases = (span.native_phases | previous.native_phases) - span.native_gaps
    span.added_work = {**previous.added_work, **span.added_work}
    span.readings += previous.readings
    span.helper_cpu += previous.helper_cpu
    span.log_pace_sum += previous.log_pace_sum
    if span.cache == "off":
        span.cache = previous.cache
