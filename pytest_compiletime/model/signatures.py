"""Takes the text of a signature apart."""

from __future__ import annotations

from collections.abc import Mapping

Arguments = Mapping[str, str]  # the type or value of each argument, by name
# These compile a jitted function once for each set of the caller's types, and specialise on nothing else.
TYPES_ALONE = ("numba", "numba-cuda", "numba-cuda-mlir")


def split(text: str, separators: str = ",") -> list[str]:
    """Split a text at the separators that are not inside any bracket."""
    parts = [""]
    depth = 0
    for character in text:
        if character in "([{":
            depth += 1
        elif character in ")]}":
            depth -= 1
        if character in separators and depth == 0:
            parts.append("")
        else:
            parts[-1] += character
    return [part.strip() for part in parts]


def arguments_of(signature: str) -> Arguments:
    """Return a signature's arguments, named `argument 1` and so on."""
    inside = signature[signature.find("(") + 1 : signature.rfind(")")]
    return {f"argument {number}": text for number, text in enumerate(split(inside), 1)}


def with_keywords(arguments: Arguments) -> Arguments:
    """Return arguments in which each one that a signature spells as `name=value` has that name."""
    named = {}
    for name, text in arguments.items():
        keyword, equals, value = text.partition("=")
        if equals and keyword.isidentifier() and name.startswith("argument "):
            name, text = keyword, value
        named[name] = text
    return named


def differing(one: Arguments, other: Arguments) -> list[str]:
    """Return the names of the arguments that differ, or that only one side has."""
    return [name for name in {**one, **other} if one.get(name) != other.get(name)]
