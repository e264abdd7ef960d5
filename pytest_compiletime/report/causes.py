"""Groups findings by their cause, and tells each cause: what has changed, where, and what to do. All formats use it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from pytest_compiletime.model import facts
from pytest_compiletime.model.snapshots import Scope
from pytest_compiletime.model.verdicts import Basis, BlamedLine, Cause, Finding, LineRole, Status
from pytest_compiletime.model.words import duration, first_few, plural
from pytest_compiletime.report import remedies, signatures
from pytest_compiletime.report.facts import sentence
from pytest_compiletime.report.wording import from_to, percent

_LABELS = {
    Cause.MORE_WORK: "More work",
    Cause.NEW_SIGNATURE: "New signature",
    Cause.NEW_KERNEL: "Needs more compiled",
    Cause.RECOMPILED: "Recompiled",
    Cause.CACHE_MISS: "Lost cache hit",
    Cause.SLOWER: "Slower",
    Cause.BUDGET: "Over budget",
    Cause.DROPPED: "Compiled less",
    Cause.GRAPH_BREAK: "New graph break",
    Cause.FALLBACK: "No longer compiled",
    Cause.SPILL: "Spills more",
    Cause.FIRST_CALL: "Slower first call",
    Cause.IMPORT: "Slower import",
    Cause.CACHE_LOST: "Lost its disk cache",
    Cause.AUTOTUNE: "Tunes more often",
}
_GAIN_LABELS = {Cause.SPILL: "Spills less", Cause.CACHE_LOST: "Has a disk cache", Cause.AUTOTUNE: "Tunes less often"}
# The seconds of these are not spent in the suite's own compilations, so their heading says where.
_SPENT_IN = {Cause.CACHE_LOST: "in every process after the first", Cause.AUTOTUNE: "of autotuning on a GPU"}
# These fail whatever they do to compile time, so their heading has words in place of seconds.
_WITHOUT_SECONDS = {
    Cause.BUDGET: "over its budget",
    Cause.GRAPH_BREAK: "a new graph break",
    Cause.FALLBACK: "no longer compiled",
    Cause.SPILL: "spills to local memory",
}
_ROLES = {LineRole.NEW: ", new line", LineRole.CALL: ", call site", LineRole.BREAK: "", LineRole.KNOWN: ""}
_EDITS = (facts.OptionChanged, facts.ReadChanged, facts.Renamed)
_MOST_SENTENCES = 3
_PART_OF_A_MODULE = ("in the kernel ", "in the function ")
_MOST_LINES = 3
# A line or a phase is named if it has this share of the added seconds.
_NOTABLE_SHARE = 0.1


class ShownLine(NamedTuple):
    """A line of the user's source that is to blame."""

    place: str  # as `file:line`
    source: str
    cost: str  # such as `+2.80 s, new line`


class Told(NamedTuple):
    """One cause, in the order that a reader gets it."""

    findings: Sequence[Finding]  # the largest first
    label: str  # the kind of cause, in a few words
    title: str  # what has changed, such as a function's name
    change: str  # such as `140 ms -> 3.00 s`
    what: Sequence[str]
    lines: Sequence[ShownLine]
    place: str  # where the function is defined, if no line is to blame
    help: str  # empty for an improvement


def tell(findings: Sequence[Finding]) -> list[Told]:
    """Return the causes of some findings that have one status."""
    return list(map(_tell, grouped(findings)))


def grouped(findings: Sequence[Finding]) -> list[list[Finding]]:
    """Put the findings that share a cause into one group, also where they do so by way of a third."""
    leaders = list(range(len(findings)))  # for each finding, an earlier one of its group, or itself

    def first_of_group(position: int) -> int:
        while leaders[position] != position:
            position = leaders[position] = leaders[leaders[position]]
        return position

    # An import's finding has the figures of all that it compiles, and so speaks for their findings.
    imports = {key: each.name for each in findings if each.cause is Cause.IMPORT for key in each.entries}
    seen: dict[Hashable, int] = {}
    for position, finding in enumerate(findings):
        module = finding.name if finding.cause is Cause.IMPORT else imports.get(finding.kernel_id or "")
        for key in [(module, Cause.IMPORT)] if module and _is_told_with_import(finding) else _cause_keys(finding):
            earlier, later = sorted((first_of_group(seen.setdefault(key, position)), first_of_group(position)))
            leaders[later] = earlier
    groups: dict[int, list[Finding]] = defaultdict(list)
    for position, finding in enumerate(findings):
        groups[first_of_group(position)].append(finding)
    return [sorted(group, key=lambda each: each.cause is not Cause.IMPORT) for group in groups.values()]


