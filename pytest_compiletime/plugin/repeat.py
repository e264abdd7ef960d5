"""The pytest plugin of a repeated run. It picks the tests, and keeps the run away from the first run's files."""

from __future__ import annotations

import json
import os
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from pytest_compiletime.plugin.node_names import node_name
from pytest_compiletime.record import cold_cache, lines, meters, profiling, raw_files
from pytest_compiletime.record.paths import Paths, imported_files
from pytest_compiletime.runner.progress import DONE_FILE
from pytest_compiletime.runner.rerun import IMPORTED_PREFIX, PLAN_VARIABLE, with_options, without_outputs

# Read now, since the tests may clear the environment.
_PLAN_FILE = Path(os.environ[PLAN_VARIABLE])
_PLAN = json.loads(_PLAN_FILE.read_text())
_IS_WORKER = "PYTEST_XDIST_WORKER" in os.environ
_HAS_POOL = cold_cache.PRECOMPILE_VARIABLE in os.environ
_PID = os.getpid()


def pytest_addoption(parser: pytest.Parser, pluginmanager: pytest.PytestPluginManager) -> None:
    """Make the ini keys that a repeated run overrides known, where the user has switched their plugins off."""
    for plugin, key in (("cacheprovider", "cache_dir"), ("logging", "log_file")):
        if not pluginmanager.has_plugin(plugin):
            parser.addini(key, "not used")


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config, args: list[str]) -> Generator[None]:
    """Drop the options that write files. Only now have `addopts` and PYTEST_ADDOPTS joined the arguments."""
    flags = early_config.known_args_namespace
    flags.compile_timing_save = flags.compile_timing_report = flags.compile_timing_precompiled = None
    flags.no_compile_timing = False
    options = [f"--basetemp={_PLAN_FILE.parent / 'tmp'}", "--compile-timing"]
    if hasattr(flags, "no_cov"):
        # Coverage stays on only to match a baseline that had it, and then it writes nowhere.
        flags.no_cov = flags.no_cov or not _PLAN["traced"]
        flags.cov_report = {"": None}
        options.append("--no-cov" if flags.no_cov else "--cov-report=")
    if hasattr(flags, "numprocesses") and _PLAN["tests"] is not None and not _PLAN["any_order"]:
        options.append("-n0")
    if _PLAN["calls"]:
        meters.count_calls_instead()
    if _PLAN["lines"]:
        lines.start(str(early_config.rootpath))
    profiling.start_if_asked()
    args[:] = with_options(without_outputs(args), options)
    return (yield)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> Generator[None, Any, Any]:
    """Keep only the planned tests, in the planned order, after any plugin that shuffles."""
    result = yield
    if _PLAN["tests"] is not None:
        paths = Paths(config.rootpath)
        by_name = {node_name(item, paths): item for item in items}
        items[:] = [by_name.pop(test) for test in _PLAN["tests"] if test in by_name]
        config.hook.pytest_deselected(items=list(by_name.values()))
    return result


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item: pytest.Item) -> None:
    """In a run of `compiletime precompile`, let the test use the pool."""
    if _HAS_POOL:
        from pytest_compiletime.compilers import pool

        pool.begin_test(node_name(item, Paths(item.config.rootpath)), _PID)


@pytest.hookimpl(wrapper=True)
def pytest_runtestloop() -> Generator[None, Any, Any]:
    """Wait for the pool after the last test, while the run is still being recorded."""
    try:
        return (yield)
    finally:
        if _HAS_POOL:
            from pytest_compiletime.compilers import pool

            pool.wait()


def pytest_runtest_logfinish() -> None:
    """Count a test as done, for the process that waits for this one."""
    if not _IS_WORKER:  # xdist's controller hears of each test too
        raw_files.write(str(_PLAN_FILE.parent / DONE_FILE), b".", os.O_CREAT | os.O_APPEND)


def pytest_sessionfinish() -> None:
    """List the files that this process has imported, so that `ab` can check whose code it ran."""
    (_PLAN_FILE.parent / f"{IMPORTED_PREFIX}{os.getpid()}").write_text(json.dumps(imported_files()))
