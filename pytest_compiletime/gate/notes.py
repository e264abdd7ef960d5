"""Part of stage 5: says how the two setups differ, and what the gate has lost by that."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence

from pytest_compiletime.gate.attribute.accounts import Ledger, seconds_of
from pytest_compiletime.gate.match.result import Matching, Pair
from pytest_compiletime.gate.patterns import matches_any
from pytest_compiletime.gate.pricing import total_native_allocations
from pytest_compiletime.gate.rules.limits import GateLimits
from pytest_compiletime.gate.rules.tolerance import Net
from pytest_compiletime.gate.setups import has_same_target
from pytest_compiletime.model import facts
from pytest_compiletime.model.runs import Clocks
from pytest_compiletime.model.snapshots import Acceptance, Entry, Scope, Snapshot
from pytest_compiletime.model.verdicts import Policy
from pytest_compiletime.model.words import duration, first_few, plural, tools_text

_NOTABLE = 0.1  # the share of the largest growth from which another is named beside it
_WITHOUT_ALLOCATIONS = "the gate has only counts, sizes and time to go on"


def notes(matching: Matching, policy: Policy) -> Iterator[facts.Note]:
    """Yield all that is worth knowing about a comparison, and that changes no verdict by itself."""
    base, run = matching.base, matching.run
    if base.info.uuid == run.info.uuid and _accepted_since_saving(base) == _accepted_since_saving(run):
        yield facts.Message("this compares a run with itself, which shows nothing; give another run or baseline")
    yield from _about_the_run(matching)
    yield from _about_interference(matching)
    yield from _about_native_work(matching)
    if any(pair.before.needs is None and pair.after.needs is not None for pair in matching.pairs):
        yield facts.Message("save the baseline again to gate first calls, imports, disk caches and autotuning too")
    drawn = users_names([*matching.drawn, *matching.redrawn])
    if drawn:
        yield facts.Message(f"drawn at random by a Hypothesis test, so not gated: {_few(drawn)}")
    outdated = users_names(pair.run_entry for pair in matching.pairs if pair.outdated)
    if outdated:
        yield facts.Message(
            f"accepted from a run that did not reach them, so not gated until accepted again: {_few(outdated)}"
        )
    for pattern in policy.ignore:
        entries = itertools.chain(matching.base.entries.values(), matching.run.entries.values())
        if not any(matches_any(entry.name, [pattern]) for entry in entries):
            yield facts.Message(
                f"nothing is named like {pattern!r}, so nothing is ignored for it; give each pattern by itself"
            )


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
        what = _not_gated([each.entry.name for each in largest], net.seconds)
        yield facts.Message(
            f"{what}, since no one change exceeds --compile-timing-threshold and --compile-timing-min-delta"
        )
    elif limits.policy.is_exceeded(net.seconds + of_new_tests, net.baseline_seconds - of_new_tests, threshold) and new:
        new.sort(key=lambda entry: (entry.internal, -seconds_of(entry)))
        names = [entry.name for entry in new if not entry.internal] or [new[0].name]
        what = _not_gated(names, of_new_tests)
        yield facts.Message(f"{what}, which only new tests reach; --compile-timing-fail-on=new-test fails that")


def _not_gated(names: Sequence[str], seconds: float) -> str:
    return f"past the net threshold, but not gated: {_few(names)} (about {duration(seconds, signed=True)})"


def _few(names: Sequence[str]) -> str:
    return first_few(list(dict.fromkeys(names)))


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
        yield facts.Message(
            f"work could not be compared: the baseline is from Python {base.python} and this run from {run.python}; "
            "the gate has only counts and time to go on"
        )
    elif not comparable.process_mode:
        yield facts.Message(
            f"allocations could not be compared: only one of the runs was forked; {_WITHOUT_ALLOCATIONS}"
        )
    if run.counter and not base.counter:
        yield facts.Message(f"the baseline was saved without the allocation counter; {_WITHOUT_ALLOCATIONS}")
    for compiler in sorted(comparable.other_settings & matching.active_compilers):
        assert base.settings is not None and run.settings is not None
        changes = _changed_settings(base.settings.get(compiler, {}), run.settings.get(compiler, {}))
        yield facts.Message(f"{compiler}'s settings changed: {changes}; the gate has only counts to go on")
    if comparable.new_packages:
        packages = first_few(comparable.new_packages)
        yield facts.Message(f"startup was not compared: the baseline was saved without {packages} installed")
    if not comparable.cpu_time or base.clocks is not run.clocks:
        yield facts.Message(_other_clocks(base.clocks, run.clocks))
    if comparable.cpu_time and not comparable.narrow_time_margin:
        yield facts.Message(f"the baseline is from other hardware ({base.cpu}), so the margin on time is wider")


def _about_interference(matching: Matching) -> Iterator[facts.Note]:
    pairs = [pair for pair in matching.pairs if pair.run_entry.scope is not Scope.STARTUP]
    tools = Counter((pair.before.interference, pair.after.interference) for pair in pairs)
    for (before, after), number in tools.items():
        if before is not after:
            here, there = tools_text(after) or "no tracer or debug logging", tools_text(before) or "none"
            yield facts.Message(
                f"allocations could not be compared for {number} of {len(pairs)}: this run had {here} and the "
                f"baseline {there}; {_WITHOUT_ALLOCATIONS}"
            )


def _about_native_work(matching: Matching) -> Iterator[facts.Note]:
    targets: Counter[tuple[str, str, bool]] = Counter()
    not_counted: Counter[bool] = Counter()  # by whether the baseline is the side that lacks the count
    by_operations = set()
    for pair in matching.pairs:
        if pair.run_entry.scope is not Scope.KERNEL or pair.after.loaded:
            continue
        before, after = _targets(matching, pair)
        sizes_compared = matching.usable(pair).sizes
        if pair.after.is_rough and not pair.before.is_rough:
            by_operations.add(str(pair.run_entry.compiler))
        elif pair.after.is_rough and has_same_target(pair.before, pair.after):
            continue
        elif before != after and ((before and after) or not sizes_compared):
            targets[before, after, sizes_compared] += 1
        elif bool(total_native_allocations(pair.before)) != bool(total_native_allocations(pair.after)):
            if not pair.after.stepwise or pair.before.phases.keys() == pair.after.phases.keys():
                not_counted[not total_native_allocations(pair.before)] += 1
    for compiler in sorted(by_operations):
        yield facts.Message(
            f"the baseline has only the number of operations for {compiler}, which follows its compile time poorly; "
            "save it again to gate what the compiler does"
        )
    for (before, after, sizes_compared), kernels in targets.items():
        change = " -> ".join(target or "one that was not recorded" for target in (before, after))
        text = f"the target of {plural(kernels, 'kernel')} changed: {change}"
        if sizes_compared:
            text += "; native work was compared by the size of its input, and not by its allocations"
        yield facts.Message(text)
    for in_baseline, kernels in not_counted.items():
        text = f"has no native allocations for {plural(kernels, 'kernel')}, so input sizes were compared"
        yield facts.Message(
            f"the baseline {text}; save it again to gate them too" if in_baseline else f"this run {text}"
        )


def _targets(matching: Matching, pair: Pair) -> tuple[str, str]:
    """Return a pair's two targets. For a GPU kernel from release 0.1, the architecture that was asked for stands in."""
    before, after = pair.before.target, pair.after.target
    if not before and after.startswith("sm_"):
        before = matching.base.info.environment.arch or ""
    return before, after


def _other_clocks(before: Clocks, after: Clocks) -> str:
    if Clocks.WALL in (before, after):
        side = "this run" if after is Clocks.WALL else "the baseline"
        return f"time was not compared: the CPU clock of {side} is too coarse"
    side = "this run" if after is Clocks.CPU else "the baseline"
    return f"only CPU time was compared: the system of {side} cannot tell a sleep from a wait for a CPU"


def _changed_settings(before: Mapping[str, str], after: Mapping[str, str]) -> str:
    sides = [(name, before.get(name, "unset"), after.get(name, "unset")) for name in sorted({*before, *after})]
    return ", ".join(f"{name} {was} -> {now}" for name, was, now in sides if was != now)
