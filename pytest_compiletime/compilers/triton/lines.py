"""Cost by line for Triton. Its stages work on whole kernels, so time is shared by each line's LLVM instructions."""

from __future__ import annotations

import os
import re
import sys
from collections import Counter

from pytest_compiletime.api import Hooks
from pytest_compiletime.compilers.triton import origins

_NODE = re.compile(r"^!(\d+) = (?:distinct )?!DI\w+\((.*)\)$", re.MULTILINE)
_FIELD = re.compile(r'(\w+): (?:"([^"]*)"|!?(\d+))')
_USE = re.compile(r"^\s+\S.*!dbg !(\d+)", re.MULTILINE)
_ESCAPED_BYTE = re.compile(rb"\\([0-9A-Fa-f]{2})")

Nodes = dict[str, dict[str, str]]  # the fields of each node of debug information, by its number


def weigh(hooks: Hooks, llvm_ir: str) -> None:
    """Weigh each of the user's lines with the instructions that came from it."""
    nodes: Nodes = {}
    for number, fields in _NODE.findall(llvm_ir):
        nodes[number] = {name: text or digits for name, text, digits in _FIELD.findall(fields)}
    own_folder = os.path.dirname(str(sys.modules["triton"].__file__)) + os.sep
    for number, instructions in Counter(_USE.findall(llvm_ir)).items():
        location = nodes.get(number)
        # What `tl.sum` and the like expand to belongs to the line that called them.
        while location is not None and _file(location, nodes).startswith(own_folder):
            location = nodes.get(location.get("inlinedAt", ""))
        if location is not None and int(location.get("line", 0)):
            hooks.weigh_line(*_users_line(_file(location, nodes), int(location["line"])), instructions)


def _users_line(file: str, line: int) -> tuple[str, int]:
    origin = origins.by_file.get(file)
    if origin is None:
        return file, line
    code = origin.function.__code__
    return code.co_filename, origin.lines.get(line, code.co_firstlineno)


def _file(location: dict[str, str], nodes: Nodes) -> str:
    scope = nodes.get(location.get("scope", ""), {})
    file = nodes.get(scope.get("file", ""), {})
    path = os.path.join(file.get("directory", ""), file.get("filename", ""))
    return os.fsdecode(_ESCAPED_BYTE.sub(lambda match: bytes.fromhex(match[1].decode()), path.encode()))
