"""What the recorder measures: a span for each compilation or build, with its cost by phase and by pass."""

import enum
import json
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from pytest_compiletime.model.events import Event
from pytest_compiletime.model.phases import INCIDENTAL_PHASES, UNCOMPARED_PHASES, main_input_size

CACHE_HITS = ("memory", "disk")  # the other cache states are "miss" and "off"

# A signature with one of these endings is the last step of a function that also has a compilation of its own.
UFUNC_LOOP_SUFFIX = " loop"
LINK_SUFFIX = " link"
BACKWARD_SUFFIX = " backward"
# The signature of a span that is neither a compilation nor a build, and only marks one session of an autotuner.
TUNING_SIGNATURE = "autotuning"
# The signature of a span that only says for how long a tool such as nvcc ran outside any compilation or build.
UNRECORDED_SIGNATURE = "unrecorded"


def is_final_step(signature: str) -> bool:
    """Say whether a signature is that of a ufunc's loop, of a separate link step or of a backward pass."""
    return signature.endswith((UFUNC_LOOP_SUFFIX, LINK_SUFFIX, BACKWARD_SUFFIX))


def is_gpu_target(target: str) -> bool:
    """Say whether a compilation's target is an architecture of NVIDIA's or AMD's GPUs, and not a CPU."""
    return target.startswith(("sm_", "gfx"))


class Interference(enum.Flag):
    """The tools that were active during a compilation and add to its allocations and its time."""

    NONE = 0
    TRACER = enum.auto()  # coverage or a debugger
    PROFILER = enum.auto()
    TRACEMALLOC = enum.auto()
    COUNTER_DISPLACED = enum.auto()  # stopping tracemalloc removed our allocation counter
    DEBUG_LOGGING = enum.auto()
    UNKNOWN = enum.auto()  # a stored run names a tool that this release does not know


class Cost(NamedTuple):
    """The cost of one phase of one span, without nested spans."""

    calls: int
    seconds: float  # wall time
    cpu_seconds: float
    # The part of cpu_seconds that is gated. It leaves out our own time, and what only a function's first user pays.
    busy_seconds: float
    # Time spent neither running nor waiting for a CPU: in a sleep, on a disk or for a subprocess.
    blocked_seconds: float
    allocations: int | None  # None where they could not be counted
    input_size: int | None  # None for a Python phase, and 0 for a native one whose input could not be measured
    native_allocations: int | None = None  # by the compiler's own native code; None where they are not counted
    # With `native_allocations`, this is its work in place of `input_size`. It is mostly Python allocations, of a
    # compiler whose caches and threads make them vary a little. None for any other compiler.
    rough_work: int | None = None

    @property
    def steady_seconds(self) -> float:
        """Its time without waiting for a CPU."""
        return self.busy_seconds + self.blocked_seconds


class Pass(NamedTuple):
    """The cost of one of the compiler's own passes, which is part of a phase."""

    phase: str
    name: str
    calls: int
    seconds: float
    cpu_seconds: float
    allocations: int | None
    input_size: int | None


