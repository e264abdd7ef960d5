"""The sentences about a run and its verdict that every format shares. `causes.py` has those about the findings."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from pytest_compiletime.model import facts, unrecorded
from pytest_compiletime.model.changes import STARTUP, Standing
from pytest_compiletime.model.overlap import covered_seconds
from pytest_compiletime.model.runs import Outcome, Run
from pytest_compiletime.model.verdicts import Comparison, FailOn, Status, Verdict
from pytest_compiletime.model.words import duration, first_few, plural
from pytest_compiletime.report.facts import sentence, sentences

# The first word of the headline, where the verdict does not fail the run.
_VERDICT_WORDS = {
    Verdict.PASS: "PASSED",
    Verdict.REGRESSED: "WARNING",
    Verdict.INCONCLUSIVE: "INCONCLUSIVE",
    Verdict.NO_BASELINE: "NO BASELINE",
}
_WRAP_IT = "To time a compiler by its entry point, use --compile-timing-wrap=compile=pkg.mod:function."
_ROUNDING_ERROR = 1e-9
_ROUNDS_TO_ZERO = 0.0005  # seconds


def from_to(before: float, added: float) -> str:
    """Spell a change as two times."""
    return f"{duration(before)} -> {duration(max(0.0, before + added))}"


def percent(change: float) -> str:
    """Spell a relative change."""
    return f"{change:+z,.0%}"


def estimate(seconds: float) -> str:
    """Spell a change that was estimated from work."""
    if abs(seconds) < _ROUNDS_TO_ZERO:
        return "≈ 0"
    return f"≈ {duration(seconds, signed=True)}"


def short_commit(commit: str) -> str:
    """Abbreviate a commit's hash as git does."""
    return commit[:7]


def headline(comparison: Comparison, quoted: Callable[[str], str] = str) -> str:
    """Return the verdict in one line. `quoted` is applied to the parts that are the user's text."""
    word = "FAILED" if comparison.failed else _VERDICT_WORDS[comparison.verdict]
    return f"{word} compile time: {_outcome(comparison, quoted)}"


def _outcome(comparison: Comparison, quoted: Callable[[str], str]) -> str:
    regressions = comparison.with_status(Status.REGRESSED)
    if comparison.baseline_run is None:
        return f"{plural(len(regressions), 'budget')} exceeded" if regressions else "nothing to compare with"
    baseline = quoted(str(comparison.baseline or ""))
    if comparison.baseline_commit:
        baseline += f" ({quoted(short_commit(comparison.baseline_commit))})"
    if comparison.verdict is Verdict.INCONCLUSIVE:
        return f"cannot judge this run against {baseline}"
    if comparison.failed and not regressions:
        if comparison.stale and FailOn.STALE in comparison.policy.fail_on:
            return f"the baseline {baseline} is stale"
        return f"the baseline {baseline} lacks {plural(len(comparison.new_tests), 'new test')}"

    before, added = comparison.changes.suite_seconds, comparison.net_seconds
    # Two times that do not show the failure would read as its denial.
    if regressions and all(finding.cause.is_wait for finding in regressions):
        return f"users would wait longer than with {baseline}"
    if not before or added is None or (regressions and percent(max(0.0, added) / before) == percent(0)):
        return f"{'a regression' if regressions else 'no regression'} against {baseline}"
    text = f"{from_to(before, added)} ({percent(added / before)}) against {baseline}"
    return f"{text}, without what is ignored" if has_ignored(comparison) else text


def has_ignored(comparison: Comparison) -> bool:
    """Say whether the change of the whole suite leaves some kernels out."""
    return any(each.standing is Standing.IGNORED for each in comparison.changes.entries.values())


def accounting(comparison: Comparison) -> list[str]:
    """Return what the headline rests on: how much was compared, and how the suite's change was derived."""
    if comparison.baseline_run is None:
        return []
    counts = f"{comparison.compared:,} of {plural(comparison.kernels, 'kernel')} compared"
    if comparison.builds_compared:
        builds = plural(comparison.builds_compared, "build")
        counts = f"{counts}, and {builds}" if comparison.kernels else f"no kernel, {builds} compared"
    if comparison.compared_share is not None:
        counts += f", with {_share(comparison)} of the baseline's compile time"
    before, added = comparison.changes.suite_seconds, comparison.net_seconds
    if not before or added is None:
        return [counts]
    text = f"the whole suite, gains included: {duration(added, signed=True)} is {added / before:+z.1%} of "
    text += duration(before)
    besides = {"the compilers' startup": STARTUP in comparison.changes.added, "new tests": bool(comparison.appeared)}
    if any(besides.values()):
        text += ", which has " + " and ".join(name for name, is_included in besides.items() if is_included)
    if comparison.policy.net_threshold is not None:
        text += f"; the net threshold is {comparison.policy.net_threshold * 100:.3g}%"
    return [counts, text, "a change is estimated from what the compiler did, at the speed of the baseline's machine"]


def _share(comparison: Comparison) -> str:
    """Spell the compared share, rounded down, so that neither 90% nor 100% is claimed where it was not reached."""
    return f"{math.floor((comparison.compared_share or 0.0) * 100 + _ROUNDING_ERROR)}%"


