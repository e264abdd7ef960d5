"""The one set of figures that every report shows. The reports choose and spell them, and add up nothing themselves.

The view `kernel_times` has the same figures. docs/reference/reports.md defines them.
"""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import msgspec

from pytest_compiletime.gate import FirstCall, find_duplicates, first_calls, take_snapshot
from pytest_compiletime.model.phases import PHASES
from pytest_compiletime.model.runs import Run
from pytest_compiletime.model.spans import Span, is_final_step

FunctionKey = tuple[str, str]  # a name and a compiler


class LeftOut(NamedTuple):
    """What lies between the compile time and that of the wall clock."""

    startup: float
    gc: float
    cache: float  # looking up and writing what was then built
    duplicates: float
    overhead: float  # our own recording, and what only the first user of a function pays
    waiting: float  # for a CPU; negative where a compiler's threads ran side by side


class KernelTotal(msgspec.Struct):
    """One kernel or build."""

    id: str
    function: FunctionKey  # for one of the compiler's helpers, the function that pulled it in
    spans: list[Span] = msgspec.field(default_factory=list)
    seconds: float = 0.0

    @property
    def phases(self) -> dict[str, float]:
        """Its time by phase."""
        return by_phase(self.spans)


class FunctionTotal(msgspec.Struct):
    """All signatures of one function, with the compiler's helpers that it pulled in."""

    name: str
    compiler: str
    seconds: float = 0.0
    helper_seconds: float = 0.0  # part of `seconds`
    signatures: int = 0
    compilations: int = 0


class TestTotal(msgspec.Struct):
    """One test, or with no name all that lies outside the tests. Its time includes its builds."""

    name: str | None
    seconds: float = 0.0
    wall_seconds: float = 0.0  # these three leave nothing out
    compilations: int = 0
    cache_hits: int = 0
    outcome: str = ""


class CompilerTotal(msgspec.Struct):
    """One compiler."""

    name: str
    seconds: float = 0.0
    compilations: int = 0
    inside: dict[str, CompilerTotal] = msgspec.field(default_factory=dict)  # its parts that ran inside other compilers


class PhaseTotal(msgspec.Struct):
    """One phase, or one pass, of all kernels."""

    seconds: float = 0.0
    calls: int = 0
    allocations: int = 0


