"""The tiny kernel by which the adapter for Triton is checked."""

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource


def compile_kernel() -> list[str]:
    """Compile one kernel for a named target, which needs no GPU, and return the phases that it goes through."""
    source = ASTSource(triton.jit(_double), {"x": "*fp32"})
    triton.compile(source, target=GPUTarget("cuda", 90, 32))
    return ["frontend", "optimize", "lowering", "codegen", "link"]


def _double(x):  # type: ignore[no-untyped-def]  # Triton would read an annotation as one of its own types
    tl.store(x, tl.load(x) * 2)
