"""Starts a dry run in this process: the stand-in driver now, and each library's part once that library is imported.

A library's part is in its manifest. The manifests are loaded only with the first compiler, since most child processes
import none. None of this can be undone.
"""

from __future__ import annotations

import functools
import importlib
import os
from collections.abc import Iterable

from pytest_compiletime.api import Adapter
from pytest_compiletime.model.arch import Arch
from pytest_compiletime.model.errors import UserError
from pytest_compiletime.record.patching.imports import when_imported

_BUNDLED_COMPILER = "pytest_compiletime.kernels"
_ASSERTIONS = ("unittest:TestCase", "numpy.testing")  # those that belong to no compiler

problems: list[str] = []  # why a library that the suite has imported has no stand-in


def start(arch: Arch, tally_path: str, triggers: Iterable[str]) -> None:
    """Stand in for a device of this architecture, and keep the tally in this file. Raise UserError if we cannot.

    `triggers` are the modules that the adapters wait for.
    """
    try:
        from pytest_compiletime.compilers.device import driver, writes
    except ImportError:
        raise UserError(
            "--compile-timing-dry-run: the stand-in driver was not built. "
            "It needs Linux, and a wheel or a C compiler at installation; reinstall pytest-compiletime with either"
        ) from None
    driver.load(arch, tally_path)
    writes.install(os.path.dirname(tally_path))
    when_imported(_BUNDLED_COMPILER, _watch_compiles)
    for module in triggers:
        when_imported(module, functools.partial(_prepare_compilers_of, module, arch))
    _mute_when_imported(_ASSERTIONS)


@functools.cache
def _prepare_compilers_of(module: str, arch: Arch) -> None:
    from pytest_compiletime.compilers import registry

    for adapter in registry.adapters():
        if adapter.module != module:
            continue
        if adapter.launches_on_gpu or adapter.compile_checks is not None:
            _watch_compiles()
        _install(adapter, arch)
        _mute_when_imported(adapter.assertions)


def _watch_compiles() -> None:
    from pytest_compiletime.compilers.device import compile_errors

    compile_errors.watch()


def _mute_when_imported(owners: Iterable[str]) -> None:
    for owner in owners:
        when_imported(owner.partition(":")[0], functools.partial(_mute, owner))


@functools.cache
def _mute(owner: str) -> None:
    from pytest_compiletime.compilers.device import assertions

    assertions.mute_all_of(owner)


def _install(adapter: Adapter, arch: Arch) -> None:
    from pytest_compiletime.compilers import registry
    from pytest_compiletime.compilers.device.hooks import DryRunHooks

    if adapter.dry_run is None:
        return
    hooks = DryRunHooks(adapter.compiler, arch)
    try:
        registry.load(adapter.dry_run)(hooks)
        if hooks.missing:
            raise LookupError(f"{hooks.missing[0]} cannot be hooked")
    except UserError as error:
        problems.append(f"--compile-timing-dry-run: {error}")
    except Exception as error:
        version = getattr(importlib.import_module(adapter.module), "__version__", "")
        cure = "a version that its adapter supports"
        if adapter.oldest and adapter.tested:
            cure = f"a version from {adapter.oldest} to {adapter.tested}"
        problems.append(
            f"--compile-timing-dry-run cannot stand in for a GPU in {adapter.module} {version} ({error}); "
            f"install {cure}"
        )
