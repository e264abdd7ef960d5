"""The notes that a line profile adds to its spans.

A line profile is a separate run that is never gated or kept. Each of its notes is the name of a pass. So the recorder
measures a line as it does any pass, and the notes travel between processes as passes do.
"""

from __future__ import annotations

import functools

import msgspec

_PREFIX = "note "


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
    """The pass's time was spent on this place."""

    place: Place


class Weight(_Note, frozen=True):
    """The pass's calls are this place's weight, by which the time that was measured on no place is shared."""

    place: Place
    phases: tuple[str, ...] = ()  # none means every phase that has no weights of its own


class AskedAt(_Note, frozen=True):
    """This line asked for the compilation. For a nested one, it is a line of the caller."""

    place: Place


class Arguments(_Note, frozen=True):
    """The name and the type or value of each argument, or of each leaf inside one."""

    values: tuple[tuple[str, str], ...]


class Options(_Note, frozen=True):
    """The options that the function was compiled with, as a text that is only compared."""

    text: str


class Declared(_Note, frozen=True):
    """The signature was compiled because a decorator lists it, and not because it was called."""


class Called(_Note, frozen=True):
    """A declared signature was called. This note stands in a build that has the kernel's name and signature."""


Note = Measured | Weight | AskedAt | Arguments | Options | Declared | Called


@functools.lru_cache(maxsize=4096)
def to_name(note: Note) -> str:
    """Return the name of the pass that stands for a note."""
    return _PREFIX + msgspec.json.encode(note).decode()


@functools.lru_cache(maxsize=4096)
def from_name(name: str) -> Note | None:
    """Return the note that a pass stands for. Return None for an ordinary pass, or for a note of a later release."""
    if not name.startswith(_PREFIX):
        return None
    try:
        return _decoder().decode(name.removeprefix(_PREFIX))
    except msgspec.DecodeError:
        return None


@functools.cache
def _decoder() -> msgspec.json.Decoder[Note]:
    return msgspec.json.Decoder(Note)
