"""Chooses the versions of the compilers that CI installs, so that a release upstream cannot fail the gate."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from pytest_compiletime.api import Adapter
from pytest_compiletime.commands.init.installation import Installation, names_in
from pytest_compiletime.compilers import registry
from pytest_compiletime.compilers.versions import package_of
from pytest_compiletime.record import environment
from pytest_compiletime.store import baseline_files

# pip would build conda's `cupy` from source, and finds the other only on PyTorch's own index.
_NO_WHEELS = ("cupy", "pytorch-triton")
_EXACT_VERSION = re.compile(r"[^;]*==[^;*]*(;|$)")


def versions_of_baseline(path: Path, python: str) -> Mapping[str, str]:
    """Return the versions that a baseline was last saved with, under this Python if it ever was.

    If there is no baseline yet, return those of this environment, which is about to save it.
    """
    infos = [snapshot.info for snapshot in baseline_files.read(path).values()] if path.is_file() else []
    if not infos:
        return environment.installed(tuple(registry.distributions()))
    same_python = [info for info in infos if info.environment.python.startswith(f"{python.removesuffix('t')}.")]
    return max(same_python or infos, key=lambda info: info.started).environment.versions


def choose_pins(compilers: Sequence[Adapter], versions: Mapping[str, str], installation: Installation) -> list[str]:
    """Return an exact requirement for each package of these compilers, unless the project has fixed its version."""
    fixed = {*installation.locked, *names_in(filter(_EXACT_VERSION.match, installation.requirements))}
    packages = {package for compiler in compilers for package in _packages_of(compiler, versions)}
    pins = []
    for package in sorted(packages.difference(fixed, _NO_WHEELS)):
        version = versions[package].partition("+")[0]  # the index has no local builds, such as 2.13.0+cpu
        if "dev" not in version:
            pins.append(f"{package}=={version}")
    return pins


def _packages_of(compiler: Adapter, versions: Mapping[str, str]) -> list[str]:
    """Return a compiler's own package, and those that do part of its work."""
    own = package_of(compiler, versions)
    if own is None:
        return []
    # Any other pattern also matches add-ons, such as JAX's for a GPU, which CI may have no use for.
    patterns = [each for each in compiler.distributions if "*" not in each or each.startswith("nvidia-")]
    return [own, *environment.matching(set(versions), patterns)]
