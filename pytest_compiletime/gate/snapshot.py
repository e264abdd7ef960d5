"""Stage 1: reduces a run to what does not depend on the order of its tests, its workers or its repeats."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence

from pytest_compiletime.gate.pricing import (
    is_close,
    is_roughly_close,
    total_native_allocations,
    total_rough_work,
    total_work,
)
from pytest_compiletime.model.events import EventKind
from pytest_compiletime.model.phases import IMPORT_PASS_PREFIX, STEPS, UNGATED_STARTUP_PASSES
from pytest_compiletime.model.resources import resources_of
from pytest_compiletime.model.runs import Outcome, Run
from pytest_compiletime.model.snapshots import STARTUP_ID, Entry, Member, Occurrence, PhaseCost, Scope, Snapshot
from pytest_compiletime.model.spans import Span
from pytest_compiletime.model.tunings import tunings_of

# One reading of the reference loop can be far out. The mean of this many is steady enough to correct a time by.
_ENOUGH_PACE_READINGS = 5
# Most spans have a trace of startup, and unpacking the passes of each would slow a large run for nothing.
_MIN_STARTUP_SECONDS_PER_SPAN = 0.005
# Smaller one-time costs are noise, and would only fill the baseline file.
_MIN_STARTUP_SECONDS_PER_ITEM = 0.001
# The least time that is divided by.
_NOT_ZERO = 1e-9


def take_snapshot(run: Run) -> Snapshot:
    """Return one entry for each kernel and build of a run, and one for its startup."""
    code = run.info.code
    compilations = run.compilations
    if code.needed_by:
        compilations = [span._replace(test=code.needed_by.get(span.kernel_id) or span.test) for span in compilations]
    entries = {}
    for entry in (*_kernel_entries(compilations), *_build_entries(run.builds)):
        if entry.name in code.in_file:
            entry = entry._replace(in_file=code.in_file[entry.name])
        entries[entry.id] = entry
    startup = _startup_entry(run.spans)
    if startup is not None:
        entries[startup.id] = startup
    passed = dict.fromkeys(result.test for result in run.tests if result.outcome.ran)
    not_passed = {test: Outcome.SKIPPED for test in code.withheld if test not in passed}
    not_passed.update((result.test, result.outcome) for result in run.tests if not result.outcome.ran)
    drawing = [result.test for result in run.tests if result.draws]
    stopped_early = frozenset(result.test for result in run.tests if result.stopped_early and result.outcome.ran)
    return Snapshot(
        run.info,
        entries,
        tuple(passed),
        run.modules,
        not_passed=not_passed,
        deselected=run.deselected,
        drawing=drawing,
        stopped_early=stopped_early,
        tunings=tunings_of(run.tunings),
    )


def most_in_one(groups: Iterable[Hashable]) -> int:
    """Return how often the commonest of these values occurs."""
    return max(Counter(groups).values(), default=0)


def occurrences_of(spans: Sequence[Span], by_id: Mapping[int, Span]) -> list[Occurrence]:
    """Return the whole compilations among one kernel's spans. `by_id` has the spans that may be their callers."""
    occurrences = []
    for span in spans:
        member = _member(span, _pulled_in_by(span, by_id))
        occurrences.append(Occurrence(span.process, span.worker, member, (span.id,)))
    if spans[0].stepwise:
        return join_steps(occurrences)
    return occurrences


def by_function(occurrences: Sequence[Occurrence]) -> list[list[Occurrence]]:
    """Sort the compilations of one kernel into a list for each different function among them."""
    if occurrences[0].member.stepwise:
        occurrences = without_unfinished(occurrences)
    # They are grouped by what they are, and then clustered by their work. A cluster's key is its first one's work.
    groups: dict[Hashable, dict[tuple[int, int], list[Occurrence]]] = defaultdict(dict)
    for occurrence in occurrences:
        member = occurrence.member
        clusters = groups[member.code, member.loaded, member.inherited, member.interference, member.target]
        work, rough = total_work(member), total_rough_work(member)
        native = rough or total_native_allocations(member)
        is_alike = is_roughly_close if rough else is_close
        for (cluster_work, cluster_native), cluster in clusters.items():
            if is_close(work, cluster_work) and is_alike(native, cluster_native):
                cluster.append(occurrence)
                break
        else:
            clusters[work, native] = [occurrence]
    return [cluster for clusters in groups.values() for cluster in clusters.values()]


