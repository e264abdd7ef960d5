"""Finds the lines behind a regression, from a line profile of the run's code and the outlines in the baseline.

The baseline has no cost by line. So a regression's seconds go first to what is new: added lines, and the lines that
ask for compilations which the baseline did not have. If that explains too little, the rest goes to the decorators
whose options have changed, or else all lines share it by cost.
"""

from __future__ import annotations

import difflib
import functools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec

from pytest_compiletime.model import facts, outlines
from pytest_compiletime.model.events import EventKind, of_kind
from pytest_compiletime.model.notes import Place
from pytest_compiletime.model.runs import Run
from pytest_compiletime.model.signatures import Arguments, differing
from pytest_compiletime.model.snapshots import Entry, Scope, Snapshot
from pytest_compiletime.model.verdicts import Basis, BlamedLine, Cause, Finding, LineRole, ListedLine, Status
from pytest_compiletime.report.profile import generated, tree
from pytest_compiletime.report.profile.breakdown import pulled_in_at
from pytest_compiletime.report.profile.tree import Charge, Compilation, Step
from pytest_compiletime.report.signatures import difference

# What is new must explain this share of a regression, or the old lines have grown too.
_ENOUGH_EXPLAINED = 0.5
# A construct is named if it has this share of its line's seconds, or for one that has no line, of the finding's.
_NOTABLE_CONSTRUCT = 0.25
# Lines are listed down to this share of the finding's seconds, and a stored verdict keeps this many.
_SMALLEST_LINE = 0.001
_MAX_LINES = 200
ReadSource = Callable[[str], Sequence[str]]  # gives a file's lines, or none if it cannot be found
# A listing is kept with the verdict. Of a longer one, the lines with the largest figures are kept.
_MAX_LISTED_LINES = 400
_MAX_WIDTH = 300


@dataclass
class _Blame:
    role: LineRole
    seconds: float = 0.0
    constructs: dict[str, float] = field(default_factory=lambda: defaultdict(float))


def has_lines(finding: Finding) -> bool:
    """Say whether lines of the user's can be to blame for a finding. They cannot for a compiler that got slower."""
    if finding.status is not Status.REGRESSED or finding.scope not in (Scope.KERNEL, Scope.MODULE):
        return False
    if finding.cause in (Cause.FIRST_CALL, Cause.IMPORT):
        return True
    if finding.cause in (Cause.NEW_SIGNATURE, Cause.RECOMPILED, Cause.NEW_KERNEL, Cause.FALLBACK):
        return True
    if finding.cause in (Cause.CACHE_MISS, Cause.SPILL, Cause.GRAPH_BREAK):  # a graph break has its line already
        return False
    if facts.SourceCompared(changed=True) in finding.details:
        return True
    if any(isinstance(detail, facts.Renamed | facts.ReadChanged | facts.OptionChanged) for detail in finding.details):
        return True
    return finding.cause is Cause.MORE_WORK and facts.SourceCompared(changed=False) not in finding.details


def with_lines(
    findings: Sequence[Finding], profile: Run, base: Snapshot, read_source: ReadSource = lambda file: ()
) -> list[Finding]:
    """Return the findings, with the lines and the facts that a line profile adds to those that it has compiled."""
    compilations = tree.read(profile)
    by_name: dict[str, list[Compilation]] = defaultdict(list)
    for compilation in compilations:
        by_name[compilation.span.kernel].append(compilation)
    novelty = Novelty(compilations, base, _renamed(findings, base))

    result = []
    listed: set[str] = set()  # a function's source is listed once, for its largest finding
    for finding in findings:
        siblings = by_name[finding.name]
        roots = tree.outermost(each for each in siblings if each.span.kernel_id in finding.entries)
        if finding.cause is Cause.IMPORT and has_lines(finding):
            finding = _with_places(finding, _lines_of_import(finding, compilations), ())
        elif roots and has_lines(finding):
            callers = [each for each in compilations if each.span.kernel_id in finding.entries and each not in siblings]
            blames = _blames(finding, roots, callers, novelty, _base_pace(finding, base))
            finding = _with_places(finding, blames, roots)
            if roots[0].source:  # only the profile has looked for the file that holds it
                finding = finding._replace(file=roots[0].span.file, line=roots[0].span.line)
            finding = finding._replace(details=list(_named_details(finding, roots, siblings, novelty)))
            if finding.name not in listed and not finding.internal:
                listed.add(finding.name)
                blamed = {place: blame.seconds for place, blame in blames.items()}
                finding = finding._replace(listing=tuple(listing(finding, roots, blamed, novelty, read_source)))
        result.append(finding)
    return result


