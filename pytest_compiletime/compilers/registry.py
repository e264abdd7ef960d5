"""Lists the adapters, ours and those of other packages, and installs each once its compiler is imported."""

from __future__ import annotations

import functools
import importlib.metadata
import os

from pytest_compiletime.api import Adapter, Function
from pytest_compiletime.compilers import (
    cuda_core,
    cupy,
    cute,
    cutile,
    dace,
    gt4py,
    helion,
    jax,
    loopy,
    numba,
    numba_cuda,
    numba_cuda_mlir,
    quadrants,
    tilelang,
    torch,
    triton,
    warp,
)
from pytest_compiletime.record import cold_cache
from pytest_compiletime.record.hooks import CompilerHooks
from pytest_compiletime.record.identity import printable
from pytest_compiletime.record.patching import targets
from pytest_compiletime.record.patching.imports import when_imported
from pytest_compiletime.record.recorder import recorder

ENTRY_POINT_GROUP = "pytest_compiletime.adapters"
BUNDLED = tuple(
    folder.ADAPTER
    for folder in (
        *(numba, numba_cuda, numba_cuda_mlir, cupy, triton, jax, torch, quadrants, warp, loopy, dace, gt4py),
        *(cute, tilelang, cuda_core, helion, cutile),
    )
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


def load(function: Function | str) -> Function:
    """Return one of an adapter's functions. If it is given as a target, import it now."""
    if callable(function):
        return function
    found: Function = targets.find(function)
    return found


def cache_advice() -> dict[str, tuple[str, bool]]:
    """Return, by compiler, how to switch its disk cache on, and whether one switch serves all its kernels."""
    return {each.compiler: (each.cache_advice, each.cache_is_global) for each in adapters() if each.cache_advice}


def distributions() -> list[str]:
    """Return the patterns of the packages whose versions a run records."""
    return [name for adapter in adapters() for name in adapter.distributions]


def installed_version(adapter: Adapter) -> str | None:
    """Return the version of an adapter's compiler, if it is installed as a package."""
    # A run that imports no compiler can do without these.
    from pytest_compiletime.compilers import versions
    from pytest_compiletime.record import environment

    return versions.version_of(adapter, environment.installed(tuple(distributions())))


def cold_cache_variables(folder: str) -> dict[str, str]:
    """Return the environment variables that give every compiler a disk cache under `folder`."""
    variables = {}
    for adapter in adapters():
        for name in adapter.cache_variables:
            variables[name] = cold_cache.folder_of(name, folder)
        for name in adapter.cache_overrides:
            if os.environ.get(name):
                variables[name] = ""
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


def _why_too_old(adapter: Adapter) -> str | None:
    from pytest_compiletime.compilers import versions
    from pytest_compiletime.model import support

    version = installed_version(adapter)
    if version is None or not versions.is_too_old(adapter, version):
        return None
    return support.not_recorded(f"{adapter.compiler} {version}", f"{adapter.compiler} {adapter.oldest}")


def _hook(adapter: Adapter) -> None:
    hooks = hooked[adapter.compiler] = CompilerHooks(adapter.compiler, wait_for_imports=True)
    hooks.entrance = adapter.entrance
    try:
        refusal = _why_too_old(adapter)
        if refusal is None:
            load(adapter.install)(hooks)
            if cold_cache.is_precompiled():
                from pytest_compiletime.compilers import precompiling

                precompiling.install(adapter, load)
        else:
            hooks.refuse(refusal)
    except Exception as error:
        recorder.report_failure(f"the {adapter.compiler} adapter", error)