def in_one_process(occurrences: Sequence[Occurrence]) -> list[Occurrence]:
    """Return those of the process that has most of them. Of several such, that is the one with the median time."""
    counts = Counter(each.process for each in occurrences)
    most = max(counts.values())
    chosen = _median([each for each in occurrences if counts[each.process] == most]).process
    return [each for each in occurrences if each.process == chosen]


def _kernel_entries(compilations: Sequence[Span]) -> Iterable[Entry]:
    by_id = {span.id: span for span in compilations}
    by_kernel: dict[str, list[Span]] = defaultdict(list)
    for span in compilations:
        if span.counted:
            by_kernel[span.kernel_id].append(span)

    for kernel_id, spans in by_kernel.items():
        first = spans[0]
        occurrences = occurrences_of(spans, by_id)
        compiling_processes = [each.process for each in occurrences if not each.member.loaded]
        yield Entry(
            scope=Scope.KERNEL,
            id=kernel_id,
            compiler=first.compiler,
            name=first.kernel,
            members=_distinct_members(occurrences),
            signature=first.signature,
            file=first.file,
            line=first.line,
            internal=first.internal,
            times_compiled=len(compiling_processes),
            most_in_process=most_in_one(compiling_processes),
            occurrences=occurrences,
            former_id=_former_id(first) if first.notes else "",
        )


def _former_id(span: Span) -> str:
    from pytest_compiletime.model import notes  # most runs take none

    return next((each.kernel_id for each in notes.from_text(span.notes) if isinstance(each, notes.FormerId)), "")


def _member(span: Span, parent: str | None = None) -> Member:
    left_out = span.phases_left_out
    phases = {}
    for phase, cost in span.costs.items():
        if phase not in left_out:
            native = cost.input_size is not None
            work = cost.input_size if native else cost.allocations
            times = cost.seconds, cost.busy_seconds, cost.blocked_seconds
            phases[phase] = PhaseCost(*times, work, native, cost.native_allocations, cost.rough_work)
    return Member(
        phases=phases,
        pace=span.pace,
        source=span.source,
        variant=span.variant,
        failed=span.failed,
        cache=span.cache,
        test=span.test,
        parent=parent,
        calls=span.calls,
        inherited=span.inherited,
        interference=span.interference,
        origin=span.origin,
        collector=span.collector,
        pace_reliable=span.readings >= _ENOUGH_PACE_READINGS,
        stepwise=span.stepwise,
        after_clear=span.after_clear,
        target=span.target,
        outline=span.outline,
        events=span.events,
        resources=resources_of(span),
        needs=span.needs,
        cached_phases=span.cached_phases,
    )


def _pulled_in_by(span: Span, by_id: Mapping[int, Span]) -> str | None:
    """Return the id of the nearest user's kernel around a compilation, or failing that of the outermost helper."""
    kernel_id = None
    while span.parent_id is not None and span.parent_id in by_id:
        span = by_id[span.parent_id]
        kernel_id = span.kernel_id
        if not span.internal:
            break
    return kernel_id


def _distinct_members(occurrences: Sequence[Occurrence]) -> list[Member]:
    """Reduce the compilations of one kernel to one member for each different function among them."""
    if len(occurrences) == 1:
        return [occurrences[0].member]
    return [_typical(cluster) for cluster in by_function(occurrences)]


