"""Names the functions of a profile so that two checkouts or environments agree on them."""

from __future__ import annotations

import enum
import functools
import inspect
import linecache
import os
import re
import sys
import sysconfig
import tokenize
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from pytest_compiletime.gate import FirstCall
from pytest_compiletime.model.spans import Span
from pytest_compiletime.report.profile.breakdown import Breakdown, FunctionChange

Key = tuple[str, int, str]  # a function's file, line and name, as pstats has them
STANDARD_LIBRARY = "standard library"
_NATIVE_FILE = "~"
_STANDARD_FOLDER = os.path.normpath(sysconfig.get_path("stdlib")) + os.sep
_INSTALLED = re.compile(r".*[/\\](?:site|dist)-packages[/\\]")
_ENDING = re.compile(r"\.py$|(\.[\w-]+)?\.(so|pyd)$")
_NATIVE_MODULE = re.compile(r"<built-in method (\w+)\.|<method '\w+' of '(\w+)\.")
# A trap is named if it takes this share of the time, and a library if it takes this share.
_NOTABLE_TRAP = 0.05
_NOTABLE_LIBRARY = 0.5
_LOOP_OVER_MODULES = re.compile(r"\bfor\b.*\bin\b.*\bsys\.modules\b")
_TINY_SECONDS = 1e-12  # so that a caller whose time was too short to measure still gets a share
# For each function of the standard library, the nearest callers outside it, each with its share of the time.
_Owners = dict[Key, dict[Key, float]]


class ProfileRow(NamedTuple):
    """The cost of one function or package. Seconds are under the profiler, which slows Python calls most."""

    seconds: float = 0.0
    calls: int = 0
    caller: str | None = None  # for a function of the standard library, the nearest one outside it


class TrapKind(enum.Enum):
    """A known way for a compiler to waste time."""

    STACK_INSPECTION = enum.auto()
    MODULE_SCAN = enum.auto()
    SOURCE_FORMATTING = enum.auto()
    REPEATED_VALIDATION = enum.auto()
    ONE_LIBRARY = enum.auto()


class Trap(NamedTuple):
    """A trap that a profile shows."""

    kind: TrapKind
    share: float  # of the profile's time
    name: str  # of the function or package that gives it away
    calls: int
    caller: str | None = None


class Profile(NamedTuple):
    """Where the time of one kernel's compilations went."""

    seconds: float
    packages: Mapping[str, ProfileRow]
    functions: Mapping[str, ProfileRow]
    traps: Sequence[Trap]


class Explained(NamedTuple):
    """One kernel or build on one side: in the working tree, or in a base."""

    name: str  # of the side
    profile: Profile
    by_line: Breakdown | None  # None for a build
    failed_tests: Sequence[str] = ()
    compile_failed: bool = False

    @property
    def has_lines(self) -> bool:
        """Whether its adapter, or that of a callee, has placed any of its cost."""
        return self.by_line is not None and self.by_line.placed_seconds > 0


class Explanation(NamedTuple):
    """All that `compiletime explain` has found."""

    span: Span
    head: Explained
    base: Explained | None
    changes: Sequence[FunctionChange] | None  # if both sides have lines
    first_call: FirstCall | None = None  # by the stored run


class _Module(NamedTuple):
    package: str
    name: str


def package_of(key: Key) -> str:
    """Return the top-level package of a function, or STANDARD_LIBRARY."""
    file, _, function = key
    if file != _NATIVE_FILE:
        return _module_of(file).package
    match = _NATIVE_MODULE.match(function)
    if match is None:
        return STANDARD_LIBRARY
    module = match[1] or match[2]
    return STANDARD_LIBRARY if module in sys.stdlib_module_names else module


def name_of(key: Key) -> str:
    """Return a function's name, with its module."""
    file, _, function = key
    if file == _NATIVE_FILE:
        return re.sub(" at 0x[0-9a-f]+", "", function)
    return f"{_module_of(file).name}.{function}"


@functools.cache
def _module_of(file: str) -> _Module:
    installed = _INSTALLED.match(file)
    if installed is not None:
        module = re.sub(r"[/\\]", ".", _ENDING.sub("", file[installed.end() :]))
        # numba-cuda's files lie in numba_cuda/numba/cuda, and are imported as numba.cuda.
        return _Module(module.partition(".")[0], module.removesuffix(".__init__").removeprefix("numba_cuda."))

    base_name = _ENDING.sub("", os.path.basename(file))
    if file.startswith((_STANDARD_FOLDER, "<")):
        return _Module(STANDARD_LIBRARY, base_name.removeprefix("<frozen ").removesuffix(">"))

    # The project's own files go by their top package and their base name, which every checkout shares.
    folder, package = os.path.dirname(file), base_name
    while os.path.exists(os.path.join(folder, "__init__.py")) and folder != os.path.dirname(folder):
        folder, package = os.path.split(folder)
    return _Module(package, base_name if package == base_name else f"{package}.{base_name}")


# Sums up a profile: where the time goes, on whose behalf, and which known traps it shows.

# Each trap, the fewest calls that make it one, and the functions that give it away.
_TRAP_FUNCTIONS = (
    (TrapKind.STACK_INSPECTION, 1, r"inspect\.(stack|getouterframes|getframeinfo)|traceback\.(extract|format)_stack"),
    (TrapKind.MODULE_SCAN, 1, r"inspect\.getmodule"),
    (
        TrapKind.SOURCE_FORMATTING,
        20,
        r"inspect\.(getsource(lines)?|findsource|getblock)|linecache\.(getline|checkcache)|ast\.get_source_segment",
    ),
    (TrapKind.REPEATED_VALIDATION, 5, r".*\.(\w*(validat|verif)\w*|check_jaxpr|pre_\w+_checks)"),
)


