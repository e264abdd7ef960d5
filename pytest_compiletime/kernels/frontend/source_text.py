"""Source lines by file name alone: no look at the stack or at ``sys.modules``."""

from __future__ import annotations

import dis
import linecache
import os
import re
import zipimport
from importlib.util import decode_source
from types import CodeType
from typing import Any

_RESUME = dis.opmap["RESUME"]


def lines(filename: str, module_globals: dict[str, Any] | None = None) -> list[str]:
    """Return a file's lines as they are now, or none if there is no source."""
    if filename == "<string>":  # shared by all exec code, and by python -c
        return []
    if not filename.startswith("<") and not os.path.exists(filename):
        # linecache never refreshes what it got from an archive.
        try:
            archive = zipimport.zipimporter(os.path.dirname(filename))
            return re.findall(r".*\n|.+", decode_source(archive.get_data(filename)))
        except (ImportError, OSError, EOFError, SyntaxError, UnicodeError):
            pass
    linecache.checkcache(filename)
    return linecache.getlines(filename, module_globals)


def def_line(code: CodeType, module_globals: dict[str, Any] | None = None) -> int:
    """Return the line of ``def``, which only the source knows: a code object starts at the first decorator.

    If the source is missing or has moved on, the first line of the body stands in.
    """
    first, body = code.co_firstlineno, _first_body_line(code)
    header = lines(code.co_filename, module_globals)[first - 1 : body]
    for number, text in enumerate(header, first):
        if text.replace("(", " ").split()[:2] == ["def", code.co_name]:
            return number
    return body


def _first_body_line(code: CodeType) -> int:
    # What comes up to RESUME is the interpreter's own prologue. An instruction is two bytes.
    start = 2 * (code.co_code[::2].index(_RESUME) + 1)
    return min((line for _, end, line in code.co_lines() if line and end > start), default=code.co_firstlineno)
