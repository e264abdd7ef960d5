"""The notes that a span can carry besides its costs: mostly those of a line profile.

A span holds them as a JSON list of tagged records. So a new kind of note needs no new stored format.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterable

import msgspec

from pytest_compiletime.model.resources import Resources


class Place(msgspec.Struct, frozen=True, order=True, array_like=True):
    """A line of the user's source, a construct on that line, or a construct that belongs to no line."""

    file: str = ""
    line: int = 0
    source: str = ""  # the line's text, with its indentation
    construct: str = ""  # in the user's terms, such as `np.sort` or `boxing the arguments and the result`

    @property
    def whole_line(self) -> Place:
        """The line without its construct. A construct that has no line stays as it is."""
        return Place(self.file, self.line, self.source) if self.line else self


class _Note(msgspec.Struct, frozen=True, tag=True):
    pass


class Measured(_Note, frozen=True):
    """This much of a phase's CPU time was spent on this place."""

    place: Place
    phase: str
    seconds: float


class Weight(_Note, frozen=True):
    """A place's weight, by which the time that was measured on no place is shared."""

    place: Place
    weight: int
    phases: tuple[str, ...] = ()  # none means every phase that has no weights of its own
    callers: tuple[Place, ...] = ()  # the lines that led to it, the nearest first, where one kernel holds them all


class AskedAt(_Note, frozen=True):
    """This line asked for the compilation. For a nested one, it is a line of the caller."""

    place: Place


class Arguments(_Note, frozen=True):
    """The name and the type or value of each argument, or of each leaf inside one."""

    values: tuple[tuple[str, str], ...]


class Options(_Note, frozen=True):
    """The options that the function was compiled with, as a text that is only compared."""

    text: str


class OptionAt(_Note, frozen=True):
    """This line of a decorator holds an option: the function's own, or that of an inlined `callee`."""

    callee: str
    name: str
    place: Place


class Inlined(_Note, frozen=True):
    """One copy of a function was inlined, because of the option at `place`. It has the lines `first` to `last`."""

    function: str
    file: str
    first: int
    last: int
    place: Place


class Source(_Note, frozen=True):
    """The source text that was compiled: each line, with the place that holds it or else an empty one."""

    lines: tuple[tuple[str, Place], ...]


class Retraced(_Note, frozen=True):
    """The compiler's own account of why it found nothing in its memory. An empty one means that the function is new."""

    reason: str


class Declared(_Note, frozen=True):
    """The signature was compiled because a decorator lists it, and not because it was called."""


class Called(_Note, frozen=True):
    """A declared signature was called. This note stands in a build that has the kernel's name and signature."""


class Missed(_Note, frozen=True):
    """Why the compilation missed its disk cache."""

    reason: str


class Cached(_Note, frozen=True):
    """A second process loads these phases from a disk cache, in place of running them."""

    phases: tuple[str, ...]


class Tuned(_Note, frozen=True):
    """An autotuner has run one session. This note stands in a span of its own, which has the function's name."""

    key: str  # the names of the arguments that it tunes for
    value: str  # a digest of their values
    seconds: float  # what the session takes on a GPU
    cached: bool  # a second process loads its result from a disk cache
    source: str  # the text of the span's line, which gives the key


class Saved(_Note, frozen=True):
    """How much longer this kernel took to compile than it has now taken to load."""

    seconds: float


class FormerId(_Note, frozen=True):
    """The id that an earlier adapter gave this kernel, by which its baselines are still matched."""

    kernel_id: str


class Uses(_Note, frozen=True):
    """What the compiled kernels use of a GPU."""

    resources: Resources


Note = (
    Measured
    | Weight
    | AskedAt
    | Arguments
    | Options
    | OptionAt
    | Inlined
    | Source
    | Declared
    | Called
    | Missed
    | Cached
    | Tuned
    | Saved
    | FormerId
    | Retraced
    | Uses
)


def to_text(notes: Iterable[Note]) -> str:
    """Return notes as a span holds them."""
    return msgspec.json.encode(list(notes)).decode()


def from_text(text: str) -> list[Note]:
    """Return a span's notes. One of a kind that only a later release knows is left out."""
    notes = []
    for note in msgspec.json.decode(text or "[]", type=list[msgspec.Raw]):
        with contextlib.suppress(msgspec.ValidationError):
            notes.append(_decoder().decode(note))
    return notes


@functools.cache
def _decoder() -> msgspec.json.Decoder[Note]:
    return msgspec.json.Decoder(Note)
