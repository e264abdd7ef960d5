"""Helion in a dry run. Its autotuner would search at random among made-up timings, and keep the winner on disk."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pytest_compiletime.api import DeviceHooks


def install(hooks: DeviceHooks) -> None:
    """Replace the autotuner."""
    hooks.replace("helion._compiler.backend:Backend.autotune", lambda original: _choose)


def _choose(backend: Any, bound: Any, args: Sequence[Any], *, force: bool = True, **options: Any) -> Any:
    """Launch each configuration that the user has listed, and return the first that works. Else return the default."""
    settings = bound.settings
    if force or settings.force_autotune or not bound.kernel.configs:
        if settings.autotune_effort != "none":
            settings.check_autotuning_disabled()
        return bound.config_spec.default_config()
    working = []
    errors = []
    for config in bound.kernel.configs:
        try:
            bound.compile_config(config)(*args)
        except Exception as error:
            errors.append(error)
        else:
            working.append(config)
    if not working:
        raise errors[0]
    return working[0]
