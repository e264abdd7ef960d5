"""Record the compile time of JIT and GPU kernels in pytest, and fail the run when it regresses."""

__version__ = "0.2.0"
