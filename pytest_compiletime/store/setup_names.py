"""Names a setup, for a baseline file and for messages. Setups are matched by what they record, and never by name."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator, Sequence

from pytest_compiletime.model.runs import Clocks, Environment, Run
from pytest_compiletime.model.snapshots import Member, Snapshot
from pytest_compiletime.model.spans import Interference, Span, is_gpu_target

_TOOLS = {
    Interference.TRACER: "coverage",
    Interference.PROFILER: "profiler",
    Interference.TRACEMALLOC: "tracemalloc",
    Interference.COUNTER_DISPLACED: "counter displaced",
    Interference.DEBUG_LOGGING: "debug logging",
    Interference.UNKNOWN: "unknown tool",
}


def name_of(side: Run | Snapshot, taken: Collection[str] = ()) -> str:
    """Return a name such as `Python 3.12, Linux x86_64, sm_90, coverage` that is none of those that are taken."""
    measured: Sequence[Span | Member]
    if isinstance(side, Run):
        measured = side.spans
    else:
        measured = [member for entry in side.entries.values() for member in entry.members]
    plain = ", ".join(_words(side.info.environment, measured))
    name, number = plain, 1
    while name in taken:
        number += 1
        name = f"{plain} ({number})"
    return name


def _words(environment: Environment, measured: Sequence[Span | Member]) -> Iterator[str]:
    yield f"Python {'.'.join(environment.python.split('.')[:2])}"
    yield environment.system
    if environment.arch:
        yield environment.arch
    else:
        targets = Counter(each.target for each in measured if is_gpu_target(each.target))
        yield from (target for target, _ in targets.most_common(1))
    for interference, _ in Counter(each.interference for each in measured).most_common(1):
        yield from (_TOOLS[tool] for tool in interference)
    switches = {
        "dry run": environment.dry_run,
        "forked": environment.forked,
        "simulator": environment.simulator,
        "cache kept": environment.cache != "cold",
        "no counter": not environment.counter,
        "coarse clock": environment.clocks is Clocks.WALL,
    }
    yield from (word for word, is_on in switches.items() if is_on)
    settings = {f"{name}={value}" for each in (environment.settings or {}).values() for name, value in each.items()}
    yield from sorted(settings)
