"""Makes up test suites, and returns the runs that recording them would have given."""

import json
import uuid
from dataclasses import dataclass, field, replace

from pytest_compiletime.model.runs import Environment, Limits, Outcome, RunInfo, RunStatus, Selection, TestResult
from pytest_compiletime.model.spans import CACHE_HITS, Cost, Interference, Span
from pytest_compiletime.record.assemble import assemble_run
from pytest_compiletime.record.identity import digest, kernel_id

SHARES = {"frontend": 0.1, "typing": 0.2, "lowering": 0.3, "optimize": 0.25, "codegen": 0.15}
NATIVE_PHASES = ("optimize", "codegen")
ALLOCATIONS_A_SECOND = 2_000_000
INSTRUCTIONS_A_SECOND = 50_000
PACE = 0.0002
SIGNATURES = ("(float64)", "(float32)", "(int64, int64)", "(array(float64, 1d, C), int64)", "(float64) loop")
FILES = ("tests/test_a.py", "tests/test_b.py", "tests/deep/test_c.py")
ENVIRONMENT = Environment("3.11.7", "Linux x86_64", "Some CPU", 2, counter=True, versions={"numba": "0.68.1"})


@dataclass
class Kernel:
    """A function with one signature, or a build if it has no compiler."""

    name: str
    seconds: float
    tests: list[str] = field(default_factory=list)  # those that use it
    collector: str | None = None  # the test file whose import compiles it
    callees: list["Kernel"] = field(default_factory=list)
    compiler: str | None = "numba"
    signature: str = "(float64)"
    source: str = ""
    variant: str = ""
    file: str = "lib.py"
    line: int = 3
    work: float = 1.0  # scales the allocations and the time of its Python phases
    size: float = 1.0  # scales the input and the time of its native phases
    slowdown: float = 1.0  # scales its time alone
    sleep: float = 0.0
    phases: tuple[str, ...] = tuple(SHARES)
    cache: str = "off"
    times: int = 1  # how often a process compiles it
    failed: bool = False
    inherited: str = ""
    after_clear: bool = False
    interference: Interference = Interference.NONE


@dataclass
class Suite:
    """Some tests and their kernels, and how they are run."""

    tests: list[str]
    kernels: list[Kernel] = field(default_factory=list)
    outcomes: dict[str, Outcome] = field(default_factory=dict)  # of the tests that do not pass
    limits: dict[str, Limits] = field(default_factory=dict)
    imports: dict[str, float] = field(default_factory=dict)  # the seconds of each import that a compiler makes late
    environment: Environment = ENVIRONMENT
    selection: Selection = field(default_factory=Selection)
    status: RunStatus = RunStatus.COMPLETE
    problems: tuple[str, ...] = ()
    workers: int = 0
    machine_slowdown: float = 1.0
    noise: float = 0.0
    readings: int = 30

    def all_kernels(self):
        """Return its kernels and builds, with their callees at any depth."""
        found = list(self.kernels)
        for kernel in found:
            found.extend(kernel.callees)
        return found


def make_kernel(chance, name, **fields):
    """Return a kernel of a random size."""
    seconds = chance.choice([0.01, 0.04, 0.1, 0.2, 0.5, 2.0]) * chance.uniform(0.7, 1.4)
    fields.setdefault("source", digest(name))
    return Kernel(name, seconds, line=chance.randrange(1, 200), **fields)


def make_helper(chance):
    """Return one of the few helpers of the compiler, which kernels share."""
    number = chance.randrange(5)
    name = f"numba.np.helper_{number}"
    return Kernel(name, 0.03 * (number + 1), source=digest(name), signature=chance.choice(SIGNATURES[:2]))


def some_tests(chance, suite):
    """Return one to three of a suite's tests."""
    return chance.choices(suite.tests, k=chance.randint(1, 3))


