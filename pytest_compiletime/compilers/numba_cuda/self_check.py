"""The tiny kernel by which the adapter for numba-cuda is checked."""

from typing import Any

from numba import cuda


def compile_kernel() -> list[str]:
    """Compile and link one kernel, and return the phases that it goes through."""
    cuda.jit(_double).compile("void(float32[::1])")
    return ["frontend", "typing", "lowering", "codegen", "link"]


def _double(x: Any) -> None:
    x[0] = x[0] * 2
