"""Opens the folder of a precompiled run in one of pytest's processes, and accounts for the run's hits and misses."""

from __future__ import annotations

import fnmatch
import json
import os

import pytest

from pytest_compiletime.compilers import registry
from pytest_compiletime.compilers.precompiling import CACHES, Plan
from pytest_compiletime.compilers.precompiling import KERNELS as KERNELS
from pytest_compiletime.model.runs import Run
from pytest_compiletime.plugin.settings import Precompiled
from pytest_compiletime.record import cold_cache
from pytest_compiletime.runner import misses
from pytest_compiletime.runner.precompiled import Folder
from pytest_compiletime.runner.recording import Recording

FOLDER = pytest.StashKey[Folder]()


def prepare(config: pytest.Config, chosen: Precompiled, recording: Recording, is_dry_run: bool) -> None:
    """Check the folder, and give it to the compilers of a recording that has not started yet."""
    folder = Folder(chosen.folder, chosen.max_bytes, is_main="PYTEST_XDIST_WORKER" not in os.environ)
    config.stash[FOLDER] = folder
    config.add_cleanup(folder.close)
    # A compiler that falls back on the CPU, or times its candidates, would keep a dry run's made-up choices.
    adapters = [each for each in registry.adapters() if each.launches_on_gpu or not is_dry_run]
    kept = [variable for adapter in adapters for variable in adapter.kept_caches]
    plan = Plan(str(folder.path), chosen.max_bytes, chosen.loading, chosen.ahead, chosen.jobs, chosen.pool_folder)
    recording.add_variables({cold_cache.PRECOMPILED: json.dumps(plan)})
    if chosen.loading:
        recording.move_caches({name: cold_cache.folder_of(name, folder.path / CACHES) for name in kept})
    else:
        cold = [cold_cache.folder_of(name, recording.cache_folder) for name in kept]
        recording.before_removal = lambda: folder.take_in(cold)
    recording.free_folders = [str(folder.path / CACHES), str(folder.path / KERNELS), chosen.pool_folder]


def explained(config: pytest.Config, run: Run) -> Run:
    """Return the run with the reasons for its misses, and have the folder remember its kernels."""
    folder = config.stash[FOLDER]
    toolchains = {}
    for adapter in registry.adapters():
        versions = run.info.environment.versions.items()
        own = [each for each in versions if any(fnmatch.fnmatch(each[0], name) for name in adapter.distributions)]
        toolchains[adapter.compiler] = ", ".join(f"{name} {version}" for name, version in own)
    noted, folder.learnt = misses.explained(run, folder.index.kernels, toolchains)
    return noted if run.info.environment.cache != "cold" else run