def _is_told_with_import(finding: Finding) -> bool:
    return finding.cause in (Cause.IMPORT, Cause.DROPPED, Cause.NEW_SIGNATURE) or _is_new(finding)


def _cause_keys(finding: Finding) -> Iterator[Hashable]:
    """Yield each thing that a finding may have in common with others of the same cause."""
    if finding.cause is Cause.BUDGET:
        return
    if finding.cause is Cause.SPILL or finding.cause.is_wait:
        yield finding.name, finding.cause
        yield from (detail for detail in finding.details if isinstance(detail, facts.NotCached))
        return
    is_edited = facts.SourceCompared(changed=True) in finding.details
    shared: list[Hashable] = []
    for detail in finding.details:
        if isinstance(detail, facts.PooledOperation) or (isinstance(detail, facts.ReadChanged) and not is_edited):
            shared.append(detail)
        elif isinstance(detail, facts.OptionChanged) and not is_edited:
            shared.append((detail.name, detail.before, detail.after))
        elif isinstance(detail, facts.VersionsCompared) and detail.upgrades:
            shared.append(facts.VersionsCompared)
    if _is_new_at_import(finding):
        shared.append("import")
    if finding.lines and finding.lines[0].role is not LineRole.KNOWN:
        shared.append((finding.lines[0].file, finding.lines[0].line))
    is_unedited = finding.cause is Cause.MORE_WORK and facts.SourceCompared(changed=False) in finding.details
    if not shared and (is_unedited or (finding.cause is Cause.SLOWER and not is_edited)):
        shared.append((finding.cause, finding.phase))  # something outside has moved them all
    yield from shared
    if finding.scope is Scope.KERNEL:
        yield finding.name
    elif finding.scope is Scope.BUILD:
        yield finding.name, finding.cause, finding.file, finding.line  # one build, in many tests


def _is_new_at_import(finding: Finding) -> bool:
    is_more = finding.cause is Cause.NEW_SIGNATURE or _is_new(finding)
    return is_more and finding.scope is Scope.KERNEL and finding.test is None and not finding.internal


def _is_new(finding: Finding) -> bool:
    return finding.cause is Cause.NEW_KERNEL and not finding.baseline_seconds


def _tell(group: Sequence[Finding]) -> Told:
    first = group[0]
    if first.cause in (Cause.IMPORT, Cause.FIRST_CALL):  # its figures are whole, so no other's are added to them
        return _tell_together([first])._replace(findings=group)
    return _tell_together(group)


def _tell_together(group: Sequence[Finding]) -> Told:
    first = group[0]
    names = list(dict.fromkeys(finding.name for finding in group))
    at_import = _is_new_at_import(first)
    lines = _lines(group)
    what = _what_changed(first)
    title = f"first call of {first.name}" if first.cause is Cause.FIRST_CALL else name_of(first)
    if at_import and len(names) > 1:
        example = [f"{first.name}: {text}" for text in what[:1] if not _is_new(first)]
        title = f"importing {first_few(list(dict.fromkeys(finding.file or '' for finding in group)), 2)}"
        what = [f"{len(names)} functions compile more at import: {first_few(names)}", *example]
        lines = _lines([first])[:1]
    elif len(names) > 1 and not first.internal:
        title = f"{title} and {plural(len(names) - 1, 'other')}"
        what = [*what, f"the same goes for {first_few(names[1:])}"]
    # A function that is no longer compiled may be gone, and its old line would mislead.
    has_place = first.file and not lines and first.cause is not Cause.DROPPED and not first.internal
    place = f"{first.file}:{first.line}" if has_place else ""
    help_text = remedies.AT_IMPORT if at_import and first.status.blames else remedies.for_finding(first)
    return Told(group, _label(first), title, change_of(group), what, lines, place, help_text)


