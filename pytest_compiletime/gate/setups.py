"""Says which figures two runs can compare. The gate, `accept`, `merge` and the trends all ask here."""

from __future__ import annotations

import enum
from collections.abc import Mapping
from typing import Any, NamedTuple

from pytest_compiletime.model.facts import GapCause, Upgrade
from pytest_compiletime.model.runs import Clocks, Environment
from pytest_compiletime.model.snapshots import Member, Snapshot
from pytest_compiletime.model.spans import Interference
from pytest_compiletime.model.verdicts import Difference

# A callee that takes this option over from its caller has the same IR with other flags. Only the optimiser differs.
_OPTIONS_THAT_KEEP_THE_IR = frozenset({"", "fastmath"})
_TOOLS = {
    Interference.TRACER: "coverage",
    Interference.PROFILER: "profiler",
    Interference.TRACEMALLOC: "tracemalloc",
    Interference.COUNTER_DISPLACED: "counter displaced",
    Interference.DEBUG_LOGGING: "debug logging",
    Interference.UNKNOWN: "unknown tool",
}
_CLOCKS = {Clocks.SCHEDULER: "", Clocks.CPU: "no scheduler clock", Clocks.WALL: "coarse clock"}


class Part(enum.Enum):
    """A part of a setup, which is all that a run's figures depend on besides the code."""

    PROGRAM = enum.auto()  # of `compiletime run`; each has figures of its own, though several compile one kernel
    ARGUMENTS = enum.auto()
    PYTHON = enum.auto()  # its minor version
    PROCESS_MODE = enum.auto()
    COUNTER = enum.auto()
    SIMULATOR = enum.auto()
    DRY_RUN = enum.auto()
    ARCH = enum.auto()  # the one that the user asked for; each compilation records its real target for itself
    SETTINGS = enum.auto()
    INTERFERENCE = enum.auto()
    VERSIONS = enum.auto()
    HARDWARE = enum.auto()
    SYSTEM = enum.auto()  # the operating system and the processor's family
    CLOCKS = enum.auto()
    CACHE = enum.auto()


class Purpose(enum.Enum):
    """What the figures of two setups are wanted for. Each value lists the parts that must be the same."""

    # Each Python version has its own bytecode, from which compilers build other IR.
    SOURCES_AND_SIZES = (Part.PYTHON,)
    # A forked test starts with the parent's caches filled, and a tracer allocates too.
    ALLOCATIONS = (Part.PYTHON, Part.PROCESS_MODE, Part.INTERFERENCE)
    # The reference loop follows the speed of one CPU model well, and the difference between two only roughly.
    NARROW_TIME_MARGIN = (Part.HARDWARE,)
    # The runs that are saved and accepted into one setup of a baseline. The parts that cost most to differ in come
    # first. The CPU's model is none of them: hosted runners change it from job to job, so no team could keep the
    # figures for each up to date.
    SHARE_FIGURES = (
        Part.PROGRAM,
        Part.ARGUMENTS,
        Part.SETTINGS,
        Part.CACHE,
        Part.SIMULATOR,
        Part.DRY_RUN,
        Part.PYTHON,
        Part.ARCH,
        Part.INTERFERENCE,
        Part.PROCESS_MODE,
        Part.COUNTER,
        Part.SYSTEM,
        Part.CLOCKS,
    )
    # A joined run has one environment for all its shards.
    JOIN_SHARDS = (Part.PROGRAM, Part.PYTHON, Part.PROCESS_MODE, Part.DRY_RUN, Part.ARCH, Part.SETTINGS, Part.VERSIONS)
    # The same parts, in the order in which a setup of a baseline is named.
    NAME = (
        Part.PROGRAM,
        Part.ARGUMENTS,
        Part.PYTHON,
        Part.SYSTEM,
        Part.ARCH,
        Part.INTERFERENCE,
        Part.DRY_RUN,
        Part.PROCESS_MODE,
        Part.SIMULATOR,
        Part.CACHE,
        Part.COUNTER,
        Part.CLOCKS,
        Part.SETTINGS,
    )
    # A trend goes on across an upgrade, since that is one of the changes that it is meant to show.
    TREND = (
        Part.PROGRAM,
        Part.ARGUMENTS,
        Part.PYTHON,
        Part.PROCESS_MODE,
        Part.COUNTER,
        Part.SIMULATOR,
        Part.DRY_RUN,
        Part.ARCH,
        Part.SETTINGS,
        Part.INTERFERENCE,
    )


