"""One Triton kernel with an autotuner. It launches, so it needs PyTorch, and a GPU or a dry run."""

import pytest
import torch
import triton
import triton.language as tl


@triton.autotune([triton.Config({"BLOCK": b}, num_warps=w) for b in (128, 256, 512) for w in (2, 4)], key=["n"])
@triton.jit
def add(x, y, out, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, tl.load(x + at, mask=at < n) + tl.load(y + at, mask=at < n), mask=at < n)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
@pytest.mark.parametrize("n", [1000, 4096, 100_000])
def test_add(n, dtype):
    x = torch.rand(n, device="cuda", dtype=dtype)
    out = torch.empty_like(x)
    add[lambda meta: (triton.cdiv(n, meta["BLOCK"]),)](x, x, out, n)
    torch.testing.assert_close(out, x + x)
