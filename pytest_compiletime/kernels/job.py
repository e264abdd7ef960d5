"""What to compile and for which GPU. A job is immutable, and holds none of any compiler's types."""

from __future__ import annotations

from dataclasses import dataclass
from types import FunctionType

from pytest_compiletime.model.arch import Arch

DEFAULT_ARCH = Arch(9, 0)
POSITION_MODES = ("none", "light", "full")


@dataclass(frozen=True)
class Options:
    """The ``@cuda.jit`` options that change the output. None leaves the choice to numba-cuda."""

    fastmath: bool = False
    opt: bool | None = None
    lineinfo: bool = False
    launch_bounds: int | tuple[int, ...] | None = None
    max_registers: int | None = None
    link: tuple[object, ...] = ()


@dataclass(frozen=True)
class FunctionJob:
    """One Python function, for one signature."""

    function: FunctionType
    signature: object
    arch: Arch
    options: Options
    positions: str
    validate: bool

    @property
    def name(self) -> str:
        """The function's module and qualified name."""
        module = self.function.__module__  # None for a function made by exec
        return f"{module}.{self.function.__qualname__}" if module else self.function.__qualname__


@dataclass(frozen=True)
class SourceJob:
    """One ``__global__`` function in CUDA C++ source."""

    source: str
    name: str
    arch: Arch
    include_dirs: tuple[str, ...] = ()
