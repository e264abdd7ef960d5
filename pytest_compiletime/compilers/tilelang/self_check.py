"""The tiny kernel by which the adapter for TileLang is checked."""

from typing import Any

import tilelang
import tilelang.language as T


def compile_kernel() -> list[str]:
    """Compile one kernel for a named target, which needs no GPU, and return the phases that it goes through."""
    tilelang.jit(_doubling, target={"kind": "cuda", "arch": "sm_90a"}).compile(128)
    return ["frontend", "validate", "lowering", "codegen", "link"]


def _doubling(size: int) -> Any:
    vector: Any = T.Tensor((size,), "float32")

    @T.prim_func  # type: ignore[untyped-decorator]
    def main(x: vector) -> None:
        with T.Kernel(1, threads=size):
            for i in T.Parallel(size):
                x[i] *= 2

    return main
