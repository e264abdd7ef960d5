"""Chooses the regression that `bisect` follows, and measures it in each run."""

from __future__ import annotations

import difflib
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

from pytest_compiletime import gate
from pytest_compiletime.gate import (
    Ledger,
    Matching,
    PairedAccount,
    charge,
    find_moves,
    limits_for,
    moved_past_limit,
    pair_up,
    take_snapshot,
    with_moves,
)
from pytest_compiletime.model.errors import UserError
from pytest_compiletime.model.facts import Gap, GapCause, NothingInCommon, TooLittleCompared
from pytest_compiletime.model.references import Reference, ReferenceKind, kernel_named
from pytest_compiletime.model.runs import Outcome, Run
from pytest_compiletime.model.snapshots import Scope, Snapshot
from pytest_compiletime.model.verdicts import TOTAL_NAMES, Basis, Cause, Comparison, Finding, Policy, Status
from pytest_compiletime.model.words import first_few
from pytest_compiletime.report.facts import sentences
from pytest_compiletime.runner import commits
from pytest_compiletime.runner.commits import Commit, Obstacle, Skip

GOOD_END = Reference(ReferenceKind.BRANCH, "the good end")
TOTAL_SCOPES = (Scope.SUITE, Scope.PHASE)
_NAMES_SHOWN = 5
# A regression has a part for each of its signatures that the good end has. These are the other parts.
_ADDED = "compilations that the good end lacks"
_TOTAL = "the sum over many kernels"
# A new compilation has no work to be compared with, so it is priced by its time, which can be out by this factor.
_SURELY_SLOWER = 2


class Growth(NamedTuple):
    """How much what is being bisected has grown at a commit, since the good end."""

    added_seconds: float
    is_bad: bool


class Aim(NamedTuple):
    """The regression between the two ends that a bisection follows."""

    findings: Sequence[Finding]  # one for each signature, the largest first
    asked_for: str | None  # the full name of the user's KERNEL
    others: Sequence[str]  # the names of what else has regressed
    tests: Sequence[str] | None  # those that reach it; None if it takes all


class NoRegression(NamedTuple):
    """The two ends do not differ in a way that one run a commit could find."""

    good: Commit
    bad: Commit
    kernel: str | None
    comparison: Comparison
    slower: Sequence[Finding]  # by time alone
    others: Sequence[str]  # the names of what has regressed, if `kernel` has not
    is_new: bool  # only tests that did not pass at the good end reach `kernel`
    failed_tests: Sequence[str]  # at either end


class Undecided(NamedTuple):
    """The first bad commit is one of several, of which all but the last were skipped."""

    candidates: Sequence[Commit]


class Found(NamedTuple):
    """The first bad commit."""

    commit: Commit
    name: str  # of what has regressed
    before_seconds: float  # added since the good end, by the last good commit
    after_seconds: float  # the same, by this commit
    end_seconds: float  # the same, by the bad end
    is_creep: bool  # its own step is within the limits
    grew_later: bool  # what came after it exceeds the limits too
    merged_by: Commit | None = None  # the merge that brought it in
    candidates: Sequence[Commit] = ()  # for a merge, those of its branch among which skips left no way to choose


# Compares the two ends of a bisection, and chooses the regression to follow.


def full_name(run: Run, name: str) -> str:
    """Return the name of the kernel or build that a user means. Its id or a unique end of its name will do."""
    if name in TOTAL_NAMES.values():
        return name
    spans = [(span.kernel_id, span.kernel, span.signature) for span in run.spans]
    spans += [(module, module, "") for module in {span.origin for span in run.spans} if module]
    found = kernel_named(name, spans, "at the bad commit")
    if found is None:
        known = {span.kernel for span in run.spans if not span.internal}
        closest = difflib.get_close_matches(name, known, n=_NAMES_SHOWN, cutoff=0)
        raise UserError(
            f"{name!r} names no kernel that the tests compile at the bad commit; leave it out, or give the name that "
            f"it has there (the closest: {first_few(closest, _NAMES_SHOWN) or 'they compile nothing'})"
        )
    return found


