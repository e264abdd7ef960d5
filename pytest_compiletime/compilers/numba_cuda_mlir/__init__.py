"""numba-cuda-mlir: its adapter and its stand-in device."""
