"""Compares the code of a cache hit with that of a fresh compilation, apart from what differs in every process."""

from __future__ import annotations

import difflib
import re

# Comments, metadata, a message that spells a symbol, and pickles, which hold the checkout's path.
_NO_CODE = re.compile(
    r'^(?:[;!]|//|source_filename|attributes |\s*\.(?:file|loc)\b|@"?\.const\.(?:pickle|missing Env)).*', re.M
)
_NOTES = re.compile(r"\s+; preds.*|,? ![\w.]+ !\d+| #\d+|(?<=\.pickle)(?:buf|data)\.\w+| at 0x[0-9a-f]+")
# In a symbol, a function's number is followed by the length of its flags, whose order varies, and then by those.
_TAGS = re.compile(r"B\d+v\d+(?:B(\d+)(\w+))?")
_GLOBAL = re.compile(r'@"[^"]*"|@[\w.$-]+|\b_ZN\w+')
_NUMBERING = re.compile(r"_?0x[0-9a-f]+|(?<![.\d-])\d{6,}|(?:\.-?\d+)+(?=\"?$)")
_LOCAL = re.compile(r'%("[^"]*"|[\w.$-]+)|^("[^"]*"|[\w.$-]+)(?=:)', re.M)
_DEFINITION = re.compile(r"^(?=define|declare|@)", re.M)
_LINES_SHOWN = 20


def check(name: str, stored: str, fresh: str) -> None:
    """Raise an AssertionError, which fails the test that asked, if two texts of LLVM IR or PTX are different code."""
    before, after = _plain(stored), _plain(fresh)
    if before != after:
        lines = list(difflib.unified_diff(before, after, "precompiled", "compiled now", n=0, lineterm=""))
        raise AssertionError("\n".join([f"the precompiled code of {name} differs:", *lines[:_LINES_SHOWN]]))


def _plain(text: str) -> list[str]:
    text = _NOTES.sub("", _NO_CODE.sub("", text))
    text = _TAGS.sub(lambda tags: (tags[2] or "")[int(tags[1] or 0) :], text)
    text = _GLOBAL.sub(lambda name: _NUMBERING.sub("", name[0]), text)
    definitions = {_renumbered(each).strip() for each in _DEFINITION.split(text)}
    return [line for each in sorted(definitions) for line in each.splitlines() if line.strip()]


def _renumbered(definition: str) -> str:
    numbers: dict[str, int] = {}
    return _LOCAL.sub(lambda name: f"%{numbers.setdefault(name[1] or name[2], len(numbers))}", definition)
