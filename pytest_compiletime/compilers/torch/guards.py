"""Puts Dynamo's reason for a recompilation into the user's terms, with what to do about it."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence

_MAX_LENGTH = 160
_COMPILE_ID = re.compile(r"^[!\d/_-]+: ")
_ATTRIBUTE = re.compile(r"\._(?:modules|parameters|buffers)\['(\w+)'\]")
_NAME = re.compile(r"\b[LG]\['(\w+)'\]")
_ADDRESS = re.compile(r"\b\d{9,}\b")
_PLACE = re.compile(r"  # (\S[^#]*\.py):(\d+) in ")
_COMMENT = re.compile(r"  #| +\(HINT")
_MARK_DYNAMIC = "call torch._dynamo.mark_dynamic({0}, {1}) before the first call, or compile with dynamic=True"
# Each guard's pattern, the reason in words, and the cure. Both take the pattern's groups.
_GUARDS = (
    (
        r"tensor '(.+)' size mismatch at index (\d+)\. expected (\d+), actual (\d+)",
        "{0} has size {3} in dimension {1}, was {2}",
        _MARK_DYNAMIC,
    ),
    (
        r"tensor '(.+)' stride mismatch at index (\d+)\. expected (\d+), actual (\d+)",
        "{0} has stride {3} in dimension {1}, was {2}",
        "pass {0}.contiguous()",
    ),
    (r"tensor '(.+)' (dtype|rank) mismatch\. expected (\w+), actual (\w+)", "{0} has the {1} {3}, was {2}", ""),
    (r"tensor '(.+)' requires_grad mismatch", "{0} differs in requires_grad", ""),
    (r"GLOBAL_STATE changed: (.+)", "PyTorch's global state has changed: {0}", ""),
    (r"len\((.+)\) == (\d+)", "the length of {0} is no longer {1}", "stack {0} into one tensor"),
    (r"2 <= (.+)\.size\(\)\[(\d+)\]", "{0} has size 0 or 1 in dimension {1}, which is never dynamic", ""),
    (
        r"(self\.[\w.\[\]']+) == (-?\d+)$",
        "{0} is no longer {1}",
        "keep {0} in a tensor, as with register_buffer, or use it outside the compiled code",
    ),
    (
        r"(?:___as_tensor\()?([\w.\[\]']+?)(?:\)\.item\(\))? == (-?\d[\d.e+-]*)$",
        "{0} is no longer {1}",
        "pass {0} as a tensor, and use it only in operations that take one",
    ),
    (r"([\w.\[\]']+) == (.+)", "{0} is no longer {1}", ""),
    (r"___check_obj_id\((.+?)(?:\.__code__)?, \d+\)", "{0} is another object", "make {0} once, and use that one"),
    (r"not ___dict_contains\('(\w+)', (.+)\.__dict__\)", "{1}.{0} has been set", ""),
    (r"___check_type_id\((.+?), \d+\)", "{0} has another type", ""),
    (r"BACKEND_MATCH", "the back end is another object", "make the back end once, and pass that one"),
)


def explain(reason: str, hide_private: Callable[[str], str], parameters: Sequence[str] = ()) -> tuple[str, str]:
    """Return which guard has failed, and its cure. That is empty where the recompilation is simply needed.

    `parameters` are those of a decorated function, which its wrapper knows only as `args`.
    """
    guard = _COMPILE_ID.sub("", hide_private(reason.partition("\n")[0]))
    guard = _COMMENT.split(guard)[0].strip()
    guard = _NAME.sub(r"\1", _ATTRIBUTE.sub(r".\1", guard))
    for position, name in enumerate(parameters):
        guard = guard.replace(f"args[{position}]", name)
    for pattern, words, cure in _GUARDS:
        found = re.match(pattern, guard)
        if found is not None:
            return words.format(*found.groups())[:_MAX_LENGTH], cure.format(*found.groups())
    return _ADDRESS.sub("...", guard)[:_MAX_LENGTH], ""


def line_of(reason: str, files: Sequence[str]) -> tuple[str | None, int | None]:
    """Return the line that made Dynamo assume what no longer holds. It is in one of `files`, with its path cut."""
    found = _PLACE.search(reason.partition("\n")[0])
    if found is not None:
        for file in files:
            if file.endswith(found[1]):
                return file, int(found[2])
    return None, None
