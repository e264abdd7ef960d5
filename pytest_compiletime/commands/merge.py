"""`compiletime merge`: copies runs from other databases, and gates or saves their last runs as the shards of one."""

from __future__ import annotations

import sys
import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import click

from pytest_compiletime import gate
from pytest_compiletime.baselines import finish
from pytest_compiletime.commands import common
from pytest_compiletime.gate import Purpose, can_compare
from pytest_compiletime.model.errors import UserError
from pytest_compiletime.model.references import Reference
from pytest_compiletime.model.runs import Code, Outcome, Run, RunInfo, RunStatus, Selection
from pytest_compiletime.model.snapshots import Snapshot
from pytest_compiletime.model.verdicts import Comparison, Judged, Policy
from pytest_compiletime.model.words import plural
from pytest_compiletime.record.assemble import assemble_run
from pytest_compiletime.report import terminal
from pytest_compiletime.report.text import visible, wrapped
from pytest_compiletime.store import database, runs
from pytest_compiletime.store.merge import copy_runs


@click.command("merge")
@click.argument("sources", nargs=-1, required=True, type=common.PATH, metavar="DB...")
@click.option("--baseline", help="Gate the joined shards against this baseline.")
@click.option("--save", help="Keep the joined shards as a baseline: a name, or a *.json file.")
@click.option("--shards", type=click.IntRange(1), help="How many shards there should be.")
@common.db_option
@common.policy_options
@common.report_option
@common.verbose_option
def command(
    sources: tuple[Path, ...],
    baseline: str | None,
    save: str | None,
    shards: int | None,
    db: Path,
    policy: Policy,
    reports: tuple[Path, ...],
    verbose: int,
) -> None:
    """Copy runs from other databases, and join shards.

    The runs of each DB are copied. If their last runs are shards of one commit, those are joined as well.
    """
    request = finish.Request(
        common.baselines_of(db), policy, common.unless_empty(baseline), common.optional_reference(save), reports
    )
    copied = copy_sources(sources, request)
    click.echo(f"Copied {plural(copied.runs, 'run')} into {visible(str(db))}.")
    joined = join(copied.last_runs, request, shards)
    if joined is None:
        return

    kept = joined.kept
    if kept.number is not None:
        click.echo(f"Joined {plural(len(copied.last_runs), 'shard')} as run {kept.number}.")
    if kept.saved:
        click.echo(f"Saved the baseline {visible(str(save))}.")
        for text in terminal.what_saving_kept(kept.setup, kept.other_setups, kept.kept_tests, kept.kept_functions):
            common.echo(wrapped(text))
    if kept.saved and not joined.run.spans:
        common.echo(wrapped(terminal.EMPTY_BASELINE, colour="red", bold=True))
    if baseline or reports or joined.comparison.failed:
        common.tell(joined.run, joined.comparison, kept.origin, verbose)
    if kept.failures:
        raise kept.failures[0].error
    if kept.refusal is not None:
        raise UserError(f"refused to save the baseline {save}: {kept.refusal}")
    sys.exit(int(joined.comparison.failed))


class Copied(NamedTuple):
    """How many runs were copied, and each source's last run."""

    runs: int
    last_runs: list[Run]


class Joined(NamedTuple):
    """The run that shards were joined into, its verdict, and what has become of it."""

    run: Run
    comparison: Comparison
    kept: finish.Kept


def copy_sources(sources: Sequence[Path], request: finish.Request) -> Copied:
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
    why_not = why_not_shards(last_runs)
    if why_not is not None and asked:
        raise UserError(f"the last runs cannot be joined as shards: {why_not}; give the databases of one CI run")
    if why_not is not None or (len(last_runs) == 1 and not asked):
        return None
    run = join_shards(last_runs, expected)

    def compare(run: Run, base: Snapshot, reference: Reference) -> Judged:
        with database.reading(request.baselines.db) as db:
            earlier = [runs.load_comparison(db, runs.find(db, uuid)) for uuid in run.info.shards]
        return Judged(run, gate.compare_stored(base, run, request.policy, reference, earlier))

    plan = finish.prepare(request, run.info)  # only now, since the baseline may be one of the runs that were copied
    run, comparison = finish.judge(plan, run, compare)
    return Joined(run, comparison, finish.keep(plan, run, comparison))


# Joins the runs of several CI jobs, each of which ran a part of one suite, into one run.


