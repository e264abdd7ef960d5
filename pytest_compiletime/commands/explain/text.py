"""What `compiletime explain` prints."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from pytest_compiletime.commands.explain.profiles import Explained, Explanation, Profile, ProfileRow, Trap, TrapKind
from pytest_compiletime.gate import FirstCall
from pytest_compiletime.model.notes import Place
from pytest_compiletime.model.spans import Span
from pytest_compiletime.model.words import duration, plural
from pytest_compiletime.report.profile.breakdown import (
    Breakdown,
    FunctionChange,
    FunctionCost,
    LineChange,
    LineCost,
    Pull,
)
from pytest_compiletime.report.remedies import REMEDIES, with_remedy
from pytest_compiletime.report.text import Line, fitted, table, wrapped

# The rows of each of the profile's two tables, so that all fits on about one screen.
_ROWS_ALONE = 8
_ROWS_AFTER_LINES = 4
_TRAPS = {
    TrapKind.STACK_INSPECTION: "stack inspection",
    TrapKind.MODULE_SCAN: "a scan of sys.modules",
    TrapKind.SOURCE_FORMATTING: "source formatting for each node",
    TrapKind.REPEATED_VALIDATION: "repeated validation",
    TrapKind.ONE_LIBRARY: "one library takes most of the time",
}
_MAX_LINES = 25  # of one function; the costliest are kept
_MAX_CALLEES = 3
_MAX_LINES_OF_CALLEE = 8
# A callee, and what a line pulls in, are shown if they have this share of the whole. A line stands out with this one.
_NOTABLE = 0.05
_LARGE = 0.2
_MAX_LABEL = 32
_ROW_WIDTH = 160  # source is not wrapped, and is of little use when cut
_PULL_INDENT = 8


def lines(explanation: Explanation, base_name: str | None) -> Iterator[Line]:
    """Yield the warnings, the cost by line, and then the compiler's own profile. With a base, show the change."""
    span, head, base, changes, first_call = explanation
    for side in (base, head):
        if side is not None:
            yield from _warnings(span, side)
    if head.by_line is not None and head.has_lines:
        if base is not None and base.by_line is not None and changes is not None:
            yield from differences(base.by_line, head.by_line, changes, str(base_name))
        else:
            yield from annotated(head.by_line)
        yield Line()
        yield from wrapped(f"These are the compilations of {span.test or 'the import'}, which has the slowest.")
        yield Line()
    if first_call is not None:
        yield from wrapped(_first_call(first_call))
        yield Line()
    rows = _ROWS_AFTER_LINES if head.has_lines else _ROWS_ALONE
    yield from _profile(span, head.profile, base.profile if base else None, base_name, rows)


def _first_call(call: FirstCall) -> str:
    text = f"In a fresh process, its first call compiles for {duration(call.seconds)}, by the stored run"
    if call.needs:
        text += f": {duration(call.own_seconds)} for itself, and the rest for {plural(call.needs, 'other kernel')}"
    return f"{text}."


def _warnings(span: Span, side: Explained) -> Iterator[Line]:
    if side.compile_failed:
        text = f"{span.kernel} failed to compile in {side.name}, so its figures stop at the error"
        yield from wrapped(f"WARNING {text}", colour="yellow", bold=True)
    for test in side.failed_tests:
        text = f"{test} failed in {side.name}, so it may not have compiled all that it used to"
        yield from wrapped(f"WARNING {text}", colour="yellow", bold=True)


def _profile(span: Span, head: Profile, base: Profile | None, base_name: str | None, rows: int) -> Iterator[Line]:
    """Yield a kernel's traps, and its time by package and by function."""
    heading = f"{span.kernel}: {duration(head.seconds)} under the profiler"
    if base is not None:
        heading += f" ({duration(base.seconds)} at {base_name})"
    extent = "with its callees and without startup" if span.compiler else "without its compilations and startup"
    yield from wrapped(f"{heading}, {extent}", bold=True)
    for trap in head.traps:
        yield from wrapped(trap_sentence(trap), 2, "yellow")
    yield from _table("package", head.packages, base.packages if base else None, rows)
    yield from _table("function", head.functions, base.functions if base else None, rows)


