"""The kernel with which the adapter checks itself against a newer CuTe DSL."""

import cutlass
from cutlass import cute


def compile_kernel() -> list[str]:
    """Compile one tiny kernel, which needs no GPU, and return the phases that it goes through."""
    cute.compile(_launch, cute.runtime.make_fake_compact_tensor(cutlass.Float32, (1,)))
    return ["frontend", "validate", "codegen", "link"]


@cute.kernel  # type: ignore[untyped-decorator]
def _double(x: cute.Tensor) -> None:
    x[0] = x[0] * 2.0


@cute.jit  # type: ignore[untyped-decorator]
def _launch(x: cute.Tensor) -> None:
    _double(x).launch(grid=(1, 1, 1), block=(1, 1, 1))
