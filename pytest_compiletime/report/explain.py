"""What `compiletime explain` prints."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from pytest_compiletime.model.investigations import Explained, Explanation, Profile, ProfileRow, Trap, TrapKind
from pytest_compiletime.model.spans import Span
from pytest_compiletime.report import explain_lines
from pytest_compiletime.report.text import Line, duration, table, wrapped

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


def lines(explanation: Explanation, base_name: str | None) -> Iterator[Line]:
    """Yield the warnings, the cost by line, and then the compiler's own profile. With a base, show the change."""
    span, head, base, changes = explanation
    for side in (base, head):
        if side is not None:
            yield from _warnings(span, side)
    if head.by_line is not None and head.has_lines:
        if base is not None and base.by_line is not None and changes is not None:
            yield from explain_lines.differences(base.by_line, head.by_line, changes, str(base_name))
        else:
            yield from explain_lines.annotated(head.by_line)
        yield Line()
        yield from wrapped(f"These are the compilations of {span.test or 'the import'}, which has the slowest.")
        yield Line()
    rows = _ROWS_AFTER_LINES if head.has_lines else _ROWS_ALONE
    yield from _profile(span, head.profile, base.profile if base else None, base_name, rows)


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
