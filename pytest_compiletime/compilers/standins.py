"""Answers the compilers' questions about the device where there is none, so that they can compile for a target.

Only compiling is stood in for. `cuda.is_available()` stays False, and a launch fails as it would without us. Each GPU
compiler's own part is the `standin.py` in its folder.
"""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable
from typing import Any

from pytest_compiletime.api import Function
from pytest_compiletime.model.arch import Arch
from pytest_compiletime.record.hooks import CompilerHooks
from pytest_compiletime.record.patching.imports import when_imported
from pytest_compiletime.record.recorder import recorder

# The folder of each stand-in, by the module whose import calls for it.
FOLDERS = {"numba.cuda": "numba_cuda", "numba_cuda_mlir.descriptor": "numba_cuda_mlir", "cupy": "cupy", "warp": "warp"}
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


@functools.cache
def _install() -> None:
    for trigger, folder in FOLDERS.items():
        when_imported(trigger, functools.partial(_install_one, folder))


def _install_one(folder: str) -> None:
    try:
        standin = importlib.import_module(f"{__package__}.{folder}.standin")
        standin.install(CompilerHooks(folder.replace("_", "-")))
    except Exception as error:
        recorder.report_failure(f"the stand-in device for {folder}", error)
