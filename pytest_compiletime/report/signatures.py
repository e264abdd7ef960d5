"""Says how a new signature differs from those that a function had already."""

from __future__ import annotations

from collections.abc import Sequence

_MAX_DIFFERENCES = 3  # more would not fit on a line


def what_is_new(signature: str, known: Sequence[str]) -> str:
    """Name the arguments that differ from the nearest known signature. If none is comparable, give the whole."""
    new_arguments = _arguments(signature)
    candidates = []
    for old_arguments in map(_arguments, known):
        if len(old_arguments) == len(new_arguments) and old_arguments != new_arguments:
            candidates.append(_differences(old_arguments, new_arguments))
    if not candidates:
        return signature
    return "; ".join(min(candidates, key=len)[:_MAX_DIFFERENCES])


def _differences(old_arguments: Sequence[str], new_arguments: Sequence[str]) -> list[str]:
    differences = []
    for number, (old, new) in enumerate(zip(old_arguments, new_arguments, strict=True), 1):
        if old != new:
            differences.append(f"argument {number} is {new}, was {old}")
    return differences


def _arguments(signature: str) -> list[str]:
    """Split a signature at the commas that are not inside any further bracket."""
    arguments = [""]
    depth = 0
    for character in signature[signature.find("(") + 1 : signature.rfind(")")]:
        if character in "([{":
            depth += 1
        elif character in ")]}":
            depth -= 1
        if character == "," and depth == 0:
            arguments.append("")
        else:
            arguments[-1] += character
    return [argument.strip() for argument in arguments]