def name_of(finding: Finding) -> str:
    """Return what a finding is about, such as `lib.f` or `phase lowering`. A compiler's own code gets no name."""
    for detail in finding.details:
        if isinstance(detail, facts.PooledOperation):
            return f"{detail.compiler}'s own operations"
    if finding.internal:
        return "the compiler's own code"
    if finding.scope in (Scope.BUILD, Scope.PHASE):
        return f"{finding.scope} {finding.name}"
    if finding.scope is Scope.MODULE:
        return f"importing {finding.name}"
    return finding.name


def with_signature(finding: Finding) -> str:
    """Return what a finding is about, with the signature if it is about only one."""
    several = any(isinstance(detail, facts.MoreSignatures) and len(detail.new) > 1 for detail in finding.details)
    if finding.scope is not Scope.KERNEL:
        return name_of(finding)
    if finding.cause is Cause.DROPPED or several:
        return finding.name
    return finding.name + signatures.short(finding.signature or "")


def _label(finding: Finding) -> str:
    if finding.status is Status.IMPROVED and finding.cause is not Cause.DROPPED:
        return _GAIN_LABELS.get(finding.cause, "Less work")
    words = _LABELS[finding.cause]
    if _is_new(finding):
        words = "New function" if finding.scope is Scope.KERNEL else f"New {finding.scope}"
    if finding.status in (Status.INCONCLUSIVE, Status.NOTICE) and finding.cause is not Cause.SPILL:
        words += ", unconfirmed"
    elif finding.status is Status.TOLERATED:
        words += ", tolerated"
    return words


def change_of(group: Sequence[Finding]) -> str:
    """Say from what time to what time some findings have moved, at the speed of the baseline's machine."""
    first = group[0]
    if first.cause is Cause.SPILL and first.status is Status.IMPROVED:
        return "spills less"
    if first.cause in _WITHOUT_SECONDS:
        return _WITHOUT_SECONDS[first.cause]
    if first.cause in _SPENT_IN:
        return f"{duration(sum(each.added_seconds for each in group), signed=True)} {_SPENT_IN[first.cause]}"
    # A finding of new signatures starts from its whole function's time, which holds that of the others.
    whole: dict[str, float] = defaultdict(float)
    parts: dict[str, float] = defaultdict(float)
    for finding in group:
        if finding.measured is not None and finding.measured.after is None:
            whole[finding.name] = max(whole[finding.name], _before(finding))
        else:
            parts[finding.name] += _before(finding)
    before = sum(max(whole[name], parts[name]) for name in {*whole, *parts})
    added = sum(finding.added_seconds for finding in group)
    return from_to(before, added) if before or first.cause is Cause.IMPORT else f"new, {duration(added)}"


def _before(finding: Finding) -> float:
    """Return the time that a finding's change is relative to."""
    if finding.change:
        return finding.added_seconds / finding.change
    if finding.measured is not None:
        return finding.measured.before or 0.0
    return finding.baseline_seconds or 0.0


def _what_changed(finding: Finding) -> list[str]:
    """Return the few details that say what is different. If an edit explains it, the gate's reasoning is left out."""
    has_new_line = any(line.role is LineRole.NEW for line in finding.lines[:1])
    has_edit = any(
        isinstance(each, facts.OptionChanged | facts.ReadChanged | facts.Renamed) for each in finding.details
    )
    is_explained = (has_new_line or has_edit) and finding.cause in (Cause.MORE_WORK, Cause.NEW_KERNEL)
    if _is_new(finding) and finding.scope is Scope.KERNEL and not finding.internal:
        return [f"{finding.test or 'the import'} now compiles this function, which the baseline lacks"]
    texts = []
    for detail in finding.details:
        if isinstance(detail, facts.SourceCompared | facts.ConstructShare | facts.PooledOperation):
            continue
        if isinstance(detail, facts.VersionsCompared) and not detail.upgrades:
            continue
        if isinstance(detail, facts.GuardFailed):
            detail = facts.GuardFailed(detail.reasons, cure="")  # that is the help
        if not (is_explained and isinstance(detail, facts.Message)):
            text = sentence(detail).removesuffix(f"; {remedies.BAKED_NUMBER}")
            texts.append(text.replace(f"was {finding.name} with another signature", "its signature has changed"))
    if facts.SourceCompared(changed=True) in finding.details and not has_new_line and not has_edit:
        texts.insert(0, "its code has changed")
    elif facts.SourceCompared(changed=False) in finding.details and not texts:
        texts.append("its own code is the same")
    if finding.internal and finding.test:
        texts.append(f"{finding.test} runs them, such as {with_signature(finding)}")
    if finding.grew_most:
        texts.insert(1, f"{finding.grew_most} has changed most")
    return texts[:_MOST_SENTENCES]


