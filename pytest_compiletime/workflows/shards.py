"""Joins the runs of several CI jobs, each of which ran a part of one suite, into one run."""

from __future__ import annotations

import uuid
from collections.abc import Sequence

from pytest_compiletime.gate import Purpose, can_compare
from pytest_compiletime.model.runs import Code, Outcome, Run, RunInfo, RunStatus, Selection
from pytest_compiletime.record.assemble import assemble_run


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


def join(shards: Sequence[Run], expected: int | None = None) -> Run:
    """Return the shards as one run. `expected` is how many there should be, if the user has said so."""
    shards = sorted(shards, key=_first_test_and_uuid)
    tests = []
    spans = []
    for number, shard in enumerate(shards, 1):
        # Workers and processes are numbered within each shard, and must stay apart.
        for result in shard.tests:
            tests.append(result._replace(worker=f"{number}/{result.worker}"))
        for span in shard.spans:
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
