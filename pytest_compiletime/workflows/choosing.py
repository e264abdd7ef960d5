"""Gates a run against the right setup of a baseline, and says in the verdict which one that was."""

from __future__ import annotations

from collections.abc import Callable

from pytest_compiletime.gate import nearest
from pytest_compiletime.model import facts
from pytest_compiletime.model.references import Reference
from pytest_compiletime.model.runs import Run
from pytest_compiletime.model.snapshots import Snapshot
from pytest_compiletime.model.verdicts import Comparison
from pytest_compiletime.store import setup_names
from pytest_compiletime.workflows.baselines import Baseline


def compare_with_nearest(
    baseline: Baseline, reference: Reference, run: Run | Snapshot, compare: Callable[[Snapshot], Comparison]
) -> Comparison:
    """Return what `compare` says of the run's own setup, or else of the nearest."""
    choice = nearest.choose(baseline.setups, run)
    comparison = compare(choice.snapshot)
    notes = list(baseline.notes)
    if not choice.is_own:
        own = setup_names.name_of(run, baseline.setups)
        notes.append(facts.OtherSetup(own, choice.name, reference.text if reference.writable else None))
    return comparison._replace(notes=[*notes, *comparison.notes])
