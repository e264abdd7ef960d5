"""Decides what `accept` takes of one run, and leaves the reason with each part of that."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from pytest_compiletime import gate
from pytest_compiletime.baselines import save
from pytest_compiletime.baselines.entries import with_entries, with_new_tests, without_entries
from pytest_compiletime.gate import (
    Fate,
    TestOverlap,
    charge,
    find_moves,
    pair_up,
    reachable,
    take_snapshot,
    users_names,
    with_moves,
)
from pytest_compiletime.model.errors import UserError
from pytest_compiletime.model.references import Reference, kernel_named
from pytest_compiletime.model.runs import Run
from pytest_compiletime.model.snapshots import Acceptance, Entry, Scope, Snapshot
from pytest_compiletime.model.verdicts import Basis, Cause, Comparison, Finding, Status
from pytest_compiletime.report import causes

# Taking one change can bring another over its limit. In practice the second round finds nothing.
_MAX_ROUNDS = 5
_ANY_BASELINE = Reference.parse("baseline")
# A gain that is no finding is worth a line in the file if it is this share of its kernel's time.
_LEAST_GAIN = 0.02


class Taken(NamedTuple):
    """What one run changes in one setup of a baseline."""

    findings: Sequence[Finding] = ()
    further: Sequence[str] = ()  # the kernels and builds whose figures it takes, though no finding names them
    new_tests: Sequence[str] = ()
    of_new_tests: Sequence[str] = ()  # the kernels and builds that those bring
    outdated: Sequence[str] = ()  # what the run did not reach of the functions that grew
    is_new_setup: bool = False
    dropped: Sequence[str] = ()  # the functions and builds that it did not reach, and that the user has named
    still_unreached: Sequence[str] = ()  # those that the user has not
    left: Sequence[Finding] = ()  # those that it does not take
    unseen: Sequence[str] = ()  # what differs from the run only because the baseline has changed since

    @property
    def changes_something(self) -> bool:
        """Whether the baseline is any different for it."""
        taken = (self.findings, self.further, self.new_tests, self.of_new_tests, self.dropped)
        return any(taken) or self.is_new_setup


class Amendment(NamedTuple):
    """The new figures of a setup, and what has changed in them."""

    snapshot: Snapshot
    taken: Taken


class Amending:
    """One run, and the setup of a baseline to take it into.

    `verdict` is the run's stored one, and `gated_here` says whether that was against this baseline, as it was then.
    """

    def __init__(self, base: Snapshot, run: Run, verdict: Comparison, gated_here: bool) -> None:
        self._run = run
        self._snapshot = take_snapshot(run)
        self._policy = verdict.policy
        self._moves = find_moves(base, self._snapshot)
        self._base = with_moves(base, self._moves)
        self._tests = TestOverlap(self._base, self._snapshot)
        # The baseline may have changed since, so the run is gated again. What took fresh runs is only in its verdict.
        of_this_base = verdict.findings if verdict.baseline_run == base.info.uuid else ()
        self._unproven = [each for each in of_this_base if _is_unproven(each)]
        self._comparison = self._compare(self._base, self._confirmed(verdict) if of_this_base else [])
        # After a merge or a pull, an old run would undo what others have accepted since.
        shown = _covered(_proven(verdict))
        self._unseen = [each for each in _proven(self._comparison) if gated_here and shown.isdisjoint(each.entries)]

    def full_name(self, name: str) -> str | None:
        """Return the kernel, build or total that a user means by an id, a title, a name or the end of one."""
        known = [(entry.id, entry.name, entry.signature) for entry in self._snapshot.entries.values()]
        known += [(each, each, "") for each in (*self.names_with_findings(), *self._not_compiled())]
        return kernel_named(name, known, "in that run")

    def names_with_findings(self) -> list[str]:
        """Return the names of all that can be accepted."""
        names = [finding.name for finding in _proven(self._comparison)]
        return list(dict.fromkeys([*names, *self._comparison.unreached]))

    def everything(self, note: Acceptance) -> Amendment:
        """Take all regressions, improvements and new tests, so that the run passes and its baseline is not stale."""
        run = self._snapshot
        findings = self._certain(self._comparison)
        drops = [each for each in _proven(self._comparison) if each.cause is Cause.DROPPED]
        in_doubt = [each for each in drops if each not in findings and each not in self._unseen]
        further = self._awaited() - _covered(findings)
        amended = self._with(self._base, findings, further)
        before_new_tests = amended
        amended = with_new_tests(amended, run)
        of_new_tests = _changed(before_new_tests, amended)

        for _ in range(_MAX_ROUNDS):
            comparison = self._compare(amended, [])
            more = self._certain(comparison)
            gains = self._small_gains(amended) if comparison.stale and not more else set()
            if not more and not gains:
                break
            amended = self._with(amended, more, gains)
            findings += more
            further |= gains
        known_tests = set(self._base.tests)
        new_tests = [test for test in run.tests if test not in known_tests]
        taken = Taken(findings, self._names(further), new_tests, users_names(of_new_tests), left=in_doubt)
        unseen = list(dict.fromkeys(each.name for each in self._unseen))
        return self._finished(amended, taken._replace(unseen=unseen), note)

    def only(self, names: Sequence[str], note: Acceptance) -> Amendment:
        """Take the findings of these full names. Of a name that has none, take its own entries."""
        findings = [each for each in _proven(self._comparison) if each.name in names]
        plain = set(names).difference(each.name for each in findings)
        for finding in self._unproven:
            if finding.name in plain:
                raise UserError(
                    f"{finding.name} only looked slower in that run, and one measurement may be noise; "
                    "run the gate again to see whether it is confirmed"
                )
        further = {entry.id for entry in self._snapshot.entries.values() if entry.name in plain}
        dropped = self._with_their_callees(plain & self._not_compiled())
        # Of a function that the run has too, it may have missed only some signatures.
        missed = {
            key: each for key, each in pair_up(self._base, self._snapshot).unreached.items() if each.name in plain
        }
        keys = {key for key, entry in self._base.entries.items() if entry.name in dropped} | missed.keys()
        dropped = sorted({*dropped, *(each.name for each in missed.values())})
        amended = without_entries(self._with(self._base, findings, further | self._new_callees(further)), keys)
        # A new test's kernel is gated from now on, and so is charged with the helpers that it pulls in.
        for _ in range(_MAX_ROUNDS):
            more = [each for each in _proven(self._compare(amended, [])) if each.name in names]
            if not more:
                break
            amended = self._with(amended, more, set())
        return self._finished(amended, Taken(findings, self._names(further), dropped=dropped), note)

    def as_new_setup(self, names: Sequence[str], note: Acceptance) -> Amendment:
        """Take the whole run, since its figures do not mix with those that it was compared with."""
        run = self._snapshot
        problem = "the baseline has no figures for that run's setup yet, so all of the run would be taken"
        left_out = save.tests_left_out(self._base, run.info, {*run.tests, *run.not_passed})
        if left_out:
            raise UserError(
                f"{problem}, but its selection leaves out tests such as {left_out[0]}; accept from a run of the whole "
                "suite, or add this setup with --compile-timing-save"
            )
        for finding in self._unproven:
            if finding.status is Status.INCONCLUSIVE:
                raise UserError(f"{problem}, and with it the suspect time of {finding.name}; run the gate again")
        findings = _proven(self._comparison)
        for finding in findings:
            if names and finding.status is Status.REGRESSED and finding.name not in names:
                raise UserError(f"{problem}, and with it the regression in {finding.name}; name that too, or no kernel")
        taken = Taken(findings, is_new_setup=True)
        return Amendment(run._replace(accepted=self._notes(run, taken, note)), taken)

    def _not_compiled(self) -> set[str]:
        """Return the names of the baseline's functions and builds that the run should have had, and lacks wholly."""
        matching = pair_up(self._base, self._snapshot)
        compiled = {entry.name for entry in self._snapshot.entries.values()}
        compiled.update(pair.base_entry.name for pair in matching.pairs)
        names = set()
        for entry in matching.base.entries.values():
            is_left_out = all(matching.tests.fate(member) is Fate.LEFT_OUT for member in entry.members)
            is_named = not entry.internal or matching.unreached.get(entry.id) is entry
            if entry.name not in compiled and entry.scope is not Scope.STARTUP and is_named and not is_left_out:
                names.add(entry.name)
        return names

    def _with_their_callees(self, names: set[str]) -> list[str]:
        """Return these functions, and the callees that have not been compiled either."""
        if not names:
            return []
        not_compiled = self._not_compiled()
        callees = defaultdict(set)
        for entry in self._base.entries.values():
            caller = self._base.entries.get(entry.members[0].parent or "")
            if caller is not None and entry.name in not_compiled:
                callees[caller.name].add(entry.name)
        return sorted(reachable(names, callees))

    def _new_callees(self, keys: set[str]) -> set[str]:
        """Return the ids of all that these entries of the run have pulled in, and that the baseline lacks."""
        found: set[str] = set()
        for key, entry in self._snapshot.entries.items():  # a caller comes before its callees
            parent = entry.members[0].parent
            if key not in self._base.entries and not entry.internal and (parent in keys or parent in found):
                found.add(key)
        return found

    def _compare(self, base: Snapshot, decided: Sequence[Finding]) -> Comparison:
        return gate.compare(base, self._run, self._policy, _ANY_BASELINE, evidence=gate.Stored(decided))

    def _certain(self, comparison: Comparison) -> list[Finding]:
        """Return the proven findings that the run showed, but no drop that may only have moved to another test."""
        unseen = _covered(self._unseen)
        findings = [each for each in _proven(comparison) if unseen.isdisjoint(each.entries)]
        return [each for each in findings if each.cause is not Cause.DROPPED or self._tests.shows_drop(each.test)]

    def _confirmed(self, verdict: Comparison) -> list[Finding]:
        """Return the findings that fresh runs have confirmed, and that have not been accepted since."""
        done = {name for note in self._base.accepted if note.when >= self._run.info.started for name in note.names}
        confirmed = []
        for finding in gate.decided_by_fresh_runs([verdict], self._snapshot):
            # A tolerated finding by work may be a suspect that nobody had to measure again.
            is_tolerated_slowdown = finding.status is Status.TOLERATED and finding.basis is Basis.TIME
            if finding.name not in done and (finding.status is Status.REGRESSED or is_tolerated_slowdown):
                confirmed.append(finding)
        return confirmed

    def _awaited(self) -> set[str]:
        """Return the ids of the outdated entries that this run has measured, and of what those pull in."""
        keys: set[str] = set()
        for account in charge(pair_up(self._base, self._snapshot)).paired:
            if account.pair.outdated:
                entries = [account.entry, account.pair.base_entry, *account.callers, *account.dropped]
                keys.update(entry.id for entry in (*entries, *(extra.entry for extra in account.extras)))
        return keys

    def _small_gains(self, base: Snapshot) -> set[str]:
        """Return the ids of what has become cheaper by too little for a finding of its own."""
        ledger = charge(pair_up(base, self._snapshot), self._policy.ignore)
        unproven = _covered([*self._unproven, *self._unseen])
        keys: set[str] = set()
        dropped = [account for account in ledger.dropped if self._tests.shows_drop(account.member.test)]
        for account in (*ledger.paired, *dropped):
            if account.added_seconds < -_LEAST_GAIN * account.baseline_seconds and account.entry.id not in unproven:
                keys.update(entry.id for entry in (account.entry, *account.callers, *account.dropped))
        return keys

    def _with(self, base: Snapshot, findings: Sequence[Finding], further: set[str]) -> Snapshot:
        grown = _covered(each for each in findings if each.added_seconds > 0 and not each.cause.is_wait)
        return with_entries(base, self._snapshot, _covered(findings) | further, grown)

    def _names(self, keys: Iterable[str]) -> list[str]:
        entries = {**self._base.entries, **self._snapshot.entries}
        return sorted({entries[key].name for key in keys})

    def _finished(self, amended: Snapshot, taken: Taken, note: Acceptance) -> Amendment:
        outdated = [each for each in _changed(self._base, amended) if any(member.outdated for member in each.members)]
        comparison = self._compare(amended, [])
        regressions = comparison.with_status(Status.REGRESSED)
        left = [*(each for each in regressions if each.name not in taken.unseen), *self._unproven, *taken.left]
        taken = taken._replace(outdated=users_names(outdated), left=left, still_unreached=comparison.unreached)
        amended = amended._replace(accepted=[*amended.accepted, *self._notes(amended, taken, note)])
        # Moved tests go back to their old ids, so that only the lines of what was accepted change.
        return Amendment(with_moves(amended, {new: old for old, new in self._moves.items()}), taken)

    def _notes(self, amended: Snapshot, taken: Taken, note: Acceptance) -> list[Acceptance]:
        notes = []
        for finding in taken.findings:
            entry = finding.kernel_id or _entry_named(finding.name, finding.entries, amended)
            change = causes.change_of([finding])
            notes.append(note._replace(names=[finding.name], entry=entry, change=change))
        first_ids = {entry.name: key for key, entry in reversed(list(amended.entries.items())) if not entry.internal}
        for name in taken.further:
            if name in first_ids:
                notes.append(note._replace(names=[name], entry=first_ids[name], change="measured again"))
        if taken.dropped:
            notes.append(note._replace(names=list(taken.dropped), change="not reached, and dropped"))
        if taken.is_new_setup:
            notes.append(note._replace(change="a new setup"))
        elif taken.new_tests:
            names = sorted({name.partition("(")[0] for name in taken.of_new_tests})
            notes.append(note._replace(names=names, change="new tests"))
        return notes or [note._replace(names=list(taken.further))]


def _proven(comparison: Comparison) -> list[Finding]:
    """Return the regressions, tolerated or not, and the improvements. A budget is no matter of the baseline."""
    return [each for each in comparison.findings if not _is_unproven(each) and each.cause is not Cause.BUDGET]


def _is_unproven(finding: Finding) -> bool:
    """Say whether a finding may be noise. A spill is none, even as a notice."""
    return finding.status in (Status.INCONCLUSIVE, Status.NOTICE) and finding.cause is not Cause.SPILL


def _covered(findings: Iterable[Finding]) -> set[str]:
    return {key for finding in findings for key in finding.entries}


def _changed(before: Snapshot, after: Snapshot) -> list[Entry]:
    return [entry for key, entry in after.entries.items() if entry != before.entries.get(key)]


def _entry_named(name: str, keys: Sequence[str], side: Snapshot) -> str | None:
    return next((key for key in keys if key in side.entries and side.entries[key].name == name), None)
