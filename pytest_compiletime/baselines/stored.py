"""Loads a stored run or a baseline for the commands that show, compare or export one."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from pytest_compiletime import gate
from pytest_compiletime.baselines.lookup import Baseline, Baselines
from pytest_compiletime.gate import without_baseline
from pytest_compiletime.model import facts
from pytest_compiletime.model.references import Reference, ReferenceKind
from pytest_compiletime.model.runs import Outcome, Run, TestResult
from pytest_compiletime.model.snapshots import Entry, Member, PhaseCost, Scope, Setups, Snapshot
from pytest_compiletime.model.spans import Cost, Span
from pytest_compiletime.model.verdicts import Comparison, Judged, Policy, Verdict
from pytest_compiletime.record.assemble import run_of_spans
from pytest_compiletime.runner import sources
from pytest_compiletime.store import database, runs


def load_run(db: Path, run: str | None) -> Judged:
    """Return a stored run with its stored verdict. `run` is a number or a UUID, and None means the last one."""
    database.check_exists(db)
    with database.reading(db) as connection:
        number = runs.find(connection, run)
        loaded = runs.load(connection, number)
        comparison = runs.load_comparison(connection, number)
    return Judged(loaded, comparison or without_baseline(loaded, Policy()))


def is_run(subject: Reference | None) -> bool:
    """Say whether what a user has named is a stored run, and not a baseline. None stands for the last run."""
    return subject is None or subject.kind is ReferenceKind.RUN


def load(baselines: Baselines, subject: Reference | None, policy: Policy) -> Judged:
    """Return a stored run with its stored verdict, or a baseline as a run that was compared with nothing."""
    if subject is None or is_run(subject):
        return load_run(baselines.db, subject.text if subject else None)
    setups = baselines.load(subject).setups
    name = next(iter(setups))
    run = as_run(setups[name])
    return Judged(run, _about_setup(without_baseline(run, policy), name, setups))


def compare(baselines: Baselines, baseline: Reference, subject: Reference | None, policy: Policy) -> Judged:
    """Gate a stored run or a second baseline against a baseline. Of several setups, the gravest verdict is given."""
    # Every recorded run imports this module, and many compare nothing.
    from pytest_compiletime.baselines.choice import compare_with_nearest

    label = baseline
    if baseline.text.isdecimal():
        label = Reference.parse(f"run:{baseline}")  # a headline that says "against 7" would puzzle

    def judge(base: Baseline, new: Run | Snapshot, earlier: Sequence[Comparison] = ()) -> Comparison:
        def compare(setup: Snapshot) -> Comparison:
            if isinstance(new, Run):
                return gate.compare_stored(
                    setup, sources.set_against(new, setup, baselines.root), policy, label, earlier
                )
            return gate.compare_stored(setup, sources.snapshot_against(new, setup, baselines.root), policy, label)

        return compare_with_nearest(base, label, new, policy, compare)

    if subject is None or is_run(subject):
        run, earlier = load(baselines, subject, policy)
        return Judged(run, judge(baselines.load(baseline, run.info), run, [earlier]))
    setups = baselines.load(subject).setups
    base = baselines.load(baseline, next(iter(setups.values())).info)
    comparisons = {name: judge(base, snapshot) for name, snapshot in setups.items()}
    name = max(comparisons, key=lambda each: _gravity(comparisons[each]))
    return Judged(as_run(setups[name]), _about_setup(comparisons[name], name, setups))


def _gravity(comparison: Comparison) -> tuple[bool, bool, bool]:
    return comparison.failed, comparison.verdict is Verdict.REGRESSED, comparison.verdict is Verdict.INCONCLUSIVE


def _about_setup(comparison: Comparison, name: str, setups: Setups) -> Comparison:
    others = [each for each in setups if each != name]
    if not others:
        return comparison
    note = facts.Message(f"this is about the setup {name}; the baseline also has {'; '.join(others)}")
    return comparison._replace(notes=[note, *comparison.notes])


def as_run(baseline: Snapshot) -> Run:
    """Return as much of a run as a baseline remembers: one span for each member, laid end to end, with no passes."""
    members = []
    for entry in baseline.entries.values():
        if entry.scope is not Scope.STARTUP:
            members += [(entry, member) for member in entry.members if not member.dropped]
    span_ids = {entry.id: number for number, (entry, _) in enumerate(members, 1)}

    spans = []
    clock = 0.0
    for number, (entry, member) in enumerate(members, 1):
        spans.append(_as_span(entry, member, number, span_ids.get(member.parent or ""), clock))
        clock += member.seconds
    return run_of_spans(baseline.info, _as_results(baseline.tests, spans), spans, ())


def _as_span(entry: Entry, member: Member, span_id: int, parent_id: int | None, start: float) -> Span:
    return Span(
        id=span_id,
        parent_id=parent_id,
        compiler=entry.compiler,
        kernel_id=entry.id,
        kernel=entry.name,
        signature=entry.signature,
        file=entry.file,
        line=entry.line,
        internal=entry.internal,
        source=member.source,
        variant=member.variant,
        cache=member.cache,
        failed=member.failed,
        calls=member.calls,
        inherited=member.inherited,
        interference=member.interference,
        origin=member.origin,
        start=start,
        seconds=member.seconds,
        pace=member.pace,
        readings=0,
        costs={phase: _as_cost(cost) for phase, cost in member.phases.items()},
        pass_names="[]",
        pass_figures="[]",
        thread="baseline",
        test=member.test,
        collector=member.collector,
        stepwise=member.stepwise,
        after_clear=member.after_clear,
        target=member.target,
        outline=member.outline,
        events=member.events,
        needs=member.needs,
    )


def _as_cost(cost: PhaseCost) -> Cost:
    return Cost(
        calls=1,
        seconds=cost.seconds,
        cpu_seconds=cost.busy_seconds,
        busy_seconds=cost.busy_seconds,
        blocked_seconds=cost.blocked_seconds,
        allocations=None if cost.native else cost.work,
        input_size=cost.work if cost.native else None,
        native_allocations=cost.native_allocations,
        rough_work=cost.rough_work,
    )


def _as_results(tests: Sequence[str], spans: Sequence[Span]) -> list[TestResult]:
    by_test = defaultdict(list)
    for span in spans:
        by_test[span.test].append(span)
    results = []
    for test in tests:
        build_seconds = sum(span.seconds for span in by_test[test])
        compilations = sum(span.compiler is not None for span in by_test[test])
        results.append(TestResult(test, Outcome.PASSED, "main", 0.0, build_seconds, compilations))
    return results