def trap_sentence(trap: Trap) -> str:
    """Name a trap, with its share of the time and what gives it away."""
    text = f"{_TRAPS[trap.kind]}: {trap.share:.0%} in "
    if trap.kind is TrapKind.ONE_LIBRARY:
        return text + trap.name
    text += f"{trap.calls:,} calls of {trap.name}"
    if trap.caller is not None:
        text += f", for {trap.caller}"
    return text


def _table(
    title: str, head: Mapping[str, ProfileRow], base: Mapping[str, ProfileRow] | None, limit: int
) -> Iterator[Line]:
    heading = ["time", "calls"]
    if base is not None:
        heading += ["change", "in calls"]
    before = base or {}
    nothing = ProfileRow()

    def size_of_change(name: str) -> float:
        return abs(head.get(name, nothing).seconds - before.get(name, nothing).seconds)

    rows = []
    for name in sorted({**before, **head}, key=size_of_change, reverse=True)[:limit]:
        old, new = before.get(name, nothing), head.get(name, nothing)
        cells = [duration(new.seconds), f"{new.calls:,}"]
        if base is not None:
            cells += [duration(new.seconds - old.seconds, signed=True), f"{new.calls - old.calls:+,}"]
        rows.append([*cells, name])
        if new.caller is not None:
            rows.append([*("" for _ in cells), f"  for {new.caller}"])
    return table([*heading, title], rows)


# The part of `compiletime explain` that shows cost by line, as annotated source.


def annotated(breakdown: Breakdown) -> Iterator[Line]:
    """Yield the costliest line, the function's annotated source, and then that of its largest callees."""
    function = breakdown.function
    whole = function.seconds
    what = f"{duration(whole)} in {plural(function.compilations, 'compilation')}"
    yield from wrapped(f"{function.name}: {what}, with its callees and without startup", bold=True)
    costliest = max(function.lines, key=lambda line: line.seconds if line.place != Place() else 0.0)
    yield from wrapped(f"costliest, with {costliest.seconds / whole:.0%}: {_in_full(costliest.place)}", 2)
    yield from _source(function, whole, _MAX_LINES)
    for callee in breakdown.callees[:_MAX_CALLEES]:
        if callee.seconds >= _NOTABLE * whole:
            yield Line()
            times = plural(callee.compilations, "compilation")
            yield from wrapped(f"its callee {callee.name}: {duration(callee.seconds)} in {times}", bold=True)
            yield from _source(callee, whole, _MAX_LINES_OF_CALLEE)


def differences(base: Breakdown, head: Breakdown, changes: Sequence[FunctionChange], base_name: str) -> Iterator[Line]:
    """Yield the same as `annotated`, but as the change from a base. `+` and `-` mark the lines that one side lacks."""
    function, *callees = changes
    what = f"{duration(head.function.seconds)}, and {duration(base.function.seconds)} at {base_name}"
    yield from wrapped(f"{function.name}: {what}, with its callees and without startup", bold=True)
    largest = max(function.lines, key=lambda change: abs(change.added_seconds))
    added = duration(largest.added_seconds, signed=True)
    yield from wrapped(f"largest change, with {added}: {_in_full(_latest(largest).place)}", 2)
    whole = max(head.function.seconds, base.function.seconds)
    yield from _changed_source(function, whole, _MAX_LINES)
    for callee in callees[:_MAX_CALLEES]:
        if abs(callee.added_seconds) >= _NOTABLE * whole:
            yield Line()
            yield from wrapped(f"its callee {callee.name}: {duration(callee.added_seconds, signed=True)}", bold=True)
            yield from _changed_source(callee, whole, _MAX_LINES_OF_CALLEE)


