"""What `compiletime init` prints."""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterator
from pathlib import Path

from pytest_compiletime.commands.init.plans import Plan
from pytest_compiletime.report.text import Line, visible, wrapped


def changes(plan: Plan, here: Path, in_full: bool) -> Iterator[Line]:
    """Yield the files to write, with their new lines if `in_full`, and then the notes."""
    for change in plan.changes:
        verb = "Add to" if change.adds_lines else "Create"
        yield Line(visible(f"{verb} {os.path.relpath(change.path, here)}"), bold=True)
        if in_full or change.adds_lines:
            yield from (Line(visible(f"  + {row}".rstrip()), "green") for row in change.new_text.splitlines())
    if not plan.changes:
        yield Line("There is nothing to write.")
    if plan.host is None:
        yield Line()
        yield Line(f"Commands for your CI, on Python {plan.job.python}", bold=True)
        for command in (*plan.job.install, *(shlex.join(step.words) for step in plan.job.steps)):
            yield Line(visible(f"    {command}"))
    if plan.notes:
        yield Line()
        yield Line("Notes:", bold=True)
    for note in plan.notes:
        yield from wrapped(f"- {note}", indent=2)
    yield Line()


def next_steps(plan: Plan) -> Iterator[Line]:
    """Yield what the user does next, as a numbered list."""
    yield Line("Next:", bold=True)
    for number, (sentence, commands) in enumerate(plan.next_steps, 1):
        yield from wrapped(f"{number}. {sentence}", indent=2)
        yield from (Line(visible(f"      {shlex.join(words)}")) for words in commands)
