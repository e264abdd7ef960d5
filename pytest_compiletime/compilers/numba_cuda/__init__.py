"""numba-cuda: its adapter and its stand-in device."""
