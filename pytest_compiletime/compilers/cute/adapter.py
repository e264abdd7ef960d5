"""The adapter for CuTe DSL, which traces a `@cute.jit` function and its kernels into MLIR, and compiles that whole."""

from __future__ import annotations

import functools
import os
import struct
from typing import Any

from pytest_compiletime.api import Function, Hooks, Kernel
from pytest_compiletime.compilers.cute import calls, lines
from pytest_compiletime.compilers.texts import cuda_target

CACHE_VARIABLE = "CUTE_DSL_CACHE_DIR"
COMPILER = "cutlass.base_dsl.compiler:Compiler"
_DSL = "cutlass.base_dsl.dsl:BaseDSL"
_BACKEND = "cutlass.base_dsl.compile_backend:CompilerBackend"
_FAT_HEADER_BYTES = 16
_FAT_ENTRY = struct.Struct("<4xIQ")  # the sizes of an entry's header and of its code


def install(hooks: Hooks) -> None:
    """Hook CuTe's entry points, its phases and its caches."""
    calls.install(hooks)
    lines.install(hooks)
    _hook_phases(hooks)
    _hook_caches(hooks)
    hooks.observe(f"{_DSL}._build_jit_function", hooks.unmeasured(functools.partial(_note_resources, hooks)))


def _hook_phases(hooks: Hooks) -> None:
    size = hooks.unmeasured(_size)
    # Each function is rewritten once in a process, for whichever kernel calls it first.
    hooks.first_use(f"{_DSL}.run_preprocessor", "rewrite Python")
    with hooks.optional():
        hooks.cache_fill("cutlass.base_dsl.compiler:_build_string_api_tables")
        hooks.cache_fill("cutlass.base_dsl.dsl:_get_diagnostic_arg_parser")
    hooks.phase(f"{_DSL}.build_module", "validate", "verify", lambda dsl, module, name: size(module))

    # One native pipeline lowers the module, and runs NVVM and ptxas.
    hooks.phase(f"{COMPILER}.compile", "codegen", "MLIR to cubin", lambda _, module, *args, **kwargs: size(module))
    hooks.count_native("_cutlass_ir", "codegen")

    # LLVM's allocations for the host would follow the machine's CPU, so only the size counts.
    hooks.phase(f"{COMPILER}.jit", "link", "host code", lambda _, module, *args, **kwargs: size(module))
    hooks.phase(f"{_DSL}._lookup_jit_entry", "link", "host code", lambda *args: 0)
    hooks.phase("cutlass.base_dsl.tvm_ffi_builder.tvm_ffi_builder:attach_ffi_func", "lowering", "tvm-ffi wrapper")
    with hooks.optional():  # CUTE_DSL_COMPILER_BACKEND=cutlass
        hooks.phase("cutlass.cutlass_dsl.compile_backend:CutlassCompilerBackend._build_compiled_function", "codegen")


def _hook_caches(hooks: Hooks) -> None:
    def after_tracing(traced: tuple[Any, str | None, Any], dsl: Any, *args: Any, **kwargs: Any) -> str | None:
        module, key, _ = traced
        arch = dsl.compile_options.gpu_arch or dsl.envar.arch
        hooks.set_target(cuda_target(arch))
        if hooks.profiling_lines:
            hooks.unmeasured(lines.weigh)(hooks, module)
        return None if key is None else "memory"  # unless CuTe goes on to look at its disk cache

    def after_look_up(found: Any, backend: Any, request: Any) -> str:
        if not request.cache_enabled or backend._dsl.envar.disable_file_caching:
            return "off"
        hooks.set_cached("codegen")
        return "disk" if found.cache_hit else "miss"

    def keeping_cold(original: Function) -> Function:
        def cache_folder(dsl_name: str = "CUTE_DSL") -> Any:
            is_cleared = f"{dsl_name}_CACHE_DIR" not in os.environ
            return (is_cleared and hooks.cold_folder(CACHE_VARIABLE)) or original(dsl_name)

        return cache_folder

    hooks.cache(f"{_DSL}.generate_original_ir", after_tracing)
    hooks.cache(f"{_BACKEND}._resolve_compile_cache", after_look_up)
    hooks.phase(f"{_DSL}.get_module_hash", "cache", "key")
    hooks.phase(f"{_BACKEND}._resolve_compile_cache", "cache", "load")
    hooks.phase(f"{_BACKEND}._finalize_cache", "cache", "save")
    hooks.setup("cutlass.cutlass_dsl.cutlass:CutlassBaseDSL.get_version", once=True)
    hooks.replace("cutlass.base_dsl.cache_helpers:get_default_generated_ir_path", keeping_cold)

    # A project's own cache loads exported kernels in this way. Its hits must show, since we cannot make it cold.
    load = "cutlass.base_dsl.export.external_binary_module:ExternalBinaryModule.__init__"
    hooks.cache(load, lambda *args, **kwargs: "disk")
    hooks.compilation(load, lambda *args, **kwargs: Kernel("cutlass.load_module", internal=True), "cache")


def _size(module: Any) -> int:
    return len(lines.operations(module))


def _note_resources(hooks: Hooks, dsl: Any, kind: Any, module: Any, *args: Any) -> None:
    hooks.set_resources(cubin_of(module))


def cubin_of(module: Any) -> bytes:
    """Return the device's code of a compiled module, which holds it as the one entry of a fat binary."""
    for operation in module.body.operations:
        attributes = operation.attributes
        if "value" in attributes and attributes["sym_name"].value == "kernels_binary":
            binary: bytes = attributes["value"].value_bytes
            header, size = _FAT_ENTRY.unpack_from(binary, _FAT_HEADER_BYTES)
            return binary[_FAT_HEADER_BYTES + header :][:size]
    return b""
