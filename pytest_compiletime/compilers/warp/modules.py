"""Reads Warp's modules. A module is a set of kernels that Warp hashes, builds and caches as one."""

from __future__ import annotations

import re
import sys
from typing import Any, NamedTuple

CONTEXT = "warp._src.context"
BUILD = "warp._src.build"
MODULE = f"{CONTEXT}:Module"
LOAD = f"{MODULE}.load"
COMPILE = f"{MODULE}._compile"

# A kernel with module="unique" gets a module whose name ends in its hash.
_UNIQUE_SUFFIX = re.compile(r"_[0-9a-f]{8}$")


class Variant(NamedTuple):
    """What a module is built for."""

    arch: int | None  # such as 90, or None for the CPU
    block_dim: int
    cubin: bool = False  # CUDA code is assembled, and not left as PTX for the driver

    @property
    def text(self) -> str:
        """Its spelling in a signature. The architecture is no part of that."""
        text = "cpu"
        if self.arch is not None:
            text = "cubin" if self.cubin else "cuda"
        if self.arch is not None or self.block_dim != 1:
            text += f", block_dim={self.block_dim}"
        return text


def context() -> Any:
    """Return the Python module that holds Warp's runtime and its classes."""
    return sys.modules[CONTEXT]


def config() -> Any:
    """Return `warp.config`."""
    return sys.modules["warp.config"]


def is_warps_own(python_module: object) -> bool:
    """Say whether a Python module's name is one of Warp's library, and not of its tests or examples."""
    return str(python_module).startswith("warp._src.")


def stable_name(module: Any) -> str:
    """Return a module's name without the hash that a unique module has in it."""
    return _UNIQUE_SUFFIX.sub("", module.name)


def block_dim_of(module: Any, block_dim: int | None) -> int:
    """Return the block size that a load asks for."""
    return int(module.options["block_dim"] if block_dim is None else block_dim)


def needs_loading(module: Any, device: Any, block_dim: int) -> bool:
    """Say whether `Module.load` is about to build or read code. Every launch calls that, mostly for nothing."""
    key = (device.context, block_dim)
    loaded = module.execs.get(key)
    if loaded is None and key in module.failed_builds:  # Warp only raises the earlier error again
        return False
    if not can_be_hashed(module, block_dim):
        return False
    if loaded is None:
        return True
    is_current = module.options["strip_hash"] or loaded.module_hash == hash_of(module, block_dim)
    return not is_current and key not in module.failed_builds


def can_be_hashed(module: Any, block_dim: int) -> bool:
    """Have Warp hash a module, as it is about to anyway. If that fails, Warp's own attempt tells the user."""
    try:
        hash_of(module, block_dim)
    except Exception:
        return False
    return True


def hash_of(module: Any, block_dim: int) -> bytes:
    """Return the hash of a module's kernels and options."""
    return bytes(module.get_module_hash(block_dim))


def kernels_of(module: Any, block_dim: int) -> dict[bytes, Any]:
    """Return the kernels that a hashed module builds, by their hashes. Each overload is a kernel."""
    return dict(module.hashers[block_dim].unique_kernels)


def kernel_hash(kernel: Any, block_dim: int) -> bytes:
    """Return a kernel's hash for one block size. Its own attribute holds that of the size which was hashed last."""
    hasher = kernel.module.hashers.get(block_dim)
    if hasher is None:
        return bytes(kernel.hash or b"")
    return bytes(hasher.kernel_hashes.get(kernel, b""))


def symbols_of(kernels: list[Any], block_dim: int) -> dict[str, str]:
    """Return the symbols that these kernels may have in a cubin, each with a name for the user."""
    codegen = sys.modules["warp._src.codegen"]
    names = {}
    for kernel in kernels:
        mangled = kernel.get_mangled_name(kernel_hash=kernel_hash(kernel, block_dim))
        names[codegen.cuda_kernel_forward_name(kernel, mangled)] = kernel.func.__name__
        names[codegen.cuda_kernel_backward_name(kernel, mangled)] = f"{kernel.func.__name__}'s backward pass"
    return names


def options_of(module: Any, block_dim: int) -> dict[str, Any]:
    """Return the options that a hashed module is built with."""
    return dict(module.resolved_options[block_dim])


def variant_for(
    module: Any, device: Any, block_dim: int, arch: int | None = None, use_ptx: bool | None = None
) -> Variant:
    """Return what Warp builds for a device, or with no device for an architecture."""
    if arch is None:
        arch = module._get_compile_arch(device)
    if arch is None:
        return Variant(None, block_dim)
    if use_ptx is None and device is not None:
        use_ptx = module._use_ptx(device)
    return Variant(int(arch), block_dim, cubin=not use_ptx)


def build_without_device(module: Any, arch: int, block_dim: int) -> None:
    """Build a module's CUDA code into Warp's cache, in the format that a device with a recent driver would get."""
    hash_of(module, block_dim)
    cubin = (module.options["cuda_output"] or config().cuda_output) == "cubin"
    module._compile(None, output_arch=arch, use_ptx=not cubin, options=options_of(module, block_dim))


def kernel_being_launched(module: Any) -> Any:
    """Return the kernel whose launch has asked for a module, or None. Warp does not pass it on."""
    frame = sys._getframe().f_back
    while frame is not None:
        if frame.f_globals.get("__name__") == CONTEXT and "kernel" in frame.f_code.co_varnames:
            kernel = frame.f_locals.get("kernel")
            if getattr(kernel, "module", None) is module:
                return kernel
        frame = frame.f_back
    return None
