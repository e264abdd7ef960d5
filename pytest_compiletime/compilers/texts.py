"""Helpers that several adapters share, to measure source text and to spell targets and the parts of a signature."""

from __future__ import annotations

import numbers
import re
from typing import Any

COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
TOKEN = re.compile(r"\w+|\S")
_STRING = re.compile(r'"(?:\\.|[^"\\\n])*"')
# The suffix of sm_90a only permits more instructions, and numba-cuda adds it on some paths and not on others.
_CUDA_ARCHITECTURE = re.compile(r"(?:sm|compute|lto)_?(\d+)[af]?$")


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


def cuda_target(*options: object) -> str:
    """Return the architecture that the last of such options as `-arch=compute_90a` names, as `sm_90`, or nothing."""
    for option in reversed(options):
        found = _CUDA_ARCHITECTURE.search(str(option))
        if found is not None:
            return f"sm_{found[1]}"
    return ""