def _lines_of_import(finding: Finding, compilations: Sequence[Compilation]) -> dict[Place, _Blame]:
    """Share an import's seconds among the decorators and the calls that ask for its compilations."""
    seconds: dict[Place, float] = defaultdict(float)
    for root in tree.outermost(each for each in compilations if each.span.origin == finding.name):
        if any(each.span.kernel_id in finding.entries for each in root.with_descendants()):
            seconds[root.asked_at.whole_line] += root.seconds
    return {place: _Blame(LineRole.KNOWN, share) for place, share in _shared(finding.added_seconds, seconds).items()}


def _renamed(findings: Sequence[Finding], base: Snapshot) -> dict[str, Entry]:
    """Return the baseline's entry for each finding's kernel that has another name or signature there."""
    old_names = {}
    for finding in findings:
        for detail in finding.details:
            if isinstance(detail, facts.Renamed):
                old_names[detail.name, detail.signature] = finding.kernel_id or ""
    entries = {(entry.name, entry.signature): entry for entry in base.entries.values()} if old_names else {}
    return {key: entries[old] for old, key in old_names.items() if old in entries}


def _base_pace(finding: Finding, base: Snapshot) -> float | None:
    for key in finding.entries:
        if key in base.entries:
            return base.entries[key].members[0].pace
    return None


def _blames(
    finding: Finding,
    roots: Sequence[Compilation],
    callers: Sequence[Compilation],
    novelty: Novelty,
    base_pace: float | None,
) -> dict[Place, _Blame]:
    """Share a finding's seconds among places."""
    new: list[tuple[Place, LineRole, str, float]] = []
    old: list[tuple[Place, LineRole, str, float]] = []
    entries = set(finding.entries)
    decorators = _changed_decorators(finding, roots[0])
    for root in roots:
        speed = (
            base_pace or root.span.pace
        ) / root.span.pace  # a finding's seconds are those of the baseline's machine
        guarded = _new_line_of_guard(root, novelty)
        if guarded is not None:
            new.append((guarded, LineRole.NEW, "", root.seconds * speed))
            continue
        # The callers of a known function are to blame for its further compilations. A new one answers for itself.
        if (
            novelty.is_extra(root)
            and root.asked_at.line
            and (finding.cause is not Cause.NEW_KERNEL or finding.internal)
        ):
            call = root.asked_at.whole_line, LineRole.CALL, "", root.seconds * speed
            (old if decorators else new).append(call)
            continue
        for charge in tree.charges(root):
            # Any other has not grown, or has its own finding. But a first call has all that it needs.
            if charge.steps[-1].compilation.span.kernel_id not in entries and finding.cause is not Cause.FIRST_CALL:
                continue
            position, role = _step_to_blame(charge, novelty)
            construct, _ = pulled_in_at(charge, position) or ("", False)
            is_new = role is LineRole.NEW or any(novelty.is_extra(step.compilation) for step in charge.steps)
            seconds = charge.seconds * speed
            callers_parts = {} if is_new else _new_callers(charge.steps[position], novelty)
            new += [(place, LineRole.NEW, construct, seconds * part) for place, part in callers_parts.items()]
            seconds *= 1 - sum(callers_parts.values())
            (new if is_new else old).append((charge.steps[position].place.whole_line, role, construct, seconds))

    # JAX only traces a nested function. Its lines are compiled as part of its callers.
    for caller in callers:
        speed = (base_pace or caller.span.pace) / caller.span.pace
        for share in caller.shares if caller.span.stepwise else ():
            if novelty.is_new_line(tree.Step(roots[0], share.place)):
                new.append((share.place.whole_line, LineRole.NEW, share.place.construct, share.seconds * speed))

    added = finding.added_seconds
    new_seconds = sum(seconds for *_, seconds in new)
    old_seconds = sum(seconds for *_, seconds in old)
    new_scale = min(1.0, added / new_seconds) if new_seconds else 0.0
    old_scale = 0.0
    is_explained = new_seconds >= _ENOUGH_EXPLAINED * added
    if decorators and not is_explained:
        old = [(place, LineRole.KNOWN, "", 1 / len(decorators)) for place in decorators]
        old_scale = added - new_seconds
    elif old_seconds and not is_explained and finding.cause is not Cause.RECOMPILED:
        old_scale = min(1.0, (added - new_seconds) / old_seconds)

    blames: dict[Place, _Blame] = {}
    for parts, scale in ((new, new_scale), (old, old_scale)):
        for place, role, construct, seconds in parts:
            blame = blames.setdefault(place, _Blame(role))
            blame.seconds += seconds * scale
            if construct:
                blame.constructs[construct] += seconds * scale
    return blames