class Time(enum.Enum):
    """How two times can be compared."""

    DIRECTLY = enum.auto()
    AGAINST_THE_OTHERS = enum.auto()  # something slows every kernel, so only one that stands out is slower
    NOT_AT_ALL = enum.auto()


class Usable(NamedTuple):
    """Which figures of one kernel or build mean the same in the baseline and in the run."""

    sizes: bool
    allocations: bool
    native_allocations: bool
    time: Time
    obstacle: GapCause | None = None  # why sizes, allocations or time are not usable


def setup_name(purpose: Purpose, environment: Environment, interference: Interference = Interference.NONE) -> str:
    """Return a name that two setups share exactly if their figures can be used together for this purpose."""
    parts = _parts(environment, interference)
    return ", ".join(parts[part] for part in purpose.value if parts[part])


def differing_parts(purpose: Purpose, one: Environment, other: Environment) -> set[Part]:
    """Return the parts that matter for this purpose, and in which two environments differ."""
    if one.settings is None or other.settings is None:  # settings that were not recorded are taken to be the same
        one = one._replace(settings=other.settings)
    before, after = _parts(one), _parts(other)
    return {part for part in purpose.value if before[part] != after[part]}


def can_compare(purpose: Purpose, one: Environment, other: Environment) -> bool:
    """Say whether figures from two environments can be used together for this purpose."""
    return not differing_parts(purpose, one, other)


def _parts(environment: Environment, interference: Interference = Interference.NONE) -> dict[Part, str]:
    """Return each part in words. A part that is as usual has none."""
    return {
        Part.PROGRAM: environment.program,
        Part.ARGUMENTS: environment.arguments and f"arguments {environment.arguments}",
        Part.PYTHON: f"Python {'.'.join(environment.python.split('.')[:2])}",
        Part.PROCESS_MODE: "forked" if environment.forked else "",
        Part.COUNTER: "" if environment.counter else "no counter",
        Part.SIMULATOR: "simulator" if environment.simulator else "",
        Part.DRY_RUN: "dry run" if environment.dry_run else "",
        Part.ARCH: environment.arch or "",
        Part.SETTINGS: _listed(_all_settings(environment)),
        Part.INTERFERENCE: ", ".join(_TOOLS[tool] for tool in interference),
        Part.VERSIONS: _listed(environment.versions),
        Part.HARDWARE: f"{environment.cpu}, {environment.system}",
        Part.SYSTEM: environment.system,
        Part.CLOCKS: _CLOCKS[environment.clocks],
        Part.CACHE: "" if environment.cache == "cold" else "cache kept",
    }


def _listed(values: Mapping[str, str]) -> str:
    return ", ".join(sorted(f"{name}={value}" for name, value in values.items()))


class Comparability:
    """What one run can compare with one baseline."""

    def __init__(self, base: Snapshot, run: Snapshot) -> None:
        before, after = base.info.environment, run.info.environment
        clocks = {before.clocks, after.clocks}
        self.sources = can_compare(Purpose.SOURCES_AND_SIZES, before, after)
        self.process_mode = before.forked == after.forked
        self.counter = before.counter and after.counter
        self.cpu_time = Clocks.WALL not in clocks
        self.blocked_time = clocks == {Clocks.SCHEDULER}
        self.narrow_time_margin = can_compare(Purpose.NARROW_TIME_MARGIN, before, after)
        self.upgrades = upgrades(before, after)
        self.other_settings = _compilers_with_other_settings(before, after)
        self.new_packages = _new_packages(base, run)
        self._plain = self._by_the_run_alone()

    def usable(self, compiler: str | None, before: Member, after: Member) -> Usable:
        """Say which figures of two members of one kernel or build can be compared."""
        if compiler in self.other_settings:
            return _nothing(GapCause.SETTINGS)
        usable = self._plain
        if not has_same_target(before, after):
            if before.variant != after.variant and after.target:  # this compiler builds other IR for each target
                return _nothing(GapCause.TARGET)
            usable = usable._replace(native_allocations=False)
        if before.inherited != after.inherited:
            usable = _with_other_options(usable, before, after)
        if fails_on_both_sides(before, after):
            usable = _without_work(usable, GapCause.DOES_NOT_COMPILE)
        if before.interference is not after.interference:
            usable = _disturbed(usable, GapCause.INTERFERENCE)
            if Interference.PROFILER in before.interference ^ after.interference:
                # It may hook the native allocator too, and it slows each kernel by a factor of its own.
                usable = usable._replace(native_allocations=False, time=Time.NOT_AT_ALL)
        return usable

    def _by_the_run_alone(self) -> Usable:
        usable = Usable(sizes=True, allocations=True, native_allocations=True, time=Time.DIRECTLY)
        if not self.sources:
            usable = _disturbed(usable, GapCause.PYTHON)._replace(sizes=False, native_allocations=False)
        if not self.process_mode:
            usable = _disturbed(usable, GapCause.PROCESS_MODE)
        if not self.counter:
            usable = _lacking(usable, GapCause.COUNTER, allocations=False)
        if not self.cpu_time:
            usable = _lacking(usable, GapCause.CLOCKS, time=Time.NOT_AT_ALL)
        return usable


