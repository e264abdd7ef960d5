"""`compiletime merge`: copies runs from other databases, and gates or saves their last runs as the shards of one."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from pytest_compiletime import gate
from pytest_compiletime.model.errors import UserError
from pytest_compiletime.model.references import Reference
from pytest_compiletime.model.runs import Run
from pytest_compiletime.model.snapshots import Snapshot
from pytest_compiletime.model.verdicts import Comparison
from pytest_compiletime.store import database, runs
from pytest_compiletime.store.merge import copy_runs
from pytest_compiletime.workflows import finish, shards
from pytest_compiletime.workflows.stored import Judged


class Copied(NamedTuple):
    """How many runs were copied, and each source's last run."""

    runs: int
    last_runs: list[Run]


class Joined(NamedTuple):
    """The run that shards were joined into, its verdict, and what has become of it."""

    run: Run
    comparison: Comparison
    kept: finish.Kept


def copy(sources: Sequence[Path], request: finish.Request) -> Copied:
    """Copy all runs that the request's database lacks. Everything is checked before anything is copied."""
    if request.baseline is not None and request.save is not None:
        raise UserError("give --baseline or --save, not both; `compiletime accept` moves a baseline that you gate on")
    finish.check(request)
    last_runs: dict[str, Run] = {}  # by UUID, since a source may be given twice
    for source in sources:
        if not source.exists():
            raise UserError(f"there is no database {source}; check the path")
        with database.reading(source) as db:
            last = next((info for info in runs.infos(db) if not info.shards), None)
            if last is not None:
                last_runs[last.uuid] = runs.load(db, last.number or 0)
    return Copied(copy_runs(sources, request.baselines.db), list(last_runs.values()))


def join(last_runs: Sequence[Run], request: finish.Request, expected: int | None) -> Joined | None:
    """Join shards and finish the result like any run. Return None if there is no call to join them."""
    asked = bool(request.baseline or request.save or request.reports or expected)
    why_not = shards.why_not_shards(last_runs)
    if why_not is not None and asked:
        raise UserError(f"the last runs cannot be joined as shards: {why_not}; give the databases of one CI run")
    if why_not is not None or (len(last_runs) == 1 and not asked):
        return None
    run = shards.join(last_runs, expected)

    def compare(run: Run, base: Snapshot, reference: Reference) -> Judged:
        with database.reading(request.baselines.db) as db:
            earlier = [runs.load_comparison(db, runs.find(db, uuid)) for uuid in run.info.shards]
        return Judged(run, gate.compare_stored(base, run, request.policy, reference, earlier))

    plan = finish.prepare(request, run.info)  # only now, since the baseline may be one of the runs that were copied
    run, comparison = finish.judge(plan, run, compare)
    return Joined(run, comparison, finish.keep(plan, run, comparison))