class Ends:
    """The runs of the good and the bad end, and what has regressed between them by work or by count."""

    def __init__(self, good_run: Run, bad_run: Run, policy: Policy) -> None:
        self.good_run, self.bad_run = good_run, bad_run
        self.good, self.bad = take_snapshot(good_run), take_snapshot(bad_run)
        self.policy = policy
        self.moves = find_moves(self.good, self.bad)  # the bad end's id of each test that has another one there
        comparison = gate.compare(self.good, bad_run, policy, GOOD_END, evidence=gate.Paired())
        # A budget is exceeded whatever the good end costs, so it is no difference between the ends.
        self.regressions = [each for each in comparison.with_status(Status.REGRESSED) if each.cause is not Cause.BUDGET]

    def names(self) -> list[str]:
        """Return the names of all that has regressed, by the sum over its signatures, the largest first."""
        added: dict[str, float] = defaultdict(float)
        for finding in self.regressions:
            added[finding.name] += finding.added_seconds
        # A slower import mostly comes with the findings of its kernels, which are more exact.
        modules = {finding.name for finding in self.regressions if finding.scope is Scope.MODULE}
        return sorted(added, key=lambda name: (name in modules, -added[name]))

    def findings_for(self, kernel: str | None) -> list[Finding]:
        """Return the findings to follow, which share one name. With no kernel, take what has regressed most."""
        names = self.names()
        if kernel in names:
            names = [kernel]
        elif kernel is not None:
            # A new callee is charged to its caller, and a caller's growth to the callee that was edited.
            names = [each.name for each in self.regressions if self._covers(each, kernel)]
        if not names:
            return []
        named = [finding for finding in self.regressions if finding.name == names[0]]
        return [finding for finding in named if not finding.cause.is_wait] or named

    def no_regression(self, good: Commit, bad: Commit, kernel: str | None) -> NoRegression:
        """Return what can be said where there is nothing to follow."""
        comparison = gate.compare(self.good, self.bad_run, self.policy, GOOD_END)
        slower = []
        for finding in comparison.findings:
            by_time = finding.basis is Basis.TIME and finding.status in (Status.INCONCLUSIVE, Status.NOTICE)
            if by_time and (kernel in (None, finding.name) or self._covers(finding, kernel)):
                slower.append(finding)
        failed = dict.fromkeys([*commits.failed_tests(self.good_run), *commits.failed_tests(self.bad_run)])
        is_new = kernel in comparison.appeared
        return NoRegression(good, bad, kernel, comparison, slower, self.names(), is_new, list(failed))

    def _covers(self, finding: Finding, kernel: str | None) -> bool:
        return kernel in self._names_of(finding.entries)

    def _names_of(self, ids: Sequence[str]) -> set[str]:
        return {self.bad.entries[key].name for key in ids if key in self.bad.entries}


# Measures one regression in the run of any commit, with the gate's own matching and pricing.
#
# Each run is compared with the good end's. A commit is bad if a part of the regression exceeds the limits there.


class Part(NamedTuple):
    """What a part of the regression has added since the good end, and what that is relative to."""

    added_seconds: float = 0.0
    baseline_seconds: float = 0.0


Parts = Mapping[Hashable, Part]