class Totals:
    """The figures of one run. Each list is worked out when it is first asked for, and has the slowest first."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self.duplicates = find_duplicates(run)
        self.compilations = [span for span in run.compilations if span.id not in self.duplicates]
        self._builds = [span for span in run.builds if span.id not in self.duplicates]
        self._seconds = {span.id: span.steady_seconds for span in (*self.compilations, *self._builds)}
        self._by_id = {span.id: span for span in run.compilations}
        self.seconds = sum(self._seconds[span.id] for span in self.compilations)
        self.build_seconds = sum(self._seconds[span.id] for span in self._builds)
        self.wall_seconds = sum(span.self_seconds for span in run.compilations)

    @functools.cached_property
    def left_out(self) -> LeftOut:
        """The parts that make `wall_seconds` of `seconds`."""
        parts = dict.fromkeys(("startup", "gc", "cache", "duplicates", "overhead"), 0.0)
        for span in self.run.compilations:
            if span.id in self.duplicates:
                parts["duplicates"] += span.steady_seconds
            left_out = span.phases_left_out
            for phase, cost in span.costs.items():
                if phase in left_out:
                    parts[phase] += cost.seconds
                else:
                    parts["overhead"] += cost.cpu_seconds - cost.busy_seconds
        return LeftOut(**parts, waiting=self.wall_seconds - self.seconds - sum(parts.values()))

    @functools.cached_property
    def kernels(self) -> list[KernelTotal]:
        """Each kernel."""
        return self._by_entry((span.kernel_id, span) for span in self.compilations)

    @functools.cached_property
    def builds(self) -> list[KernelTotal]:
        """Each build."""
        return self._by_entry((span.build_id, span) for span in self._builds)

    @functools.cached_property
    def functions(self) -> list[FunctionTotal]:
        """Each function."""
        functions: dict[FunctionKey, FunctionTotal] = {}
        for kernel in self.kernels:
            if kernel.function not in functions:
                functions[kernel.function] = FunctionTotal(*kernel.function)
            function, first = functions[kernel.function], kernel.spans[0]
            function.seconds += kernel.seconds
            if first.kernel != function.name:
                function.helper_seconds += kernel.seconds
            elif not is_final_step(first.signature):
                function.signatures += 1
                function.compilations += len(kernel.spans)
        return sorted(functions.values(), key=lambda each: -each.seconds)

    @functools.cached_property
    def first_calls(self) -> list[FirstCall]:
        """The first call of each function in a fresh process. They share callees, so they add up to nothing."""
        return first_calls(take_snapshot(self.run))

    @functools.cached_property
    def imports(self) -> dict[str, float]:
        """What the import of each module has compiled."""
        seconds: dict[str, float] = defaultdict(float)
        for span in self.compilations:
            if span.origin is not None:
                seconds[span.origin] += self._seconds[span.id]
        return dict(sorted(seconds.items(), key=lambda item: -item[1]))

    @functools.cached_property
    def tests(self) -> list[TestTotal]:
        """Each test. They add up to `seconds` and `build_seconds` together."""
        tests: dict[str | None, TestTotal] = {}
        for result in self.run.tests:
            tests[result.test] = TestTotal(
                result.test, 0.0, result.build_seconds, result.compilations, result.cache_hits, result.outcome
            )
        for span in self.run.spans:
            if span.test not in tests:
                tests[span.test] = TestTotal(span.test)
            test = tests[span.test]
            test.seconds += self._seconds.get(span.id, 0.0)
            if not test.outcome:  # so no result has counted for it
                test.wall_seconds += span.self_seconds
                test.compilations += span.compiler is not None
                test.cache_hits += span.loaded
        return sorted(tests.values(), key=lambda each: (-each.seconds, -each.wall_seconds))

    @functools.cached_property
    def compilers(self) -> list[CompilerTotal]:
        """Each compiler."""
        compilers: dict[str, CompilerTotal] = {}
        for span in self.compilations:
            whole = _compiler_named(compilers, span.compiler or "")
            totals = [whole]
            outer = self._outer_compiler(span)
            if outer is not None:
                totals.append(_compiler_named(whole.inside, outer))
            for total in totals:
                total.seconds += self._seconds[span.id]
                total.compilations += 1
        return sorted(compilers.values(), key=lambda each: -each.seconds)

    @functools.cached_property
    def phases(self) -> dict[str, PhaseTotal]:
        """Each phase, in the order that compilers run them."""
        phases: dict[str, PhaseTotal] = defaultdict(PhaseTotal)
        for span in self.compilations:
            left_out = span.phases_left_out
            for phase, cost in span.costs.items():
                if phase not in left_out:
                    total = phases[phase]
                    total.seconds += cost.steady_seconds
                    total.calls += cost.calls
                    total.allocations += cost.allocations or 0
        return {phase: phases[phase] for phase in PHASES if phase in phases}

    @functools.cached_property
    def passes(self) -> dict[tuple[str, str], PhaseTotal]:
        """Each pass, by its phase and name. Passes have only wall time, so these add up to `wall_seconds`."""
        passes: dict[tuple[str, str], PhaseTotal] = defaultdict(PhaseTotal)
        for span in self.run.compilations:
            for each in span.passes:
                total = passes[each.phase, each.name]
                total.seconds += each.seconds
                total.calls += each.calls
                total.allocations += each.allocations or 0
        in_order = sorted(passes, key=lambda key: (PHASES.index(key[0]), -passes[key].seconds))
        return {key: passes[key] for key in in_order}

    def _by_entry(self, spans: Iterable[tuple[str, Span]]) -> list[KernelTotal]:
        entries: dict[str, KernelTotal] = {}
        for key, span in spans:
            if key not in entries:
                entries[key] = KernelTotal(key, self._function_of(span))
            entries[key].spans.append(span)
            entries[key].seconds += self._seconds[span.id]
        return sorted(entries.values(), key=lambda each: -each.seconds)

    def _function_of(self, span: Span) -> FunctionKey:
        while span.internal and span.parent_id in self._by_id:
            span = self._by_id[span.parent_id]
        return span.kernel, span.compiler or ""

    def _outer_compiler(self, span: Span) -> str | None:
        """Return the nearest other compiler that a compilation ran inside."""
        outer = self._by_id.get(span.parent_id or 0)
        while outer is not None and outer.compiler == span.compiler:
            outer = self._by_id.get(outer.parent_id or 0)
        return None if outer is None else outer.compiler


def by_phase(spans: Sequence[Span]) -> dict[str, float]:
    """Return the time of some spans, by phase."""
    seconds: dict[str, float] = defaultdict(float)
    for span in spans:
        left_out = span.phases_left_out
        for phase, cost in span.costs.items():
            if phase not in left_out:
                seconds[phase] += cost.steady_seconds
    return dict(seconds)


def _compiler_named(compilers: dict[str, CompilerTotal], name: str) -> CompilerTotal:
    if name not in compilers:
        compilers[name] = CompilerTotal(name)
    return compilers[name]
