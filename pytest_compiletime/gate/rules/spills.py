"""The spill rule: a kernel must not start to spill, or spill much more. That costs run time, and no compile time.

This module also says how the resources of any kernel with a finding have changed.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

from pytest_compiletime.gate.match.result import Matching, Pair
from pytest_compiletime.gate.rules.findings import located
from pytest_compiletime.gate.rules.limits import GateLimits
from pytest_compiletime.gate.rules.tolerance import Tolerance, tolerated
from pytest_compiletime.model.facts import Message
from pytest_compiletime.model.resources import Resources
from pytest_compiletime.model.signatures import arguments_of, with_keywords
from pytest_compiletime.model.snapshots import Entry, Scope, Snapshot
from pytest_compiletime.model.verdicts import Basis, Cause, FailOn, Finding, Status
from pytest_compiletime.model.words import first_few

# Once a kernel is out of registers, any edit moves a few values in or out. So more must exceed both of these.
_MORE_SHARE = 0.5
_MORE_BYTES = 64  # sixteen registers
_WORDS = {
    "registers": "registers",
    "spill_bytes": "spilled bytes",
    "shared_bytes": "shared bytes",
    "code_bytes": "code bytes",
}


def check(matching: Matching, limits: GateLimits) -> list[Finding]:
    """Return a finding for each kernel that spills much more than in the baseline, or much less."""
    status = Status.REGRESSED if FailOn.SPILL in limits.policy.fail_on else Status.NOTICE
    findings: dict[str, Finding] = {}
    for pair in _judged_pairs(matching):
        before, after, entry = pair.before.resources, pair.after.resources, pair.run_entry
        if before is None or after is None or _has_other_target(pair):
            continue
        spills = list(_spills(before, after))
        worse = [_in_words(name, old, new) for name, old, new in spills if _is_much_more(old, new)]
        better = [_in_words(name, old, new) for name, old, new in spills if _is_much_more(new, old)]
        if worse and limits.tolerates(entry.name):
            findings[entry.id] = tolerated(_finding(pair, status, worse), Tolerance.IGNORE)
        elif limits.leaves_out_entry(entry, pair.after.test):
            continue
        elif worse:
            findings[entry.id] = _finding(pair, status, worse)
        elif better:  # so that `accept` can keep the gain
            findings.setdefault(entry.id, _finding(pair, Status.IMPROVED, better))
    return list(findings.values())


def why_not_judged(matching: Matching, limits: GateLimits) -> list[Message]:
    """Return why spills could not be judged, if the user has asked for them to fail the run."""
    if FailOn.SPILL not in limits.policy.fail_on:
        return []
    pairs = [pair for pair in _judged_pairs(matching) if not limits.leaves_out_entry(pair.run_entry, pair.after.test)]
    unsaved = [
        pair for pair in pairs if pair.after.resources and (not pair.before.resources or _has_other_target(pair))
    ]
    unread = [pair for pair in pairs if pair.before.resources and not pair.after.resources]
    reasons = []
    if unsaved:
        reasons.append(f"the baseline has no resources for {_names(unsaved)} on this GPU; save it again")
    if unread:
        reasons.append(f"this run has no cubin for {_names(unread)}, or the plugin was installed with no C compiler")
    if not reasons and not any(pair.after.resources for pair in matching.pairs):
        reasons.append("no kernel that was compared has a cubin; compile for a GPU, or take spill out of fail-on")
    return [Message(f"spills cannot be judged: {reason}") for reason in reasons]


def without_cubin(matching: Matching, limits: GateLimits) -> list[Message]:
    """Return a note that names the GPU functions of which there is only PTX, if spills are to fail the run."""
    if FailOn.SPILL not in limits.policy.fail_on:
        return []
    pairs = [pair for pair in _judged_pairs(matching) if pair.after.target.startswith("sm_") and not pair.after.parent]
    known = {pair.run_entry.name for pair in matching.pairs if pair.before.resources or pair.after.resources}
    blind = [pair for pair in pairs if pair.run_entry.name not in known]
    return [Message(f"not judged for spills, since they have no cubin: {_names(blind)}")] if blind else []


def with_resources(findings: Sequence[Finding], matching: Matching) -> list[Finding]:
    """Return the findings, with the change of resources added to each that is about a kernel which has one."""
    subjects = {finding.kernel_id for finding in findings}
    changes = {}
    for pair in matching.pairs:
        before, after = pair.before.resources, pair.after.resources
        if pair.run_entry.id in subjects and before and after and (text := _change(before, after)):
            changes[pair.run_entry.id] = Message(text)
    result = []
    for finding in findings:
        change = changes.get(finding.kernel_id or "")
        if change is not None and change not in finding.details:  # a stored finding has it already
            finding = finding._replace(details=[*finding.details, change])
        result.append(finding)
    return result


def _judged_pairs(matching: Matching) -> Iterator[Pair]:
    """Yield the pairs of the user's kernels, but not one candidate of an autotuner that has replaced another."""
    in_base, in_run = _count_signatures(matching.base), _count_signatures(matching.run)
    for pair in (*matching.pairs, *matching.cache_mismatches):
        old, new = pair.base_entry, pair.run_entry
        if new.scope is not Scope.KERNEL or new.internal or pair.outdated or pair.before.failed or pair.after.failed:
            continue
        is_only_one = in_base[old.name] == in_run[new.name] == 1
        if is_only_one or old.signature == new.signature or _has_same_constants(old, new):
            yield pair


