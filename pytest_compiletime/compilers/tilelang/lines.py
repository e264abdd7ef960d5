"""Cost by line for TileLang. Its passes work on whole kernels, so time is shared by each line's nodes of device IR."""

from __future__ import annotations

import os
import sys
from typing import Any

from pytest_compiletime.api import Hooks


def weigh(hooks: Hooks, device_module: Any) -> None:
    """Weigh each of the user's lines with the nodes that came from it."""
    tirx = sys.modules["tvm.tirx"]
    ir = sys.modules["tilelang.ir"]
    own_folder = os.path.dirname(str(ir.__file__)) + os.sep
    unplaced = 0

    # A node is visited before the statement that holds it, and only statements have lines.
    def visit(node: Any) -> None:
        nonlocal unplaced
        unplaced += 1
        place = ir.span_to_location(ir.get_stmt_span(node)) if isinstance(node, tirx.Stmt) else None
        if place is not None and not place[0].startswith(own_folder):
            file, line = place
            hooks.weigh_line(file, line, unplaced)
            unplaced = 0

    for program in device_module.functions.values():
        tirx.stmt_functor.post_order_visit(program.body, visit)
