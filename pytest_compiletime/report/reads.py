"""Says how a global, a constant or a header that a kernel reads has changed."""

from __future__ import annotations

from pytest_compiletime.model import outlines
from pytest_compiletime.model.facts import ReadChanged


def sentence(fact: ReadChanged) -> str:
    """Return the change in words, with both values where they can be shown."""
    name, before, after = fact.name, fact.before, fact.after
    if after.startswith(outlines.HEADER):
        return f"it now includes the header {name}" if before is None else f"the header {name} changed"
    if after.startswith(outlines.FUNCTION):
        return f"it now calls {name}" if before is None else f"the function {name}, which it calls, changed"
    if before is None and after.startswith(outlines.ARRAY):
        return f"{name} ({_shown(after)}) became a constant of the compiled code, and can be an argument"
    if before is None:
        return f"it now reads {name}"
    subject = name if " " in name else f"{name}, which it reads,"  # an adapter may give a phrase
    if _shown(before) and _shown(after) and _shown(before) != _shown(after):
        return f"{subject} changed from {_shown(before)} to {_shown(after)}"
    return f"{subject} changed"


def _shown(value: str) -> str:
    """Return the part of a value that means something to people, which may be nothing."""
    if value.startswith((outlines.FUNCTION, outlines.HEADER)):
        return ""
    return value.removeprefix(outlines.ARRAY).partition(outlines.DIGEST)[0].strip()
