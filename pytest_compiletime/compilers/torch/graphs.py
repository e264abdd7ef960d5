"""Measures PyTorch's FX graphs: their size, and how many of their operations come from each line."""

from __future__ import annotations

import functools
import os
import re
import sys
from collections import Counter
from collections.abc import Sequence
from typing import Any

from pytest_compiletime.api import Hooks

# The gate prices one unit at 200 microseconds at most, and with Inductor an operation can take a hundred times that.
_OPERATION_SIZE = 1000
EMPTY_SIZE = _OPERATION_SIZE
_FRAME = re.compile(r'File "([^"\n]+)", line (\d+)')
_NUMBERS = ("SymInt", "SymFloat", "SymBool", "int", "float", "bool")


def operations(graph_module: Any) -> list[Any]:
    """Return the nodes of a graph and of those inside it that compute with tensors. Arithmetic on sizes is left out."""
    found = []
    for module in graph_module.modules():
        for node in getattr(getattr(module, "graph", None), "nodes", ()):
            value = node.meta.get("val", node.meta.get("example_value"))
            if node.op.startswith("call_") and type(value).__name__ not in _NUMBERS:
                found.append(node)
    return found


def size(nodes: Sequence[Any]) -> int:
    """Return the work of a phase that is given these operations."""
    return EMPTY_SIZE + _OPERATION_SIZE * len(nodes)


def weigh_lines(hooks: Hooks, nodes: Sequence[Any]) -> None:
    """Weigh each of the user's lines with the operations that it traced. Those of `torch.nn` count for their caller."""
    counts: Counter[tuple[str, int]] = Counter()
    for node in nodes:
        place = place_of(node)
        if place is not None:
            counts[place] += 1
    for (file, line), count in counts.items():
        hooks.weigh_line(file, line, count)


def place_of(node: Any) -> tuple[str, int] | None:
    """Return the file and the line of the user's that traced a node."""
    for file, line in reversed(_FRAME.findall(node.meta.get("stack_trace") or "")):
        if not is_torchs(file):
            return file, int(line)
    return None


@functools.cache
def is_torchs(file: str) -> bool:
    """Say whether a file is PyTorch's own, the standard library's, or made up."""
    folder = os.path.dirname(str(sys.modules["torch"].__file__)) + os.sep
    is_standard = file.startswith(os.path.dirname(os.__file__) + os.sep) and "-packages" not in file
    return file.startswith((folder, "<")) or is_standard
