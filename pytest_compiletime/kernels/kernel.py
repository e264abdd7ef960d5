"""A compiled kernel: portable text and bytes, with device handles made only at launch."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Literal

from pytest_compiletime.kernels import spans
from pytest_compiletime.kernels.frontend.linking import Callbacks
from pytest_compiletime.kernels.launch.parameters import Parameter
from pytest_compiletime.model.arch import Arch

if TYPE_CHECKING:
    from pytest_compiletime.kernels.launch.device import LoadedKernel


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
    _callbacks: Callbacks = field(default_factory=Callbacks)
    _loaded: dict[object, LoadedKernel] = field(default_factory=dict)

    @cached_property
    def cubin(self) -> bytes:
        """Machine code for :attr:`arch`, linked on first use."""
        return self._link()

    def launch(
        self, grid: int | Sequence[int], block: int | Sequence[int], *args: object, shared_bytes: int = 0
    ) -> None:
        """Queue the kernel on CuPy's current device and stream. This is the only call that needs a GPU.

        ``args`` are device arrays and scalars; ``shared_bytes`` sizes dynamic shared memory.
        """
        from pytest_compiletime.kernels import cupy_backend
        from pytest_compiletime.kernels.launch import arguments, device

        with spans.device_setup():
            number = cupy_backend.current_device(self.name)
        grid = arguments.dimensions("grid", grid)
        block = arguments.dimensions("block", block)
        values = arguments.pack(self.name, self.parameters, args)
        key = number, self.cubin, self._callbacks
        if key not in self._loaded:
            with spans.device_setup():
                self._loaded[key] = device.LoadedKernel(self.name, self.cubin, self.symbol, self.arch, self._callbacks)
        loaded = self._loaded[key]
        stream = cupy_backend.current_stream()
        loaded.wait_for(arguments.streams(args), stream)
        loaded.launch(grid, block, [value.tobytes() for value in values], shared_bytes, stream, self.cooperative)

    def __repr__(self) -> str:
        return f"<Kernel {self.name} for {self.arch}>"
