"""Records each of several kernels that were built together as a compilation of its own.

Nothing measures one such kernel alone. Its work is its size, and the time that the gate sees is an estimate: what that
size costs at the rate of the whole. The measured time is shared out, so that a run's total stays true.
"""

from __future__ import annotations

from collections.abc import Sequence

from pytest_compiletime.api import Part
from pytest_compiletime.model.phases import INCIDENTAL_PHASES, RECORDING_PASS
from pytest_compiletime.record import identity
from pytest_compiletime.record.recorder import recorder
from pytest_compiletime.record.stack import OpenSpan, Tally


class Split:
    """The cost of an open compilation so far, from which records of its parts are made."""

    def __init__(self, whole: OpenSpan) -> None:
        recorder.charge_top()
        self._whole = whole
        self._counted = whole.counted
        whole.counted = False
        self._passes: dict[tuple[str, str], Tally] = {}
        for (phase, name), tally in whole.tallies.items():
            if phase not in INCIDENTAL_PHASES and name != RECORDING_PASS:
                self._passes[phase, name] = Tally()
                self._passes[phase, name].add(tally)
        self._size = max((tally.size or 0 for tally in self._passes.values()), default=0)

    def share_among(self, parts: Sequence[Part]) -> None:
        """Record these parts, and move the measured time of the whole to them in proportion to their sizes."""
        total = sum(max(1, part.size) for part in parts)
        for part in parts:
            self._record(part, share=max(1, part.size) / total)

    def add_later(self, part: Part) -> None:
        """Record a part after the whole has ended. It gets no measured time, since all of that is recorded already."""
        self._record(part, share=0.0)

    def _record(self, part: Part, share: float) -> None:
        whole = self._whole
        package = str(whole.compiler).replace("-", "_")
        with recorder.span(OpenSpan.of(whole.compiler, identity.of_kernel(part.kernel, package))) as span:
            span.counted = self._counted
            span.cache = whole.cache
            span.target = whole.target
            span.notes += whole.notes  # such as the line that asked for it
            for key, tally in self._passes.items():
                own = self._part_of(tally, part.size, share)
                span.tally(*key).add(own)
                span.start -= own.wall
                whole.tallies[key].wall -= own.wall
                whole.tallies[key].cpu -= own.cpu
            if part.inside is not None:
                part.inside()

    def _part_of(self, whole: Tally, size: int, share: float) -> Tally:
        """Return a part's cost in one pass. A compilation that came from a cache has no size to estimate by."""
        scale = size / self._size if self._size else share
        own = Tally()
        own.calls = whole.calls
        own.wall = int(whole.wall * share)
        own.cpu = int(whole.cpu * share)
        own.busy = int(whole.busy * scale)
        own.blocked = int(whole.blocked * scale)
        own.allocations = int(whole.allocations * scale)
        if whole.size is not None:
            own.size = size
        return own