def why_not_shards(runs: Sequence[Run]) -> str | None:
    """Say why these runs are not parts of one run of a suite. Return None if they are."""
    if not runs:
        return "the databases hold no run"
    first = runs[0].info
    if any(run.info.commit != first.commit for run in runs):
        return "they are of different commits"
    if not all(can_compare(Purpose.JOIN_SHARDS, run.info.environment, first.environment) for run in runs):
        return "they differ in their Python, compiler versions, settings, target or process mode"
    seen: set[str] = set()
    for run in runs:
        tests = {result.test for result in run.tests}
        if not seen.isdisjoint(tests):
            return "they ran some of the same tests"
        seen |= tests
    return None


def join_shards(shards: Sequence[Run], expected: int | None = None) -> Run:
    """Return the shards as one run. `expected` is how many there should be, if the user has said so."""
    shards = sorted(shards, key=_first_test_and_uuid)
    tests = []
    spans = []
    for number, shard in enumerate(shards, 1):
        # Workers and processes are numbered within each shard, and must stay apart.
        for result in shard.tests:
            tests.append(result._replace(worker=f"{number}/{result.worker}"))
        for span in shard.all_spans:
            spans.append(span._replace(worker=f"{number}/{span.worker}", process=span.process * len(shards) + number))
    modules = sorted({name for shard in shards for name in shard.modules})
    return assemble_run(_joined_info(shards, expected), tests, spans, modules)


def _first_test_and_uuid(run: Run) -> tuple[str, str]:
    return run.tests[0].test if run.tests else "", run.info.uuid


def _joined_info(shards: Sequence[Run], expected: int | None) -> RunInfo:
    infos = [shard.info for shard in shards]
    uuids = [info.uuid for info in infos]
    problems = list(dict.fromkeys(problem for info in infos for problem in info.problems))
    too_few = expected is not None and len(shards) < expected
    if too_few:
        problems.append(f"only {len(shards)} of {expected} shards were merged")
    complete = not too_few and all(info.complete for info in infos)
    return infos[0]._replace(
        # The same shards always give the same UUID, so that joining them again changes nothing.
        uuid=str(uuid.uuid5(uuid.NAMESPACE_OID, f"{uuids} {expected}")),
        number=None,
        started=min(info.started for info in infos),
        seconds=max(info.seconds for info in infos),
        dirty=any(info.dirty for info in infos) if infos[0].commit else None,
        selection=_joined_selection(shards),
        workers=sum(max(1, info.workers) for info in infos),
        status=RunStatus.COMPLETE if complete else RunStatus.PARTIAL,
        tests_failed=sum(info.tests_failed for info in infos),
        problems=problems,
        not_collected=_joined_not_collected(shards),
        code=_joined_code([info.code for info in infos]),
        shards=uuids,
        all_shards=expected is not None and not too_few,
    )


def _joined_code(codes: Sequence[Code]) -> Code:
    needs = sorted((need for code in codes for need in code.needed_by.items()), key=lambda need: bool(need[1]))
    return Code(
        in_file={name: is_there for code in codes for name, is_there in code.in_file.items()},
        test_files={file: digest for code in codes for file, digest in code.test_files.items()},
        withheld=sorted({test for code in codes for test in code.withheld}),
        removed=sorted({name for code in codes for name in code.removed}),
        needed_by=dict(needs),  # a test that needs a kernel comes last, and so wins over a shard that has none
    )


def _joined_not_collected(shards: Sequence[Run]) -> dict[str, Outcome]:
    """Return what no shard collected. A suite may split itself by ignoring the files of the other shards."""
    tests = [result.test for shard in shards for result in shard.tests]
    joined: dict[str, Outcome] = {}
    for shard in shards:
        for name, outcome in shard.info.not_collected.items():
            if outcome is Outcome.FAILED:
                joined[name] = outcome
            elif not any(test.startswith((f"{name}::", f"{name}/")) for test in tests):
                joined.setdefault(name, outcome)
    return dict(sorted(joined.items()))


def _joined_selection(shards: Sequence[Run]) -> Selection:
    selections = [shard.info.selection for shard in shards]
    paths = sorted({path for selection in selections for path in selection.paths})
    joined = Selection(paths, pyargs=any(selection.pyargs for selection in selections))

    # With a splitting plugin, each shard collects the same tests and deselects those of the others.
    total = sum(len(shard.tests) for shard in shards)
    same_paths = len({tuple(selection.arguments) for selection in selections}) == 1
    were_split = same_paths and any(selection.deselected for selection in selections)
    if were_split and all(len(shard.tests) + shard.info.selection.deselected <= total for shard in shards):
        return joined  # between them, they ran all that any one of them left out

    if len({(selection.filters, selection.varies) for selection in selections}) == 1:
        return joined._replace(filters=selections[0].filters, varies=selections[0].varies)
    return joined._replace(varies=True)
