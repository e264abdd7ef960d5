"""The bundled kernel compiler: Python or CUDA C++ to PTX and cubin, with no GPU.

Importing this package imports no numba, NumPy or CuPy; each stage does so on first use.
"""

from pytest_compiletime.kernels.compiler import KernelCompiler
from pytest_compiletime.kernels.errors import CacheWarning, NoDeviceError, ToolchainError
from pytest_compiletime.kernels.kernel import Kernel

__all__ = ["CacheWarning", "Kernel", "KernelCompiler", "NoDeviceError", "ToolchainError"]