def _lines(group: Sequence[Finding]) -> list[ShownLine]:
    """Return the costliest lines of a group, each with its seconds in all of the group's findings."""
    total = sum(finding.added_seconds for finding in group)
    profiled = sum(finding.added_seconds for finding in group if finding.lines)
    lines: dict[tuple[str, int], BlamedLine] = {}
    for finding in group:
        for line in finding.lines:
            known = lines.get((line.file, line.line))
            lines[line.file, line.line] = line._replace(
                added_seconds=line.added_seconds + (known.added_seconds if known else 0.0)
            )
    ranked = sorted(lines.values(), key=lambda line: -line.added_seconds)
    notable = [line for line in ranked[:_MOST_LINES] if line.added_seconds >= _NOTABLE_SHARE * min(total, profiled)]
    shown = []
    for line in notable or ranked[:1]:
        cost = "" if line.role is LineRole.BREAK else duration(line.added_seconds, signed=True) + _ROLES[line.role]
        if line.construct.startswith(_PART_OF_A_MODULE):  # the heading names only the module
            cost += f" {line.construct}"
        shown.append(ShownLine(f"{line.file}:{line.line}", line.source, cost))
    others = ranked[len(shown) :]
    left = sum(line.added_seconds for line in others)
    if others and left > _NOTABLE_SHARE * total and len({finding.name for finding in group}) == 1:
        shown.append(ShownLine("", f"and {plural(len(others), 'more line')}", duration(left, signed=True)))
    return shown


def accounting(finding: Finding) -> list[str]:
    """Return how a finding's figures came about, and all its details."""
    if finding.cause in (Cause.BUDGET, Cause.SPILL, *_SPENT_IN):
        return [sentence(detail) for detail in finding.details]
    texts = [_derivation(finding), *(() if finding.cause.is_wait else _measured(finding))]
    phases = _main_phases(finding)
    if phases:
        texts.append(f"most of it in {' and '.join(phases)}")
    texts += [sentence(detail) for detail in finding.details]
    for line in finding.lines[:_MOST_LINES]:
        if line.construct:
            texts.append(f"{line.file}:{line.line} is mostly {line.construct}")
    if finding.test is not None and finding.cause is not Cause.DROPPED:
        if finding.scope in (Scope.KERNEL, Scope.BUILD):
            texts.append(f"{'first compiled' if finding.scope is Scope.KERNEL else 'built'} by {finding.test}")
    return texts


def _derivation(finding: Finding) -> str:
    how = "measured" if finding.basis is Basis.TIME else "estimated from what the compiler did"
    text = f"{duration(finding.added_seconds, signed=True)}, {how}"
    if finding.change:
        text += f", is {percent(finding.change)} of {duration(_before(finding))}"
    if finding.limit is not None:
        text += f"; the limit is {finding.limit * 100:.3g}%"
    return text


def _measured(finding: Finding) -> list[str]:
    """Return the clock's own readings, which follow the machine's speed too."""
    if finding.measured is None:
        before, now = finding.baseline_seconds, finding.seconds
    else:
        before, after, extra = finding.measured
        if after is None:  # only the new compilations were timed against nothing
            return [f"the clock read {duration(extra)} for the new compilations"] if extra else []
        now = after + extra
    return [f"the clock, which also follows the machine's speed, read {duration(before)} then and {duration(now)} now"]


def _main_phases(finding: Finding) -> list[str]:
    if finding.scope is Scope.PHASE or list(finding.phases) == ["other"]:
        return []
    direction = 1 if finding.added_seconds > 0 else -1
    largest = sorted(finding.phases.items(), key=lambda item: -direction * item[1])[:2]
    phases = []
    for phase, seconds in largest:
        if direction * seconds > _NOTABLE_SHARE * abs(finding.added_seconds):
            phases.append(f"{phase} ({duration(seconds, signed=True)})")
    return phases
