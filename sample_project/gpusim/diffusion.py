"""Heat diffusion on a grid. Its kernel has no signature, so numba-cuda compiles it at its first launch."""

import math

import numpy as np
from numba import cuda

from .stencil import laplace3d

BLOCK = (4, 4, 4)


@cuda.jit
def add_scaled(field, change, rate):
    i = cuda.grid(1)
    if i < field.size:
        field[i] += rate * change[i]


def diffuse(field: np.ndarray, rate: float, steps: int) -> np.ndarray:
    """Return the field after some explicit Euler steps on the GPU. The boundary keeps its values."""
    on_device = cuda.to_device(field)
    change = cuda.to_device(np.zeros_like(field))
    grid = tuple(
        math.ceil(size / threads) for size, threads in zip(reversed(field.shape), BLOCK, strict=True)
    )
    for _ in range(steps):
        laplace3d[grid, BLOCK](on_device, change)
        add_scaled.forall(field.size)(on_device.ravel(), change.ravel(), field.dtype.type(rate))
    return on_device.copy_to_host()
