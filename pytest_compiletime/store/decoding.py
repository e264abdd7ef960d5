"""Checks JSON values against a format's structs with msgspec, and says in plain words where one does not fit."""

from __future__ import annotations

import json
import re
from typing import Annotated, Any, TypeVar

import msgspec

T = TypeVar("T")

# A larger figure would overflow a 64-bit integer somewhere. A bound also refuses NaN.
_LARGEST = 10**18
Number = Annotated[float, msgspec.Meta(gt=-_LARGEST, lt=_LARGEST)]
Amount = Annotated[float, msgspec.Meta(ge=0, lt=_LARGEST)]
# Some editors write 3 as 3.0.
WholeNumber = (
    Annotated[int, msgspec.Meta(gt=-_LARGEST, lt=_LARGEST)]
    | Annotated[float, msgspec.Meta(gt=-_LARGEST, lt=_LARGEST, multiple_of=1)]
)
WholeAmount = Annotated[int, msgspec.Meta(ge=0, lt=_LARGEST)]
Count = WholeAmount | Annotated[float, msgspec.Meta(ge=0, lt=_LARGEST, multiple_of=1)]

# msgspec's words for types, and ours. The first that matches is used.
_TYPE_WORDS = {
    r"`int[^`]*`|`float` that's a multiple of 1\.0": "a whole number",
    r"`float[^`]*`": "a number",
    r"`str[^`]*`": "text",
    r"`bool[^`]*`": "true or false",
    r"`array[^`]*`": "a list",
    r"`object[^`]*`": "an object",
}
_NOISE = r", got .*| [<>]=? -?\d{18,}| [<>]=? -?1e\+18"  # we name what was found ourselves
_CONTAINER_WORDS: dict[type, str] = {dict: "an object", list: "a list"}
_LONGEST_VALUE = 40  # characters of a value that an error quotes


class Invalid(ValueError):
    """A value does not fit the format. The message starts with its place, such as `entries[0].line`."""

    def __init__(self, place: str, problem: str) -> None:
        super().__init__(f"at {place}: {problem}" if place else problem)


def convert(value: object, kind: type[T], place: str = "") -> T:
    """Return a parsed JSON value as a struct, or raise Invalid. `place` is where the value stands in its file."""
    try:
        return msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        problem, _, path = str(error).partition(" - at `$")
        path = path.removesuffix("`")
        raise Invalid((place + path).removeprefix("."), _plain(problem, value, path)) from None
    except UnicodeEncodeError as error:  # msgspec fails like this on a lone surrogate where it expects no free text
        raise Invalid(place, f"{_quoted(error.object)} does not fit the field that it stands in") from None


def from_json(text: str, kind: type[T]) -> T:
    """Return the struct that a column of the database holds."""
    try:
        # Python's parser, since a user's text may hold an escaped lone surrogate, which msgspec's refuses.
        value = json.loads(text)
    except ValueError as error:
        raise Invalid("", f"it is not valid JSON: {error}") from None
    return convert(value, kind)


def to_json(value: object) -> str:
    """Return a struct as the text for a column of the database."""
    return json.dumps(msgspec.to_builtins(value), separators=(",", ":"))


def _plain(problem: str, root: object, path: str) -> str:
    problem = problem[0].lower() + problem[1:]
    if not problem.startswith("expected"):
        return problem
    for pattern, words in _TYPE_WORDS.items():
        problem = re.sub(pattern, words, problem)
    if "[...]" in path:  # msgspec does not say under which key of an object the value stands
        return problem.replace(", got ", ", found ")
    return f"{re.sub(_NOISE, '', problem)}, found {_quoted(_value_at(root, path))}"


def _value_at(value: Any, path: str) -> object:
    for field, index in re.findall(r"\.(\w+)|\[(\d+)\]", path):
        value = value[field] if field else value[int(index)]
    return value


def _quoted(value: object) -> str:
    if value is None:
        return "null"
    return _CONTAINER_WORDS.get(type(value)) or repr(value)[:_LONGEST_VALUE]
