"""A compiled kernel: portable text and bytes, with device handles made only at launch."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from pytest_compiletime.kernels import spans
from pytest_compiletime.kernels.launch.parameters import Parameter
from pytest_compiletime.model.arch import Arch


@dataclass(eq=False, repr=False)
class Kernel:
    """The result of :meth:`KernelCompiler.compile` or :meth:`KernelCompiler.compile_source`."""

    name: str
    arch: Arch
    ptx: str
    symbol: str
    parameters: tuple[Parameter, ...]
    _link: Callable[[], bytes]
    cooperative: bool = False  # it synchronises the whole grid, which takes a special launch
    cache: Literal["miss", "memory", "disk", "off"] = "off"
    miss_reason: str | None = None  # what changed, or what kept it out of the cache
    _loaded: dict[tuple[int, bytes], Callable[..., None]] = field(default_factory=dict)

    @cached_property
    def cubin(self) -> bytes:
        """Machine code for :attr:`arch`, linked on first use."""
        return self._link()

    def launch(
        self, grid: int | Sequence[int], block: int | Sequence[int], *args: object, shared_bytes: int = 0
    ) -> None:
        """Queue the kernel on CuPy's current device and stream. This is the only call that needs a GPU.

        ``args`` are CuPy arrays and scalars; ``shared_bytes`` sizes dynamic shared memory.
        """
        from pytest_compiletime.kernels import cupy_backend
        from pytest_compiletime.kernels.launch import arguments

        with spans.device_setup():
            device = cupy_backend.current_device(self.name)
        shape = arguments.dimensions("grid", grid), arguments.dimensions("block", block)
        values = arguments.pack(self.name, self.parameters, [cupy_backend.adopt(arg) for arg in args])
        key = device, self.cubin
        if key not in self._loaded:
            with spans.device_setup():
                self._loaded[key] = cupy_backend.load(self.cubin, self.symbol, self.arch)
        self._loaded[key](*shape, values, shared_bytes, enable_cooperative_groups=self.cooperative)

    def __repr__(self) -> str:
        return f"<Kernel {self.name} for {self.arch}>"
