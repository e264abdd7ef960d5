"""Starts a dry run in this process: the stand-in driver now, and each library's part once that library is imported.

numba-cuda and numba-cuda-mlir need no more than the driver. None of this can be undone.
"""

from __future__ import annotations

import functools
import importlib
import os

from pytest_compiletime.model.arch import Arch
from pytest_compiletime.model.errors import UserError
from pytest_compiletime.record.patching.imports import when_imported

_PARTS = ("cupy", "triton", "torch", "warp", "jax")  # each has a `dry_run.py` in its folder
_COMPILERS = ("numba", "numba_cuda_mlir", "cupy", "triton", "jax", "warp", "pytest_compiletime.kernels")
_ASSERTIONS = ("unittest:TestCase", "numpy.testing", "cupy.testing", "torch.testing")

problems: list[str] = []  # why a library that the suite has imported has no stand-in


def start(arch: Arch, tally_path: str) -> None:
    """Stand in for a device of this architecture, and keep the tally in this file. Raise UserError if we cannot."""
    try:
        from pytest_compiletime.compilers.device import driver, writes
    except ImportError:
        raise UserError(
            "--compile-timing-dry-run: the stand-in driver was not built. "
            "It needs Linux, and a wheel or a C compiler at installation; reinstall pytest-compiletime with either"
        ) from None
    driver.load(arch, tally_path)
    writes.install(os.path.dirname(tally_path))
    _wait_for_imports(arch)


@functools.cache
def _wait_for_imports(arch: Arch) -> None:
    for module in _COMPILERS:
        when_imported(module, _watch_compiles)
    for module in _PARTS:
        when_imported(module, functools.partial(_install, module, arch))
    for owner in _ASSERTIONS:
        when_imported(owner.partition(":")[0], functools.partial(_mute, owner))


def _watch_compiles() -> None:
    from pytest_compiletime.compilers.device import compile_errors

    compile_errors.watch()


def _mute(owner: str) -> None:
    from pytest_compiletime.compilers.device import assertions

    assertions.mute_all_of(owner)


def _install(module: str, arch: Arch) -> None:
    try:
        importlib.import_module(f"{__package__}.{module}.dry_run").install(arch)
    except Exception as error:
        version = getattr(importlib.import_module(module), "__version__", "")
        problems.append(
            f"--compile-timing-dry-run cannot stand in for a GPU in {module} {version} ({error}); "
            "install a version that docs/versions.md lists"
        )
