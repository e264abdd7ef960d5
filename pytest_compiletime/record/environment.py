"""Describes the machine and the packages that a run was measured with."""

from __future__ import annotations

import fnmatch
import functools
import importlib.metadata
import os
import platform
import re
import subprocess
import sys
from collections.abc import Iterable

from pytest_compiletime.model.runs import Environment
from pytest_compiletime.record import meters

_METADATA_FOLDER = re.compile(r"(.+?)-\d[^-]*\.dist-info")  # the name, then the version


def describe(distributions: Iterable[str]) -> Environment:
    """Return this process's environment. `distributions` are patterns of the packages whose versions matter."""
    config = sys.modules.get("numba.core.config")
    simulator = os.environ.get("NUMBA_ENABLE_CUDASIM", "0") not in ("", "0") or getattr(config, "ENABLE_CUDASIM", False)
    return Environment(
        python=platform.python_version(),
        system=f"{platform.system()} {platform.machine()}",
        cpu=_cpu(),
        cores=os.cpu_count() or 1,
        counter=meters.HAVE_COUNTER,
        clocks=meters.clocks(),
        simulator=bool(simulator),
        versions=_versions("|".join(fnmatch.translate(normalised(pattern)) for pattern in distributions)),
    )


def normalised(name: str) -> str:
    """Return a package's name in the one spelling that packaging tools compare."""
    return re.sub(r"[-_.]+", "-", name).lower()


@functools.cache
def _versions(pattern: str) -> dict[str, str]:
    wanted = re.compile(pattern)
    versions: dict[str, str] = {}
    for distribution in importlib.metadata.distributions():
        name = normalised(_name_of(distribution))
        if wanted.fullmatch(name):
            versions.setdefault(name, _version_of(distribution))
    return dict(sorted(versions.items()))


def _name_of(distribution: importlib.metadata.Distribution) -> str:
    """Return a package's name, from that of its folder if it has the usual one, which saves reading a file."""
    folder = getattr(getattr(distribution, "_path", None), "name", "")
    named = _METADATA_FOLDER.fullmatch(folder)
    if named is not None:
        return named[1]
    return distribution.name or ""


def _version_of(distribution: importlib.metadata.Distribution) -> str:
    """Return a package's version. Its `version` property parses the whole README too, which every run would pay for."""
    header = re.search(r"\nVersion: *(\S+)", distribution.read_text("METADATA") or "")
    if header is not None:
        return header[1]
    return distribution.version


def _cpu() -> str:
    try:
        if sys.platform == "darwin":
            return subprocess.check_output(["sysctl", "-n", "machdep.cpu.brand_string"], text=True).strip()
        with open("/proc/cpuinfo", encoding="utf-8", errors="replace") as file:
            named = re.search(r"^(?:model name|CPU part)\s*: (.+)", file.read(8192), re.MULTILINE)
    except (OSError, subprocess.SubprocessError):
        named = None
    return named[1] if named else platform.processor() or platform.machine()
