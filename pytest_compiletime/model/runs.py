"""A run: one invocation of pytest or of a program, with its tests, its spans and what it was measured on."""

from collections.abc import Mapping, Sequence
from enum import StrEnum
from typing import Any, NamedTuple

from pytest_compiletime.model.spans import Span

PRECOMPILED = "precompiled"  # the cache mode of a run that loads from a folder of precompiled kernels


class Limits(NamedTuple):
    """What a test's `compile_timing` marker asks for."""

    threshold: float | None = None
    max_seconds: float | None = None
    max_compilations: int | None = None
    ignore: Sequence[str] = ()  # patterns of kernel and build names


class Outcome(StrEnum):
    """How a test ended."""

    PASSED = "passed"
    FAILED = "failed"
    SKIPPED = "skipped"
    CRASHED = "crashed"
    COMPILED_ONLY = "compiled-only"  # it launched kernels in a dry run, so nothing checked its results

    @property
    def ran(self) -> bool:
        """Whether the test can be taken to have compiled all that it needs."""
        return self in (Outcome.PASSED, Outcome.COMPILED_ONLY)


class TestResult(NamedTuple):
    """One test's outcome and totals."""

    test: str
    outcome: Outcome
    worker: str
    seconds: float
    build_seconds: float = 0.0
    compilations: int = 0
    cache_hits: int = 0
    gc_seconds: float | None = None
    peak_memory: int | None = None
    limits: Limits | None = None
    draws: bool = False  # it draws its inputs at random, as a Hypothesis test does
    stopped_early: str = ""  # what kept a test that counts as run from running all of its lines, such as an xfail

    @property
    def cut_short_by_dry_run(self) -> str:
        """What ended a compiled-only test before its last line. It is empty for any other test."""
        return self.stopped_early if self.outcome is Outcome.COMPILED_ONLY else ""


class Clocks(StrEnum):
    """What the system's clocks can tell apart."""

    WALL = "wall"  # nothing: the CPU clock is too coarse, so wall time stands in for CPU time
    CPU = "cpu"  # running from not running
    SCHEDULER = "scheduler"  # also a sleep from a wait for a CPU


class Environment(NamedTuple):
    """The machine, the packages and the settings that a run was measured with."""

    python: str
    system: str
    cpu: str
    cores: int
    counter: bool  # the allocation counter was built
    forked: bool = False  # each test ran in a forked process
    cache: str = "cold"  # the value of --compile-timing-cache, or PRECOMPILED
    arch: str | None = None  # the value of --compile-timing-arch
    simulator: bool = False  # numba's CUDA simulator was on
    versions: Mapping[str, str] = {}  # of the compilers' packages
    clocks: Clocks = Clocks.SCHEDULER
    # By compiler, the variables that are set and that change its work. None if the run did not record them.
    settings: Mapping[str, Mapping[str, str]] | None = None
    disabled: Mapping[str, str] = {}  # by compiler, the variable that switches its JIT off
    dry_run: bool = False
    program: str = ""  # what `compiletime run` ran: a script's path, `-m MODULE` or `-c DIGEST`; empty for a suite
    arguments: str = ""  # a digest of that program's arguments, if it had any


class Selection(NamedTuple):
    """Which tests pytest was asked to run."""

    paths: Sequence[str] = ()  # the files and folders that it was given
    pyargs: bool = False  # `paths` are names of modules
    filters: str = ""  # the options that left tests out of those, such as "-k stencil"
    varies: bool = False  # the same options need not pick the same tests again, as with --lf
    deselected: int = 0  # how many tests were left out

    @property
    def arguments(self) -> list[str]:
        """The paths, as pytest's command line has them."""
        if self.pyargs:
            return ["--pyargs", *self.paths]
        return list(self.paths)

    @property
    def filtered(self) -> bool:
        """Whether anything but the paths narrowed the run."""
        return bool(self.filters) or self.varies


class RunStatus(StrEnum):
    """Whether a run has all of its records."""

    COMPLETE = "complete"
    INTERRUPTED = "interrupted"  # it was stopped, as by Ctrl-C or -x
    PARTIAL = "partial"  # a process died, or a shard is missing


class Code(NamedTuple):
    """What is known of the code that a run was made with. A baseline file keeps only `test_files`."""

    digest: str = ""  # with the commit, it tells this code from other code; see `runner/sources.py`
    # Whether a kernel's or a build's file spells its name, where that is not as `usually_in_file` expects.
    in_file: Mapping[str, bool] = {}
    test_files: Mapping[str, str] = {}  # a digest of each one's text
    withheld: Sequence[str] = ()  # the tests that exist and did not run, though the selection did not leave them out
    removed: Sequence[str] = ()  # the names of the baseline's functions and builds whose code is gone
    # By the id of a kernel that a new test compiled, an older test that needs it too. Empty if none does.
    needed_by: Mapping[str, str] = {}
    command: Sequence[str] = ()  # for a program, what followed `python`, without what is private
    folder: str = ""  # and where it was started, as seen from the project's folder


def usually_in_file(name: str) -> bool:
    """Say whether a file can be expected to spell this name. A Python function's does, and others may be generated."""
    return "." in name


class RunInfo(NamedTuple):
    """Everything about a run but its tests and spans."""

    uuid: str
    started: str
    environment: Environment
    seconds: float = 0.0
    commit: str | None = None
    branch: str | None = None
    dirty: bool | None = None  # a tracked file was edited, or a test or a conftest is untracked; None outside git
    selection: Selection = Selection()
    shards: Sequence[str] = ()  # the UUIDs of the runs that this one joins
    all_shards: bool = False  # the user has said that no shard is missing
    workers: int = 0
    status: RunStatus = RunStatus.COMPLETE
    tests_failed: int = 0
    problems: Sequence[str] = ()  # where recording itself fell short
    # The files and folders whose tests pytest never saw, since the suite skipped or ignored them or they had an error.
    not_collected: Mapping[str, Outcome] = {}
    # For a run that `compiletime backfill` made, a digest of how it was made. `started` is then its commit's date.
    backfill: str = ""
    code: Code = Code()
    number: int | None = None  # in the database that it was read from

    @property
    def complete(self) -> bool:
        """Whether it ran to its end and lost no process."""
        return self.status is RunStatus.COMPLETE

    @property
    def succeeded(self) -> bool:
        """Whether it is complete and no test failed."""
        return self.complete and not self.tests_failed


class Run(NamedTuple):
    """All that was recorded of one invocation of pytest or of a program."""

    info: RunInfo
    tests: Sequence[TestResult] = ()
    compilations: Sequence[Span] = ()
    builds: Sequence[Span] = ()
    modules: Sequence[str] = ()  # the top-level packages, and the project's own modules, that it had loaded by the end
    # The tests that pytest collected and then left out. None where that does not say all that was left out of its
    # paths, as with --lf or --ignore.
    deselected: Sequence[str] | None = None
    tunings: Sequence[Span] = ()  # one for each session of an autotuner; they hold no compile time
    unrecorded: Sequence[Span] = ()  # one for each call of a tool such as nvcc that no compilation or build holds

    @property
    def spans(self) -> list[Span]:
        """The compilations, then the builds."""
        return [*self.compilations, *self.builds]

    @property
    def all_spans(self) -> list[Span]:
        """Its spans, with those that hold no compile time."""
        return [*self.spans, *self.tunings, *self.unrecorded]

    def with_code(self, **known: Any) -> "Run":
        """Return the run with these fields of its `Code` changed."""
        return self._replace(info=self.info._replace(code=self.info.code._replace(**known)))
