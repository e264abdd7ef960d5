"""Turns each of the gate's facts into a sentence. `details.py` has those of a finding."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from typing import assert_never

from pytest_compiletime.model import facts
from pytest_compiletime.model.words import first_few

_SAVE_HERE = "add this setup to the baseline with --compile-timing-save"
# Each says what ends it. {quoted} is the example as a shell needs it.
_GAP_CAUSES = {
    facts.GapCause.SKIPPED: (
        "tests were skipped, such as {example}; have it run, or leave it out with --deselect={quoted}"
    ),
    facts.GapCause.FAILED: "tests failed, such as {example}; have it pass",
    facts.GapCause.RECORDS_LOST: "records lost, such as those of {example}; run the tests again",
    facts.GapCause.JIT_DISABLED: "JIT disabled by {example}; unset it, or pass --no-compile-timing",
    facts.GapCause.NOT_REACHED: (
        "functions that no test reaches now, such as {example}; have a test reach it, "
        "or pass --compile-timing-ignore={quoted}"
    ),
    facts.GapCause.DRAWN: "a Hypothesis test drew none of its signatures again, such as {example}; add a plain test",
    facts.GapCause.STOPPED_EARLY: (
        "not reached by a test that stopped early, such as {example}; have it run to its end, "
        "or leave it out with --deselect={quoted}"
    ),
    facts.GapCause.CACHE: (
        "only one side loaded it from a cache, such as {example}; use --compile-timing-cache=cold for both"
    ),
    facts.GapCause.PYTHON: f"the baseline is from another version of Python; {_SAVE_HERE}",
    facts.GapCause.PROCESS_MODE: f"only one side ran with --forked; {_SAVE_HERE}",
    facts.GapCause.INTERFERENCE: (
        "only one side ran under coverage or a profiler; run both alike, as with --cov or --no-cov for both, "
        "or add this setup to the baseline with --compile-timing-save"
    ),
    facts.GapCause.COUNTER: "one side lacks the allocation counter; reinstall where there is a C compiler",
    facts.GapCause.CLOCKS: "the CPU clock is too coarse to compare times; add work to --compile-timing-basis",
    facts.GapCause.SETTINGS: f"the baseline has other compiler settings; {_SAVE_HERE}",
    facts.GapCause.TARGET: f"the baseline was compiled for another GPU or CPU; {_SAVE_HERE}",
    facts.GapCause.INHERITED_OPTIONS: (
        "a function got other options from its first caller, such as {example}; run `compiletime accept {quoted}`"
    ),
    facts.GapCause.DOES_NOT_COMPILE: (
        "work says nothing of a function that fails to compile, such as {example}; add time to --compile-timing-basis"
    ),
}
_ONE_PERCENT = 0.01


def sentence(fact: facts.Fact) -> str:
    """Return any fact in words."""
    if isinstance(fact, facts.Message):
        return fact.text
    if isinstance(fact, facts.VersionsCompared):
        if not fact.upgrades:
            return "no compiler version changed"
        return "versions changed: " + ", ".join(f"{name} {before} -> {after}" for name, before, after in fact.upgrades)
    if isinstance(fact, facts.Detail):
        from pytest_compiletime.report.details import detail_sentence

        return detail_sentence(fact)
    return _reason(fact)


def sentences(some_facts: Sequence[facts.Fact]) -> list[str]:
    """Return several facts in words."""
    return [sentence(fact) for fact in some_facts]


def ratio_text(ratio: facts.Ratio) -> str:
    """Spell a ratio with its interval."""
    return f"{ratio.middle:.2f}x ({ratio.confidence:.0%} interval {ratio.low:.2f}x to {ratio.high:.2f}x)"


def _reason(fact: facts.Reason) -> str:
    match fact:
        case facts.Message():
            return sentence(fact)
        case facts.NothingInCommon():
            return (
                "this run and the baseline have no compilation in common; "
                "run tests that the baseline has, or add these to it with --compile-timing-save"
            )
        case facts.TooLittleCompared(needed):
            return f"a pass needs {needed:.0%} of the baseline's compile time to be compared"
        case facts.Gap(cause, share, example):
            why = _GAP_CAUSES[cause].format(example=example, quoted=shlex.quote(example))
            return f"{_share(share)} not compared: {why}"
        case facts.NeedsUnknown(names, _, _, error):
            why = f" ({error or 'pytest does that if it is given the baseline'})"
            return (
                f"new tests compiled {first_few(names)} first, and older tests that may need that too were not run "
                f"alone{why}; if the cost is worth it, take the new tests with `compiletime accept`"
            )
    assert_never(fact)


def _share(share: float) -> str:
    return f"{share:.0%}" if share >= _ONE_PERCENT else "under 1%"
