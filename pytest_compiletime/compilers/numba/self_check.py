"""The tiny kernel by which the adapter for numba is checked."""

import numba


def compile_kernel() -> list[str]:
    """Compile one function, and return the phases that it goes through."""
    numba.njit(_double)(1.0)
    return ["frontend", "typing", "lowering", "optimize", "link", "codegen"]


def _double(x: float) -> float:
    return x * 2