def _new_line_of_guard(root: Compilation, novelty: Novelty) -> Place | None:
    """Return the line that reads what an extra compilation's failed guard is about, if that line is new."""
    for event in of_kind(root.span.events, EventKind.RECOMPILE) if novelty.is_extra(root) else ():
        place = Place(event.file, event.line, event.source)
        if novelty.is_new_line(Step(root, place)):
            return place
    return None


def _new_callers(step: Step, novelty: Novelty) -> dict[Place, float]:
    """Return the new lines through which an old one is reached inside one kernel, each with its part of the cost."""
    ways = step.compilation.ways.get(step.place, Counter())
    parts: dict[Place, float] = defaultdict(float)
    for callers, weight in ways.items():
        new = next((each for each in callers if novelty.is_new_line(Step(step.compilation, each))), None)
        if new is not None:
            parts[new] += weight / ways.total()
    return parts


def _changed_decorators(finding: Finding, root: Compilation) -> list[Place]:
    """Return the lines that hold a finding's changed options, unless a changed value may be the cause as well."""
    if any(isinstance(each, facts.ReadChanged) and each.name != outlines.OPERATIONS for each in finding.details):
        return []
    places = [_option_place(detail, root) for detail in finding.details if isinstance(detail, facts.OptionChanged)]
    return [place for place in dict.fromkeys(places) if place.line]


def _option_place(fact: facts.OptionChanged, root: Compilation) -> Place:
    return root.option_places.get((fact.callee, fact.name), Place())


def _step_to_blame(charge: Charge, novelty: Novelty) -> tuple[int, LineRole]:
    """Return the position of a charge's innermost new line, or failing that of its innermost line of the user's."""
    users = [at for at, step in enumerate(charge.steps) if step.place.line and not step.compilation.span.internal]
    for position in reversed(users):
        if novelty.is_new_line(charge.steps[position]):
            return position, LineRole.NEW
    return (users[-1] if users else 0), LineRole.KNOWN


def _with_places(finding: Finding, blames: Mapping[Place, _Blame], roots: Sequence[Compilation]) -> Finding:
    """Give a finding its lines, and a fact for each large construct of its function that has no line."""
    lines = []
    for place, blame in sorted(blames.items(), key=lambda item: -item[1].seconds):
        if place.line and blame.seconds > _SMALLEST_LINE * finding.added_seconds:
            construct = max(blame.constructs, key=blame.constructs.__getitem__, default="")
            if construct and blame.constructs[construct] < _NOTABLE_CONSTRUCT * blame.seconds:
                construct = ""
            lines.append(BlamedLine(place.file, place.line, place.source.strip(), blame.seconds, blame.role, construct))

    without_line: Counter[str] = Counter()
    for root in roots:
        for share in root.shares:
            if share.place.construct and not share.place.line:
                without_line[share.place.construct] += round(share.seconds * 1e6)
    total = sum(root.seconds for root in roots) * 1e6
    constructs = []
    for construct, microseconds in without_line.most_common():
        if microseconds > _NOTABLE_CONSTRUCT * total:
            constructs.append(facts.ConstructShare(construct, microseconds / total))
    return finding._replace(lines=tuple(lines[:_MAX_LINES]), details=[*finding.details, *constructs])


def _named_details(
    finding: Finding, roots: Sequence[Compilation], siblings: Sequence[Compilation], novelty: Novelty
) -> Iterator[facts.Detail]:
    """Yield a finding's details, with the names of the arguments, and with what each recompilation had new."""
    for detail in finding.details:
        if isinstance(detail, facts.MoreSignatures):
            yield _with_names(detail, [each for each in roots if each in novelty.new_kernels], siblings, novelty)
        elif isinstance(detail, facts.OptionChanged):
            place = _option_place(detail, roots[0])
            yield msgspec.structs.replace(detail, file=place.file, line=place.line)
        else:
            yield detail
        if isinstance(detail, facts.Recompiled):
            yield from _why_again([each for each in roots if each in novelty.repeats], siblings)
    if finding.basis is Basis.COUNT:
        variation = generated.variation([each for each in siblings if each.span.kernel_id == finding.kernel_id])
        if variation is not None:
            yield facts.Message(generated.sentence(variation))


