"""JAX: its adapter, the names of its kernels, and its disk cache."""