class Span(NamedTuple):
    """One finished compilation, or one build. A build has no compiler, and its name stands in `kernel`."""

    id: int
    parent_id: int | None  # the compilation that this one ran inside
    compiler: str | None
    kernel_id: str
    kernel: str
    signature: str
    file: str | None
    line: int | None
    internal: bool  # it is one of the compiler's own helpers
    source: str  # a digest of the function's code; empty where that is not known
    variant: str  # a digest of what else tells two builds of that code apart, such as the target; often empty
    cache: str
    failed: bool
    calls: Sequence[str]  # the names of the user's kernels that it calls
    inherited: str  # the options that it took over from whichever caller came first
    interference: Interference
    origin: str | None  # the module whose import caused it
    start: float
    seconds: float  # wall time, with nested spans
    pace: float  # the CPU seconds that the reference loop took meanwhile
    readings: int  # how often that loop was timed; 0 if much of the span's time was spent on other threads
    costs: Mapping[str, Cost]
    # Two JSON lists, which `passes` unpacks. As text they take a tenth of the memory, and spans share the names.
    pass_names: str
    pass_figures: str
    thread: str
    counted: bool = True  # False in a test's later attempts and a benchmark's later rounds
    process: int = 0
    worker: str = "main"
    test: str | None = None
    collector: str | None = None  # the test file that was being collected
    stepwise: bool = False  # its compiler caches each step separately, so another test may have paid for some
    after_clear: bool = False  # its process had emptied the compiler's caches earlier
    target: str = ""  # what it generates code for, such as sm_90 or a CPU model; empty where that is not known
    outline: str = ""  # as `model/outlines.py` spells it; empty where that is not known
    events: Sequence[Event] = ()
    notes: str = ""  # as `model/notes.py` spells them
    # The ids of the kernels that it asked for, whether or not they were compiled already, with spaces between them.
    needs: str | None = None  # None in a run from before these were recorded

    @property
    def build_id(self) -> str:
        """The key by which a build is matched: its test and its name."""
        return f"{self.test or self.collector or ''} > {self.kernel}"

    @property
    def loaded(self) -> bool:
        """Whether it came out of a cache."""
        return self.cache in CACHE_HITS

    @property
    def cached_phases(self) -> tuple[str, ...]:
        """The phases that a second process is known to load from a disk cache."""
        if not self.notes:
            return ()
        from pytest_compiletime.model import notes  # most runs take none

        found = [each for each in notes.from_text(self.notes) if isinstance(each, notes.Cached)]
        return tuple(sorted({phase for each in found for phase in each.phases}))

    @property
    def phases(self) -> dict[str, float]:
        """Wall seconds by phase. They add up to `self_seconds`."""
        return {phase: cost.seconds for phase, cost in self.costs.items()}

    @property
    def phases_left_out(self) -> Sequence[str]:
        """The phases that neither the gate nor the reports count as its time. A load counts the cache's."""
        if self.compiler is None or self.loaded:
            return INCIDENTAL_PHASES
        return UNCOMPARED_PHASES

    @property
    def steady_seconds(self) -> float:
        """Its time without waiting for a CPU, and without nested spans or `phases_left_out`."""
        left_out = self.phases_left_out
        seconds = 0.0
        for phase, cost in self.costs.items():
            if phase not in left_out:
                seconds += cost.busy_seconds + cost.blocked_seconds
        return seconds

    @property
    def own_costs(self) -> list[Cost]:
        """The costs of all phases but the incidental ones, `startup` and `gc`."""
        return [cost for phase, cost in self.costs.items() if phase not in INCIDENTAL_PHASES]

    @property
    def self_seconds(self) -> float:
        """Wall time, without nested spans."""
        return sum(cost.seconds for cost in self.costs.values())

    @property
    def cpu_seconds(self) -> float:
        """CPU time, without nested spans."""
        return sum(cost.cpu_seconds for cost in self.costs.values())

    @property
    def allocations(self) -> int | None:
        """Python allocations in its own phases, or None if they were not counted."""
        total = 0
        for cost in self.own_costs:
            if cost.allocations is None:
                return None
            total += cost.allocations
        return total

    @property
    def native_allocations(self) -> int | None:
        """Native allocations in its own phases, or None if they were counted in none of them."""
        counts = [cost.native_allocations for cost in self.own_costs if cost.native_allocations is not None]
        if not counts:
            return None
        return sum(counts)

    @property
    def input_size(self) -> int | None:
        """The size of what its native code was given, or None if that was not measured."""
        sizes = {phase: cost.input_size for phase, cost in self.costs.items() if cost.input_size is not None}
        return main_input_size(sizes)

    @property
    def passes(self) -> list[Pass]:
        """The cost of each pass."""
        passes = []
        for names, figures in zip(json.loads(self.pass_names), json.loads(self.pass_figures), strict=True):
            phase, name = names
            calls, wall_microseconds, cpu_microseconds, allocations, size = figures
            passes.append(Pass(phase, name, calls, wall_microseconds / 1e6, cpu_microseconds / 1e6, allocations, size))
        return passes
