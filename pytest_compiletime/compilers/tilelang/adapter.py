"""The adapter for TileLang. It traces a Python function into a program, lowers that to C++, and runs nvcc on it."""

from __future__ import annotations

import functools
from typing import Any

from pytest_compiletime.api import Function, Hooks
from pytest_compiletime.compilers.tilelang import kernels, lines, sizes

_CACHE_VARIABLE = "TILELANG_CACHE_DIR"
_CACHE = "tilelang.cache.kernel_cache:KernelCache"
_CUBINS = "tilelang.cache.cuda_binary_cache:CUDABinaryCache"
_LOWER = "tilelang.engine.lower"
_LIBRARIES = ("libtilelang", "libtvm_compiler", "libtvm_ffi", "libz3")


def install(hooks: Hooks) -> None:
    """Hook each way to compile, the stages, the C++ compilers and the caches."""
    _hook_stages(hooks)
    _hook_cpp_compilers(hooks)
    _hook_cache(hooks)
    kernels.install(hooks)


def _hook_stages(hooks: Hooks) -> None:
    size = hooks.unmeasured(sizes.of_ir)

    def traced(program: Any, *args: Any, **kwargs: Any) -> None:
        if hooks.compiling:
            hooks.add_size(size(program))

    def begin_pass(transform: Any, *args: Any, **kwargs: Any) -> None:
        if hooks.compiling:
            hooks.begin_pass(None, str(transform.info.name))

    hooks.phase("tilelang.jit:JITImpl.get_tir", "frontend", "trace", after=traced)
    hooks.phase(f"{_LOWER}:PreLowerSemanticCheck", "validate", "check", size)
    hooks.phase(f"{_LOWER}:lower_to_host_device_ir", "lowering", "lower", size)
    hooks.phase(f"{_LOWER}:device_codegen", "codegen", "device code", size)
    hooks.phase(f"{_LOWER}:device_codegen_without_compile", "codegen", "device code", size)
    hooks.phase(f"{_LOWER}:host_codegen", "codegen", "host code", size)
    for library in _LIBRARIES:
        hooks.count_native(library, "lowering", "codegen")
    with hooks.optional():
        hooks.observe("tvm.ir.transform:Pass.__call__", begin_pass)
    if hooks.profiling_lines:
        weigh = hooks.unmeasured(functools.partial(lines.weigh, hooks))
        hooks.observe(f"{_LOWER}:_prepare_device_codegen_mod", weigh)


def _hook_cpp_compilers(hooks: Hooks) -> None:
    @hooks.unmeasured
    def source_size(code: str, *args: Any, **kwargs: Any) -> int:
        return sizes.of_source(code)

    @hooks.unmeasured
    def library_size(generator: Any, *args: Any, **kwargs: Any) -> int:
        return sizes.of_source(generator.lib_code)

    def note_cubin(cubin: bytes, *args: Any, **kwargs: Any) -> None:
        if hooks.compiling:
            hooks.add_size(sizes.of_cubin(cubin))
            hooks.set_resources(bytes(cubin))

    hooks.phase(
        "tilelang.contrib.nvcc:compile_cuda", "link", "nvcc", source_size, elsewhere="processes", after=note_cubin
    )
    hooks.phase("tvm.contrib.cc:create_shared", "link", "host compiler", lambda *a, **kw: 1, elsewhere="processes")
    library = "tilelang.jit.adapter.libgen:LibraryGenerator.compile_lib"
    hooks.phase(library, "link", "shared library", library_size, elsewhere="processes")
    hooks.setup("tilelang.contrib.nvcc:get_nvcc_version", once=True)

    def hook_nvrtc() -> None:
        hooks.phase("tilelang.contrib.nvrtc:compile_cuda", "link", "NVRTC", source_size, after=note_cubin)

    hooks.when_imported("tilelang.contrib.nvrtc", hook_nvrtc)  # it cannot be imported without NVIDIA's bindings


def _hook_cache(hooks: Hooks) -> None:
    def state_on_disk(kernel: Any, *args: Any, **kwargs: Any) -> str | None:
        return None if kernel is None else "disk"

    def state_at_last(found: tuple[str, Any], *args: Any, **kwargs: Any) -> str | None:
        _, kernel = found
        return "miss" if kernel is None else None

    # A look-up makes the key, tries the memory and then tries the disk. Each state replaces the one before.
    hooks.cache(f"{_CACHE}._generate_key", lambda *args, **kwargs: "memory")
    hooks.cache(f"{_CACHE}._load_kernel_from_disk", state_on_disk)
    hooks.cache(f"{_CACHE}.lookup", state_at_last)
    hooks.cache(f"{_CACHE}.compile_to_disk", lambda *args, **kwargs: "miss")
    hooks.phase(f"{_CACHE}.lookup", "cache", "load")
    hooks.phase(f"{_CACHE}._publish_kernel_to_disk", "cache", "save")
    hooks.phase(f"{_CUBINS}.save", "cache", "save")
    hooks.replace(f"{_CUBINS}._load_path", functools.partial(_sharing_no_cubin, hooks))
    hooks.replace("tilelang.env:Environment.get_cache_read_dirs", functools.partial(_keeping_cold, hooks))


def _keeping_cold(hooks: Hooks, original: Function) -> Function:
    """Replace the folders that the user's code has chosen, which the variable does not override."""

    def cold(chosen: str) -> str:
        ours = hooks.cold_folder(_CACHE_VARIABLE)
        if ours is None or chosen.startswith(ours):
            return chosen
        return hooks.cold_folder(_CACHE_VARIABLE, chosen) or chosen

    @functools.wraps(original)
    def get_cache_read_dirs(environment: Any) -> list[str]:
        return [cold(folder) for folder in original(environment)]

    return get_cache_read_dirs


def _sharing_no_cubin(hooks: Hooks, original: Function) -> Function:
    """In a cold cache, let each kernel pay for nvcc.

    Two programs may come to the same C++. The second would cost a fraction of what it does in a run without the first.
    """

    @functools.wraps(original)
    def load_path(cache: Any, path: str) -> Any:
        ours = hooks.cold_folder(_CACHE_VARIABLE)
        return None if ours is not None and path.startswith(ours) else original(cache, path)

    return load_path
