"""Finds the versions of the compilers that CI should install, so that their next release cannot fail the gate."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from pytest_compiletime.api import Adapter
from pytest_compiletime.compilers import registry
from pytest_compiletime.compilers.versions import package_of
from pytest_compiletime.record import environment
from pytest_compiletime.store import baseline_files


def find(compilers: Sequence[Adapter], baseline: Path, python: str) -> list[str]:
    """Return the compilers' versions as requirements: those in the baseline, or else those installed here."""
    infos = [snapshot.info for snapshot in baseline_files.read(baseline).values()] if baseline.is_file() else []
    if infos:
        same_python = [info for info in infos if info.environment.python.startswith(f"{python.removesuffix('t')}.")]
        versions = max(same_python or infos, key=lambda info: info.started).environment.versions
    else:
        versions = environment.installed(tuple(registry.distributions()))

    packages = set()
    for compiler in compilers:
        own = package_of(compiler, versions)
        if own is not None:
            # Any other pattern also matches add-ons, such as JAX's for a GPU, which CI may have no use for.
            patterns = [each for each in compiler.distributions if "*" not in each or each.startswith("nvidia-")]
            packages |= {own, *environment.matching(set(versions), patterns)}
    return [f"{package}=={versions[package]}" for package in sorted(packages)]
