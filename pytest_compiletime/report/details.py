"""Turns the details of a finding into sentences. A run with no findings does not load this."""

from __future__ import annotations

from collections.abc import Sequence
from typing import assert_never

from pytest_compiletime.model import facts, outlines
from pytest_compiletime.model.facts import ReadChanged
from pytest_compiletime.model.signatures import arguments_of
from pytest_compiletime.report import signatures
from pytest_compiletime.report.facts import ratio_text, sentence
from pytest_compiletime.report.remedies import with_remedy
from pytest_compiletime.report.text import first_few, plural

_ORDER_EFFECTS = {
    facts.OrderEffect.MOVES_BUILD_WORK: "move a build's work",
    facts.OrderEffect.MOVES_CACHE_CLEAR: "put a clear of the caches between two uses of a kernel",
    facts.OrderEffect.CHANGES_GUARDS: "change what the compiler assumes at first, and so how often it compiles again",
}
_TOLERANCES = {
    facts.Tolerance.IGNORE: "its name is among those to ignore",
    facts.Tolerance.BASIS: "this kind of evidence is not in the basis",
    facts.Tolerance.NET_THRESHOLD: "the whole suite is within the net threshold",
}
_HELPERS = "the compiler's own helpers"


def detail_sentence(fact: facts.Detail) -> str:
    """Return one detail of a finding in words."""
    match fact:
        case facts.Message() | facts.VersionsCompared():
            return sentence(fact)
        case facts.SourceCompared(changed):
            return "source changed" if changed else "source unchanged"
        case facts.NativeWork(change):
            return f"the compiler's native work changed by {change:+.0%}, for an input of the same size"
        case facts.Renamed(name, signature, new_signature):
            return _renamed(name, signature, new_signature)
        case facts.ReadChanged():
            return _read_changed(fact)
        case facts.ReadsUnknown(names):
            return f"its own code is the same; the baseline is too old to tell whether these are: {_two_of(names)}"
        case facts.ConstructShare(construct, share):
            return with_remedy(construct, f" is {share:.0%} of its compile time")
        case facts.MoreSignatures():
            return _more_signatures(fact)
        case facts.NewInRepeat(first, repeat):
            return signatures.difference(first, repeat)
        case facts.MadeAnew():
            return "the function is made anew each time, as in a loop or a factory"
        case facts.Recompiled(times):
            return f"compiled again in one process, {_times(times)} more than in the baseline"
        case facts.GuardFailed(reasons, cure):
            return f"a guard failed: {first_few(reasons, 1)}" + (f"; {cure}" if cure else "")
        case facts.GraphBreaks(before, after, new):
            return f"from {plural(before, 'graph break')} to {after:,}: {_two_of([each.reason for each in new])}"
        case facts.FellBack(reason):
            return f"{reason}, and now runs uncompiled"
        case facts.CachesCleared():
            return "the suite had cleared the compiler's caches"
        case facts.LostCacheHit(times):
            return f"compiled {_times(times)} where the baseline loaded it from the cache"
        case facts.DroppedSignatures(dropped, total):
            if len(dropped) == total:
                return "no longer compiled"
            gone = _two_of(list(map(signatures.short, dropped)))
            return f"from {total} signatures to {total - len(dropped)}; gone: {gone}"
        case facts.CompiledLess(times):
            return f"compiled {_times(times)} less than in the baseline"
        case facts.PooledOperation(compiler):
            how = "which are weighed together against all that it compiles"
            return f"one of the operations that come with {compiler}, {how}"
        case facts.NewEntry(scope, at_import):
            return f"new {scope} compiled at import" if at_import else f"new {scope}"
        case facts.PullsIn(names, helpers):
            return f"pulls in {_callees(names, helpers)}"
        case facts.CompilesAgain(names, helpers):
            return f"compiles again {_callees(names, helpers)}"
        case facts.NoLongerNeeds(names, helpers):
            return f"no longer needs {_callees(names, helpers)}"
        case facts.IncludesCallers(names):
            return f"includes what it adds to its callers: {_two_of(names)}"
        case facts.SpreadThinly(moved, total):
            return f"spread over {moved} of {total}, each within the limits"
        case facts.CompiledMore(name, times):
            return f"{name or _HELPERS} compiled {_times(times)} more"
        case facts.Reordered(effect):
            return f"the tests ran in another order than the baseline's, which can {_ORDER_EFFECTS[effect]}"
        case facts.FreshRuns():
            return _fresh_runs(fact)
        case facts.MachineSpeed(speed):
            return f"allows for the machine running at {speed:.0%} of the baseline's speed"
        case facts.MeasuredInTurn(ratio, rounds):
            return f"{ratio_text(ratio)} over {rounds} rounds"
        case facts.PythonCalls(before, after):
            return f"Python calls: {before:,} -> {after:,} ({after / before:.2f}x)"
        case facts.Tolerated(by):
            return f"does not fail the run: {_TOLERANCES[by]}"
        case facts.OverCompilationBudget(compilations, budget):
            return f"{compilations} compilations, budget {budget}"
        case facts.BudgetedKernel(name, signature):
            return name + signatures.short(signature)
        case facts.OverTimeBudget(seconds, budget_seconds):
            return f"{seconds:.3g} s of build time without startup, budget {budget_seconds:g} s"
    assert_never(fact)


