"""The adapter for NVIDIA Warp, which turns a module of kernels into C++, and builds that with Clang or NVRTC."""

from __future__ import annotations

import functools
from typing import Any

from pytest_compiletime.api import Function, Hooks, Kernel
from pytest_compiletime.compilers.warp import cache, modules, units
from pytest_compiletime.compilers.warp.builds import Builds
from pytest_compiletime.compilers.warp.headers import Headers
from pytest_compiletime.compilers.warp.modules import BUILD, COMPILE, CONTEXT, LOAD, MODULE

_CODEGEN = "warp._src.codegen"


def install(hooks: Hooks) -> None:
    """Hook Warp's loads and builds, their phases, and its cache."""
    builds = Builds(hooks)
    units.install(hooks)
    _hook_cache_state(hooks, builds)  # first, so that it runs inside the build's record
    _hook_builds(hooks, builds)
    cache.install(hooks)
    _hook_code_generation(hooks, builds)
    _hook_native_builds(hooks, builds)
    _hook_math_libraries(hooks)
    _hook_binaries(hooks, builds)
    hooks.device_setup(f"{CONTEXT}:Runtime.__init__")
    hooks.device_setup(f"{BUILD}:load_cuda")


def _hook_builds(hooks: Hooks, builds: Builds) -> None:
    """A launch loads its module, which builds it if need be. `compile_aot_module` only builds."""

    def begin_load(module: Any, device: Any, block_dim: int | None = None, *args: Any, **kwargs: Any) -> None:
        try:
            device = modules.context().runtime.get_device(device)
        except Exception:  # Warp tells the user
            return
        block_dim = modules.block_dim_of(module, block_dim)
        if modules.needs_loading(module, device, block_dim):
            cache.keep_cold(hooks)
            builds.begin(module, modules.variant_for(module, device, block_dim), LOAD, has_device=True)

    def begin_compile(
        module: Any,
        device: Any = None,
        output_dir: Any = None,
        output_name: Any = None,
        output_arch: int | None = None,
        use_ptx: bool | None = None,
        options: dict[str, Any] | None = None,
    ) -> None:
        if builds.current is not None:
            return
        modules.context().init()  # as Warp is about to. It discards all hashes.
        block_dim = modules.block_dim_of(module, options["block_dim"] if options else None)
        if modules.can_be_hashed(module, block_dim):
            variant = modules.variant_for(module, device, block_dim, output_arch, use_ptx)
            builds.begin(module, variant, COMPILE, has_device=device is not None)

    def forgetting_failures(original: Function) -> Function:
        @functools.wraps(original)
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            __tracebackhide__ = True
            try:
                return original(*args, **kwargs)
            except BaseException:
                builds.forget_failed()
                raise

        return wrapper

    hooks.observe(LOAD, begin_load, lambda *args, **kwargs: builds.end(LOAD))
    hooks.observe(COMPILE, begin_compile, lambda *args, **kwargs: builds.end(COMPILE))
    hooks.replace(LOAD, forgetting_failures)
    hooks.replace(COMPILE, forgetting_failures)
    hooks.observe(f"{CONTEXT}:ModuleExec.get_kernel_hooks", builds.note_launch)


def _hook_cache_state(hooks: Hooks, builds: Builds) -> None:
    misses = cache.Misses(hooks)

    def after_compile(compiled: bool, *args: Any, **kwargs: Any) -> str | None:
        build = builds.current
        if build is None:
            return None
        if hooks.auditing:
            misses.explain(build, compiled)
        return cache.state(build, compiled)

    def after_load(*args: Any, **kwargs: Any) -> str | None:
        return None if hooks.ran("lowering") else "disk"  # `load_aot_module` reads a file and never builds

    hooks.cache(COMPILE, after_compile)
    hooks.cache(LOAD, after_load)


def _hook_code_generation(hooks: Hooks, builds: Builds) -> None:
    """Its work is the size of its result, which unlike its allocations can be told apart by kernel."""

    def begin(*args: Any, **kwargs: Any) -> None:
        hooks.begin_pass("lowering", "generate C++", size=0)

    def measure(*args: Any, **kwargs: Any) -> None:
        if builds.current is not None:
            hooks.add_size(hooks.unmeasured(builds.current.code.measure)())

    def keep_function(text: str, adj: Any, *args: Any, **kwargs: Any) -> None:
        if builds.current is not None:
            builds.current.code.add(adj, text)

    def keep_kernel(text: str, kernel: Any, *args: Any, **kwargs: Any) -> None:
        keep_function(text, kernel.adj)

    generate = f"{MODULE}._run_codegen"
    hooks.observe(generate, begin, measure, lock=getattr(modules.context(), "_codegen_lock", None))
    hooks.first_use(generate, "wait for other threads")  # this wraps the lock, and the pass above is inside that
    hooks.observe(f"{_CODEGEN}:codegen_func", after=keep_function)
    hooks.observe(f"{_CODEGEN}:codegen_snippet", after=keep_function)
    hooks.observe(f"{_CODEGEN}:codegen_kernel", after=keep_kernel)
    hooks.observe(f"{_CODEGEN}:codegen_module", after=keep_kernel)


def _hook_native_builds(hooks: Hooks, builds: Builds) -> None:
    headers = Headers(hooks)

    def recorded(name: str, make_preparer: Function, build: Function) -> Function:
        prepare_headers = make_preparer(build)

        def before(*args: Any, **kwargs: Any) -> None:
            if builds.current is not None:
                prepare_headers(*args, **kwargs)
                hooks.begin_pass("codegen", name, builds.current.code.size)

        return hooks.observed(build, before)

    hooks.replace(f"{BUILD}:build_cpu", functools.partial(recorded, "Clang", headers.before_cpu_builds))
    hooks.replace(f"{BUILD}:build_cuda", functools.partial(recorded, "NVRTC", headers.before_cuda_builds))
    hooks.count_native("warp-clang", "codegen")
    hooks.count_native("warp", "codegen")  # NVRTC and nvJitLink are linked into it


def _hook_binaries(hooks: Hooks, builds: Builds) -> None:
    """A build for a GPU makes its file, loads it, or both."""
    note = hooks.unmeasured(builds.note_binary)

    def built(result: None, cu_path: str, arch: int, output_path: str, *args: Any, **kwargs: Any) -> None:
        note(output_path)

    hooks.observe(f"{BUILD}:build_cuda", after=built)
    hooks.observe(f"{BUILD}:load_cuda", lambda input_path, device: note(input_path))


def _hook_math_libraries(hooks: Hooks) -> None:
    """For CUDA, a tile's product, solver or FFT is built by MathDx, and cached apart from the modules that need it."""

    def describe(lto_symbol: str, *args: Any, **kwargs: Any) -> Kernel:
        return Kernel("warp.mathdx", f"({lto_symbol})", internal=True)

    hooks.cache(f"{BUILD}:get_cached_lto", lambda code, path: "miss" if code is None else "disk")
    hooks.compilation(f"{BUILD}:_build_lto_base", describe, "optimize")
