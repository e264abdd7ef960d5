"""Takes apart a text in which git has marked a merge conflict."""

from __future__ import annotations

import re

# With `merge.conflictStyle` set to diff3, the common ancestor's lines stand between the two sides.
_CONFLICT = re.compile(
    r"^<{7}[^\n]*\n(?P<ours>.*?)(?:^\|{7}.*?)?^={7}\r?\n(?P<theirs>.*?)^>{7}[^\n]*\n?", re.MULTILINE | re.DOTALL
)


def sides(text: str) -> tuple[str, str] | None:
    """Return the text with our side of each conflict, and with theirs. Return None if it has no conflict."""
    if _CONFLICT.search(text) is None:
        return None
    return _CONFLICT.sub(r"\g<ours>", text), _CONFLICT.sub(r"\g<theirs>", text)
