"""The JIT compilers that we know of and have no adapter for."""

from __future__ import annotations

from collections.abc import Collection

# Each one's name, by the module that gives it away.
COMPILERS = {"taichi": "Taichi", "pyopencl": "PyOpenCL", "tensorflow": "TensorFlow"}


def among(modules: Collection[str], recorded: Collection[str | None]) -> list[str]:
    """Return the names of those that are among these modules, unless a wrap or an adapter has `recorded` them."""
    return [name for module, name in COMPILERS.items() if module in modules and module not in recorded]
