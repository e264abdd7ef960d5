"""What a compiled GPU kernel uses of the device, as its cubin says."""

from typing import NamedTuple

from pytest_compiletime.model.spans import Span


class Resources(NamedTuple):
    """The figures of one compilation. Of several kernels, it has the largest of each, and the sum of their code.

    It is stored as the list of its fields, so their order must stay.
    """

    registers: int  # of one thread
    spill_bytes: int  # one thread's stack, which holds its spilled registers and its local arrays
    shared_bytes: int  # static shared memory
    code_bytes: int
    spills: tuple[tuple[str, int], ...] = ()  # where there are several kernels: the name and bytes of each that spills


def resources_of(span: Span) -> Resources | None:
    """Return what a compilation's kernels use, or None if it had no cubin."""
    if not span.notes:
        return None
    from pytest_compiletime.model import notes  # most runs on a CPU take none

    return next((each.resources for each in notes.from_text(span.notes) if isinstance(each, notes.Uses)), None)