def reasons(comparison: Comparison) -> list[tuple[str, str]]:
    """Return why there is no verdict, or what the baseline lacks if that fails the run. Each has its cure, if any."""
    fails_as_stale = FailOn.STALE in comparison.policy.fail_on
    found = []
    for fact in (*comparison.reasons, *(comparison.stale if fails_as_stale else ())):
        if isinstance(fact, facts.TooLittleCompared):
            text = f"only {_share(comparison)} of the baseline's compile time was compared, and a pass needs"
            found.append((f"{text} {fact.needed:.0%}", ""))
            continue
        # The gate words each reason as the problem and then its cure.
        problem, separator, cure = sentence(fact).rpartition("; ")
        found.append((problem, cure) if separator else (cure, ""))
    if FailOn.NEW_TEST in comparison.policy.fail_on and comparison.new_tests:
        problem = f"the baseline lacks {first_few(comparison.new_tests)}"
        found.append((problem, "if what they compile is worth its time, add them with `compiletime accept`"))
    return found


def brief_remarks(comparison: Comparison) -> list[str]:
    """Return what changes no verdict, but limits what the verdict shows."""
    texts = sentences(comparison.notes)
    if FailOn.STALE not in comparison.policy.fail_on:
        texts += sentences(comparison.stale)
    if comparison.appeared:
        names = list(dict.fromkeys(name.partition("(")[0] for name in comparison.appeared))
        texts.append(f"only new tests reach {first_few(names, 2)}, so that is not gated until it is accepted")
    return texts


def remarks(comparison: Comparison) -> list[str]:
    """Return all that changes no verdict, but can be worth knowing."""
    texts = brief_remarks(comparison._replace(appeared=()))
    if comparison.new_tests:
        texts.append(f"{plural(len(comparison.new_tests), 'new test')}: {first_few(comparison.new_tests)}")
    if comparison.appeared:
        texts.append(f"reached by new tests only, so not gated until accepted: {_few_kernels(comparison.appeared)}")
    if comparison.vanished:
        texts.append(f"no longer compiled: {_few_kernels(comparison.vanished)}")
    cached = sum(each.standing is Standing.CACHE for each in comparison.changes.entries.values())
    missed = comparison.baseline_kernels - comparison.compared - cached
    if missed > 0:
        texts.append(f"{missed:,} of the baseline's {plural(comparison.baseline_kernels, 'kernel')} had no counterpart")
    return texts


def _few_kernels(names: Sequence[str]) -> str:
    """List some kernels, given as names with their signatures."""
    from pytest_compiletime.report import signatures  # most runs can do without it

    shown = []
    for text in names:
        name, bracket, rest = text.partition("(")
        shown.append(name + signatures.short(bracket + rest))
    return first_few(shown)


def caveats(run: Run) -> list[str]:
    """Return what a run cannot show, whatever its verdict. The most important comes first."""
    texts = []
    blind = unrecorded.among(run.modules, {span.compiler for span in run.compilations})
    if blind:
        start = "The program imports" if run.info.environment.program else "The tests import"
        texts.append(f"WARNING {blind_sentence(blind, start)}")
    if run.unrecorded:
        texts.append(f"WARNING {_unrecorded_sentence(run)}")
    if not run.info.environment.counter:
        texts.append(
            "The allocation counter was not built, so the gate has only counts, sizes and time to go on. "
            "To get it, install a C compiler and reinstall pytest-compiletime."
        )
    if run.info.environment.dry_run:
        texts.append(dry_run_sentence(run))
    return texts


def _unrecorded_sentence(run: Run) -> str:
    """Say for how long tools such as nvcc ran outside any compilation, and for which tests."""
    intervals: dict[tuple[str, str], list[tuple[float, float]]] = {}
    for span in run.unrecorded:
        place = span.test or (f"collecting {span.collector}" if span.collector else "outside any test")
        intervals.setdefault((place, span.worker), []).append((span.start, span.seconds))
    seconds: dict[str, float] = {}
    for (place, _), found in intervals.items():
        seconds[place] = seconds.get(place, 0.0) + covered_seconds(found)

    tools = " and ".join(sorted({span.kernel for span in run.unrecorded}))
    places = [f"{place} ({duration(seconds[place])})" for place in sorted(seconds, key=lambda place: -seconds[place])]
    return (
        f"{tools} ran for {duration(sum(seconds.values()))} outside any recorded compilation, so that time is not "
        f"gated: {first_few(places)}. {_WRAP_IT}"
    )


def dry_run_sentence(run: Run) -> str:
    """Say how many tests a dry run has left unchecked, and how many of those it has cut short."""
    compiled_only = sum(result.outcome is Outcome.COMPILED_ONLY for result in run.tests)
    stopped = sum(bool(result.cut_short_by_dry_run) for result in run.tests)
    if run.info.environment.program:
        ending = " The program stopped early, and may have later kernels." if stopped else ""
        return f"Dry run for {run.info.environment.arch}: no kernel ran, so any results are made up.{ending}"
    text = f"Dry run for {run.info.environment.arch}: no kernel ran. {plural(compiled_only, 'test')} compiled only"
    if stopped:
        text += f", of which {stopped:,} stopped early and may have later kernels"
    return f"{text}."


def blind_sentence(compilers: Sequence[str], start: str) -> str:
    """Say that some compilers are not recorded, and what to do. `start` says how we know of them."""
    return f"{start} {' and '.join(compilers)}, whose compile time is not recorded and so is not gated. {_WRAP_IT}"
