"""What `compiletime explain` prints."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from pytest_compiletime.model.investigations import Profile, ProfileRow, Trap, TrapKind
from pytest_compiletime.model.spans import Span
from pytest_compiletime.report.text import Line, duration, table, wrapped

_MAX_ROWS = 12  # two tables of this size fit on a screen
_TRAPS = {
    TrapKind.STACK_INSPECTION: "stack inspection",
    TrapKind.MODULE_SCAN: "a scan of sys.modules",
    TrapKind.SOURCE_FORMATTING: "source formatting for each node",
    TrapKind.REPEATED_VALIDATION: "repeated validation",
    TrapKind.ONE_LIBRARY: "one library takes most of the time",
}


def lines(span: Span, head: Profile, base: Profile | None, base_name: str | None) -> Iterator[Line]:
    """Yield a kernel's traps and its time by package and function. With a `base`, show the change from there."""
    heading = f"{span.kernel}: {duration(head.seconds)} under the profiler"
    if base is not None:
        heading += f" ({duration(base.seconds)} at {base_name})"
    extent = "with its callees and without startup" if span.compiler else "without its compilations and startup"
    yield from wrapped(f"{heading}, {extent}", bold=True)
    for trap in head.traps:
        yield from wrapped(trap_sentence(trap), 2, "yellow")
    yield from _table("package", head.packages, base.packages if base else None)
    yield from _table("function", head.functions, base.functions if base else None)


def trap_sentence(trap: Trap) -> str:
    """Name a trap, with its share of the time and what gives it away."""
    text = f"{_TRAPS[trap.kind]}: {trap.share:.0%} in "
    if trap.kind is TrapKind.ONE_LIBRARY:
        return text + trap.name
    text += f"{trap.calls:,} calls of {trap.name}"
    if trap.caller is not None:
        text += f", for {trap.caller}"
    return text


def _table(title: str, head: Mapping[str, ProfileRow], base: Mapping[str, ProfileRow] | None) -> Iterator[Line]:
    heading = ["time", "calls"]
    if base is not None:
        heading += ["change", "in calls"]
    before = base or {}
    nothing = ProfileRow()

    def size_of_change(name: str) -> float:
        return abs(head.get(name, nothing).seconds - before.get(name, nothing).seconds)

    rows = []
    for name in sorted({**before, **head}, key=size_of_change, reverse=True)[:_MAX_ROWS]:
        old, new = before.get(name, nothing), head.get(name, nothing)
        cells = [duration(new.seconds), f"{new.calls:,}"]
        if base is not None:
            cells += [duration(new.seconds - old.seconds, signed=True), f"{new.calls - old.calls:+,}"]
        rows.append([*cells, name])
        if new.caller is not None:
            rows.append([*("" for _ in cells), f"  for {new.caller}"])
    return table([*heading, title], rows)
