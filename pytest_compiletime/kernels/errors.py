"""The bundled compiler's own errors. An error in a kernel's code keeps its compiler's type and text."""

from __future__ import annotations


class ToolchainError(RuntimeError):
    """A compiler is not installed, or cannot be used in this process."""

    @classmethod
    def missing(cls, package: str, reason: object) -> ToolchainError:
        """Return the error for a package that cannot be imported, which says how to install it."""
        return cls(
            f"KernelCompiler needs {package} ({reason}). Install it with "
            "pip install 'pytest-compiletime[cuda13]', or [cuda12] for a CUDA 12 driver."
        )


class NoDeviceError(RuntimeError):
    """A launch was asked for, and no GPU here can run the kernel."""


class CacheWarning(UserWarning):
    """A kernel was compiled without the cache, or the cache's folder cannot be written."""


class Opaque(Exception):
    """A value whose effect on the output cannot be known. The message says what it is."""
