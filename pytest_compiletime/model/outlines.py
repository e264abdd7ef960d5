"""A kernel's outline: a mark for each line of its source, the values and headers that it reads, and its options.

A baseline keeps no source. Outlines are how a failure can still say which lines are new, and which global has changed.
Baselines hold them as text, so the spellings here must not change.
"""

import json
import zlib
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

# A value that starts with one of these stands for an array, a function or a header. One that starts with `DIGEST` is
# of another kind that is too long to show. Any other is shown as it is.
ARRAY = "array "
FUNCTION = "def "
HEADER = "header "
DIGEST = "#"
# The name of a read that follows from the others, and so is no cause by itself.
OPERATIONS = "the number of operations that it traces"

_DIGITS = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ+-"
_MARK_LENGTH = 2
_SEPARATOR = ";"
_BEFORE_HELPERS = "/"
# An option is written `@name=value`, or `helper@name=value`. A lone `@` says that options were recorded at all.
_OPTION = "@"
_CONFIGURATIONS = "configurations "

Options = Mapping[str, str]  # each value as it would stand in source


class Configurations(NamedTuple):
    """The value of an option that lists configurations: how many there are, and all values of each setting."""

    number: int
    values: Mapping[str, Sequence[str]]

    def to_text(self) -> str:
        """Return it as an option's value."""
        return _CONFIGURATIONS + json.dumps(self, separators=(",", ":"))

    @classmethod
    def from_text(cls, text: str) -> "Configurations | None":
        """Return what `to_text` has written, or None for any other value."""
        if not text.startswith(_CONFIGURATIONS):
            return None
        try:
            return cls(*json.loads(text.removeprefix(_CONFIGURATIONS)))
        except (ValueError, TypeError):
            return None


class Outline(NamedTuple):
    """The marks of a kernel's lines, from its first, and the value of each name that it reads."""

    marks: Sequence[str] = ()
    reads: Mapping[str, str] = {}
    helper_marks: Sequence[str] = ()  # of the plain functions that are compiled as part of it, one after the other
    all_options: Mapping[str, Options] | None = None  # by helper, with its own under ""; None if none were recorded

    @property
    def options(self) -> Options | None:
        """The options that its decorator was given, or None if that is not known."""
        return self.options_of("")

    def options_of(self, helper: str) -> Options | None:
        """Return the options of a function that is compiled as part of it, or None if they are not known."""
        return None if self.all_options is None else self.all_options.get(helper, {})

    @property
    def functions(self) -> list[str]:
        """The names of the functions that are compiled as part of it."""
        return [name for name, value in self.reads.items() if value.startswith(FUNCTION)]

    @property
    def steady_reads(self) -> dict[str, str]:
        """The reads without the digests of data, which may be random and so differ in every run."""
        steady = {}
        for name, value in self.reads.items():
            steady[name] = value if value.startswith((FUNCTION, HEADER)) else value.partition(DIGEST)[0]
        return steady


def mark(line: bytes) -> str:
    """Return two characters that stand for a line of source, whatever its indentation."""
    first, second = divmod(zlib.crc32(line.strip()) % len(_DIGITS) ** _MARK_LENGTH, len(_DIGITS))
    return _DIGITS[first] + _DIGITS[second]


def to_text(
    marks: Iterable[str],
    reads: Mapping[str, str],
    helper_marks: Sequence[str] = (),
    helper_options: Mapping[str, Options] = {},
) -> str:
    """Return an outline as the text that spans and baselines hold. `with_options` adds the kernel's own options."""
    text = "".join(marks)
    if helper_marks:
        text += _BEFORE_HELPERS + "".join(helper_marks)
    text += _parts({name.replace(_OPTION, "_"): value for name, value in reads.items()})
    for helper, options in sorted(helper_options.items()):
        text += _parts(options, helper + _OPTION)
    return text


def with_options(text: str, options: Options) -> str:
    """Return an outline's text with the options of the kernel's decorator, of which there may be none."""
    return text + _SEPARATOR + _OPTION + _parts(options, _OPTION)


def from_text(text: str) -> Outline:
    """Return the outline that `to_text` has written. An empty text is an outline that was not recorded."""
    all_marks, *parts = text.split(_SEPARATOR)
    marks, _, helper_marks = all_marks.partition(_BEFORE_HELPERS)
    reads = {}
    options: dict[str, dict[str, str]] = {}
    for part in parts:
        name, _, value = part.partition("=")
        helper, is_option, option = name.partition(_OPTION)
        if not is_option:
            reads[name] = value
        elif option:
            options.setdefault(helper, {})[option] = value
    return Outline(_split_marks(marks), reads, _split_marks(helper_marks), options if _OPTION in parts else None)


def _parts(values: Mapping[str, str], prefix: str = "") -> str:
    text = ""
    for name, value in sorted(values.items()):
        text += _SEPARATOR + f"{prefix}{name.replace('=', '_')}={value}".replace(_SEPARATOR, ",")
    return text


def _split_marks(text: str) -> list[str]:
    return [text[start : start + _MARK_LENGTH] for start in range(0, len(text), _MARK_LENGTH)]
