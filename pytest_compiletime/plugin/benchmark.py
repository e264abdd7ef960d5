"""The `compile_benchmark` fixture."""

from __future__ import annotations

import statistics
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any

from pytest_compiletime.kernels import Kernel, KernelCompiler
from pytest_compiletime.model.phases import PHASES
from pytest_compiletime.model.spans import Span
from pytest_compiletime.plugin.timer import CompileTimer
from pytest_compiletime.record.recorder import recorder


class CompileBenchmark:
    """Runs cold compiles by the bundled compiler as the rounds of a pytest-benchmark benchmark."""

    def __init__(self, benchmark: Any, compiler: KernelCompiler, timer: CompileTimer, rounds: int) -> None:
        self._benchmark = benchmark
        self._compiler = compiler
        self._timer = timer
        self._rounds = rounds

    def __call__(self, fn: Callable[..., object], signature: object, *, rounds: int | None = None) -> Kernel:
        """Compile `fn` cold in each round, after one round that takes the compiler's startup."""
        compilations = self._timer.compilations  # which grows
        spans_by_round: list[list[Span]] = []

        def compile_cold() -> Kernel:
            before = len(compilations)
            with recorder.repeating() if spans_by_round else nullcontext():  # the gate counts only the first round
                kernel = self._compiler.compile(fn, signature)
            spans_by_round.append(compilations[before:])
            return kernel

        # `pedantic`, since calibration would make any number of rounds. With benchmarks disabled, it calls just once.
        kernel: Kernel = self._benchmark.pedantic(compile_cold, rounds=rounds or self._rounds, warmup_rounds=1)
        measured = spans_by_round[1:] or spans_by_round
        self._benchmark.extra_info["phases"] = _median_phases(measured)
        self._benchmark.extra_info["allocations"] = _median_allocations(measured)
        return kernel


def _median_phases(rounds: Sequence[Sequence[Span]]) -> dict[str, float]:
    medians = {}
    for phase in PHASES:
        if any(phase in span.costs for spans in rounds for span in spans):
            medians[phase] = statistics.median(sum(span.phases.get(phase, 0.0) for span in spans) for spans in rounds)
    return medians


def _median_allocations(rounds: Sequence[Sequence[Span]]) -> int | None:
    if any(span.allocations is None for span in rounds[0]):
        return None
    return statistics.median_low(sum(span.allocations or 0 for span in spans) for spans in rounds)