def make_suite(chance):
    """Return a suite with a random mix of all kinds of kernel."""
    tests = sorted(f"{chance.choice(FILES)}::test_{number}" for number in range(chance.randint(2, 8)))
    suite = Suite(tests, selection=Selection(paths=(chance.choice([".", "tests"]),)))
    suite.noise = chance.choice([0.0, 0.02, 0.1])
    if chance.random() < 0.6:
        suite.imports = {"numba.np": 0.2, "scipy.linalg": 0.1}

    for number in range(chance.choice([0, 2, 4, 4, 6, 6, 9, 14])):
        kernel = make_kernel(chance, f"lib.kernel_{number}", tests=some_tests(chance, suite))
        kernel.signature = chance.choice(SIGNATURES[:4])
        kernel.cache = chance.choice(["off", "off", "off", "off", "miss", "miss", "disk"])
        if chance.random() < 0.3:
            kernel.callees.append(make_kernel(chance, f"lib.callee_{number}"))
        for caller in [kernel, *kernel.callees]:
            if chance.random() < 0.3:
                caller.callees.append(make_helper(chance))
        if chance.random() < 0.1:
            kernel.tests = []
            kernel.collector = chance.choice(tests).partition("::")[0]
        suite.kernels.append(kernel)

    if chance.random() < 0.35:
        for number in range(chance.randint(2, 5)):
            closure = make_kernel(chance, "lib.factory.<locals>.closure", tests=some_tests(chance, suite))
            closure.source = digest("closure", chance.choice([0, number]))
            closure.variant = chance.choice(["", "", "0a1b2c3d"])
            suite.kernels.append(closure)
    if chance.random() < 0.3:
        for name in ("model.step", "model.loss", "jax.numpy.add", "jax.numpy.sum"):
            suite.kernels.append(make_kernel(chance, name, tests=some_tests(chance, suite), compiler="jax"))
    if not suite.kernels or chance.random() < 0.4:
        for number in range(chance.randint(1, 4)):
            build = make_kernel(chance, f"scene_{number}", compiler=None, signature="", source="")
            build.tests = some_tests(chance, suite)
            suite.kernels.append(build)
    return suite


def record(chance, suite, commit="a1b2c3d4" * 5):
    """Return the run that a suite gives. In each process, a kernel is compiled by the first test that uses it."""
    spans = []
    results = []
    processes = max(1, suite.workers)
    for number in range(processes):
        process = _Process(chance, suite, number, spans)
        process.collect()
        for test in suite.tests[number::processes]:
            results.append(process.run_test(test))
    results.sort(key=lambda result: suite.tests.index(result.test))

    info = RunInfo(
        uuid=str(uuid.UUID(int=chance.getrandbits(128), version=4)),
        started="2026-01-02T03:04:05+00:00",
        environment=suite.environment,
        seconds=10.0,
        commit=commit,
        branch="main",
        dirty=False,
        selection=suite.selection,
        workers=suite.workers,
        status=suite.status,
        tests_failed=sum(result.outcome is Outcome.FAILED for result in results),
        problems=suite.problems,
    )
    modules = {"lib", "numba"} | {name.partition(".")[0] for name in suite.imports}
    return assemble_run(info, results, spans, sorted(modules))


def record_shards(chance, suite):
    """Return the runs of two CI jobs that each take half of a suite's tests."""
    middle = len(suite.tests) // 2
    shards = []
    for tests in (suite.tests[:middle], suite.tests[middle:]):
        selection = suite.selection._replace(varies=True, deselected=len(suite.tests) - len(tests))
        shards.append(record(chance, replace(suite, tests=tests, selection=selection)))
    return shards


