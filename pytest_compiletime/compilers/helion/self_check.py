"""The tiny kernel by which the adapter for Helion is checked."""

from typing import Any

import helion
import helion.language as hl
import torch


def compile_kernel() -> list[str]:
    """Bind one kernel to a tensor on the CPU, and return the phases that it goes through."""
    helion.kernel(_double).bind((torch.ones(4),))
    return ["frontend", "typing", "lowering"]


def _double(x: Any) -> Any:
    for tile in hl.tile(x.size(0)):
        x[tile] = x[tile] * 2
    return x
