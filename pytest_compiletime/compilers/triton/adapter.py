"""The adapter for Triton, with all its back ends. Triton's own listener has one slot, which stays free for the user."""

from __future__ import annotations

import functools
import os
import re
import sys
from collections.abc import Mapping
from typing import Any

from pytest_compiletime.api import Function, Hooks, Kernel
from pytest_compiletime.compilers.texts import cuda_target
from pytest_compiletime.compilers.triton import autotuning, origins
from pytest_compiletime.compilers.triton.options import note as note_options

_COMPILER = "triton.compiler.compiler"
_FILES = "triton.runtime.cache:FileCacheManager"
_CACHE_VARIABLE = "TRITON_CACHE_DIR"
_INDUCTOR = "torch._inductor.runtime.compile_tasks."  # the modules of the kernels that torch.compile generates
# Any other stage is `optimize`.
_PHASE_OF_STAGE = {"llir": "lowering", "ptx": "codegen", "amdgcn": "codegen", "cubin": "link", "hsaco": "link"}
# What an autotuner varies, besides the constants.
_TUNED_OPTIONS = ("num_warps", "num_stages", "num_ctas", "maxnreg")
# An indented line that is no comment, directive or debug record. Paths and line numbers are no work.
_INSTRUCTION = re.compile(r"^[ \t]+(?![./;#}\s])", re.MULTILINE)


def install(hooks: Hooks) -> None:
    """Hook Triton's compile function, its stages, its cache and its one-time costs."""
    with hooks.optional():  # first, so that these wrappers are inside the one that opens the span
        hooks.observe(f"{_COMPILER}:compile", hooks.unmeasured(functools.partial(note_options, hooks)))
    if hooks.profiling_lines:
        hooks.observe(f"{_COMPILER}:compile", functools.partial(_name_arguments, hooks))
    hooks.compilation(f"{_COMPILER}:compile", functools.partial(_describe, hooks))
    hooks.phase(f"{_COMPILER}:ASTSource.make_ir", "frontend", "ttir from Python")
    with hooks.optional():  # Gluon is experimental, and without this its frontend is still counted, as `other`
        hooks.phase("triton.experimental.gluon._runtime:GluonASTSource.make_ir", "frontend", "ttir from Python")
    for backend in sys.modules["triton.backends"].backends.values():
        # Triton lists a back end's stages only once its cache has missed.
        add_stages = f"{backend.compiler.__module__}:{backend.compiler.__qualname__}.add_stages"
        hooks.cache(add_stages, functools.partial(_time_stages, hooks))
        hooks.device_setup(f"{backend.driver.__module__}:{backend.driver.__qualname__}.get_current_target")
    _hook_cache(hooks)
    autotuning.install(hooks)
    hooks.count_native("libtriton", "optimize", "lowering", "codegen")
    hooks.observe(f"{_COMPILER}:CompiledKernel.__init__", after=functools.partial(_note_binary, hooks))
    hooks.device_setup("triton.runtime.driver:_create_driver")
    hooks.device_setup(f"{_COMPILER}:CompiledKernel._init_handles")

    home = _COMPILER if hasattr(sys.modules[_COMPILER], "triton_key") else "triton.runtime.cache"  # it moved in 3.5
    _startup_at_first_call(hooks, f"{home}:triton_key", "hash Triton's files")
    _startup_at_first_call(hooks, "triton.knobs:NvidiaTool.from_path", "find ptxas")
    _startup_at_first_call(hooks, "triton.backends.nvidia.compiler:get_ptxas_version", "probe ptxas")
    _startup_at_first_call(hooks, "triton.backends.nvidia.compiler:file_hash", "hash libdevice")
    hooks.phase("triton.runtime.build:_build", "startup", "build the driver's module", elsewhere="processes")


def _hook_cache(hooks: Hooks) -> None:
    def state(*args: Any) -> str | None:
        return None if hooks.ran(*_PHASE_OF_STAGE.values()) else "disk"

    def keep_cold(*args: Any, **kwargs: Any) -> None:
        # Triton reads the variable at each compile, and a test may have cleared the environment.
        folder = hooks.cold_folder(_CACHE_VARIABLE)
        if folder is not None:
            os.environ.setdefault(_CACHE_VARIABLE, folder)

    with hooks.optional():  # Triton 3.4 makes the key inline
        hooks.phase("triton.runtime.cache:get_cache_key", "cache", "key")
    hooks.phase(f"{_FILES}.__init__", "cache", "load")
    hooks.phase(f"{_FILES}.get_group", "cache", "load")
    hooks.phase(f"{_FILES}.put", "cache", "save")
    hooks.phase(f"{_COMPILER}:CompiledKernel.__init__", "cache", "load")
    hooks.cache(f"{_COMPILER}:CompiledKernel.__init__", state)
    hooks.observe("triton.runtime.cache:get_cache_manager", keep_cold)