class FunctionStats(NamedTuple):
    """What the profiler measured of one function."""

    calls: int
    self_seconds: float
    total_seconds: float
    seconds_by_caller: Mapping[Key, float]


Stats = Mapping[Key, FunctionStats]


def read_stats(raw: Mapping[Key, Any]) -> Stats:
    """Return the tuples of a `pstats.Stats.stats` as named fields."""
    stats = {}
    for key, (_, calls, self_seconds, total_seconds, callers) in raw.items():
        by_caller = {caller: seconds for caller, (*_, seconds) in callers.items()}
        stats[key] = FunctionStats(calls, self_seconds, total_seconds, by_caller)
    return stats


def summarise(stats: Stats, compilers: Iterable[str]) -> Profile:
    """Return the time by package and by function, and the traps. Our own hooks are left out.

    The standard library's time is charged to the packages that called it.
    """
    owners: _Owners = {}
    package_seconds: dict[str, float] = defaultdict(float)
    package_calls: dict[str, float] = defaultdict(float)
    functions: dict[str, ProfileRow] = {}
    for key, function in stats.items():
        counted_share = 0.0
        for owner, share in _owners_of(key, stats, owners).items():
            package = package_of(owner)
            if package != "pytest_compiletime":
                package_seconds[package] += function.self_seconds * share
                package_calls[package] += function.calls * share
                counted_share += share
        if counted_share:
            so_far = functions.get(name_of(key), ProfileRow())  # several functions of a module can share a name
            functions[name_of(key)] = ProfileRow(
                seconds=so_far.seconds + function.self_seconds * counted_share,
                calls=so_far.calls + round(function.calls * counted_share),
                caller=_main_owner(key, stats, owners),
            )

    packages = {name: ProfileRow(seconds, round(package_calls[name])) for name, seconds in package_seconds.items()}
    seconds = sum(package_seconds.values())
    traps = [*_known_functions(stats, owners, seconds), *_module_scans(stats, seconds)]
    traps += _dominant_library(packages, compilers, seconds)
    return Profile(seconds, packages, functions, traps)


def _owners_of(key: Key, stats: Stats, known: _Owners) -> Mapping[Key, float]:
    """Return the functions outside the standard library on whose behalf a function ran, each with its share."""
    if package_of(key) != STANDARD_LIBRARY:
        return {key: 1.0}
    if key not in known:
        known[key] = {}  # so that a cycle adds nothing
        seconds_by_owner: dict[Key, float] = defaultdict(float)
        callers = stats[key].seconds_by_caller if key in stats else {}
        for caller, seconds in callers.items():
            for owner, share in _owners_of(caller, stats, known).items():
                seconds_by_owner[owner] += share * max(seconds, _TINY_SECONDS)
        total = sum(seconds_by_owner.values())
        known[key] = {owner: seconds / total for owner, seconds in seconds_by_owner.items()} or {key: 1.0}
    return known[key]


def _main_owner(key: Key, stats: Stats, known: _Owners) -> str | None:
    owners = _owners_of(key, stats, known)
    main = max(owners, key=owners.__getitem__, default=key)
    return None if main == key else name_of(main)


def _known_functions(stats: Stats, owners: _Owners, seconds: float) -> Iterator[Trap]:
    for kind, min_calls, pattern in _TRAP_FUNCTIONS:
        found = [key for key, each in stats.items() if each.calls >= min_calls and re.fullmatch(pattern, name_of(key))]
        if not found:
            continue
        slowest = max(found, key=lambda key: stats[key].total_seconds)
        function = stats[slowest]
        if function.total_seconds > _NOTABLE_TRAP * seconds:
            share = min(1.0, function.total_seconds / seconds)
            yield Trap(kind, share, name_of(slowest), function.calls, _main_owner(slowest, stats, owners))


def _module_scans(stats: Stats, seconds: float) -> Iterator[Trap]:
    """Yield the functions that loop over sys.modules themselves, which no callee would give away."""
    for key, function in stats.items():
        is_notable = function.self_seconds > _NOTABLE_TRAP * seconds and package_of(key) != STANDARD_LIBRARY
        if is_notable and _LOOP_OVER_MODULES.search(_source_of(key)):
            yield Trap(TrapKind.MODULE_SCAN, min(1.0, function.total_seconds / seconds), name_of(key), function.calls)


def _dominant_library(packages: Mapping[str, ProfileRow], compilers: Iterable[str], seconds: float) -> Iterator[Trap]:
    expected = {STANDARD_LIBRARY}
    for compiler in compilers:
        package = compiler.replace("-", "_")
        expected |= {package, f"{package}lib"}  # a compiler's own native half, such as jaxlib, is no surprise either
    for name, row in packages.items():
        if name not in expected and row.seconds > _NOTABLE_LIBRARY * seconds:
            yield Trap(TrapKind.ONE_LIBRARY, row.seconds / seconds, name, row.calls)


def _source_of(key: Key) -> str:
    file, line, _ = key
    if not line:
        return ""
    try:
        return "".join(inspect.getblock(linecache.getlines(file)[line - 1 :]))
    except (SyntaxError, tokenize.TokenError):
        return linecache.getline(file, line)