class Target:
    """The regression that is followed. `findings` are the gate's for it between the two ends, and share one name."""

    def __init__(self, ends: Ends, findings: Sequence[Finding]) -> None:
        self._ends = ends
        self._findings = findings
        self._finding = findings[0]
        threshold = self._finding.limit or ends.policy.threshold  # a marker may have set it
        self._limits = Policy(threshold, ends.policy.min_delta)

        ledger = self._ledger(ends.bad)
        own = [account for account in ledger.paired if account.entry.name == self._finding.name]
        self._old_names = {account.pair.base_entry.name for account in own}
        self._in_total = self._keys_in_the_total(ledger)
        parts = self._parts(ledger)
        if not self.exceeds({}, parts):
            # The gate also fails what exceeds the minimum only together with others, such as many small new kernels.
            self._limits = Policy(threshold=0.0, min_delta=max(part.added_seconds for part in parts.values()) / 2)
        self.at_bad_end = {key: part for key, part in parts.items() if self.exceeds({}, {key: part})}
        self._meters = self._meters_in(ledger)
        self._needed_tests = self._tests_that_reach_it()

    @property
    def tests(self) -> list[str] | None:
        """The tests to run at each commit, by their names at either end. None stands for all of them."""
        # What a build or the startup costs depends on what ran before it, and so does a cleared cache.
        if self._finding.scope is not Scope.KERNEL:
            return None
        if self._finding.cause in (Cause.CACHE_LOST, Cause.AUTOTUNE):  # judged by sums over functions or tests
            return None
        if any(gate.possible_effect(finding, self._ends.bad) for finding in self._findings):
            return None
        names = set(self._needed_tests)
        for old, new in self._ends.moves.items():
            if old in names:
                names.add(new)
        if names >= set(self._ends.bad.tests):
            return None
        in_order = dict.fromkeys([*self._ends.bad.tests, *self._ends.good.tests])
        return [test for test in in_order if test in names]

    def measure(self, run: Run, tests: Sequence[str] | None) -> Parts | Skip:
        """Return the regression's parts in a run, or why the run cannot tell. `tests` are all that it was to run."""
        snapshot = take_snapshot(run)
        if tests is not None:
            # Otherwise the gate would take the other tests for deleted, and their kernels for renamed.
            others = {*self._ends.good.tests, *self._ends.bad.tests}.difference(tests)
            snapshot = snapshot._replace(deselected=sorted(others))
        skip = self._why_not_reached(snapshot, narrowed=tests is not None)
        if skip is not None:
            return skip

        ledger = self._ledger(snapshot)
        parts = {key: part for key, part in self._parts(ledger).items() if key in self.at_bad_end}
        if self.exceeds({}, parts):
            return parts
        return self._why_not_good(ledger, parts) or parts

    def growth(self, parts: Parts) -> Growth:
        """Sum up the parts of one commit."""
        return Growth(sum(part.added_seconds for part in parts.values()), self.exceeds({}, parts))

    def exceeds(self, before: Parts, after: Parts) -> bool:
        """Say whether any part has grown past both limits from one commit to another. The good end has no parts."""
        for key, part in after.items():
            earlier = before.get(key, Part()).added_seconds
            step = part.added_seconds - earlier
            if self._limits.is_exceeded(step, part.baseline_seconds + earlier):
                return True
        return False

    def grew_after(self, parts: Parts) -> bool:
        """Say whether the regression has surely grown past the limits once more, from a commit to the bad end."""
        if _ADDED in parts:
            parts = {**parts, _ADDED: Part(parts[_ADDED].added_seconds * _SURELY_SLOWER)}
        return self.exceeds(parts, self.at_bad_end)

    def _ledger(self, snapshot: Snapshot) -> Ledger:
        return charge(_match(self._ends.good, snapshot), self._ends.policy.ignore)

    def _parts(self, ledger: Ledger) -> Parts:
        if self._finding.scope in TOTAL_SCOPES:
            return {_TOTAL: self._total(ledger)}
        if self._finding.cause.is_wait:
            return self._wait(ledger)
        parts: dict[Hashable, Part] = {}

        def add(key: Hashable, added_seconds: float, baseline_seconds: float) -> None:
            so_far = parts.get(key, Part())
            parts[key] = Part(so_far.added_seconds + added_seconds, so_far.baseline_seconds + baseline_seconds)

        names = self._names_in(ledger)
        is_new_function = not self._old_names
        for paired in ledger.paired:
            if paired.pair.base_entry.name in self._old_names:
                add(_key(paired), paired.added_seconds, paired.baseline_seconds)
            elif is_new_function and paired.entry.name in names:  # here it stands in for one that it has replaced
                add(_ADDED, paired.added_seconds, paired.baseline_seconds)
        for new in ledger.new:
            if new.entry.name in names:
                # The gate judges a new kernel with the others of its test. Their commits are not to be blamed for it.
                add(_ADDED, new.added_seconds, new.baseline_seconds if new.pool is None else 0.0)
        if is_new_function and _ADDED not in parts:  # a caller may have been charged with it
            for extra in ledger.matching.extras:
                if extra.entry.name in names:
                    add(_ADDED, extra.member.steady_seconds, 0.0)
        return parts

    def _wait(self, ledger: Ledger) -> Parts:
        """Return what the gate itself finds of the same wait, which has no account."""
        comparison = gate.compare(self._ends.good, ledger.matching.run, self._ends.policy, GOOD_END, gate.Paired())
        names = self._names_in(ledger)
        same = [each for each in comparison.findings if each.cause is self._finding.cause and each.name in names]
        return {_ADDED: Part(sum(each.added_seconds for each in same))}

    def _names_in(self, ledger: Ledger) -> set[str]:
        """Return what the function is called in a run. It is followed through renames from both ends."""
        names = {self._finding.name}
        for pair in ledger.matching.pairs:
            if pair.base_entry.name in self._old_names:
                names.add(pair.run_entry.name)
        for pair in _match(self._ends.bad, ledger.matching.run).pairs:
            if pair.base_entry.name == self._finding.name:
                names.add(pair.run_entry.name)
        return names

    def _keys_in_the_total(self, ledger: Ledger) -> set[Hashable]:
        """Return what the gate's total sums up at the bad end. That leaves out what has a finding of its own."""
        limits = limits_for(self._ends.policy, self._ends.bad_run.tests, sides=(self._ends.good, self._ends.bad))
        scopes = {each.entry.scope for each in ledger.paired if each.entry.name == self._finding.grew_most}
        keys = set()
        for account in ledger.paired:
            if account.entry.scope in scopes and limits.counts_in_totals(account):
                if not moved_past_limit(account, limits):
                    keys.add(_key(account))
        return keys

    def _total(self, ledger: Ledger) -> Part:
        finding = self._finding
        added_seconds = 0.0
        for account in self._accounts_in(ledger):
            if finding.scope is Scope.PHASE:
                added_seconds += account.by_phase.get(finding.name, 0.0)
            else:
                added_seconds += account.added_seconds
        return Part(added_seconds, finding.added_seconds / finding.change if finding.change else 0.0)

    def _accounts_in(self, ledger: Ledger) -> list[PairedAccount]:
        """Return the accounts of the regression that the good end has too."""
        if self._finding.scope not in TOTAL_SCOPES:
            return [account for account in ledger.paired if _key(account) in self.at_bad_end]
        return [account for account in ledger.paired if _key(account) in self._in_total]

    def _meters_in(self, ledger: Ledger) -> dict[Hashable, set[str]]:
        """Return which kinds of work can be compared for each of the regression's accounts."""
        meters = {}
        for account in self._accounts_in(ledger):
            usable = ledger.matching.usable(account.pair)._asdict()
            meters[_key(account)] = {kind for kind in ("sizes", "allocations", "native_allocations") if usable[kind]}
        return meters

    def _tests_that_reach_it(self) -> set[str]:
        """Return the good end's tests that compile it at either end. What compiles at import needs none."""
        good, bad = self._ends.good, self._ends.bad
        old_ids = {new: old for old, new in self._ends.moves.items()}
        ids = {key for finding in self._findings for key in finding.entries}
        tests = set()
        for side in (good, bad):
            for key in ids.intersection(side.entries):
                entry = side.entries[key]
                for member in (*entry.members, *(each.member for each in entry.occurrences)):
                    tests.add(old_ids.get(member.test or "", member.test))
        return {test for test in good.tests if test in tests and test not in bad.not_passed}

    def _why_not_reached(self, snapshot: Snapshot, narrowed: bool) -> Skip | None:
        """Return which of the tests that reach the regression has not passed in a run, if any."""
        moves = find_moves(self._ends.good, snapshot)
        # In a run of all tests, any other can stand in for a missing one. But the gate lets a new test add kernels.
        must_exist = narrowed or _ADDED in self.at_bad_end
        for old in sorted(self._needed_tests):
            test = moves.get(old, old)
            outcome = snapshot.not_passed.get(test)
            if outcome is Outcome.SKIPPED:
                return Skip(Obstacle.TEST_SKIPPED, test)
            if outcome is not None:
                return Skip(Obstacle.TEST_FAILED, test)
            is_at_both_ends = self._ends.moves.get(old, old) in self._ends.bad.tests
            if must_exist and is_at_both_ends and test not in snapshot.tests:
                return Skip(Obstacle.TEST_MISSING, test)
        return None

    def _why_not_good(self, ledger: Ledger, parts: Parts) -> Skip | None:
        """Return why a run that does not show the regression might have it all the same."""
        snapshot = ledger.matching.run
        comparison = gate.compare(self._ends.good, snapshot, self._ends.policy, GOOD_END, evidence=gate.Stored())
        reasons = list(comparison.reasons)
        if not self._old_names:
            # The tests may well compile nothing at all before the commit that adds this kernel.
            reasons = [reason for reason in reasons if not isinstance(reason, NothingInCommon)]
        if not self._old_names.isdisjoint(comparison.unreached):
            return Skip(Obstacle.NOT_COMPILED, self._finding.name)
        # What has become of other functions says nothing about this one.
        gaps = [reason for reason in reasons if isinstance(reason, Gap)]
        if gaps and all(gap.cause is GapCause.NOT_REACHED for gap in gaps):
            reasons = [reason for reason in reasons if not isinstance(reason, Gap | TooLittleCompared)]
        if reasons:
            return Skip(Obstacle.INCONCLUSIVE, "; ".join(sentences(reasons)))
        if snapshot.info.environment.disabled != self._ends.bad.info.environment.disabled:
            return Skip(Obstacle.NOT_COMPILED, self._finding.name)
        for path, outcome in snapshot.info.not_collected.items():
            if self._ends.bad.info.not_collected.get(path) is not outcome and path in self._importers():
                return Skip(Obstacle.NOT_COLLECTED, path)

        for key in self.at_bad_end:
            if key != _ADDED and key not in parts:
                return Skip(Obstacle.NOT_COMPILED, self._finding.name)
        for key, meters in self._meters_in(ledger).items():
            if not meters >= self._meters.get(key, set()):
                return Skip(Obstacle.INCONCLUSIVE)
        return None

    def _importers(self) -> set[str | None]:
        """Return the test files whose import compiles the regression at the bad end."""
        entries = self._ends.bad.entries
        ids = {key for finding in self._findings for key in finding.entries if key in entries}
        return {member.collector for key in ids for member in entries[key].members}


def _match(base: Snapshot, run: Snapshot) -> Matching:
    return pair_up(with_moves(base, find_moves(base, run)), run)


def _key(account: PairedAccount) -> Hashable:
    """Return what an account is at the good end, which is the same whatever it is called at a later commit."""
    entry, member = account.pair.base_entry, account.pair.before
    if entry.scope is Scope.BUILD:
        # Many tests can have a build of one name, and its id changes when its test moves. Its time stays.
        return entry.name, member.seconds
    return entry.name, entry.signature, member.code