def has_same_target(before: Member, after: Member) -> bool:
    """Say whether two members' native work is for one target. Rough work differs less between CPUs than by chance."""
    if before.target == after.target:
        return True
    return before.target.startswith("cpu ") and after.target.startswith("cpu ") and after.is_rough


def fails_on_both_sides(before: Member, after: Member) -> bool:
    """Say whether the same known source fails to compile on both sides. Its work then follows the order of the tests.

    A compiler tries all that it knows before it gives up, and an earlier test can teach it more. numba-cuda, for one,
    also tries numba's helpers once numba has compiled for the CPU.
    """
    # With a variant, that one target may be at fault, and not the source.
    return after.failed and bool(after.source) and not after.variant and before.code == after.code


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
    for name in Environment._fields:
        if name not in ("versions", "settings", "disabled"):
            rows.append((name, getattr(base, name), getattr(run, name)))
    if base.settings is not None and run.settings is not None:
        rows += _side_by_side(_all_settings(base), _all_settings(run))
    rows += _side_by_side(dict.fromkeys(base.disabled.values(), "set"), dict.fromkeys(run.disabled.values(), "set"))
    rows += _side_by_side(base.versions, run.versions)
    return [Difference(what, str(before), str(after)) for what, before, after in rows if before != after]


def _side_by_side(base: Mapping[str, str], run: Mapping[str, str]) -> list[tuple[str, str | None, str | None]]:
    return [(name, base.get(name), run.get(name)) for name in sorted({*base, *run})]


def _all_settings(environment: Environment) -> dict[str, str]:
    variables: dict[str, str] = {}
    for of_one_compiler in (environment.settings or {}).values():
        variables.update(of_one_compiler)
    return variables


def _compilers_with_other_settings(base: Environment, run: Environment) -> frozenset[str]:
    if base.settings is None or run.settings is None:
        return frozenset()
    compilers = {*base.settings, *run.settings}
    return frozenset(each for each in compilers if base.settings.get(each, {}) != run.settings.get(each, {}))


def _new_packages(base: Snapshot, run: Snapshot) -> list[str]:
    """Return the compilers' packages that the run has loaded, and that were not installed beside the baseline."""
    known = {*base.info.environment.versions, *base.modules}
    return sorted(set(run.info.environment.versions).intersection(run.modules) - known)


def _with_other_options(usable: Usable, before: Member, after: Member) -> Usable:
    """Take away what is lost when a callee has taken other options over from its first caller."""
    changed = set(before.inherited.split(",")) ^ set(after.inherited.split(","))
    if changed <= _OPTIONS_THAT_KEEP_THE_IR:
        return _lacking(usable, GapCause.INHERITED_OPTIONS, native_allocations=False, time=Time.NOT_AT_ALL)
    if before.source != after.source:  # time alone is too blunt to vouch for an edit
        return _nothing(GapCause.INHERITED_OPTIONS)
    # Mostly another test order is behind this. If that makes it a suspect, a fresh run in the baseline's order decides.
    return _without_work(usable, GapCause.INHERITED_OPTIONS)


def _without_work(usable: Usable, obstacle: GapCause) -> Usable:
    return _lacking(usable, obstacle, sizes=False, allocations=False, native_allocations=False)


def _nothing(obstacle: GapCause) -> Usable:
    return Usable(sizes=False, allocations=False, native_allocations=False, time=Time.NOT_AT_ALL, obstacle=obstacle)


def _lacking(usable: Usable, obstacle: GapCause, **lost: Any) -> Usable:
    """Take some figures away. An obstacle that has cost the allocations already stays the one that is named."""
    if usable.allocations:
        usable = usable._replace(obstacle=obstacle)
    return usable._replace(**lost)


def _disturbed(usable: Usable, obstacle: GapCause) -> Usable:
    """Take away what is lost when all Python code allocates more or less, and runs at another speed."""
    time = Time.AGAINST_THE_OTHERS if usable.time is Time.DIRECTLY else usable.time
    return _lacking(usable, obstacle, allocations=False, time=time)
