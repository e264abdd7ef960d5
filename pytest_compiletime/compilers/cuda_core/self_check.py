"""The tiny kernel by which the adapter for cuda.core is checked."""

from cuda.core import Program, ProgramOptions

_SOURCE = 'extern "C" __global__ void twice(float* x) { x[0] *= 2; }'


def compile_kernel() -> list[str]:
    """Compile one program for a named target, which needs no GPU, and return the phases that it goes through."""
    Program(_SOURCE, "c++", ProgramOptions(arch="sm_90")).compile("cubin")
    return ["codegen"]