def _count_signatures(side: Snapshot) -> Counter[str]:
    return Counter(entry.name for entry in side.entries.values())


def _has_same_constants(old: Entry, new: Entry) -> bool:
    """Say whether two signatures agree on each `name=value` that both have."""
    before, after = (with_keywords(arguments_of(entry.signature)) for entry in (old, new))
    return all(before[name] == after[name] for name in before.keys() & after.keys() if name.isidentifier())


def _has_other_target(pair: Pair) -> bool:
    return bool(pair.before.target and pair.after.target) and pair.before.target != pair.after.target


def _spills(before: Resources, after: Resources) -> Iterator[tuple[str, int, int]]:
    """Yield each kernel's name and its bytes on both sides. A compilation of one kernel has no name for it."""
    if any(side.spill_bytes and not side.spills for side in (before, after)):
        yield "", before.spill_bytes, after.spill_bytes
        return
    old, new = dict(before.spills), dict(after.spills)
    for name in new | old:
        yield name, old.get(name, 0), new.get(name, 0)


def _is_much_more(old: int, new: int) -> bool:
    if old == 0:
        return new > 0
    return new - old > max(_MORE_BYTES, _MORE_SHARE * old)


def _in_words(name: str, old: int, new: int) -> str:
    if old == 0:
        what = f"starts to spill: {new:,} bytes of local memory a thread"
    else:
        what = f"spills {'more' if new > old else 'less'}: {old:,} -> {new:,} bytes of local memory a thread"
    return f"{name} {what}".lstrip()


def _change(before: Resources, after: Resources) -> str:
    parts = []
    for field, words in _WORDS.items():
        old, new = getattr(before, field), getattr(after, field)
        if old != new:
            parts.append(f"{words} {old:,} -> {new:,}")
    return ", ".join(parts)


def _finding(pair: Pair, status: Status, sentences: Sequence[str]) -> Finding:
    finding = Finding(
        scope=Scope.KERNEL,
        name=pair.run_entry.name,
        status=status,
        basis=Basis.COUNT,
        cause=Cause.SPILL,
        baseline_seconds=pair.before.seconds,
        seconds=pair.after.seconds,
        estimated_seconds=pair.before.seconds,
        details=[Message("; ".join(sentences))],
        entries=sorted({pair.base_entry.id, pair.run_entry.id}),
    )
    return located(finding, pair.run_entry, pair.after.test)


def _names(pairs: Sequence[Pair]) -> str:
    return first_few(list(dict.fromkeys(pair.run_entry.name for pair in pairs)))
