"""The sentences about a verdict and its findings that every format shares."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence

from pytest_compiletime.model import facts
from pytest_compiletime.model.changes import STARTUP, Standing
from pytest_compiletime.model.runs import Outcome, Run
from pytest_compiletime.model.snapshots import Scope
from pytest_compiletime.model.verdicts import Basis, Cause, Comparison, FailOn, Finding, Status, Verdict
from pytest_compiletime.model.words import duration, first_few, plural
from pytest_compiletime.report.facts import sentence, sentences

# The first word of the headline, where the verdict does not fail the run.
_VERDICT_WORDS = {
    Verdict.PASS: "PASSED",
    Verdict.REGRESSED: "WARNING",
    Verdict.INCONCLUSIVE: "INCONCLUSIVE",
    Verdict.NO_BASELINE: "NO BASELINE",
}
_CAUSE_WORDS = {
    Cause.MORE_WORK: "More work",
    Cause.NEW_SIGNATURE: "New signature",
    Cause.NEW_KERNEL: "New callee",
    Cause.RECOMPILED: "Recompiled",
    Cause.CACHE_MISS: "Lost cache hit",
    Cause.SLOWER: "Slower",
    Cause.BUDGET: "Over budget",
    Cause.DROPPED: "Compiled less",
    Cause.GRAPH_BREAK: "New graph break",
    Cause.FALLBACK: "No longer compiled",
    Cause.SPILL: "Spills more",
}
_BASIS_WORDS = {Basis.WORK: "work", Basis.COUNT: "cost", Basis.TIME: "time for the same work"}
# A finding names at most this many phases, and only those with this share of its change.
_MAX_PHASES = 2
_NOTABLE_SHARE = 0.1
# Where the wall clock has this many times our figure, a reader with a stopwatch would doubt that.
_MOSTLY_WAITING = 1.5
# From this relative change on, a multiple is easier to read than a percentage.
_SHOWN_AS_MULTIPLE = 9.0
_ROUNDING_ERROR = 1e-9
_ROUNDS_TO_ZERO = 0.0005  # seconds


def dry_run_sentence(run: Run) -> str:
    """Say how many tests a dry run has left unchecked, and how many of those it has cut short."""
    compiled_only = sum(result.outcome is Outcome.COMPILED_ONLY for result in run.tests)
    stopped = sum(bool(result.cut_short_by_dry_run) for result in run.tests)
    text = f"Dry run for {run.info.environment.arch}: no kernel ran. {plural(compiled_only, 'test')} compiled only"
    if stopped:
        text += f", of which {stopped:,} stopped early and may have later kernels"
    return f"{text}."


def blind_sentence(compilers: Sequence[str], start: str) -> str:
    """Say that some compilers are not recorded, and what to do. `start` says how we know of them."""
    return (
        f"{start} {' and '.join(compilers)}, whose compile time is not recorded and so is not gated. "
        "To time a compiler by its entry point, use --compile-timing-wrap=compile=pkg.mod:function."
    )


def headline(comparison: Comparison, quoted: Callable[[str], str] = str) -> str:
    """Return the verdict in one line. `quoted` is applied to the parts that are the user's text."""
    word = "FAILED" if comparison.failed else _VERDICT_WORDS[comparison.verdict]
    regressions = len(comparison.with_status(Status.REGRESSED))
    if comparison.baseline_run is None:
        what = f"{plural(regressions, 'budget')} exceeded" if regressions else "nothing to compare with"
        return f"{word} compile time: {what}, 0 of {plural(comparison.kernels, 'kernel')} compared"

    tolerated = len(comparison.with_status(Status.TOLERATED))
    if regressions:
        what = plural(regressions, "regression")
    elif comparison.verdict is Verdict.INCONCLUSIVE:
        what = "no verdict"
    elif comparison.failed and comparison.stale and FailOn.STALE in comparison.policy.fail_on:
        what = "stale figures"
    elif comparison.failed:
        what = plural(len(comparison.new_tests), "new test")
    elif tolerated:
        what = plural(tolerated, "tolerated regression")
    else:
        what = "no regression"
    baseline = quoted(str(comparison.baseline or ""))
    if comparison.baseline_commit:
        baseline += f" ({quoted(short_commit(comparison.baseline_commit))})"
    counts = f"{comparison.compared:,} of {plural(comparison.kernels, 'kernel')} compared"
    if comparison.builds_compared and not comparison.kernels:
        counts = f"no kernel, {plural(comparison.builds_compared, 'build')} compared"
    if comparison.compared_share is not None:
        # Rounded down, so that neither 90% nor 100% is claimed where it was not reached.
        counts += f" ({math.floor(comparison.compared_share * 100 + _ROUNDING_ERROR)}% of its time)"
    return f"{word} compile time: {what} against {baseline}, {counts}"


