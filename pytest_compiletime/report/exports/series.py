"""Gives each of a run's figures a name that is the same in every run, and that a tracker can take."""

from __future__ import annotations

import hashlib
import re
from collections import Counter
from typing import NamedTuple

from pytest_compiletime.history.series import Figures, series_of
from pytest_compiletime.model.runs import Run
from pytest_compiletime.model.snapshots import Entry, Scope
from pytest_compiletime.model.verdicts import TOTAL_NAMES
from pytest_compiletime.report.text import visible

_MAX_NAME_BYTES = 900  # Bencher refuses a name over 1024, and a digest may follow
_DIGEST_LENGTH = 12


class NamedSeries(NamedTuple):
    """One row of an export."""

    scope: Scope
    name: str
    figures: Figures
    place: str | None = None


def named_series(run: Run, unsafe: str = "") -> list[NamedSeries]:
    """Return the totals, the phases, and then each entry by name. The characters of `unsafe` are spelt out."""
    series = series_of(run)
    rows = [NamedSeries(Scope.SUITE, TOTAL_NAMES[scope], figures) for scope, figures in series.totals.items()]
    rows += [NamedSeries(Scope.PHASE, f"phase {phase}", figures) for phase, figures in series.phases.items()]

    uses = Counter(_plain_name(entry) for entry, _ in series.entries)
    entries = []
    for entry, figures in series.entries:
        plain = _plain_name(entry)
        name = _spelt_out(plain, unsafe).encode()[:_MAX_NAME_BYTES].decode(errors="ignore")
        # A name that had to be changed ends in a digest, so that it is unique without depending on any other.
        if name != plain or uses[plain] > 1:
            name += " #" + hashlib.sha256(entry.id.encode(errors="backslashreplace")).hexdigest()[:_DIGEST_LENGTH]
        place = _spelt_out(f"{entry.file}:{entry.line or 1}", unsafe) if entry.file else None
        entries.append(NamedSeries(entry.scope, name, figures, place))
    return rows + sorted(entries, key=lambda row: (row.scope, row.name))


def native_measure(target: str) -> str:
    """Return the name of the native allocations for one target, which are a series of their own."""
    words = re.findall(r"[A-Za-z0-9_]+", target)
    return " ".join(["native allocations", *words])


def _plain_name(entry: Entry) -> str:
    if entry.scope is Scope.STARTUP:
        return entry.name
    if entry.scope is Scope.BUILD:
        return f"{entry.id} [build]"
    signature = entry.signature
    if signature and not signature.startswith("("):
        signature = f" {signature}"
    return f"{entry.name}{signature} [{entry.compiler}]"


def _spelt_out(text: str, unsafe: str) -> str:
    return visible(text).translate({ord(character): f"\\x{ord(character):02x}" for character in unsafe})
