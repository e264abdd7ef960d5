"""Turns each of the gate's facts into a sentence. `details.py` has those of a finding."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from typing import assert_never

from pytest_compiletime.model import facts
from pytest_compiletime.model.runs import Clocks, RunStatus
from pytest_compiletime.model.spans import Interference
from pytest_compiletime.report.text import duration, first_few, plural

_TOOLS = {
    Interference.TRACER: "a tracer (coverage or a debugger)",
    Interference.PROFILER: "a profiler",
    Interference.TRACEMALLOC: "tracemalloc",
    Interference.COUNTER_DISPLACED: (
        "an allocator that displaced the counter (tracemalloc, started before the run and stopped in it)"
    ),
    Interference.DEBUG_LOGGING: "debug logging",
    Interference.UNKNOWN: "an unknown tool",
}
_STOP_CAUSES = {
    facts.StopCause.RUN_CUT_SHORT: "the run was cut short",
    facts.StopCause.ALREADY_REGRESSED: "the run has a regression anyway, so nothing was measured again",
    facts.StopCause.SWITCHED_OFF: "re-measuring is off",
    facts.StopCause.NOT_SEEN_AGAIN: "fresh runs could not tell, as happens when the suite's own cache is warm",
    facts.StopCause.OUT_OF_TIME: "the {budget} of --compile-timing-confirm ran out",
    facts.StopCause.INTERRUPTED: "re-measuring was interrupted",
    facts.StopCause.FAILED: "re-measuring failed ({error})",
}
_SAVE_HERE = "run pytest in this setup with --compile-timing-save"
# Each says what ends it. {quoted} is the example as a shell needs it.
_GAP_CAUSES = {
    facts.GapCause.SKIPPED: "skipped, such as {example}; have it run, or leave it out with --deselect={quoted}",
    facts.GapCause.FAILED: "failed, such as {example}; have it pass",
    facts.GapCause.RECORDS_LOST: "records lost, such as those of {example}; run the tests again",
    facts.GapCause.JIT_DISABLED: "JIT disabled by {example}; unset it, or pass --no-compile-timing",
    facts.GapCause.NOT_REACHED: (
        "not reached, though its code is there, such as {example}; have a test reach it, "
        "or pass --compile-timing-ignore={quoted}"
    ),
    facts.GapCause.DRAWN: "a Hypothesis test drew none of its signatures again, such as {example}; add a plain test",
    facts.GapCause.STOPPED_EARLY: (
        "not reached by a test that stopped early, such as {example}; have it run to its end, "
        "or leave it out with --deselect={quoted}"
    ),
    facts.GapCause.CACHE: "not comparable between a cache load and a build, such as {example}",
    facts.GapCause.PYTHON: f"not comparable between Python versions; {_SAVE_HERE}",
    facts.GapCause.PROCESS_MODE: f"not comparable with and without --forked; {_SAVE_HERE}",
    facts.GapCause.INTERFERENCE: f"not comparable with and without coverage or a profiler; {_SAVE_HERE}",
    facts.GapCause.COUNTER: "not comparable without the allocation counter; reinstall where there is a C compiler",
    facts.GapCause.CLOCKS: "not comparable by time with a coarse CPU clock; add work to --compile-timing-basis",
    facts.GapCause.SETTINGS: f"not comparable between compiler settings; {_SAVE_HERE}",
    facts.GapCause.TARGET: f"not comparable between targets; {_SAVE_HERE}",
    facts.GapCause.INHERITED_OPTIONS: (
        "not comparable with other options from its first caller, such as {example}; run `compiletime accept {quoted}`"
    ),
    facts.GapCause.DOES_NOT_COMPILE: (
        "not comparable by work, since it fails to compile, such as {example}; add time to --compile-timing-basis"
    ),
}
_WITHOUT_ALLOCATIONS = "the gate has only counts, sizes and time to go on"
_ONE_PERCENT = 0.01
_USE_AB = "`compiletime ab --base REF` settles it"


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
    if isinstance(fact, facts.Reason):
        return _reason(fact)
    return _note(fact)


def sentences(some_facts: Sequence[facts.Fact]) -> list[str]:
    """Return several facts in words."""
    return [sentence(fact) for fact in some_facts]


def ratio_text(ratio: facts.Ratio) -> str:
    """Spell a ratio with its interval."""
    return f"{ratio.middle:.2f}x ({ratio.confidence:.0%} interval {ratio.low:.2f}x to {ratio.high:.2f}x)"


def tools_text(interference: Interference) -> str:
    """Name the tools that were active. The result is empty if none was."""
    return ", ".join(sorted(_TOOLS[tool] for tool in interference))


def _reason(fact: facts.Reason) -> str:
    match fact:
        case facts.Message():
            return sentence(fact)
        case facts.RunIncomplete(status):
            what = "the run was cut short" if status is RunStatus.INTERRUPTED else "part of the run is missing"
            return f"{what}; run all of it again"
        case facts.MissingShard(tests, shards):
            return (
                f"a shard seems to be missing: {len(tests)} of the baseline's tests, such as {tests[0]}, are in none "
                f"of the {shards} merged; if they were deleted, say how many shards there are with --shards"
            )
        case facts.SimulatorOn():
            return (
                "the CUDA simulator is on (NUMBA_ENABLE_CUDASIM), so no CUDA kernel was compiled; "
                "unset it, and with no GPU pass --compile-timing-dry-run"
            )
        case facts.CacheMismatch():
            return _cache_mismatch(fact)
        case facts.NothingInCommon():
            return (
                "this run and the baseline have no compilation in common; "
                "run tests that the baseline has, or add these to it with --compile-timing-save"
            )
        case facts.CompilerSilent(compiler):
            return f"{compiler} compiled nothing, though it did in the baseline; have the tests use it as they did"
        case facts.TooLittleCompared(needed):
            return f"a pass needs {needed:.0%} of the baseline's compile time to be compared"
        case facts.Gap(cause, share, example):
            why = _GAP_CAUSES[cause].format(example=example, quoted=shlex.quote(example))
            return f"{_share(share)} not compared: {why}"
        case facts.OpenSuspects(suspects, stop, budget_seconds, error):
            why = _STOP_CAUSES[stop].format(budget=duration(budget_seconds), error=error)
            return f"{plural(suspects, 'suspect')} neither confirmed nor refuted: {why}; {_USE_AB}"
        case facts.NeedsUnknown(names, _, _, error):
            why = f" ({error or 'pytest does that if it is given the baseline'})"
            return (
                f"new tests compiled {first_few(names)} first, and older tests that may need that too were not run "
                f"alone{why}; if the cost is worth it, take the new tests with `compiletime accept`"
            )
        case facts.BaseNotRecorded(branch, commit, error):
            why = f", and could not be measured now ({error})" if error else ""
            return (
                f"{branch} has changed since its last stored run, and the merge base has none{why}; "
                f"record it with `compiletime backfill '{commit[:12]}^!'`"
            )
        case facts.StoredSuspects():
            return f"a stored run cannot be measured again, so its suspects stay open; {_USE_AB}"
        case facts.AbOutOfTime():
            return "the time ran out before every interval was clear of the limit; raise --max-time"
    assert_never(fact)


def _note(fact: facts.Note) -> str:
    match fact:
        case facts.Message() | facts.VersionsCompared() | facts.Gap() | facts.OpenSuspects():
            return sentence(fact)
        case facts.OtherPython(before, after):
            return (
                f"work could not be compared: the baseline is from Python {before} and this run from {after}; "
                "the gate has only counts and time to go on"
            )
        case facts.OtherProcessMode():
            return f"allocations could not be compared: only one of the runs was forked; {_WITHOUT_ALLOCATIONS}"
        case facts.BaselineWithoutCounter():
            return f"the baseline was saved without the allocation counter; {_WITHOUT_ALLOCATIONS}"
        case facts.OtherInterference():
            here = tools_text(fact.after) or "no tracer or debug logging"
            there = tools_text(fact.before) or "none"
            return (
                f"allocations could not be compared for {fact.pairs} of {fact.total}: this run had {here} and the "
                f"baseline {there}; {_WITHOUT_ALLOCATIONS}"
            )
        case facts.OtherHardware(cpu):
            return f"the baseline is from other hardware ({cpu}), so the margin on time is wider"
        case facts.OtherTarget():
            return _other_target(fact)
        case facts.NativeNotCounted():
            return _native_not_counted(fact)
        case facts.OtherSettings():
            return _other_settings(fact)
        case facts.OtherClocks(before, after):
            return _other_clocks(before, after)
        case facts.NewPackages(names):
            return f"startup was not compared: the baseline was saved without {first_few(names)} installed"
        case facts.TestsFollowed(tests, before, after):
            return f"followed {plural(tests, 'moved or renamed test')}, such as {before} -> {after}"
        case facts.Drawn(names):
            return f"drawn at random by a Hypothesis test, so not gated: {first_few(names)}"
        case facts.UnusedPattern(pattern):
            return f"nothing is named like {pattern!r}, so nothing is ignored for it; give each pattern by itself"
        case facts.OtherSetup():
            return _other_setup(fact)
        case facts.OneOfSetups(shown, others):
            return f"this is about the setup {shown}; the baseline also has {'; '.join(others)}"
        case facts.ComparedWithItself():
            return "this compares a run with itself, which shows nothing; give another run or baseline"
        case facts.RunOfBranch(branch, behind):
            where = f"{plural(behind, 'commit')} behind" if behind else "at"
            return f"the baseline's run is {where} the merge base with {branch}"
        case facts.Outdated(names):
            return f"accepted from a run that did not reach them, so not gated until accepted again: {first_few(names)}"
        case facts.GrowthNotGated():
            return _growth_not_gated(fact)
        case facts.StaleByGains(share):
            return f"the baseline is stale: the suite is {share:.0%} cheaper now, and could lose that gain unnoticed"
        case facts.StaleByNewTests(share):
            return f"the baseline is stale: it has no figures for {share:.0%} of the suite's compile time"
        case facts.Remeasured(suspects, runs, seconds):
            return f"re-measured {plural(suspects, 'suspect')} ({plural(runs, 'fresh run')}, {duration(seconds)})"
        case facts.SuiteRatio(ratio, rounds):
            return f"head over base, in {plural(rounds, 'round')}: {ratio_text(ratio)}"
        case facts.LinesNotFound(budget_seconds, error):
            why = error or f"the {duration(budget_seconds)} of --compile-timing-explain ran out; `explain` has no limit"
            return f"the lines to blame were not found: {why}"
    assert_never(fact)


def _growth_not_gated(fact: facts.GrowthNotGated) -> str:
    what = (
        f"past the net threshold, but not gated: {first_few(fact.names)} (about {duration(fact.seconds, signed=True)})"
    )
    if fact.of_new_tests:
        return f"{what}, which only new tests reach; --compile-timing-fail-on=new-test fails that"
    return f"{what}, since no one change exceeds --compile-timing-threshold and --compile-timing-min-delta"


def _other_setup(fact: facts.OtherSetup) -> str:
    text = f"the baseline has no figures for this run's setup ({fact.own}), so the nearest stood in ({fact.used})"
    if fact.save_as is not None:
        text += f"; to add its own, run pytest in this setup with --compile-timing-save={shlex.quote(fact.save_as)}"
    return text


def _other_target(fact: facts.OtherTarget) -> str:
    change = f"{fact.before or 'one that was not recorded'} -> {fact.after or 'one that was not recorded'}"
    text = f"the target of {plural(fact.kernels, 'kernel')} changed: {change}"
    if fact.sizes_compared:
        text += "; native work was compared by the size of its input, and not by its allocations"
    return text


def _native_not_counted(fact: facts.NativeNotCounted) -> str:
    side = "the baseline" if fact.in_baseline else "this run"
    text = f"{side} has no native allocations for {plural(fact.kernels, 'kernel')}, so input sizes were compared"
    if fact.in_baseline:
        text += "; save it again to gate them too"
    return text


def _other_settings(fact: facts.OtherSettings) -> str:
    changes = []
    for name in sorted({*fact.before, *fact.after}):
        before, after = fact.before.get(name, "unset"), fact.after.get(name, "unset")
        if before != after:
            changes.append(f"{name} {before} -> {after}")
    return f"{fact.compiler}'s settings changed: {', '.join(changes)}; the gate has only counts to go on"


def _other_clocks(before: Clocks, after: Clocks) -> str:
    if Clocks.WALL in (before, after):
        side = "this run" if after is Clocks.WALL else "the baseline"
        return f"time was not compared: the CPU clock of {side} is too coarse"
    side = "this run" if after is Clocks.CPU else "the baseline"
    return f"only CPU time was compared: the system of {side} cannot tell a sleep from a wait for a CPU"


def _share(share: float) -> str:
    return f"{share:.0%}" if share >= _ONE_PERCENT else "under 1%"


def _cache_mismatch(fact: facts.CacheMismatch) -> str:
    subject = "1 kernel was" if fact.kernels == 1 else f"{fact.kernels} kernels were"
    what = "loaded here but built" if fact.loaded_here else "built here but loaded"
    return (
        f"{subject} {what} in the baseline, and a cache load says nothing about a build; "
        "use --compile-timing-cache=cold for both"
    )
