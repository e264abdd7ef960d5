"""Says which figures two runs can compare. The gate, `accept`, `merge` and the trends all ask here."""

from __future__ import annotations

import dataclasses
import enum
from collections.abc import Hashable

from pytest_compiletime.model.facts import Upgrade
from pytest_compiletime.model.runs import Environment
from pytest_compiletime.model.spans import Interference
from pytest_compiletime.model.verdicts import Difference


class Part(enum.Enum):
    """A part of a setup, which is all that a run's figures depend on besides the code."""

    PYTHON = enum.auto()  # its minor version
    PROCESS_MODE = enum.auto()
    COUNTER = enum.auto()
    SIMULATOR = enum.auto()
    TARGET = enum.auto()
    INTERFERENCE = enum.auto()
    VERSIONS = enum.auto()
    HARDWARE = enum.auto()


class Purpose(enum.Enum):
    """What the figures of two setups are wanted for. Each value lists the parts that must be the same."""

    # Each Python version has its own bytecode, from which compilers build other IR.
    SOURCES_AND_SIZES = (Part.PYTHON,)
    # A forked test starts with the parent's caches filled, and a tracer allocates too.
    ALLOCATIONS = (Part.PYTHON, Part.PROCESS_MODE, Part.INTERFERENCE)
    # The reference loop follows the speed of one CPU model well, and the difference between two only roughly.
    NARROW_TIME_MARGIN = (Part.HARDWARE,)
    # Accepted figures stand beside the baseline's own, under the baseline's environment.
    ACCEPT = (Part.PYTHON, Part.PROCESS_MODE, Part.COUNTER)
    # A joined run has one environment for all its shards.
    JOIN_SHARDS = (Part.PYTHON, Part.PROCESS_MODE, Part.TARGET, Part.VERSIONS)
    # A trend goes on across an upgrade, since that is one of the changes that it is meant to show.
    TREND = (Part.PYTHON, Part.PROCESS_MODE, Part.COUNTER, Part.SIMULATOR, Part.TARGET, Part.INTERFERENCE)


def setup_key(purpose: Purpose, environment: Environment, interference: Interference = Interference.NONE) -> Hashable:
    """Return a key that is equal for two setups exactly if their figures can be used together for this purpose."""
    parts: dict[Part, Hashable] = {
        Part.PYTHON: tuple(environment.python.split(".")[:2]),
        Part.PROCESS_MODE: environment.forked,
        Part.COUNTER: environment.counter,
        Part.SIMULATOR: environment.simulator,
        Part.TARGET: environment.arch,
        Part.INTERFERENCE: interference,
        Part.VERSIONS: tuple(sorted(environment.versions.items())),
        Part.HARDWARE: (environment.cpu, environment.system),
    }
    return tuple(parts[part] for part in purpose.value)


def can_compare(purpose: Purpose, one: Environment, other: Environment) -> bool:
    """Say whether figures from two environments can be used together for this purpose."""
    return setup_key(purpose, one) == setup_key(purpose, other)


@dataclasses.dataclass(frozen=True)
class Comparability:
    """The answers of `can_compare` for one baseline and one run, kept since every kernel asks again."""

    sources_and_sizes: bool
    allocations: bool  # if the interference is the same too, which each compilation records for itself
    narrow_time_margin: bool
    upgrades: tuple[Upgrade, ...]


def comparability(base: Environment, run: Environment) -> Comparability:
    """Work out what a run can compare with a baseline."""
    return Comparability(
        sources_and_sizes=can_compare(Purpose.SOURCES_AND_SIZES, base, run),
        allocations=can_compare(Purpose.ALLOCATIONS, base, run),
        narrow_time_margin=can_compare(Purpose.NARROW_TIME_MARGIN, base, run),
        upgrades=upgrades(base, run),
    )


def upgrades(base: Environment, run: Environment) -> tuple[Upgrade, ...]:
    """List the packages that both sides have, in different versions."""
    found = []
    for package, version in sorted(run.versions.items()):
        before = base.versions.get(package, version)
        if before != version:
            found.append(Upgrade(package, before, version))
    return tuple(found)


def differences(base: Environment, run: Environment) -> list[Difference]:
    """List all that differs between two environments, whether or not it matters to the gate."""
    rows = []
    for field in dataclasses.fields(Environment):
        if field.name != "versions":
            rows.append((field.name, getattr(base, field.name), getattr(run, field.name)))
    for package in sorted({*base.versions, *run.versions}):
        rows.append((package, base.versions.get(package), run.versions.get(package)))
    return [Difference(what, str(before), str(after)) for what, before, after in rows if before != after]
