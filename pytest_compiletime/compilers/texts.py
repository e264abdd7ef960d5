"""Helpers that several adapters share, to measure source text and to spell the parts of a signature."""

from __future__ import annotations

import numbers
import re
from typing import Any

from pytest_compiletime.record.identity import function_name

__all__ = ["COMMENT", "TOKEN", "function_name", "generated_tokens", "shown", "tokens"]

COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
TOKEN = re.compile(r"\w+|\S")
_STRING = re.compile(r'"(?:\\.|[^"\\\n])*"')


def tokens(source: str) -> int:
    """Return the size of C or C++ source, in which a comment or a change of layout is no work."""
    return len(TOKEN.findall(COMMENT.sub(" ", source)))


def generated_tokens(source: str) -> int:
    """Return the size of generated C++. A string counts the same whatever it holds, since that may be a path."""
    return tokens(_STRING.sub('""', source))


def shown(value: Any) -> str:
    """Spell a constant for a signature. An object goes by its name or its type, since its repr may hold anything."""
    if isinstance(value, tuple | list):
        return f"({', '.join(map(shown, value))})"
    if value is None or isinstance(value, numbers.Number | str):
        return str(value)
    return str(getattr(value, "__name__", type(value).__name__))
