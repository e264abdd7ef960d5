"""CuTe DSL in a precompiled run. `cute.compile` has no cache, so we keep what its native pipeline makes."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import io
import os
import re
from pathlib import Path
from typing import Any

import cutlass
from cutlass._mlir import ir
from cutlass._mlir._mlir_libs import _cutlass_ir
from cutlass.base_dsl.common import get_current_compile_options
from cutlass.base_dsl.compiler import PostCompileHookContext

from pytest_compiletime.api import Function, PrecompileHooks
from pytest_compiletime.compilers.cute.adapter import CACHE_VARIABLE, COMPILER, cubin_of

_KEEP_CUBIN = re.compile(r"dump-cubin-path='[^']*'")
_USES_FILES = re.compile(r"/|dump-|link-libraries")
_DIAGNOSTICS = ("remark_output", "collect_compiler_diagnostics")


def install(hooks: PrecompileHooks) -> None:
    """Put a cache around the pipeline. In a gated run its folder is empty, and its entries are copied at the end."""
    folder = hooks.cold_folder(CACHE_VARIABLE)
    if folder is None:
        return
    hooks.replace(f"{COMPILER}.compile", functools.partial(_cached, hooks, Path(folder)))
    if hooks.loading:
        hooks.cache(f"{COMPILER}.compile", lambda *args, **kwargs: "miss" if hooks.ran("codegen") else "disk")


def _cached(hooks: PrecompileHooks, folder: Path, original: Function) -> Function:
    @functools.wraps(original)
    def compile(compiler: Any, module: Any, pipeline: str, *args: Any, **kwargs: Any) -> Any:
        passes, keeps_cubin = _KEEP_CUBIN.subn("", pipeline)
        if _USES_FILES.search(passes) or any(map(kwargs.get, _DIAGNOSTICS)):
            hooks.explain_miss("its options ask for diagnostics, or to read or write files")
            return original(compiler, module, pipeline, *args, **kwargs)
        path = folder / hooks.unmeasured(_file_name)(module, passes)
        compiled = _load(hooks, path, module.context) if hooks.loading else None
        if compiled is None:
            # The hook adds tvm-ffi's wrapper, whose checks of the arguments are not in the key.
            with PostCompileHookContext(compiler, None):
                compiled = original(compiler, module, pipeline, *args, **kwargs)
            hooks.unmeasured(_save)(path, compiled)
        elif keeps_cubin:  # CuTe itself asks for that file, to query the device
            cubin = Path(get_current_compile_options().full_cubin_path)
            cubin.parent.mkdir(parents=True, exist_ok=True)
            cubin.write_bytes(cubin_of(compiled))
        if compiler._post_compile_hook:
            compiler._post_compile_hook(compiled)
        return compiled

    return compile


def _file_name(module: Any, pipeline: str) -> str:
    """Paths and line numbers are part of the key only if they go into the code."""
    text = module.operation.get_asm(enable_debug_info="preserve-line-info=true" in pipeline)
    toolchain = cutlass.__version__, os.path.basename(_cutlass_ir.__file__)  # the name has CUDA's version
    return hashlib.sha256(repr((toolchain, pipeline, text)).encode()).hexdigest() + ".mlirbc"


def _load(hooks: PrecompileHooks, path: Path, context: Any) -> Any:
    with hooks.observed_block(lambda: hooks.begin_pass("cache", "load")), contextlib.suppress(OSError, ir.MLIRError):
        return ir.Module.parse(path.read_bytes(), context)
    return None


def _save(path: Path, module: Any) -> None:
    bytecode = io.BytesIO()
    module.operation.write_bytecode(bytecode)
    unfinished = path.with_suffix(f".{os.getpid()}.tmp")
    with contextlib.suppress(OSError):  # as on a full disk
        path.parent.mkdir(parents=True, exist_ok=True)
        unfinished.write_bytes(bytecode.getvalue())
        unfinished.replace(path)
