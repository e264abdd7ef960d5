"""Sums up a profile: where the time goes, on whose behalf, and which known traps it shows."""

from __future__ import annotations

import inspect
import linecache
import re
import tokenize
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from pytest_compiletime.model.investigations import Profile, ProfileRow, Trap, TrapKind
from pytest_compiletime.workflows.profile_names import STANDARD_LIBRARY, Key, name_of, package_of

# A trap is named if it takes this share of the time, and a library if it takes this share.
_NOTABLE_TRAP = 0.05
_NOTABLE_LIBRARY = 0.5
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
_LOOP_OVER_MODULES = re.compile(r"\bfor\b.*\bin\b.*\bsys\.modules\b")
_TINY_SECONDS = 1e-12  # so that a caller whose time was too short to measure still gets a share


class FunctionStats(NamedTuple):
    """What the profiler measured of one function."""

    calls: int
    self_seconds: float
    total_seconds: float
    seconds_by_caller: Mapping[Key, float]


Stats = Mapping[Key, FunctionStats]
# For each function of the standard library, the nearest callers outside it, each with its share of the time.
_Owners = dict[Key, dict[Key, float]]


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