def _typical(cluster: Sequence[Occurrence]) -> Member:
    """Return the first of several measurements of one function, with the figures of the median one."""
    median = _median(cluster).member
    # Of the recompilations for one place, only one is kept. That is enough to show that there was one.
    events = {}
    for occurrence in reversed(cluster):
        for event in occurrence.member.events:
            reason = event.reason if event.kind is EventKind.GRAPH_BREAK else ""  # one line can have two
            events[event.kind, event.file, event.line, reason] = event
    # An option such as a limit on registers can change these and not the work. The order of the tests must not choose.
    known = [each.member.resources for each in cluster if each.member.resources]
    resources = max(known, key=lambda each: (each.spill_bytes, each), default=None)
    first = cluster[0].member._replace(events=tuple(events.values()), resources=resources)
    # One function can be compiled with a cache and without. It then counts as without, whichever came first.
    cached = [phase for phase in first.cached_phases if all(phase in each.member.cached_phases for each in cluster)]
    first = first._replace(cached_phases=tuple(cached))
    return first._replace(phases=median.phases, pace=median.pace, pace_reliable=median.pace_reliable)


def _median(occurrences: Sequence[Occurrence]) -> Occurrence:
    measured = [each for each in occurrences if _has_all_sizes(each.member)] or occurrences
    if measured[0].member.is_rough:  # cold caches and busy threads only ever add work
        return min(measured, key=lambda each: total_rough_work(each.member))
    by_time = sorted(measured, key=lambda each: each.member.steady_seconds / each.member.pace)
    return by_time[(len(by_time) - 1) // 2]


def _has_all_sizes(member: Member) -> bool:
    return all(cost.work for cost in member.phases.values() if cost.native)


def _build_entries(builds: Sequence[Span]) -> Iterable[Entry]:
    by_build: dict[str, list[Span]] = defaultdict(list)
    for span in builds:
        if span.counted:
            by_build[span.build_id].append(span)

    for build_id, spans in by_build.items():
        first = spans[0]
        # Every worker collects the tests, so a build outside them comes once for each worker.
        members = [_member(span) for span in spans if span.worker == first.worker]
        total = members[0]
        if len(members) > 1:
            total = total._replace(phases=add_phases(members))
        yield Entry(Scope.BUILD, build_id, None, first.kernel, [total], file=first.file, line=first.line)


def _startup_entry(spans: Sequence[Span]) -> Entry | None:
    """Return each one-time cost once, by name, as if one process had paid for all that any process did."""
    paying = []
    for span in spans:
        if "startup" in span.costs and span.costs["startup"].seconds >= _MIN_STARTUP_SECONDS_PER_SPAN:
            paying.append(span)

    items: dict[str, PhaseCost] = {}
    for span in paying:
        for name, cost in _startup_items(span):
            to_beat = items[name].busy_seconds if name in items else _MIN_STARTUP_SECONDS_PER_ITEM
            if cost.steady_seconds >= to_beat:
                items[name] = cost
    if not items:
        return None
    slowest = max(paying, key=lambda span: span.costs["startup"].seconds)
    member = Member(items, slowest.pace, test=slowest.test, interference=slowest.interference)
    return Entry(Scope.STARTUP, STARTUP_ID, None, STARTUP_ID, [member])


def _startup_items(span: Span) -> Iterable[tuple[str, PhaseCost]]:
    total = span.costs["startup"]
    off_cpu = max(total.seconds - total.cpu_seconds, total.blocked_seconds, _NOT_ZERO)
    for each in span.passes:
        if each.phase != "startup" or each.name in UNGATED_STARTUP_PASSES:
            continue
        # Blocked time is recorded only for the whole phase. Each pass gets its share of the time off the CPU.
        blocked = total.blocked_seconds * max(0.0, each.seconds - each.cpu_seconds) / off_cpu
        if each.name.startswith(IMPORT_PASS_PREFIX):
            yield each.name, PhaseCost(each.seconds, each.cpu_seconds, blocked, each.allocations, native=False)
        else:
            # What a registry holds at its first use follows the order of the tests, so this has no steady work.
            cost = PhaseCost(each.seconds, each.cpu_seconds, blocked, work=None, native=False)
            yield f"{span.compiler}: {each.name}", cost


# Part of stage 1: joins the steps of one compilation.
#
# Some compilers cache each step separately, so one test may pay for tracing a kernel and another for the rest.


def join_steps(occurrences: Sequence[Occurrence]) -> list[Occurrence]:
    """Return one occurrence for each whole build. In one process, the second tracing goes with the second lowering."""
    builds: dict[Hashable, list[Occurrence]] = defaultdict(list)
    times_taken: Counter[Hashable] = Counter()
    for occurrence in occurrences:
        function = occurrence.process, occurrence.member.code
        # A record with no step at all, such as a cache load, is counted under None.
        keys = [(function, step) for step in _steps(occurrence.member) or [None]]
        build_number = max(times_taken[key] for key in keys)
        for key in keys:
            times_taken[key] = build_number + 1
        builds[function, build_number, occurrence.member.loaded].append(occurrence)
    return [_join(parts) for parts in builds.values()]


def without_unfinished(occurrences: Sequence[Occurrence]) -> list[Occurrence]:
    """Drop each that took fewer steps than another with the same code, as on a worker that only traced the kernel."""
    steps_taken: dict[Hashable, set[frozenset[str]]] = defaultdict(set)
    for occurrence in occurrences:
        member = occurrence.member
        steps_taken[member.code, member.loaded].add(_steps(member))
    kept = []
    for occurrence in occurrences:
        member = occurrence.member
        own = _steps(member)
        if not any(own < other for other in steps_taken[member.code, member.loaded]):
            kept.append(occurrence)
    return kept


def add_phases(members: Sequence[Member]) -> dict[str, PhaseCost]:
    """Add up the costs of several members, phase by phase."""
    by_phase: dict[str, list[PhaseCost]] = defaultdict(list)
    for member in members:
        for phase, cost in member.phases.items():
            by_phase[phase].append(cost)
    return {phase: _add_costs(costs) for phase, costs in by_phase.items()}


def _add_costs(costs: Sequence[PhaseCost]) -> PhaseCost:
    return PhaseCost(
        seconds=sum(cost.seconds for cost in costs),
        busy_seconds=sum(cost.busy_seconds for cost in costs),
        blocked_seconds=sum(cost.blocked_seconds for cost in costs),
        work=_sum_if_all_known([cost.work for cost in costs]),
        native=costs[0].native,
        native_allocations=_sum_if_all_known([cost.native_allocations for cost in costs]),
        rough_work=_sum_if_all_known([cost.rough_work for cost in costs]),
    )


def _sum_if_all_known(counts: Sequence[int | None]) -> int | None:
    known = [count for count in counts if count is not None]
    if len(known) < len(counts):
        return None
    return sum(known)


def _steps(member: Member) -> frozenset[str]:
    return frozenset(member.phases).intersection(STEPS)


def _join(parts: Sequence[Occurrence]) -> Occurrence:
    """Add up the steps of one build. The result belongs to the test that took the last step."""
    last = parts[-1]
    if len(parts) == 1:
        return last
    members = [part.member for part in parts]
    slowest = max(members, key=lambda member: member.steady_seconds)
    whole = last.member._replace(
        phases=add_phases(members),
        pace=slowest.pace,
        pace_reliable=slowest.pace_reliable,
        calls=sorted({name for member in members for name in member.calls}),
        after_clear=any(member.after_clear for member in members),
        needs=members[0].needs,  # the first step finds them
        target=max(member.target for member in members),  # the steps before code generation have none
        resources=next((member.resources for member in members if member.resources), None),
    )
    return last._replace(member=whole, span_ids=[span_id for part in parts for span_id in part.span_ids])
