"""Makes a finding of an account, with the facts that explain it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TypeVar

from pytest_compiletime.gate.attribute.accounts import Account, DroppedAccount, Ledger, NewAccount, PairedAccount
from pytest_compiletime.gate.attribute.needs import Change
from pytest_compiletime.gate.pricing import has_same_work, is_close, total_native_allocations
from pytest_compiletime.gate.rules.edits import edits_of, options_of_extra
from pytest_compiletime.gate.snapshot import in_one_process
from pytest_compiletime.model import facts
from pytest_compiletime.model.events import EventKind, of_kind
from pytest_compiletime.model.signatures import TYPES_ALONE, arguments_of
from pytest_compiletime.model.snapshots import Entry, Member, Scope
from pytest_compiletime.model.spans import is_final_step
from pytest_compiletime.model.verdicts import Basis, Cause, Finding, Measured, Status
from pytest_compiletime.model.words import HELPERS, how_often, two_of

T = TypeVar("T")


def finding_for(account: Account, cause: Cause, threshold: float, ledger: Ledger) -> Finding:
    """Describe an account that has exceeded its limit."""
    added = account.added_seconds
    covered = [account.entry, *account.callers, *account.dropped, *(extra.entry for extra in account.extras)]
    relative_to = account.baseline_seconds
    if isinstance(account, PairedAccount):
        covered.append(account.pair.base_entry)
        pair, times = account.pair, account.times
        before, after = times * pair.before.seconds, times * pair.after.seconds
        measured = Measured(times * pair.before.steady_seconds, _steady_seconds_in_run(account))
    else:
        if isinstance(account, NewAccount) and account.pool is not None:
            relative_to = 0.0  # it was judged against its pool's baseline, and has none of its own
        before = after = relative_to
        measured = Measured(relative_to or None, None)
        if isinstance(account, DroppedAccount):
            after = max(0.0, before + added)

    finding = Finding(
        scope=account.entry.scope,
        name=account.entry.name,
        status=status_of(added),
        basis=basis_of(cause),
        cause=cause,
        baseline_seconds=before,
        seconds=after + sum(extra.member.seconds for extra in account.extras),
        estimated_seconds=max(0.0, before + added),
        phase=moved_most(account.by_phase, added),
        change=added / relative_to if relative_to else None,
        added_seconds=added,
        limit=threshold,
        phases=dict(account.by_phase),
        details=[
            *_what_changed(account, ledger),
            *_own_compilations(account, ledger),
            *_own_gains(account, ledger),
            *_other_kernels(account),
        ],
        entries=sorted({entry.id for entry in covered}),
        measured=measured._replace(extra=sum(extra.member.steady_seconds for extra in account.extras)),
    )
    return located(finding, account.entry, account.member.test)


def finding_alone(scope: Scope, name: str, cause: Cause, change: Change, threshold: float) -> Finding:
    """Describe how the cost of some kernels alone has changed. It is an estimate on both sides."""
    by_count = sum(change.gained.values()) - sum(change.lost.values())
    return Finding(
        scope=scope,
        name=name,
        status=status_of(change.added),
        basis=Basis.COUNT if 2 * by_count / change.added > 1 else Basis.WORK,
        cause=cause,
        baseline_seconds=change.before,
        seconds=change.before + change.added,
        estimated_seconds=change.before + change.added,
        phase=moved_most(change.by_phase, change.added),
        change=change.added / change.before if change.before else None,
        added_seconds=change.added,
        limit=threshold,
        phases=change.by_phase,
    )


def _steady_seconds_in_run(account: PairedAccount) -> float:
    """Return the run's time for those compilations of a kernel that the baseline has too."""
    if account.times == 1:
        return account.member.steady_seconds
    built = [each for each in account.entry.occurrences if not each.member.loaded]
    if not built:  # the run is a baseline file
        return account.times * account.member.steady_seconds
    return sum(each.member.steady_seconds for each in in_one_process(built)[: account.times])


def located(finding: Finding, entry: Entry, test: str | None) -> Finding:
    """Return the finding with the id, signature and place of the entry that it is about."""
    return finding._replace(
        # The parts of the startup entry are modules and registries, and no phases.
        phase="startup" if entry.scope is Scope.STARTUP else finding.phase,
        kernel_id=entry.id if entry.scope is Scope.KERNEL else None,
        signature=entry.signature or None,
        file=entry.file,
        line=entry.line,
        test=test,
        internal=entry.internal,
    )


def moved_most(added: Mapping[T, float], direction: float = 1.0) -> T | None:
    """Return the key that added most, or that saved most if `direction` is negative."""
    return max(added, key=lambda key: direction * added[key], default=None)


def status_of(added_seconds: float) -> Status:
    """Return the status of a change that exceeds the limits."""
    if added_seconds > 0:
        return Status.REGRESSED
    return Status.IMPROVED


def basis_of(cause: Cause) -> Basis:
    """Return the kind of evidence behind one of the causes that accounts are charged with."""
    if cause is Cause.MORE_WORK:
        return Basis.WORK
    return Basis.COUNT