def _with_names(
    fact: facts.MoreSignatures, new: Sequence[Compilation], siblings: Sequence[Compilation], novelty: Novelty
) -> facts.MoreSignatures:
    named = [each.arguments for each in new if each.arguments]
    if not named:
        return fact
    names = list(named[0])

    def renamed(signatures: Sequence[Arguments]) -> list[Arguments]:
        alike = [each.values() for each in signatures if len(each) == len(names)]
        return [{name: text.removeprefix(f"{name}=") for name, text in zip(names, each, strict=True)} for each in alike]

    # The profile has only some of the signatures. But where a signature sums a pytree up, only it has the leaves.
    known = [each.arguments for each in siblings if each.arguments and not novelty.is_extra(each)]
    has_more = named[0] not in renamed(fact.new) and known and len(named) >= len(fact.new)
    if has_more or not renamed(fact.new):
        return facts.MoreSignatures(fact.before, fact.after, named, known)
    return facts.MoreSignatures(fact.before, fact.after, renamed(fact.new), renamed(fact.known))


def _why_again(repeats: Sequence[Compilation], siblings: Sequence[Compilation]) -> Iterator[facts.Detail]:
    if not repeats:
        return
    repeat = repeats[0]
    first = next(each for each in siblings if each.span.kernel_id == repeat.span.kernel_id)
    if repeat.arguments and differing(first.arguments, repeat.arguments):
        yield facts.Message(difference(first.arguments, repeat.arguments))
    elif repeat.retraced:
        yield facts.Message(f"in {repeat.span.compiler}'s words: {repeat.retraced}")
    elif repeat.arguments and repeat.is_made_anew and not (repeat.span.after_clear or repeat.span.failed):
        how = "made" if repeat.is_local else "jitted"
        yield facts.Message(f"the function is {how} anew each time, as in a loop or a factory")


# Tells which compilations and which lines of a line profile the baseline did not have.


class Novelty:
    """What is new in a line profile. `renamed` has the baseline's entry for each kernel that has another id there."""

    def __init__(self, compilations: Sequence[Compilation], base: Snapshot, renamed: Mapping[str, Entry]) -> None:
        self._members = base.members_by_name()
        self._outlines: dict[str, set[str]] = defaultdict(set)  # by the last part of each function's name
        for name, members in self._members.items():
            self._outlines[name.rpartition(".")[2]].update(member.outline for member in members)

        self.new_kernels: set[Compilation] = set()  # the baseline lacks their signature, or their whole function
        self.repeats: set[Compilation] = set()  # it has them, but compiled them less often
        times: Counter[tuple[int, str]] = Counter()
        for compilation in compilations:
            span = compilation.span
            times[span.process, span.kernel_id] += 1
            known = base.entries.get(span.kernel_id) or renamed.get(span.kernel_id)
            allowed = max(1, known.most_in_process) if known is not None else 1
            if times[span.process, span.kernel_id] > allowed:
                self.repeats.add(compilation)
            elif known is None:
                self.new_kernels.add(compilation)

    def is_extra(self, compilation: Compilation) -> bool:
        """Say whether the baseline did without this compilation."""
        return compilation in self.new_kernels or compilation in self.repeats

    def is_new_line(self, step: Step) -> bool:
        """Say whether a line has been added or edited. Where the baseline has no outline, none is known to be."""
        span, place = step.compilation.span, step.place
        known = [member for member in self._members.get(span.kernel, ()) if member.outline]
        if not place.line or not known:
            return False
        mark = outlines.mark(place.source.encode())
        own, helpers = _compared(known[0].outline, span.outline)
        is_edited = all(member.source != span.source for member in known)
        position = place.line - (span.line or 0)
        if place.file == span.file and 0 <= position < len(own.marks) and own.marks[position] == mark:
            return is_edited and position in own.added
        # A line of a helper or of C++ is not where its kernel is said to be, so only its text can tell.
        if helpers.only_added(mark):
            return not self._was_in_callee(mark, span.outline)
        return is_edited and own.only_added(mark)

    def _was_in_callee(self, mark: str, outline: str) -> bool:
        """Say whether the baseline has a line in a function that was a kernel of its own, and is now inlined."""
        for name in _parsed(outline).functions:
            if any(mark in _parsed(old).marks for old in self._outlines[name.rpartition(".")[2]]):
                return True
        return False


_parsed = functools.lru_cache(maxsize=256)(outlines.from_text)


