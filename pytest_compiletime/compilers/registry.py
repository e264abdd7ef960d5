"""Lists the adapters, ours and those of other packages, and installs each once its compiler is imported."""

from __future__ import annotations

import functools
import importlib
import importlib.metadata
import os
from typing import cast

from pytest_compiletime.api import Adapter, Hooks
from pytest_compiletime.record import cold_cache
from pytest_compiletime.record.hooks import CompilerHooks
from pytest_compiletime.record.identity import printable
from pytest_compiletime.record.patching.imports import when_imported
from pytest_compiletime.record.recorder import recorder

ENTRY_POINT_GROUP = "pytest_compiletime.adapters"


def _install_from(module: str, hooks: Hooks) -> None:
    """Import one of our adapters only now, since most runs need just one or two of them."""
    adapter = importlib.import_module(f"{__package__}.{module}")
    cast(CompilerHooks, hooks).entrance = getattr(adapter, "ENTRANCE", None)  # not part of the public `Hooks`
    adapter.install(hooks)


def _bundled(compiler: str, *, trigger: str, module: str, caches: list[str], packages: list[str]) -> Adapter:
    install = functools.partial(_install_from, module)
    return Adapter(compiler, trigger, install, cache_variables=caches, distributions=packages)


_NVIDIA = ["cuda-core", "nvidia-nvvm", "nvidia-nvjitlink*", "nvidia-cuda-nvcc*"]
# A compiler with no variable that moves its cache alone gets a COMPILETIME_ one, which its adapter reads.
BUNDLED = (
    _bundled(
        "numba",
        trigger="numba",
        module="numba.adapter",
        caches=["NUMBA_CACHE_DIR"],
        packages=["numba", "llvmlite", "numpy", "scipy", "cffi"],  # numba imports the last two if they are installed
    ),
    _bundled(
        "numba-cuda",
        trigger="numba.cuda",
        module="numba_cuda.adapter",
        caches=["CUDA_CACHE_PATH"],
        packages=["numba-cuda", *_NVIDIA],
    ),
    _bundled(
        "numba-cuda-mlir",
        trigger="numba_cuda_mlir",
        module="numba_cuda_mlir.adapter",
        caches=["NUMBA_CACHE_DIR", "CUDA_CACHE_PATH"],
        packages=["numba-cuda-mlir", *_NVIDIA],
    ),
    _bundled(
        "cupy",
        trigger="cupy",
        module="cupy.adapter",
        caches=["CUPY_CACHE_DIR", "CUDA_CACHE_PATH"],
        packages=["cupy", "cupy-*", "nvidia-cuda-nvrtc*"],
    ),
    _bundled(
        "triton",
        trigger="triton",
        module="triton.adapter",
        caches=["TRITON_CACHE_DIR"],
        packages=["triton", "triton-*", "pytorch-triton*"],
    ),
    _bundled(
        "jax",
        trigger="jax",
        module="jax.adapter",
        caches=["COMPILETIME_JAX_CACHE"],
        packages=["jax", "jaxlib", "jax-cuda*"],
    ),
    _bundled(
        "torch",
        trigger="torch",  # not `torch._dynamo`, which the modules that we hook import halfway through themselves
        module="torch.adapter",
        caches=["TORCHINDUCTOR_CACHE_DIR"],
        packages=["torch", "sympy"],
    ),
    _bundled(
        "quadrants",
        trigger="quadrants",
        module="quadrants",
        caches=["QD_OFFLINE_CACHE_FILE_PATH"],
        packages=["quadrants"],
    ),
    _bundled(
        "warp",
        trigger="warp",
        module="warp.adapter",
        caches=["WARP_CACHE_PATH", "CUDA_CACHE_PATH"],
        packages=["warp-lang"],
    ),
    _bundled(
        "loopy",
        trigger="pytools.persistent_dict",  # loopy opens its caches while it is imported, so we must be there first
        module="loopy",
        caches=["COMPILETIME_LOOPY_CACHE"],
        packages=["loopy", "islpy*", "pymbolic", "pytools"],
    ),
    _bundled("dace", trigger="dace", module="dace", caches=["COMPILETIME_DACE_CACHE"], packages=["dace", "sympy"]),
    _bundled(
        "gt4py",
        trigger="gt4py",
        module="gt4py",
        caches=["COMPILETIME_GT4PY_CACHE"],
        packages=["gt4py", "gridtools-cpp", "nanobind"],
    ),
)

