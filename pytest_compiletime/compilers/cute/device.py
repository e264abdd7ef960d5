"""CuTe DSL with no GPU."""

from __future__ import annotations

import functools
from typing import Any

from cuda.bindings import runtime

from pytest_compiletime.api import DeviceHooks, Function


def stand_in(hooks: DeviceHooks) -> None:
    """Have CuTe compile for the run's architecture where it finds no device. It would guess sm_100."""

    def or_ours(original: Function) -> Function:
        @functools.wraps(original)
        def capability(*args: Any, **kwargs: Any) -> Any:
            if not hooks.arch:
                return original(*args, **kwargs)
            ours = divmod(int(hooks.arch.removeprefix("sm_").rstrip("af")), 10)
            try:
                found = original(*args, **kwargs)
            except Exception:  # there is no driver
                return ours
            return ours if None in found else found

        return capability

    hooks.replace("cutlass.base_dsl.env_manager:get_compute_capability_major_minor", or_ours)


def dry_run(hooks: DeviceHooks) -> None:
    """Let the host code that CuTe generates run as it is, with its calls of NVIDIA's runtime going to the stand-in."""
    from pytest_compiletime.compilers.cute import _runtime  # it is built only on Linux

    def ours_first(original: Function) -> Function:
        return lambda *args, **kwargs: [_runtime.__file__, *original(*args, **kwargs)]

    hooks.replace("cutlass.base_dsl.dsl:BaseDSL.get_shared_libs", ours_first)
    # CuTe calls these two from Python, for a kernel that does not use tvm-ffi.
    success = runtime.cudaError_t.cudaSuccess
    hooks.replace("cuda.bindings.runtime:cudaGetDeviceCount", lambda original: lambda: (success, 1))
    hooks.replace("cuda.bindings.runtime:cudaLibraryUnload", lambda original: lambda library: (success,))
