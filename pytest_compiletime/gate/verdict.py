"""Stage 5: sums the findings up in a verdict, and says what could not be compared."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from pytest_compiletime.gate import figures, notes, setups, share
from pytest_compiletime.gate.attribute.accounts import Ledger, seconds_of
from pytest_compiletime.gate.match.missing import why_missing
from pytest_compiletime.gate.match.result import Matching
from pytest_compiletime.gate.rules import spills
from pytest_compiletime.gate.rules.limits import GateLimits
from pytest_compiletime.gate.rules.tolerance import Net
from pytest_compiletime.gate.selection import would_run
from pytest_compiletime.model import facts, support
from pytest_compiletime.model.references import Reference
from pytest_compiletime.model.runs import RunStatus
from pytest_compiletime.model.snapshots import Entry, Member, Scope, Snapshot
from pytest_compiletime.model.verdicts import Cause, Comparison, FailOn, Finding, Status, Verdict

_STATUS_ORDER = list(Status)
# The share of a suite's compile time that may go ungated before its baseline is stale.
_MOST_UNGATED = 0.1
_REFRESH = "`compiletime accept` refreshes it"


def conclude(
    ledger: Ledger,
    findings: Sequence[Finding],
    doubts: Sequence[facts.Reason],
    net: Net,
    limits: GateLimits,
    reference: Reference,
) -> Comparison:
    """Return the comparison of a run with its baseline, given what the rules have found and what they could not."""
    matching = ledger.matching
    base, run = matching.base, matching.run
    policy = limits.policy
    if any(map(support.is_unsupported, run.info.problems)):
        # The figures are false, so there is nothing to say but that.
        failed = FailOn.INCONCLUSIVE in policy.fail_on or FailOn.SPILL in policy.fail_on
        unjudged = Comparison(Verdict.INCONCLUSIVE, policy, failed, reference)
        return unjudged._replace(
            baseline_run=base.info.uuid,
            baseline_commit=base.info.commit,
            compared=_kernels_compared(matching),
            kernels=_count_kernels(run),
            baseline_kernels=_count_kernels(base),
            reasons=list(_gaps_in_the_run(matching)),
            differences=setups.differences(base.info.environment, run.info.environment),
        )
    unjudged_spills = spills.why_not_judged(matching, limits)
    reasons = [*_gaps_in_the_run(matching), *_gaps_in_the_comparison(matching), *doubts, *unjudged_spills]
    all_notes = [*notes.notes(matching, policy), *spills.without_cubin(matching, limits)]
    compared = share.account_for_baseline(ledger, limits)
    if compared.gaps and compared.compared < share.NEEDED:
        reasons += [facts.TooLittleCompared(share.NEEDED), *compared.gaps]
    else:
        all_notes += compared.gaps
    new_tests = _new_tests(matching)
    why_stale = _why_stale(ledger, net, limits) if reference.writable else []

    # Several of these can hold at once. The gravest is the verdict, and any one that the user named fails the run.
    statuses = {finding.status for finding in findings}
    verdict = Verdict.PASS
    outcomes = set()
    if new_tests:
        outcomes.add(FailOn.NEW_TEST)
    if why_stale:
        outcomes.add(FailOn.STALE)
    if unjudged_spills or any(each.cause is Cause.SPILL and each.status is Status.REGRESSED for each in findings):
        outcomes.add(FailOn.SPILL)
    if reasons or Status.INCONCLUSIVE in statuses:
        verdict = Verdict.INCONCLUSIVE
        outcomes.add(FailOn.INCONCLUSIVE)
    if Status.REGRESSED in statuses:
        verdict = Verdict.REGRESSED
        outcomes.add(FailOn.REGRESSED)
    if verdict is Verdict.PASS:
        all_notes = [*notes.growth_not_gated(ledger, net, limits), *all_notes]

    return Comparison(
        verdict=verdict,
        policy=policy,
        failed=not outcomes.isdisjoint(policy.fail_on),
        baseline=reference,
        can_accept=reference.writable,
        baseline_run=base.info.uuid,
        baseline_commit=base.info.commit,
        compared=_kernels_compared(matching),
        kernels=_count_kernels(run),
        baseline_kernels=_count_kernels(base),
        builds_compared=_builds_compared(matching),
        compared_share=compared.compared,
        net_seconds=net.seconds,
        net_change=net.seconds / net.baseline_seconds if net.baseline_seconds else None,
        findings=sorted(findings, key=_gravest_first),
        reasons=reasons,
        notes=all_notes,
        stale=why_stale,
        new_tests=new_tests,
        appeared=notes.users_names(matching.appeared),
        vanished=notes.users_names(_no_longer_compiled(matching)),
        unreached=compared.unreached,
        differences=setups.differences(base.info.environment, run.info.environment),
        changes=figures.changes(ledger, net, limits),
    )


def _gaps_in_the_run(matching: Matching) -> Iterator[facts.Reason]:
    """Yield why the run does not tell the whole story."""
    base, run = matching.base, matching.run
    if not run.info.complete:
        what = "the run was cut short" if run.info.status is RunStatus.INTERRUPTED else "part of the run is missing"
        yield facts.Message(f"{what}; run all of it again")
    for problem in run.info.problems:
        yield facts.Message(problem)
    if run.info.shards and run.info.complete:
        # These ran in no shard, and no shard's selection shows that they were deleted.
        ran = {*run.tests, *(run.not_passed.keys() - run.info.code.withheld)}
        lost = [test for test in base.tests if test not in ran and not would_run(run.info, base.info, test)]
        if lost:
            yield facts.Message(
                f"a shard seems to be missing: {len(lost)} of the baseline's tests, such as {lost[0]}, are in none "
                f"of the {len(run.info.shards)} merged; "
                "if they were deleted, say how many shards there are with --shards"
            )
    if run.info.environment.simulator:
        yield facts.Message(
            "the CUDA simulator is on (NUMBA_ENABLE_CUDASIM), so no CUDA kernel was compiled; "
            "unset it, and with no GPU pass --compile-timing-dry-run"
        )


def _gaps_in_the_comparison(matching: Matching) -> Iterator[facts.Reason]:
    """Yield why a `pass` would be blind. The first reason that holds explains the later ones, so it stands alone."""
    if matching.cache_mismatches:
        loaded_here = Counter(pair.after.loaded for pair in matching.cache_mismatches)
        for loaded in (True, False):
            if loaded_here[loaded]:
                yield _cache_mismatch(loaded_here[loaded], loaded)
        return

    # A suite that has only builds is compared on those.
    has_only_builds = not _count_kernels(matching.base) and _builds_compared(matching)
    if not _kernels_compared(matching) and not has_only_builds:
        yield facts.NothingInCommon()
        return

    silent = set()
    for entry in (*matching.vanished.values(), *matching.unreached.values()):
        if entry.compiler is not None and entry.compiler not in matching.active_compilers:
            if any(why_missing(matching, entry, member) for member in entry.members):
                silent.add(entry.compiler)
    for compiler in sorted(silent):
        yield facts.Message(
            f"{compiler} compiled nothing, though it did in the baseline; have the tests use it as they did"
        )


def _cache_mismatch(kernels: int, loaded_here: bool) -> facts.Message:
    subject = "1 kernel was" if kernels == 1 else f"{kernels} kernels were"
    what = "loaded here but built" if loaded_here else "built here but loaded"
    return facts.Message(
        f"{subject} {what} in the baseline, and a cache load says nothing about a build; "
        "use --compile-timing-cache=cold for both"
    )


def _no_longer_compiled(matching: Matching) -> Iterator[Entry]:
    for entry in matching.vanished.values():
        if not any(why_missing(matching, entry, member) for member in entry.members):
            yield entry


def _new_tests(matching: Matching) -> list[str]:
    """Return the tests that the baseline lacks, and that compiled or built something."""
    paying = {member.test for entry in matching.run.entries.values() for member in entry.members}
    return [test for test in matching.run.tests if test not in matching.tests.base_tests and test in paying]


def _gravest_first(finding: Finding) -> tuple[int, bool, float]:
    # A spill adds no seconds, and would be the first to be cut from a report.
    return _STATUS_ORDER.index(finding.status), finding.cause is not Cause.SPILL, -abs(finding.added_seconds)


def _kernels_compared(matching: Matching) -> int:
    return len({pair.run_entry.id for pair in matching.pairs if pair.run_entry.scope is Scope.KERNEL})


def _builds_compared(matching: Matching) -> int:
    return sum(pair.run_entry.scope is Scope.BUILD for pair in matching.pairs)


def _count_kernels(snapshot: Snapshot) -> int:
    return sum(entry.scope is Scope.KERNEL for entry in snapshot.entries.values())


# Part of stage 5: says whether a baseline has fallen so far behind its suite that it lets regressions through.


def _why_stale(ledger: Ledger, net: Net, limits: GateLimits) -> list[facts.Note]:
    """Return why the baseline is stale. Shares are of the whole suite, so that a few tests do not speak for all."""
    matching = ledger.matching
    if not matching.run.info.succeeded:
        return []
    doubtful = [each for each in ledger.dropped if not matching.tests.shows_drop(each.member.test)]
    gain = sum(each.added_seconds for each in doubtful if not limits.leaves_out(each)) - net.seconds
    ungated = _ungated_seconds(matching, limits)
    if max(ungated, gain) <= limits.policy.min_delta:
        return []
    not_run = [entry for key, entry in matching.base.entries.items() if key not in matching.run.entries]
    unreached = _sum_seconds([entry for entry in not_run if entry.id not in matching.vanished], limits)

    found: list[facts.Note] = []
    before = net.baseline_seconds + unreached
    if before and limits.policy.is_exceeded(gain, before, limits.policy.threshold):
        what = "what is not ignored" if limits.policy.ignore else "the suite"
        why = f"{what} compiles {gain / before:.0%} faster now, and could lose that gain unnoticed"
        found.append(facts.Message(f"the baseline is stale: {why}; {_REFRESH}"))
    now = _sum_seconds(matching.run.entries.values(), limits) + unreached
    if ungated > limits.policy.min_delta and ungated >= _MOST_UNGATED * now > 0:
        why = f"it has no figures for {ungated / now:.0%} of the suite's compile time"
        found.append(facts.Message(f"the baseline is stale: {why}; {_REFRESH}"))
    return found


def _ungated_seconds(matching: Matching, limits: GateLimits) -> float:
    seconds = _sum_seconds(matching.appeared, limits)
    outdated = [(pair.run_entry, pair.after) for pair in matching.pairs if pair.outdated]
    for entry, member in (*outdated, *_closures_of_new_tests(matching)):
        if not limits.leaves_out_entry(entry, member.test):
            seconds += member.steady_seconds
    return seconds


def _closures_of_new_tests(matching: Matching) -> Iterator[tuple[Entry, Member]]:
    """Yield what new tests compile under an id that the baseline has for other code, such as that of a lambda."""
    if not matching.tests.has_new_tests:
        return
    paired = {id(pair.after) for pair in matching.pairs}
    for key, entry in matching.run.entries.items():
        if key in matching.base.entries and entry.scope is Scope.KERNEL:
            codes = {member.code for member in matching.base.entries[key].members}
            for member in entry.members:
                is_new = matching.tests.is_new(member) and member.test not in matching.tests.drawing
                if is_new and member.code not in codes and id(member) not in paired:
                    yield entry, member


def _sum_seconds(entries: Iterable[Entry], limits: GateLimits) -> float:
    seconds = 0.0
    for entry in entries:
        if entry.scope is not Scope.STARTUP and not limits.leaves_out_entry(entry, entry.members[0].test):
            seconds += seconds_of(entry)
    return seconds
