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
_WILDCARDS = frozenset("*?[")
_SEPARATORS = re.compile(r"[-_.]+")


def describe(distributions: Iterable[str]) -> Environment:
    """Return this process's environment. `distributions` are patterns of the packages whose versions matter."""
    return Environment(
        python=platform.python_version(),
        system=f"{platform.system()} {platform.machine()}",
        cpu=_cpu(),
        cores=os.cpu_count() or 1,
        counter=meters.HAVE_COUNTER,
        clocks=meters.clocks(),
        versions=installed(tuple(distributions)),
    )


def normalised(name: str) -> str:
    """Return a package's name in the one spelling that packaging tools compare."""
    return _SEPARATORS.sub("-", name).lower()


@functools.cache
def installed(patterns: tuple[str, ...]) -> dict[str, str]:
    """Return the version of each installed package that fits a pattern. Of two copies, the first on the path counts."""
    found = [(normalised(_name_of(each)), each) for each in importlib.metadata.distributions()]
    wanted = matching({name for name, _ in found}, patterns)
    versions: dict[str, str] = {}
    for name, distribution in found:
        if name in wanted and name not in versions:
            version = _version_of(distribution)
            if version is not None:
                versions[name] = version
    return dict(sorted(versions.items()))


def matching(names: set[str], patterns: Iterable[str]) -> set[str]:
    """Return the names that fit any pattern. The usual patterns go without fnmatch, which is slow to compile them."""
    found = set()
    for pattern in map(normalised, patterns):
        start = pattern.removesuffix("*")
        if not _WILDCARDS.isdisjoint(start):
            found.update(fnmatch.filter(names, pattern))
        elif pattern.endswith("*"):
            found.update(name for name in names if name.startswith(start))
        elif pattern in names:
            found.add(pattern)
    return found


def _name_of(distribution: importlib.metadata.Distribution) -> str:
    """Return a package's name, from that of its folder if it has the usual one, which saves reading a file."""
    # `_path` is private. Without it, this is only slower.
    folder = getattr(getattr(distribution, "_path", None), "name", "")
    named = _METADATA_FOLDER.fullmatch(folder)
    if named is not None:
        return named[1]
    return distribution.name or ""


def _version_of(distribution: importlib.metadata.Distribution) -> str | None:
    """Return a package's version, or None for a folder that an uninstall has left behind.

    Its `version` property parses the whole README too, which every run would pay for.
    """
    metadata = distribution.read_text("METADATA") or distribution.read_text("PKG-INFO") or distribution.read_text("")
    header = re.search(r"\nVersion: *(\S+)", f"\n{metadata}")
    if header is None:
        return None
    return header[1]


def _cpu() -> str:
    try:
        if sys.platform == "darwin":
            return subprocess.check_output(["sysctl", "-n", "machdep.cpu.brand_string"], text=True).strip()
        with open("/proc/cpuinfo", encoding="utf-8", errors="replace") as file:
            named = re.search(r"^(?:model name|CPU part)\s*: (.+)", file.read(8192), re.MULTILINE)
    except (OSError, subprocess.SubprocessError):
        named = None
    return named[1] if named else platform.processor() or platform.machine()
