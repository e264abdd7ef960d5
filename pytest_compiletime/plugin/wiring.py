"""Starts the recording, registers the worker and the controller, and gives the fixtures their settings."""

from __future__ import annotations

import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pytest

from pytest_compiletime.model.errors import UserError, permissions_as_user_errors
from pytest_compiletime.model.runs import PRECOMPILED
from pytest_compiletime.plugin import settings
from pytest_compiletime.plugin.worker import Worker
from pytest_compiletime.record import meters
from pytest_compiletime.record.collector import collector_paused
from pytest_compiletime.runner.recording import Recording

_WORKER = pytest.StashKey[Worker]()
_BEGAN = pytest.StashKey[float]()
_OPTIONS_THAT_RUN_NO_TEST = (
    "collectonly",
    "setuponly",
    "setupplan",
    "showfixtures",
    "show_fixtures_per_test",
    "markers",
    "cacheshow",
)
# Only a run that gates or saves needs these. It imports them before the tests, which may hide a standard module that
# they use behind one of their own, such as `statistics`.
_FOR_BASELINES = ("pytest_compiletime.runner.suspects", "pytest_compiletime.baselines.save")


def start_recording(config: pytest.Config, flags: Any) -> None:
    """Read the settings and start to record, until pytest ends."""
    config.stash[_BEGAN] = meters.now()
    with _as_usage_errors():
        chosen = settings.read(config, flags)
        recording = Recording(cold=chosen.cache != "keep", arch=chosen.arch, wraps=chosen.wraps, dry_run=chosen.dry_run)
        if chosen.precompiled is not None:
            from pytest_compiletime.plugin import precompiled

            precompiled.prepare(config, chosen.precompiled, recording, chosen.dry_run)
    config.add_cleanup(recording.stop)
    with _as_usage_errors():
        recording.start()
    config.stash[_WORKER] = Worker(config, chosen, recording)
    if chosen.arch is not None and not chosen.dry_run:
        from pytest_compiletime.compilers import standins
        from pytest_compiletime.model.arch import Arch

        standins.start(Arch.parse(chosen.arch))
        config.add_cleanup(standins.stop)


def register(config: pytest.Config) -> None:
    """Register the worker's hooks, and in the main process the controller's."""
    if _WORKER not in config.stash:  # a conftest loaded the plugin, too late for the earlier hook
        start_recording(config, config.option)
    if any(getattr(config.option, name, None) for name in _OPTIONS_THAT_RUN_NO_TEST):
        if config.option.compile_timing_save is not None:  # exit 0 would say that it has been saved
            raise pytest.UsageError("--compile-timing-save: this command runs no test, so there is nothing to save")
        return
    worker = config.stash[_WORKER]
    config.pluginmanager.register(worker, "compiletime-worker")
    if worker.settings.dry_run:
        from pytest_compiletime.plugin.dry_run.outcomes import DryRun

        config.pluginmanager.register(DryRun(worker.refuse_run), "compiletime-dry-run")
    if not hasattr(config, "workerinput"):
        with collector_paused():
            from pytest_compiletime.plugin.controller import Controller

            if worker.settings.baseline is not None or worker.settings.save is not None:
                for module in _FOR_BASELINES:
                    importlib.import_module(module)

        with _as_usage_errors():
            controller = Controller(config, worker, config.stash[_BEGAN])
        config.pluginmanager.register(controller, "compiletime-controller")


def arch(config: pytest.Config) -> str | None:
    """Return the target for a fixture's compiler, or None for the device's. A bad one fails the test that asked."""
    from pytest_compiletime.kernels.fingerprint import toolchain

    try:
        chosen = settings.read_arch(config)
    except UserError as error:
        raise pytest.fail.Exception(str(error), pytrace=False) from None
    # Like the other compilers, it builds for a device that is there, or its kernels could not be launched.
    if chosen is None or toolchain.has_device():
        return None
    return chosen


def kernel_cache(config: pytest.Config) -> Path | None:
    """Return the bundled compiler's cache folder. With the plugin off there is none, so that nothing is written."""
    worker = config.stash.get(_WORKER, None)
    if worker is None:
        return None
    if worker.settings.cache == PRECOMPILED:
        from pytest_compiletime.plugin import precompiled

        return config.stash[precompiled.FOLDER].path / precompiled.KERNELS
    if worker.settings.cache == "cold":
        return Path(worker.recording.cache_folder, "kernels")
    if hasattr(config, "cache"):
        return config.cache.mkdir("compiletime-kernels")
    return None


@contextmanager
def _as_usage_errors() -> Iterator[None]:
    try:
        with permissions_as_user_errors():
            yield
    except UserError as error:
        raise pytest.UsageError(str(error)) from None