def net_change(comparison: Comparison) -> str | None:
    """Return the line about the change of the whole suite, or None if it has not changed to speak of."""
    seconds, threshold = comparison.net_seconds, comparison.policy.net_threshold
    if seconds is None or comparison.net_change is None:
        return None
    if threshold is None and abs(seconds) <= comparison.policy.min_delta:
        return None
    share = f"{comparison.net_change:+z.1%}"
    if comparison.changes.suite_seconds is not None:
        share += f" of {duration(comparison.changes.suite_seconds)}"
        besides = {"startup": STARTUP in comparison.changes.added, "new tests": bool(comparison.appeared)}
        if any(besides.values()):
            share += " with " + " and ".join(name for name, is_included in besides.items() if is_included)
    text = f"whole suite, gains included: {estimate(seconds)} ({share})"
    if threshold is not None:
        text += f", net threshold {threshold * 100:.3g}%"
    return text.replace("≈", "about")


def warnings(comparison: Comparison) -> list[str]:
    """Return the sentences under the headline: why there is no verdict, and why the baseline is stale."""
    return sentences([*comparison.reasons, *comparison.stale])


def short_commit(commit: str) -> str:
    """Abbreviate a commit's hash as git does."""
    return commit[:7]


def by_root_cause(findings: Sequence[Finding]) -> list[list[Finding]]:
    """Group the findings that have one cause between them, so that it is said once."""
    groups: dict[Hashable, list[Finding]] = {}
    for position, finding in enumerate(findings):
        groups.setdefault(_root_cause(finding) or position, []).append(finding)
    return list(groups.values())


def likewise(group: Sequence[Finding]) -> str:
    """Sum up all findings of a group but the first."""
    first, *others = group
    names = list(dict.fromkeys(finding.name for finding in others))
    if names != [first.name]:
        which = first_few(names)
    elif first.scope is Scope.BUILD:
        which = "in other tests"
    else:
        which = "its other signatures"
    if first.cause is Cause.SPILL:
        return f"likewise {len(others):,} more: {which}"
    added = duration(sum(finding.added_seconds for finding in others), signed=True)
    return f"likewise {len(others):,} more (about {added} in all): {which}"


def cause(finding: Finding) -> str:
    """Return a finding's cause in two or three words."""
    if finding.status is Status.IMPROVED and finding.cause is not Cause.DROPPED:
        return "Spills less" if finding.cause is Cause.SPILL else "Less work"
    words = _CAUSE_WORDS[finding.cause]
    if finding.cause is Cause.NEW_KERNEL and not finding.baseline_seconds:
        words = f"New {finding.scope}"
    if finding.status in (Status.INCONCLUSIVE, Status.NOTICE) and finding.cause is not Cause.SPILL:
        words += ", unconfirmed"
    elif finding.status is Status.TOLERATED:
        words += ", tolerated"
    return words


def estimate(seconds: float) -> str:
    """Spell a change that was estimated from work."""
    if abs(seconds) < _ROUNDS_TO_ZERO:
        return "≈ 0"
    return f"≈ {duration(seconds, signed=True)}"


def title(finding: Finding) -> str:
    """Return what a finding is about, such as `lib.f(float64)` or `phase lowering`."""
    name = finding.name
    several = any(isinstance(detail, facts.MoreSignatures) and len(detail.new) > 1 for detail in finding.details)
    if finding.cause is not Cause.DROPPED and not several:  # those are about the whole function
        name += _short(finding.signature or "")
    if finding.scope in (Scope.BUILD, Scope.PHASE):
        return f"{finding.scope} {name}"
    return name


def place(finding: Finding) -> str:
    """Return a finding's `file:line`, or nothing if it has none."""
    return f"{finding.file}:{finding.line}" if finding.file else ""


def explanation(finding: Finding) -> list[str]:
    """Return the sentences under a finding's title: its figures, lines, phases, details and test."""
    from pytest_compiletime.report import blamed_lines  # a run with no findings can do without it

    if finding.cause is Cause.BUDGET:
        return sentences(finding.details)
    if finding.cause is Cause.SPILL:
        hint = ["--compile-timing-fail-on=regressed,inconclusive,spill fails the run on this"]
        return sentences(finding.details) + (hint if finding.status is Status.NOTICE else [])
    constructs = [detail for detail in finding.details if isinstance(detail, facts.ConstructShare)]
    lines = [figures(finding), *sentences(constructs), *blamed_lines.sentences(finding)]
    details = [detail for detail in finding.details if detail not in constructs]
    phases = _main_phases(finding)
    if phases:
        line = f"most of it in {' and '.join(phases)}"
        if details and isinstance(details[0], facts.SourceCompared):
            line += f"; {sentence(details.pop(0))}"
        lines.append(line)
    lines += sentences(details)

    if _mostly_waited(finding):
        lines.append(f"by the wall clock: {duration(finding.baseline_seconds)} -> {duration(finding.seconds)}")
    if finding.status is Status.NOTICE:
        lines.append("one measurement cannot tell this from noise, so it does not fail the run")
    if finding.cause is Cause.DROPPED:
        return lines
    if finding.test is not None and finding.scope is Scope.KERNEL:
        lines.append(f"first compiled by {finding.test}")
    elif finding.test is not None and finding.scope is Scope.BUILD:
        lines.append(f"built by {finding.test}")
    return lines


