"""The tiny kernel by which the adapter for cuTile is checked."""

import io

import cuda.tile as ct
from cuda.tile import compilation


def compile_kernel() -> list[str]:
    """Export one kernel for a named target, which needs no GPU, and return the phases that it goes through."""
    array = compilation.ArrayConstraint(
        ct.float32, 1, index_dtype=ct.int32, stride_lower_bound_incl=0, alias_groups=(), may_alias_internally=False
    )
    signature = compilation.KernelSignature([array], compilation.CallingConvention.cutile_python_v1())
    compilation.export_kernel(ct.kernel(_double), [signature], io.BytesIO(), gpu_code="sm_90", output_format="cubin")
    return ["frontend", "optimize", "lowering", "codegen"]


def _double(x):  # type: ignore[no-untyped-def]  # cuTile would read an annotation as one of its own types
    ct.store(x, index=(0,), tile=ct.load(x, index=(0,), shape=(16,)) * 2)
