"""The tiny kernel by which the adapter for CuPy is checked."""

import cupy

_SOURCE = 'extern "C" __global__ void twice(float* x) { x[0] *= 2; }'


def compile_kernel() -> list[str]:
    """Compile one raw kernel, and return the phases that it goes through."""
    cupy.RawKernel(_SOURCE, "twice").compile()
    return ["codegen"]
