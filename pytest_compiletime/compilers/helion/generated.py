"""Tells Triton's adapter which of the user's functions and lines a generated module stands for."""

from __future__ import annotations

import hashlib
import os
import re
from pathlib import Path

from pytest_compiletime.api import Function
from pytest_compiletime.compilers.triton import origins

# Helion quotes the user's statement above the code that it has made of it, with one such comment for each line.
_QUOTE = re.compile(r"\s*# src\[(.+?):(\d+)")


def note(file: str, function: Function) -> None:
    """Note that Helion has generated this file from this function."""
    if file in origins.by_file:
        return
    own_file = os.path.basename(function.__code__.co_filename)
    code = []
    lines = {}
    current = function.__code__.co_firstlineno
    is_in_quote = False
    for number, text in enumerate(Path(file).read_text(encoding="utf-8").splitlines(), start=1):
        quote = _QUOTE.match(text)
        if quote is None:
            code.append(text)
            lines[number] = current
        elif not is_in_quote and quote[1] == own_file:
            current = int(quote[2])
        is_in_quote = quote is not None
    digest = hashlib.blake2b(repr(code).encode(), digest_size=8).hexdigest()
    origins.by_file[file] = origins.Origin(function, digest, lines)