def remarks(comparison: Comparison) -> list[str]:
    """Return what does not change the verdict, but should be known."""
    notes = sentences(comparison.notes)
    if comparison.new_tests:
        notes.append(f"{plural(len(comparison.new_tests), 'new test')}: {first_few(comparison.new_tests)}")
    if comparison.appeared:
        notes.append(f"reached by new tests only, so not gated until accepted: {_few_kernels(comparison.appeared)}")
    if comparison.vanished:
        notes.append(f"no longer compiled: {_few_kernels(comparison.vanished)}")
    cached = sum(each.standing is Standing.CACHE for each in comparison.changes.entries.values())
    missed = comparison.baseline_kernels - comparison.compared - cached
    if missed > 0:
        notes.append(f"{missed:,} of the baseline's {plural(comparison.baseline_kernels, 'kernel')} had no counterpart")
    if comparison.builds_compared and comparison.kernels:
        notes.append(f"{plural(comparison.builds_compared, 'build')} compared as well")
    return notes


def _short(signature: str) -> str:
    from pytest_compiletime.report import signatures  # a run with no findings can do without it

    return signatures.short(signature)


def _few_kernels(names: Sequence[str]) -> str:
    """List some kernels, given as names with their signatures."""
    shown = []
    for text in names:
        name, bracket, rest = text.partition("(")
        shown.append(name + _short(bracket + rest))
    return first_few(shown)


def _root_cause(finding: Finding) -> Hashable | None:
    """Return a key that findings with the same cause share, or None for a finding that stands alone."""
    if finding.cause is Cause.SPILL:
        return finding.name, finding.cause
    for detail in finding.details:
        if isinstance(detail, facts.PooledOperation):
            return detail
        if isinstance(detail, facts.ReadChanged) and facts.SourceCompared(changed=True) not in finding.details:
            return detail
    if any(isinstance(detail, facts.OptionChanged) for detail in finding.details):
        return finding.name
    unedited = finding.cause is Cause.MORE_WORK and facts.SourceCompared(changed=False) in finding.details
    slower = finding.cause is Cause.SLOWER and facts.SourceCompared(changed=True) not in finding.details
    moved_from_outside = unedited or slower
    if finding.scope is Scope.BUILD and not moved_from_outside:
        return finding.name, finding.cause, finding.file, finding.line  # one build, in many tests
    if any(isinstance(detail, facts.VersionsCompared) and detail.upgrades for detail in finding.details):
        return facts.VersionsCompared
    if moved_from_outside:
        return finding.cause, finding.phase
    if finding.scope is Scope.KERNEL:
        return finding.name  # one function, with all its signatures
    return None


def figures(finding: Finding) -> str:
    """Say from what to what a finding has moved."""
    if finding.cause is Cause.SPILL:
        return sentence(finding.details[0])
    what = "new"
    if finding.cause in (Cause.GRAPH_BREAK, Cause.FALLBACK):
        what = _CAUSE_WORDS[finding.cause].lower()
    elif finding.change is not None and finding.change < -1:  # only the gain includes the helpers
        what = "less, with its helpers"
    elif finding.change is not None and finding.change >= _SHOWN_AS_MULTIPLE:
        what = f"{1 + finding.change:,.0f}x the {_BASIS_WORDS[finding.basis].split()[0]}"
    elif finding.change is not None:
        what = f"{_BASIS_WORDS[finding.basis]} {finding.change:+.0%}"
    text = f"{_measured(finding)}; {what} (about {duration(finding.added_seconds, signed=True)})"
    if finding.limit is not None:
        text += f", limit {finding.limit * 100:.3g}%"
    return text


def _measured(finding: Finding) -> str:
    """Spell the times that were measured, without waiting for a CPU."""
    if finding.measured is None:
        return f"{duration(finding.baseline_seconds)} -> {duration(finding.seconds)} by the wall clock"
    before, after, extra = finding.measured
    parts = []
    if after is not None:
        parts.append(f"{duration(before)} -> {duration(after)} measured")
    elif before is not None:
        parts.append(f"{duration(before)} in the baseline")
    if extra:
        parts.append(f"{duration(extra)} in new compilations" if finding.scope is Scope.KERNEL else duration(extra))
    return ", and ".join(parts) or "not measured"


def _mostly_waited(finding: Finding) -> bool:
    if finding.measured is None or finding.measured.before is None or finding.measured.after is None:
        return False
    before, after, extra = finding.measured
    if (finding.baseline_seconds or 0.0) > _MOSTLY_WAITING * (before or 0.0):
        return True
    return (finding.seconds or 0.0) > _MOSTLY_WAITING * ((after or 0.0) + extra)


def _main_phases(finding: Finding) -> list[str]:
    if finding.scope is Scope.PHASE or list(finding.phases) == ["other"]:
        return []
    direction = 1 if finding.added_seconds > 0 else -1
    largest = sorted(finding.phases.items(), key=lambda item: -direction * item[1])[:_MAX_PHASES]
    phases = []
    for phase, seconds in largest:
        if direction * seconds > _NOTABLE_SHARE * abs(finding.added_seconds):
            phases.append(f"{phase} ({duration(seconds, signed=True)})")
    return phases