def _startup_at_first_call(hooks: Hooks, target: str, name: str) -> None:
    """Record as `startup` the first call with each set of arguments, whose answer Triton remembers."""
    seen = set()

    def before(*args: Any, **kwargs: Any) -> None:
        if args not in seen:
            seen.add(args)
            hooks.begin_pass("startup", name)

    hooks.observe(target, before)


def _describe(
    hooks: Hooks, src: Any, target: Any = None, options: Mapping[str, Any] | None = None, *args: Any, **kwargs: Any
) -> Kernel:
    tuned = [f"{name}={options[name]}" for name in _TUNED_OPTIONS if options and options.get(name) is not None]
    if isinstance(src, str):  # the path of a file of IR
        return Kernel(os.path.basename(src), f"({', '.join(tuned)})", variant=str(target))
    arguments = []
    for position, name in enumerate(src.fn.arg_names):
        arguments.append(_argument(hooks, src, (position,), name, src.signature.get(name)))
    signature = f"({', '.join(arguments + tuned)})"
    if src.fn.fn.__module__.startswith(_INDUCTOR):
        # Its module is named by a hash, and its number follows the order of the graph's kernels.
        name = re.sub(r"_\d+$", "", src.fn.fn.__name__)
        generated = Kernel(f"inductor.{name}", signature, variant=str(target), internal=True)
        origin = origins.by_file.get(src.fn.fn.__code__.co_filename)
        if origin is None:
            return generated
        return Kernel(origin.function, signature, source=origin.code, variant=str(target), formerly=generated)
    return Kernel(src.fn.fn, signature, variant=str(target))


def _name_arguments(
    hooks: Hooks, src: Any, target: Any = None, options: Mapping[str, Any] | None = None, *args: Any, **kwargs: Any
) -> None:
    if isinstance(src, str):
        return
    arguments = {}
    for position, name in enumerate(src.fn.arg_names):
        arguments[name] = _argument(hooks, src, (position,), "", src.signature.get(name))
    for name in _TUNED_OPTIONS:
        if options and options.get(name) is not None:
            arguments[name] = str(options[name])
    hooks.name_arguments(arguments)


def _argument(hooks: Hooks, src: Any, path: tuple[int, ...], name: str, kind: Any) -> str:
    """Spell one argument. `path` is its position, and then its position inside each tuple."""
    if path in src.constants:
        value = src.constants[path]
        if hasattr(value, "cache_key") and hasattr(value, "fn"):  # a jitted function
            value = hooks.name_of(value.fn)
        return f"{name}={value}" if name else str(value)
    if isinstance(kind, tuple):
        items = [_argument(hooks, src, (*path, position), "", item) for position, item in enumerate(kind)]
        return f"[{', '.join(items)}]"
    # Triton specialises on whether a value is a multiple of 16, and writes that as i32:16.
    return f"{kind}" + "".join(f":{value}" for _, value in src.attrs.get(path, ()))


def _note_binary(hooks: Hooks, result: None, kernel: Any, *args: Any, **kwargs: Any) -> None:
    """Note what a kernel uses, and its architecture. An option can override that of the target."""
    architecture = str(getattr(kernel.metadata, "arch", None) or kernel.metadata.target.arch)
    hooks.set_target(cuda_target(architecture) or architecture)
    hooks.set_resources(kernel.kernel)


def _time_stages(hooks: Hooks, result: None, backend: Any, stages: dict[str, Function], *args: Any, **kw: Any) -> str:
    """Wrap each stage of the open compilation, and return its cache state."""
    for name, stage in list(stages.items()):
        stages[name] = _timed(hooks, name, stage)
    if sys.modules["triton.knobs"].compilation.always_compile:
        return "off"
    return "miss"


def _timed(hooks: Hooks, name: str, stage: Function) -> Function:
    phase = _PHASE_OF_STAGE.get(name, "optimize")
    size = hooks.unmeasured(_size)

    def before(module: Any, *args: Any, **kwargs: Any) -> None:
        hooks.begin_pass(phase, name, size(module))

    def after(result: Any, *args: Any, **kwargs: Any) -> None:
        # Tiles become scalars here, and LLVM then optimises those, so the input alone would say too little.
        if name == "llir":
            hooks.add_size(size(result))
        if name == "llir" and hooks.profiling_lines:
            from pytest_compiletime.compilers.triton import lines

            hooks.unmeasured(lines.weigh)(hooks, result)

    return hooks.observed(stage, before, after, elsewhere="processes" if phase == "link" else None)


def _size(code: Any) -> int:
    text = code.str_nodebug() if hasattr(code, "str_nodebug") else code
    if not isinstance(text, str):
        return 0
    return len(_INSTRUCTION.findall(text))