def _what_changed(account: Account, ledger: Ledger) -> Iterator[facts.Detail]:
    """Yield what differs about a function that both sides have."""
    entry = account.entry
    if entry.scope is not Scope.KERNEL:
        return
    is_callers_choice = entry.compiler in TYPES_ALONE and entry.id not in ledger.matching.base.entries
    if isinstance(account, NewAccount) and not is_callers_choice:
        yield from options_of_extra(entry.name, account.member, ledger.matching)
    if not isinstance(account, PairedAccount):
        return
    pair, comparable = account.pair, ledger.matching.comparable
    yield from edits_of(pair, ledger.matching)
    if pair.after.is_rough and pair.before.is_rough:
        if _input_size(pair.before) == _input_size(pair.after) and account.by_cause.get(Cause.MORE_WORK):
            yield facts.Message("the number of operations is the same")
    elif ledger.matching.usable(pair).native_allocations:
        yield from _native_work(pair.before, pair.after)
    if comparable.upgrades and not pair.edited:
        yield facts.VersionsCompared(comparable.upgrades)


def _native_work(before: Member, after: Member) -> Iterator[facts.Detail]:
    """Yield a change that only the native allocations show, since nothing else would explain the finding."""
    native_before, native_after = total_native_allocations(before), total_native_allocations(after)
    same_size = is_close(_input_size(before), _input_size(after)) and has_same_work(before, after)
    if native_before and native_after and same_size and not is_close(native_before, native_after):
        change = native_after / native_before - 1
        yield facts.Message(f"the compiler's native work changed by {change:+.0%}, for an input of the same size")


def _input_size(member: Member) -> int:
    return sum(cost.work or 0 for cost in member.phases.values() if cost.native)


def _own_gains(account: Account, ledger: Ledger) -> Iterator[facts.Detail]:
    """Yield how the account's own function was compiled less."""
    if not isinstance(account, DroppedAccount):
        return
    name = account.entry.name
    gone = [each.signature for each in account.dropped if each.name == name and each.id in ledger.matching.vanished]
    if gone and account.entry.scope is Scope.KERNEL:
        yield facts.DroppedSignatures(gone, total=len(ledger.signatures[name]))
    if account.repeats_saved:
        yield facts.Message(f"compiled {how_often(account.repeats_saved)} less than in the baseline")


def _own_compilations(account: Account, ledger: Ledger) -> Iterator[facts.Detail]:
    """Yield how the account's own function was compiled more often."""
    entry = account.entry
    own = [extra for extra in account.extras if extra.entry.name == entry.name]
    times = Counter(extra.cause for extra in own)

    new_signatures = [extra.entry.signature for extra in own if extra.cause is Cause.NEW_SIGNATURE]
    if new_signatures:
        yield _more_signatures(entry.name, new_signatures, ledger)
    if times[Cause.RECOMPILED]:
        yield facts.Recompiled(times[Cause.RECOMPILED])
        if any(extra.member.after_clear and not extra.member.is_recompiled for extra in own):
            yield facts.Message("the suite had cleared the compiler's caches")
    guards = [event for extra in reversed(own) for event in of_kind(extra.member.events, EventKind.RECOMPILE)]
    if guards:
        yield facts.GuardFailed(list(dict.fromkeys(event.reason for event in guards)), guards[0].cure)
    if times[Cause.CACHE_MISS]:
        yield facts.Message(
            f"compiled {how_often(times[Cause.CACHE_MISS])} where the baseline loaded it from the cache"
        )
    if times[Cause.NEW_KERNEL]:
        at_import = account.member.test is None and entry.compiler is not None
        yield facts.Message(f"new {entry.scope} compiled at import" if at_import else f"new {entry.scope}")
    elif entry.internal and isinstance(account, NewAccount) and account.pool is not None:
        yield facts.PooledOperation(entry.compiler or "")


def _more_signatures(name: str, new: Sequence[str], ledger: Ledger) -> facts.MoreSignatures:
    known = _without_final_steps(ledger.signatures.get(name, ()))
    settled = ledger.settled_signatures.get(name, ())
    in_run = ledger.run_signatures.get(name, ())
    # One that this run's selection has not reached still counts.
    after = _without_final_steps([*in_run, *(each for each in known if each not in settled)])
    new = _without_final_steps(new) or new
    return facts.MoreSignatures(len(known), len(after), list(map(arguments_of, new)), list(map(arguments_of, known)))


def _without_final_steps(signatures: Iterable[str]) -> list[str]:
    return [signature for signature in dict.fromkeys(signatures) if not is_final_step(signature)]


def _other_kernels(account: Account) -> Iterator[facts.Detail]:
    """Yield which callees and callers are part of the finding, and how many of the compiler's helpers."""
    name = account.entry.name
    others = [extra for extra in account.extras if extra.entry.name != name]
    others.sort(key=lambda extra: -extra.member.steady_seconds)
    pulled_in = [extra.entry for extra in others if extra.cause is not Cause.RECOMPILED]
    compiled_again = [extra.entry for extra in others if extra.cause is Cause.RECOMPILED]
    no_longer_needed = [entry for entry in account.dropped if entry.name != name]
    if pulled_in:
        yield facts.Message(f"pulls in {callees_in_words(pulled_in)}")
    if compiled_again:
        yield facts.Message(f"compiles again {callees_in_words(compiled_again)}")
    if no_longer_needed:
        yield facts.Message(f"no longer needs {callees_in_words(no_longer_needed)}")
    # A kernel's own loop or link step is charged to it in the same way, but is no caller.
    callers = [entry.name for entry in account.callers if entry.name != name]
    if callers:
        yield facts.Message(f"includes what it adds to its callers: {two_of(callers)}")


def callees_in_words(entries: Sequence[Entry]) -> str:
    """Name the user's kernels, and count the others, whose names would mean nothing."""
    names = [entry.name for entry in entries if not entry.internal]
    helpers = {entry.id for entry in entries if entry.internal}
    parts = [two_of(names)] if names else []
    if helpers:
        parts.append(f"{len(helpers):,} of {HELPERS}")
    return ", and ".join(parts)
