"""Finds the user's lines: for CuTe, which would take our wrappers for the user's code, and for a line profile."""

from __future__ import annotations

import inspect
import math
import re
import sys
from types import FrameType
from typing import Any

from cutlass._mlir import ir

from pytest_compiletime.api import Function, Hooks

_OPERATIONS = "cutlass._mlir_helpers.op"
_OURS = "pytest_compiletime"
_PLACE = re.compile(r'"(/[^"]+)":(\d+):\d+')


def install(hooks: Hooks) -> None:
    """Keep our frames out of CuTe's line information and its error messages."""
    hooks.replace(f"{_OPERATIONS}:_is_framework_stack_frame", _or_ours)
    hooks.replace("cutlass.base_dsl.diagnostics:find_user_source_location", lambda original: _users_place)
    if hooks.profiling_lines:  # this gives each operation its line, as line information would
        hooks.replace(f"{_OPERATIONS}:_set_enable_frame_filtering", lambda original: lambda enable: original(True))


def operations(module: Any) -> list[Any]:
    """Return all operations of a module."""
    found = []

    def add(operation: Any) -> Any:
        found.append(operation)
        return ir.WalkResult.ADVANCE

    module.operation.walk(add)
    return found


def weigh(hooks: Hooks, module: Any) -> None:
    """Weigh each line by the operations that it was traced into. One on a vector counts once for each element."""
    for operation in operations(module):
        place = _PLACE.search(str(operation.location))
        if place is not None:
            # The results themselves must not be read: CuTe would wrap each, which can add operations.
            vectors = [each for each in operation.results.types if isinstance(each, ir.VectorType)]
            elements = sum(math.prod(vector.shape) for vector in vectors)
            hooks.weigh_line(place[1], int(place[2]), max(1, elements))


def _package(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def _or_ours(is_cutes: Function) -> Function:
    return lambda frame: is_cutes(frame) or _package(frame) == _OURS


def _users_place() -> tuple[str | None, int | None, int | None, int | None]:
    """Return the file, the line and the columns that an error's message should show."""
    frame = inspect.currentframe()
    while frame is not None:
        is_library = _package(frame) in ("cutlass", _OURS) or _package(frame) in sys.stdlib_module_names
        if not is_library and not frame.f_code.co_filename.startswith("<"):
            line, last_line, column, last_column = list(frame.f_code.co_positions())[frame.f_lasti // 2]
            if line != last_line:
                column = last_column = None
            return frame.f_code.co_filename, line or frame.f_lineno, column, last_column
        frame = frame.f_back
    return None, None, None, None