def _source(function: FunctionCost, whole: float, limit: int) -> Iterator[Line]:
    kept = sorted(function.lines, key=lambda line: -line.seconds)[:limit]
    texts = _texts([line.place for line in kept])
    yield Line()
    yield Line(f"{'time':>8}  share  {'native':>8}  line", bold=True)
    for line in function.lines:
        if line in kept:
            figures = f"{duration(line.seconds):>8}  {line.seconds / whole:>5.0%}  {duration(line.native_seconds):>8}  "
            yield from _row(figures + texts[line.place], line, whole, stands_out=line.seconds >= _LARGE * whole)
    if len(function.lines) > limit:
        rest = function.seconds - sum(line.seconds for line in kept)
        others = plural(len(function.lines) - limit, "smaller line")
        yield Line(f"{duration(rest):>8}  {rest / whole:>5.0%}  {'':>8}  {others}")


def _changed_source(function: FunctionChange, whole: float, limit: int) -> Iterator[Line]:
    kept = sorted(function.lines, key=lambda change: -abs(change.added_seconds))[:limit]
    texts = _texts([_latest(change).place for change in kept])
    yield Line()
    yield Line(f"{'time':>8}  {'change':>9}    line", bold=True)
    for change in function.lines:
        if change in kept:
            sign = "+" if change.before is None else "-" if change.after is None else " "
            now = duration(change.after.seconds if change.after else None)
            figures = f"{now:>8}  {duration(change.added_seconds, signed=True):>9}  {sign} "
            stands_out = abs(change.added_seconds) >= _LARGE * whole
            yield from _row(figures + texts[_latest(change).place], _latest(change), whole, stands_out)
    if len(function.lines) > limit:
        rest = duration(function.added_seconds - sum(change.added_seconds for change in kept), signed=True)
        yield Line(f"{'':>8}  {rest:>9}    {plural(len(function.lines) - limit, 'more line')}")


def _texts(places: Sequence[Place]) -> dict[Place, str]:
    """Return each place's label and source, lined up, and without the indentation that all of them have."""
    sources = [place.source for place in places if place.line]
    margin = min((len(source) - len(source.lstrip()) for source in sources), default=0)
    label_width = max(len(_label(place)) for place in places)
    texts = {}
    for place in places:
        texts[place] = f"{_label(place):<{label_width}}  {place.source[margin:]}" if place.line else _in_full(place)
    return texts


def _row(text: str, line: LineCost, whole: float, stands_out: bool) -> Iterator[Line]:
    place = line.place
    yield Line(fitted(text, _ROW_WIDTH), bold=stands_out)
    for pull in line.pulls:
        if pull.seconds >= _NOTABLE * whole:
            yield from wrapped(_pull(pull), _PULL_INDENT, "yellow")
    if not place.line and stands_out and place.construct in REMEDIES:
        yield from wrapped(REMEDIES[place.construct], _PULL_INDENT, "yellow")


def _pull(pull: Pull) -> str:
    seconds = duration(pull.seconds)
    if pull.is_callee:
        return f"its callee {pull.name}: {seconds}"
    helpers = f", with {pull.helpers:,} of the compiler's own helpers" if pull.helpers else ""
    return with_remedy(pull.name or "what it pulls in", f": {seconds}{helpers}")


def _latest(change: LineChange) -> LineCost:
    line = change.after or change.before
    assert line is not None
    return line


def _label(place: Place) -> str:
    """Return `file.py:11`. The folders are left out, to leave room for the source."""
    if not place.line:
        return ""
    return f"{fitted(place.file.rpartition('/')[2], _MAX_LABEL)}:{place.line}"


def _in_full(place: Place) -> str:
    if place.line:
        return f"{place.file}:{place.line}   {place.source.strip()}"
    return place.construct or "on no line"
