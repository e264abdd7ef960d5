"""Turns the details of a finding into sentences. A run with no findings does not load this."""

from __future__ import annotations

from typing import assert_never

from pytest_compiletime.model import facts, outlines
from pytest_compiletime.model.facts import ReadChanged
from pytest_compiletime.model.signatures import arguments_of, with_keywords
from pytest_compiletime.model.words import plural, two_of
from pytest_compiletime.report import options, signatures
from pytest_compiletime.report.facts import ratio_text, sentence
from pytest_compiletime.report.remedies import with_remedy


def detail_sentence(fact: facts.Detail) -> str:
    """Return one detail of a finding in words."""
    match fact:
        case facts.Message() | facts.VersionsCompared():
            return sentence(fact)
        case facts.SourceCompared(changed):
            return "source changed" if changed else "source unchanged"
        case facts.Renamed(name, signature, new_signature):
            return _renamed(name, signature, new_signature)
        case facts.ReadChanged():
            return _read_changed(fact)
        case facts.OptionChanged():
            return options.sentence(fact)
        case facts.ConstructShare(construct, share):
            return with_remedy(construct, f" is {share:.0%} of its compile time")
        case facts.MoreSignatures():
            return _more_signatures(fact)
        case facts.Recompiled(times):
            return f"one process has {plural(times, 'more compilation')} of it than in the baseline"
        case facts.GuardFailed(reasons, cure):
            return f"it was compiled again because {reasons[0]}" + (f"; {cure}" if cure else "")
        case facts.FellBack(reason):
            return f"{reason}, and now runs uncompiled"
        case facts.NotCached(reason, _):
            return reason
        case facts.DroppedSignatures(dropped, total):
            if len(dropped) == total:
                return "no longer compiled"
            gone = two_of(list(map(signatures.short, dropped)))
            return f"from {total} signatures to {total - len(dropped)}; gone: {gone}"
        case facts.PooledOperation(compiler):
            how = "which are weighed together against all that it compiles"
            return f"one of the operations that come with {compiler}, {how}"
        case facts.MeasuredInTurn(ratio, rounds):
            return f"{ratio_text(ratio)} over {rounds} rounds"
        case facts.BudgetedKernel(name, signature):
            return name + signatures.short(signature)
    assert_never(fact)


def _more_signatures(fact: facts.MoreSignatures) -> str:
    count = f"from {plural(fact.before, 'signature')} to {fact.after:,}"
    what = signatures.what_is_new(fact.new, fact.known)
    if len(fact.new) > 1:
        return f"{count}: {what}"
    return f"new signature: {what} ({count})"


def _renamed(name: str, signature: str, new_signature: str) -> str:
    old, new = with_keywords(arguments_of(signature)), with_keywords(arguments_of(new_signature))
    if old != new and len(old) == len(new):
        return f"was {name} with another signature: {signatures.difference(old, new)}"
    return f"was {name}{signatures.short(signature)}"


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
