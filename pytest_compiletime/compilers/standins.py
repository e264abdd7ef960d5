"""Answers the compilers' questions about the device where there is none, so that they can compile for a target.

Only compiling is stood in for. `cuda.is_available()` stays False, and a launch fails as it would without us. Each GPU
compiler's own part is the `stand_in` of its manifest.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from pytest_compiletime.api import Function
from pytest_compiletime.compilers import registry
from pytest_compiletime.model.arch import Arch
from pytest_compiletime.record.hooks import CompilerHooks
from pytest_compiletime.record.patching.imports import when_imported
from pytest_compiletime.record.recorder import recorder

_targets: list[Arch] = []  # a stack, since pytest can be run inside pytest


def target() -> Arch | None:
    """Return the target in force. With none, every stand-in passes its calls straight through."""
    return _targets[-1] if _targets else None


def start(arch: Arch) -> None:
    """Stand in for a device of this architecture until `stop` is called."""
    _targets.append(arch)
    _install()


def stop() -> None:
    """Undo the last `start`."""
    _targets.pop()


def answered_by(answer: Function, has_device: Callable[[], bool]) -> Callable[[Function], Function]:
    """Return a decorator that gives calls to `answer(arch, original, *args)` while there is a target and no device."""

    def wrap(original: Function) -> Function:
        @functools.wraps(original)
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            arch = target()
            if arch is None or has_device():
                return original(*args, **kwargs)
            return answer(arch, original, *args, **kwargs)

        return wrapper

    return wrap


class StandInHooks(CompilerHooks):
    """The `api.DeviceHooks` of a stand-in."""

    @property
    def arch(self) -> str:
        """The target in force, or nothing."""
        return str(target() or "")

    def count_launch(self) -> None:
        """Count nothing, since only a dry run leaves launches out."""


@functools.cache
def _install() -> None:
    for adapter in registry.adapters():
        if adapter.stand_in is not None:
            module = adapter.stand_in_module or adapter.module
            when_imported(module, functools.partial(_install_one, adapter.compiler, adapter.stand_in))


def _install_one(compiler: str, stand_in: Function | str) -> None:
    try:
        registry.load(stand_in)(StandInHooks(compiler))
    except Exception as error:
        recorder.report_failure(f"the stand-in device for {compiler}", error)
