"""The autotuning rule: an autotuner must not need many more sessions. Those compile nothing new, and take a GPU long.

Only the first test to use a value of the key pays for its session. So the rule sets what the run's old tests have paid
against all that the baseline has. No order, selection or new test can raise the one or lower the other.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

from pytest_compiletime.gate.attribute.accounts import Ledger
from pytest_compiletime.gate.match.result import Matching
from pytest_compiletime.gate.rules import cache
from pytest_compiletime.gate.rules.limits import GateLimits
from pytest_compiletime.gate.rules.tolerance import Tolerance, tolerated
from pytest_compiletime.gate.selection import file_of
from pytest_compiletime.model import facts
from pytest_compiletime.model.snapshots import Entry, Scope
from pytest_compiletime.model.tunings import Tuning
from pytest_compiletime.model.verdicts import Basis, BlamedLine, Cause, Finding, Status
from pytest_compiletime.model.words import plural

# One session of a few configurations takes about half of this, and a test that gains a shape or a dtype adds one.
MIN_SECONDS = 1.0
# Under the same key, an edit to a test moves the number of sessions too. So they must more than double.
_SAME_KEY_THRESHOLD = 1.0
_RESULTS_NOT_CACHED = facts.NotCached(
    "its autotuner no longer keeps its results on disk",
    "give it cache_results=True, and no pre_hook in a configuration",
)


def check(ledger: Ledger, limits: GateLimits) -> list[Finding]:
    """Return a finding for each function that both sides tune, and whose tuning now costs much more or much less."""
    matching = ledger.matching
    if not matching.base.tunings or not matching.run.tunings:
        return []
    base, run = _by_function(matching.base_tunings), _by_function(matching.run.tunings)
    tests = matching.tests
    old_tests = {"", *(tests.base_tests - tests.drawing), *map(file_of, tests.base_tests)}

    findings = []
    for name, after in run.items():
        before, entries = base[name], _entries_named(matching, name)
        if not before or not entries:
            continue
        is_tolerated = limits.tolerates(name)
        if not is_tolerated and limits.leaves_out_entry(entries[0], *(each.test for each in (*before, *after))):
            continue
        gated = [each for each in after if each.test in old_tests]
        changes = [*_regressions(before, gated, limits), *_gains(before, after, matching, limits)]
        for finding in changes:
            finding = finding._replace(kernel_id=entries[0].id, entries=sorted({each.id for each in entries}))
            if not is_tolerated:
                findings.append(finding)
            elif finding.status is Status.REGRESSED:
                findings.append(tolerated(finding, Tolerance.IGNORE))
    return findings


def _by_function(tunings: Sequence[Tuning]) -> dict[str, list[Tuning]]:
    by_function = defaultdict(list)
    for tuning in tunings:
        by_function[tuning.function].append(tuning)
    return by_function


def _entries_named(matching: Matching, name: str) -> list[Entry]:
    """Return a function's kernels, first those of the run. `accept` takes its sessions along with them."""
    in_run = [entry for entry in matching.run.entries.values() if entry.name == name]
    return in_run + [pair.base_entry for pair in matching.pairs if pair.run_entry.name == name]


def _regressions(before: Sequence[Tuning], after: Sequence[Tuning], limits: GateLimits) -> Iterator[Finding]:
    if not after:
        return
    if _is_much_more(before, after, limits):
        yield _finding(before, after, Cause.AUTOTUNE, _added_seconds(before, after), _what_changed(before, after))
    if _has_lost_cache(before, after, limits):
        yield _finding((), after, Cause.CACHE_LOST, _seconds(after), [_RESULTS_NOT_CACHED])


def _gains(
    before: Sequence[Tuning], after: Sequence[Tuning], matching: Matching, limits: GateLimits
) -> Iterator[Finding]:
    """Yield the improvements, so that `accept` can keep them."""
    if matching.tests.all_reached and _is_much_more(after, before, limits):
        yield _finding(before, after, Cause.AUTOTUNE, -_added_seconds(after, before), _what_changed(before, after))
    if _has_lost_cache(after, before, limits):
        gain = facts.Message("a second process now loads its autotuner's results from a disk cache")
        yield _finding(before, after, Cause.CACHE_LOST, -_seconds(before), [gain])


def _is_much_more(fewer: Sequence[Tuning], more: Sequence[Tuning], limits: GateLimits) -> bool:
    threshold = limits.threshold_of(*(each.test for each in (*fewer, *more)))
    if _keys(more) <= _keys(fewer):
        threshold = max(threshold, _SAME_KEY_THRESHOLD)
    exceeds_threshold = _sessions(more) > (1 + threshold) * _sessions(fewer)
    return exceeds_threshold and _added_seconds(fewer, more) > max(MIN_SECONDS, limits.policy.min_delta)


def _has_lost_cache(having: Sequence[Tuning], lacking: Sequence[Tuning], limits: GateLimits) -> bool:
    is_lost = all(each.cached for each in having) and not any(each.cached for each in lacking)
    return is_lost and _seconds(lacking) > max(cache.MIN_SECONDS, limits.policy.min_delta)


def _added_seconds(fewer: Sequence[Tuning], more: Sequence[Tuning]) -> float:
    """Return what the further sessions cost. More configurations are a matter for the count of signatures."""
    return _seconds(more) * (1 - _sessions(fewer) / _sessions(more))


def _sessions(tunings: Sequence[Tuning]) -> int:
    return sum(each.sessions for each in tunings)


def _seconds(tunings: Sequence[Tuning]) -> float:
    return sum(each.seconds for each in tunings)


def _keys(tunings: Sequence[Tuning]) -> set[str]:
    return {each.key for each in tunings}


def _what_changed(before: Sequence[Tuning], after: Sequence[Tuning]) -> list[facts.Detail]:
    count = f"from {plural(_sessions(before), 'autotuning session')} to {_sessions(after):,}"
    old, new = (" and ".join(sorted(_keys(side))) for side in (before, after))
    if _keys(after) <= _keys(before):
        return [facts.Message(f"{count}, with the same key {new}")]
    return [facts.Message(f"{count}: its key changed from {old} to {new}")]


def _finding(
    before: Sequence[Tuning], after: Sequence[Tuning], cause: Cause, added: float, details: list[facts.Detail]
) -> Finding:
    most = max(after, key=lambda each: each.sessions)
    has_line = added > 0 and most.line
    return Finding(
        scope=Scope.KERNEL,
        name=most.function,
        status=Status.REGRESSED if added > 0 else Status.IMPROVED,
        basis=Basis.COUNT,
        cause=cause,
        baseline_seconds=_seconds(before),
        seconds=_seconds(before) + added,
        estimated_seconds=_seconds(before) + added,
        added_seconds=added,
        file=most.file or None,
        line=most.line or None,
        test=most.test or None,
        details=details,
        lines=(BlamedLine(most.file, most.line, most.source, added),) if has_line else (),
    )