class _Process:
    """One pytest process, which appends what it compiles to `spans`."""

    def __init__(self, chance, suite, number, spans):
        self.chance = chance
        self.suite = suite
        self.number = number
        self.spans = spans
        self.worker = f"gw{number}" if suite.workers else "main"
        self.compiled = set()
        self.only_traced = set()
        self.started = False

    def collect(self):
        for kernel in self.suite.kernels:
            if kernel.collector is not None:
                self._use(kernel, test=None, collector=kernel.collector)

    def run_test(self, test):
        outcome = self.suite.outcomes.get(test, Outcome.PASSED)
        if self.suite.environment.forked:
            self.compiled.clear()
        first = len(self.spans)
        for kernel in self.suite.kernels:
            if test in kernel.tests and outcome is not Outcome.SKIPPED:
                self._use(kernel, test)
        own = self.spans[first:]
        seconds = sum(span.self_seconds for span in own)
        limits = self.suite.limits.get(test)
        return TestResult(test, outcome, self.worker, seconds + 0.1, seconds, len(own), limits=limits)

    def _use(self, kernel, test, collector=None, parent_id=None):
        key = kernel.name, kernel.signature, kernel.source, kernel.variant, kernel.seconds
        if key in self.compiled and kernel.compiler is not None:
            return
        self.compiled.add(key)

        # JAX caches each step, so one test can trace a function and leave the rest to another.
        phases = kernel.phases
        if key in self.only_traced:
            phases = phases[1:]
        elif kernel.compiler == "jax" and len(kernel.tests) > 1:
            phases = phases[:1]
            self.only_traced.add(key)
            self.compiled.remove(key)

        for _ in range(kernel.times):
            span = self._span(kernel, phases)._replace(test=test, collector=collector, parent_id=parent_id)
            if collector is not None:
                span = span._replace(origin="lib")
            self.spans.append(span)
            if not span.loaded:
                for callee in kernel.callees:
                    self._use(callee, test, collector, span.id)

    def _span(self, kernel, phases):
        costs = self._costs(kernel, phases)
        passes = {(phase, f"{phase} pass"): cost for phase, cost in costs.items()}
        if self.suite.imports and kernel.compiler is not None and not self.started:
            self.started = True
            costs["startup"] = self._cost(sum(self.suite.imports.values()))
            for module, seconds in self.suite.imports.items():
                passes["startup", f"import {module}"] = self._cost(seconds)
        figures = []
        for cost in passes.values():
            times = round(cost.seconds * 1e6), round(cost.cpu_seconds * 1e6)
            figures.append([cost.calls, *times, cost.allocations, cost.input_size])
        return Span(
            id=len(self.spans) + 1,
            parent_id=None,
            compiler=kernel.compiler,
            kernel_id=kernel_id(kernel.compiler, kernel.name, kernel.signature),
            kernel=kernel.name,
            signature=kernel.signature,
            file=kernel.file,
            line=kernel.line,
            internal=kernel.name.startswith(("numba.", "jax.")),
            source=kernel.source,
            variant=kernel.variant,
            cache=kernel.cache,
            failed=kernel.failed,
            calls=sorted({callee.name for callee in kernel.callees if callee.name.startswith("lib.")}),
            inherited=kernel.inherited,
            interference=kernel.interference,
            origin=None,
            start=1.8e9 + len(self.spans),
            seconds=sum(cost.seconds for cost in costs.values()),
            pace=PACE * self.suite.machine_slowdown,
            readings=self.suite.readings,
            costs=costs,
            pass_names=json.dumps(list(passes), separators=(",", ":")),
            pass_figures=json.dumps(figures, separators=(",", ":")),
            thread="MainThread",
            counted=self.chance.random() > 0.003,
            process=self.number,
            worker=self.worker,
            stepwise=kernel.compiler == "jax",
            after_clear=kernel.after_clear,
        )

    def _costs(self, kernel, phases):
        if kernel.compiler is None:
            return {"other": self._cost(kernel.seconds * kernel.work, kernel.slowdown, kernel.sleep)}
        if kernel.cache in CACHE_HITS:
            return {"cache": self._cost(0.02 * kernel.seconds)}
        slowdown = kernel.slowdown
        if kernel.interference:
            slowdown *= 1.8
        costs = {}
        for phase in phases:
            native = phase in NATIVE_PHASES
            factor = kernel.size if native else kernel.work
            sleep = kernel.sleep if phase == "typing" else 0.0
            costs[phase] = self._cost(kernel.seconds * SHARES[phase] * factor, slowdown, sleep, native)
        if kernel.cache == "miss":
            costs["cache"] = self._cost(self.chance.uniform(0.001, 0.05))
        if self.chance.random() < 0.15:
            costs["gc"] = self._cost(self.chance.uniform(0.01, 0.3))
        return costs

    def _cost(self, seconds, slowdown=1.0, sleep=0.0, native=False):
        """Return the cost of work that takes `seconds` on a quiet machine of the usual speed."""
        noise = self.suite.noise
        busy = seconds * slowdown * self.suite.machine_slowdown * self.chance.lognormvariate(0, noise)
        waiting = busy * self.chance.uniform(0, 5 * noise)
        allocations = round(seconds * ALLOCATIONS_A_SECOND)
        input_size = None
        if native:
            allocations = 100
            input_size = round(seconds * INSTRUCTIONS_A_SECOND)
        if not self.suite.environment.counter:
            allocations = None
        return Cost(1, busy + sleep + waiting, busy, busy, sleep, allocations, input_size)