# The hooks of each compiler that has been imported so far.
hooked: dict[str, CompilerHooks] = {}


@functools.cache
def adapters() -> tuple[Adapter, ...]:
    """Return our adapters and those of other packages. Another package's replaces ours for the same compiler."""
    found = {adapter.compiler: adapter for adapter in BUNDLED}
    for entry_point in _entry_points():
        try:
            adapter = entry_point.load()
            if not isinstance(adapter, Adapter):
                raise TypeError("it is not a pytest_compiletime.api.Adapter")
        except Exception as error:
            problem = f"cannot load the adapter {entry_point.value}: {type(error).__name__}: {error}"
            recorder.report(printable(f"{problem}; upgrade or remove the package that offers it"))
        else:
            found[adapter.compiler] = adapter
    return tuple(found.values())


def _entry_points() -> list[importlib.metadata.EntryPoint]:
    """Return the entry points of other packages' adapters, in the order of their names."""
    # Most environments have none. A search of the text shows that at a fraction of the cost of parsing it.
    texts = (each.read_text("entry_points.txt") or "" for each in importlib.metadata.distributions())
    if not any(ENTRY_POINT_GROUP in text for text in texts):
        return []
    entry_points = importlib.metadata.entry_points(group=ENTRY_POINT_GROUP)
    return sorted(entry_points, key=lambda entry_point: entry_point.name)


@functools.cache
def install() -> None:
    """Arrange for each compiler to be hooked when it is imported. Calling this again does nothing."""
    for adapter in adapters():
        when_imported(adapter.module, functools.partial(_hook, adapter))


def distributions() -> list[str]:
    """Return the patterns of the packages whose versions a run records."""
    return [name for adapter in adapters() for name in adapter.distributions]


def cold_cache_variables(folder: str) -> dict[str, str]:
    """Return the environment variables that give every compiler a disk cache under `folder`."""
    variables = {}
    for adapter in adapters():
        for name in adapter.cache_variables:
            variables[name] = os.path.join(folder, name.lower())
    if os.environ.get("NUMBA_CACHE_LOCATOR_CLASSES"):  # a locator of the user's own would ignore the folder
        variables["NUMBA_CACHE_LOCATOR_CLASSES"] = ""
    variables[cold_cache.COLD] = "1"
    return variables


def why_not_cold() -> str | None:
    """Say what the suite has done to a cache variable so far, and how to fix it. Return None if all is well."""
    for name, value in cold_cache.variables.items():
        if value and os.environ.get(name, value) != value:
            return f"the suite sets {name} itself, so its cache is not cold; set it with os.environ.setdefault"
    for adapter in adapters():
        if adapter.compiler not in hooked:
            continue
        for name in adapter.cache_variables:
            removed = name in cold_cache.variables and name not in os.environ
            # Our adapters keep a cache cold without its variable, except for the one that the driver reads.
            if removed and (adapter not in BUNDLED or name == "CUDA_CACHE_PATH"):
                return f"the suite removes {name}, so its cache may not be cold; leave it set"
    return None


def _hook(adapter: Adapter) -> None:
    hooks = hooked[adapter.compiler] = CompilerHooks(adapter.compiler, wait_for_imports=True)
    try:
        adapter.install(hooks)
    except Exception as error:
        recorder.report_failure(f"the {adapter.compiler} adapter", error)