def _more_signatures(fact: facts.MoreSignatures) -> str:
    count = f"from {plural(fact.before, 'signature')} to {fact.after:,}"
    what = signatures.what_is_new(fact.new, fact.known)
    if len(fact.new) > 1:
        return f"{count}: {what}"
    return f"new signature: {what} ({count})"


def _renamed(name: str, signature: str, new_signature: str) -> str:
    old, new = arguments_of(signature), arguments_of(new_signature)
    if old != new and len(old) == len(new):
        return f"was {name} with another signature: {signatures.difference(old, new)}"
    return f"was {name}{signatures.short(signature)}"


def _callees(names: Sequence[str], helpers: int) -> str:
    parts = [_two_of(names)] if names else []
    if helpers:
        parts.append(f"{helpers:,} of {_HELPERS}")
    return ", and ".join(parts)


def _fresh_runs(fact: facts.FreshRuns) -> str:
    text = "confirmed in fresh processes" if fact.confirmed else "not confirmed in fresh processes"
    if fact.changes:
        text += ": " + ", ".join(f"{change:+.0%}" for change in fact.changes)
    return text


def _times(number: int) -> str:
    return "once" if number == 1 else f"{number} times"


def _two_of(names: Sequence[str]) -> str:
    return first_few(list(dict.fromkeys(names)), shown=2)


# Says how a global, a constant or a header that a kernel reads has changed.


def _read_changed(fact: ReadChanged) -> str:
    """Return the change in words, with both values where they can be shown."""
    name, before, after = fact.name, fact.before, fact.after
    if after.startswith(outlines.HEADER):
        return f"it now includes the header {name}" if before is None else f"the header {name} changed"
    if after.startswith(outlines.FUNCTION):
        return f"it now calls {name}" if before is None else f"the function {name}, which it calls, changed"
    if before is None and after.startswith(outlines.ARRAY):
        return f"{name} ({_shown(after)}) became a constant of the compiled code, and can be an argument"
    if before is None:
        return f"it now reads {name}"
    subject = name if " " in name else f"{name}, which it reads,"  # an adapter may give a phrase
    if _shown(before) and _shown(after) and _shown(before) != _shown(after):
        return f"{subject} changed from {_shown(before)} to {_shown(after)}"
    return f"{subject} changed"


def _shown(value: str) -> str:
    """Return the part of a value that means something to people, which may be nothing."""
    if value.startswith((outlines.FUNCTION, outlines.HEADER)):
        return ""
    return value.removeprefix(outlines.ARRAY).partition(outlines.DIGEST)[0].strip()
