"""JAX in a dry run. It stays on the CPU, as it does on a machine that has no GPU."""

from __future__ import annotations

import sys

from pytest_compiletime.api import DeviceHooks


def install(hooks: DeviceHooks) -> None:
    """Keep JAX from starting its CUDA back end, which would fail on the stand-in driver."""
    sys.modules["jax"].config.update("jax_platforms", "cpu")
