"""Part of stage 5: says how the two setups differ, and what the gate has lost by that."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator

from pytest_compiletime.gate.attribute.accounts import Ledger, seconds_of
from pytest_compiletime.gate.match.result import Matching, Pair
from pytest_compiletime.gate.patterns import matches_any
from pytest_compiletime.gate.pricing import total_native_allocations
from pytest_compiletime.gate.rules.limits import GateLimits
from pytest_compiletime.gate.rules.tolerance import Net
from pytest_compiletime.model import facts
from pytest_compiletime.model.snapshots import Acceptance, Entry, Scope, Snapshot
from pytest_compiletime.model.verdicts import Policy

_NOTABLE = 0.1  # the share of the largest growth from which another is named beside it


def notes(matching: Matching, policy: Policy) -> Iterator[facts.Note]:
    """Yield all that is worth knowing about a comparison, and that changes no verdict by itself."""
    base, run = matching.base, matching.run
    if base.info.uuid == run.info.uuid and _accepted_since_saving(base) == _accepted_since_saving(run):
        yield facts.ComparedWithItself()
    yield from _about_the_run(matching)
    yield from _about_interference(matching)
    yield from _about_native_work(matching)
    drawn = users_names([*matching.drawn, *matching.redrawn])
    if drawn:
        yield facts.Drawn(list(dict.fromkeys(drawn)))
    outdated = users_names(pair.run_entry for pair in matching.pairs if pair.outdated)
    if outdated:
        yield facts.Outdated(list(dict.fromkeys(outdated)))
    for pattern in policy.ignore:
        entries = itertools.chain(matching.base.entries.values(), matching.run.entries.values())
        if not any(matches_any(entry.name, [pattern]) for entry in entries):
            yield facts.UnusedPattern(pattern)


def growth_not_gated(ledger: Ledger, net: Net, limits: GateLimits) -> Iterator[facts.Note]:
    """For a run that passes, yield what has taken its suite past the net threshold all the same."""
    threshold = limits.policy.net_threshold
    if threshold is None:
        return
    new = [each for each in ledger.matching.appeared if not limits.leaves_out_entry(each, each.members[0].test)]
    of_new_tests = sum(map(seconds_of, new))
    if limits.policy.is_exceeded(net.seconds, net.baseline_seconds, threshold):
        grown = sorted(net.accounts, key=lambda account: -account.added_seconds)
        # The work of unchanged code moves a little too.
        largest = [each for each in grown if each.added_seconds >= _NOTABLE * grown[0].added_seconds]
        yield facts.GrowthNotGated(list(dict.fromkeys(each.entry.name for each in largest)), net.seconds, False)
    elif limits.policy.is_exceeded(net.seconds + of_new_tests, net.baseline_seconds - of_new_tests, threshold) and new:
        new.sort(key=lambda entry: (entry.internal, -seconds_of(entry)))
        names = [entry.name for entry in new if not entry.internal] or [new[0].name]
        yield facts.GrowthNotGated(list(dict.fromkeys(names)), of_new_tests, True)


def users_names(entries: Iterable[Entry]) -> list[str]:
    """Return the names and signatures of the user's own kernels and builds."""
    return [each.name + each.signature for each in entries if each.scope is not Scope.STARTUP and not each.internal]


def _accepted_since_saving(side: Snapshot) -> list[Acceptance]:
    return [note for note in side.accepted if note.when >= side.info.started]


def _about_the_run(matching: Matching) -> Iterator[facts.Note]:
    base, run = matching.base.info.environment, matching.run.info.environment
    comparable = matching.comparable
    if comparable.upgrades:
        yield facts.VersionsCompared(comparable.upgrades)
    if not comparable.sources:
        yield facts.OtherPython(base.python, run.python)
    elif not comparable.process_mode:
        yield facts.OtherProcessMode()
    if run.counter and not base.counter:
        yield facts.BaselineWithoutCounter()
    for compiler in sorted(comparable.other_settings & matching.active_compilers):
        assert base.settings is not None and run.settings is not None
        yield facts.OtherSettings(compiler, base.settings.get(compiler, {}), run.settings.get(compiler, {}))
    if comparable.new_packages:
        yield facts.NewPackages(comparable.new_packages)
    if not comparable.cpu_time or base.clocks is not run.clocks:
        yield facts.OtherClocks(base.clocks, run.clocks)
    if comparable.cpu_time and not comparable.narrow_time_margin:
        yield facts.OtherHardware(base.cpu)


def _about_interference(matching: Matching) -> Iterator[facts.Note]:
    pairs = [pair for pair in matching.pairs if pair.run_entry.scope is not Scope.STARTUP]
    tools = Counter((pair.before.interference, pair.after.interference) for pair in pairs)
    for (before, after), number in tools.items():
        if before is not after:
            yield facts.OtherInterference(number, len(pairs), before, after)


def _about_native_work(matching: Matching) -> Iterator[facts.Note]:
    targets: Counter[tuple[str, str, bool]] = Counter()
    not_counted: Counter[bool] = Counter()  # by whether the baseline is the side that lacks the count
    for pair in matching.pairs:
        if pair.run_entry.scope is not Scope.KERNEL or pair.after.loaded:
            continue
        before, after = _targets(matching, pair)
        sizes_compared = matching.usable(pair).sizes
        if before != after and ((before and after) or not sizes_compared):
            targets[before, after, sizes_compared] += 1
        elif bool(total_native_allocations(pair.before)) != bool(total_native_allocations(pair.after)):
            if not pair.after.stepwise or pair.before.phases.keys() == pair.after.phases.keys():
                not_counted[not total_native_allocations(pair.before)] += 1
    for (before, after, sizes_compared), kernels in targets.items():
        yield facts.OtherTarget(before, after, kernels, sizes_compared)
    for in_baseline, kernels in not_counted.items():
        yield facts.NativeNotCounted(kernels, in_baseline)


def _targets(matching: Matching, pair: Pair) -> tuple[str, str]:
    """Return a pair's two targets. For a GPU kernel from release 0.1, the architecture that was asked for stands in."""
    before, after = pair.before.target, pair.after.target
    if not before and after.startswith("sm_"):
        before = matching.base.info.environment.arch or ""
    return before, after