class _Lines(NamedTuple):
    """The marks of some lines, and the positions of those that the baseline lacks."""

    marks: Sequence[str]
    added: set[int]

    def only_added(self, mark: str) -> bool:
        positions = {position for position, each in enumerate(self.marks) if each == mark}
        return bool(positions) and positions <= self.added


@functools.lru_cache(maxsize=256)
def _compared(old_outline: str, new_outline: str) -> tuple[_Lines, _Lines]:
    """Return the lines of a function, and those of its helpers."""
    old, new = outlines.from_text(old_outline), outlines.from_text(new_outline)
    return _with_added(old.marks, new.marks), _with_added(old.helper_marks, new.helper_marks)


def _with_added(old: Sequence[str], new: Sequence[str]) -> _Lines:
    added = set(range(len(new)))
    for _, start, size in difflib.SequenceMatcher(None, old, new, autojunk=False).get_matching_blocks():
        added -= set(range(start, start + size))
    return _Lines(new, added)


# Lays a regression's figures out beside its function's source.
#
# The baseline has no cost by line. So its time is shared among the lines that it had too, by what they cost now.


def listing(
    finding: Finding,
    roots: Sequence[Compilation],
    blamed: Mapping[Place, float],
    novelty: Novelty,
    read_source: ReadSource,
) -> list[ListedLine]:
    """Return a function's lines, whose figures add up to the finding's. `blamed` has the seconds that places added.

    Where the calls of a function are to blame, their seconds go to the lines of what they had compiled.
    """
    own_costs, all_costs = _costs(finding, roots, novelty)
    added = dict(blamed)
    if finding.measured is None or finding.measured.after is None:
        added = _shared(finding.added_seconds, all_costs)
    before = finding.measured.before if finding.measured is not None else None
    baseline = _shared(before or 0.0, own_costs)

    places = {*added, *baseline} - {Place()}
    costly = {(place.file, place.line) for place in places}
    places.update(place for place in _whole_source(roots[0], read_source) if (place.file, place.line) not in costly)
    largest = sorted(places, key=lambda place: (-baseline.get(place, 0.0) - added.get(place, 0.0), place))[
        :_MAX_LISTED_LINES
    ]

    lines = []
    for place in sorted(largest, key=lambda place: (_section(place, roots[0]), place)):
        is_new = novelty.is_new_line(tree.Step(roots[0], place))
        figures = baseline.get(place, 0.0), added.get(place, 0.0)
        lines.append(ListedLine(place.file, place.line, place.source[:_MAX_WIDTH], *figures, is_new, place.construct))
    unattributed = ListedLine(
        file="",
        line=0,
        source="",
        baseline_seconds=(before or 0.0) - sum(line.baseline_seconds for line in lines),
        added_seconds=finding.added_seconds - sum(line.added_seconds for line in lines),
    )
    return [*lines, unattributed]


def _section(place: Place, function: Compilation) -> int:
    """The function's file comes first, from the function on. Other lines follow, and last the costs that have none."""
    if not place.line:
        return 2
    if place.file == function.span.file and place.line >= (function.span.line or 0):
        return 0
    return 1


def _costs(
    finding: Finding, roots: Sequence[Compilation], novelty: Novelty
) -> tuple[dict[Place, float], dict[Place, float]]:
    """Return the function's own cost on the lines that the baseline had, and the finding's whole cost on all lines."""
    own: dict[Place, float] = defaultdict(float)
    whole: dict[Place, float] = defaultdict(float)
    entries = set(finding.entries)
    for root in roots:
        for charge in tree.charges(root):
            first = charge.steps[0]
            if charge.steps[-1].compilation.span.kernel_id in entries:
                whole[first.place.whole_line] += charge.seconds
            if len(charge.steps) == 1 and not novelty.is_new_line(first):
                own[first.place.whole_line] += charge.seconds
    return own, whole


def _shared(seconds: float, weights: Mapping[Place, float]) -> dict[Place, float]:
    total = sum(weights.values())
    if total <= 0:
        return {}
    return {place: seconds * weight / total for place, weight in weights.items()}


def _whole_source(compilation: Compilation, read_source: ReadSource) -> list[Place]:
    """Return all lines of a function, or none if its file no longer has the lines that were compiled."""
    span = compilation.span
    if span.file is None or span.line is None:
        return []
    marks = outlines.from_text(span.outline).marks
    texts = read_source(span.file)[span.line - 1 : span.line - 1 + len(marks)]
    if [outlines.mark(text.encode()) for text in texts] != list(marks):
        return []
    return [Place(span.file, number, text.rstrip().expandtabs()) for number, text in enumerate(texts, span.line)]
