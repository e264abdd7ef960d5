"""Lets TileLang compile for a named architecture where there is no GPU."""

from __future__ import annotations

from typing import Any

from tilelang.contrib import nvcc

from pytest_compiletime.api import DeviceHooks, Function


def install(hooks: DeviceHooks) -> None:
    """Give the targets "auto" and "cuda" the architecture that is stood in for."""

    def architecture(original: Function) -> Any:
        found = original()
        if found is not None or not hooks.arch:
            return found
        number = int(hooks.arch.removeprefix("sm_").rstrip("af"))
        return f"sm_{nvcc.get_target_arch(divmod(number, 10))}"

    def target(original: Function) -> Any:
        try:
            return original()
        except ValueError:  # there is no device of any kind
            if not hooks.arch:
                raise
            return "cuda"

    hooks.replace("tilelang.cuda.target:_detect_torch_cuda_arch", lambda original: lambda: architecture(original))
    hooks.replace("tilelang.backend.target:auto_detect_target", lambda original: lambda: target(original))
