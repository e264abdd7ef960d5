"""The random changes that can come between a made-up suite's baseline and its next run.

Each takes a source of random numbers, the suite, and one of its kernels or builds to aim at.
"""

import copy

from generated_suites import FILES, SIGNATURES, make_helper, make_kernel, some_tests

from pytest_compiletime.model.runs import Limits, Outcome, RunStatus, Selection
from pytest_compiletime.model.spans import Interference
from pytest_compiletime.record.identity import digest

CHANGES = []
FACTORS = (0.3, 0.8, 1.05, 1.12, 1.2, 1.35, 1.6, 3.0)  # on both sides of each limit and margin
TOOLS = (
    Interference.TRACER,
    Interference.PROFILER,
    Interference.TRACEMALLOC,
    Interference.COUNTER_DISPLACED,
    Interference.DEBUG_LOGGING,
    Interference.TRACER | Interference.DEBUG_LOGGING,
)
ENVIRONMENTS = (
    {"python": "3.12.1"},
    {"python": "3.11.9"},
    {"cpu": "Another CPU", "cores": 8},
    {"versions": {"numba": "0.69.0", "llvmlite": "0.50.0"}},
    {"versions": {"numba": "0.67.0"}},
    {"counter": False},
    {"forked": True},
    {"cache": "warm"},
    {"arch": "sm_90"},
    {"simulator": True},
)


def changed(chance, suite, number):
    """Return a copy of a suite, with this many random changes."""
    suite = copy.deepcopy(suite)
    for apply in chance.choices(CHANGES, k=number):
        if suite.kernels and suite.tests:
            apply(chance, suite, chance.choice(suite.all_kernels()))
    return suite


def change(weight):
    """Register a change. Its weight says how often it is drawn, relative to the others."""

    def register(function):
        CHANGES.extend([function] * weight)
        return function

    return register


def _edit_source(chance, kernel):
    if kernel.source:
        kernel.source = digest(kernel.source, chance.random())


def _new_name(chance, prefix):
    return f"{prefix}_{chance.randrange(1000)}"


@change(5)
def change_work(chance, suite, kernel):
    factor = chance.choice(FACTORS)
    kernel.work *= factor
    kernel.size *= chance.choice([1, factor])
    if chance.random() < 0.7:
        _edit_source(chance, kernel)


@change(2)
def change_native_input(chance, suite, kernel):
    kernel.size *= chance.choice(FACTORS)


@change(2)
def grow_callee_and_caller(chance, suite, kernel):
    for caller in suite.kernels:
        if caller.callees:
            caller.size *= 1.8
            caller.callees[0].work *= 2
            caller.callees[0].size *= 2
            return


@change(3)
def change_all_work_a_little(chance, suite, kernel):
    work = chance.choice([0.87, 1.0, 1.08, 1.13, 1.16])
    size = chance.choice([1.0, work, 1.2])
    for each in suite.all_kernels():
        each.work *= work
        each.size *= size


@change(3)
def slow_down(chance, suite, kernel):
    kernel.slowdown *= chance.choice(FACTORS)


@change(2)
def slow_all_down(chance, suite, kernel):
    factor = chance.uniform(1.15, 1.45)
    for each in suite.all_kernels():
        each.slowdown *= factor


@change(1)
def add_sleep(chance, suite, kernel):
    kernel.sleep += chance.choice([0.01, 0.05, 0.5])


@change(1)
def add_short_sleep_to_all(chance, suite, kernel):
    for each in suite.all_kernels():
        each.sleep += 0.15 * each.seconds


@change(3)
def add_signature(chance, suite, kernel):
    if kernel.compiler is not None:
        other = copy.deepcopy(kernel)
        other.signature = chance.choice(SIGNATURES)
        other.tests = some_tests(chance, suite)
        suite.kernels.append(other)


@change(1)
def replace_signature(chance, suite, kernel):
    if kernel.compiler is not None:
        kernel.signature = chance.choice(SIGNATURES)


@change(3)
def add_kernel(chance, suite, kernel):
    new = make_kernel(chance, _new_name(chance, "lib.added"), tests=some_tests(chance, suite))
    if chance.random() < 0.4:
        new.callees.append(make_helper(chance))
    if chance.random() < 0.25:
        new.collector = chance.choice([*FILES, "tests/test_new.py"])
    suite.kernels.append(new)


@change(1)
def add_eager_operations(chance, suite, kernel):
    for name in ("jax.numpy.add", "jax.numpy.sum"):
        signature = f"(f32[{chance.randrange(99)}])"
        tests = [chance.choice(suite.tests)]
        suite.kernels.append(make_kernel(chance, name, tests=tests, compiler="jax", signature=signature))


@change(1)
def add_build(chance, suite, kernel):
    name = _new_name(chance, "scene")
    tests = some_tests(chance, suite)
    suite.kernels.append(make_kernel(chance, name, tests=tests, compiler=None, signature="", source=""))


@change(3)
def add_callee(chance, suite, kernel):
    if kernel.compiler is not None:
        callees = [make_helper(chance), make_kernel(chance, _new_name(chance, "lib.callee"))]
        kernel.callees.append(chance.choice(callees))


@change(1)
def remove_callees(chance, suite, kernel):
    chance.choice(suite.kernels).callees.clear()


@change(2)
def remove_kernel(chance, suite, kernel):
    suite.kernels.remove(chance.choice(suite.kernels))


@change(1)
def silence_compiler(chance, suite, kernel):
    suite.kernels = [each for each in suite.kernels if each.compiler != kernel.compiler]


@change(3)
def rename_kernel(chance, suite, kernel):
    kernel.name += "_renamed"
    if chance.random() < 0.5:
        change_work(chance, suite, kernel)


@change(1)
def move_kernel(chance, suite, kernel):
    kernel.name = kernel.name.replace("lib.", "lib.moved.")
    kernel.file = "moved.py"
    kernel.line += 40


@change(1)
def use_in_other_tests(chance, suite, kernel):
    chance.choice(suite.kernels).tests = some_tests(chance, suite)


@change(2)
def add_closure(chance, suite, kernel):
    source = digest("closure", chance.randrange(7))
    tests = some_tests(chance, suite)
    suite.kernels.append(make_kernel(chance, "lib.factory.<locals>.closure", tests=tests, source=source))


@change(3)
def recompile(chance, suite, kernel):
    kernel.times += chance.randint(1, 3)
    kernel.after_clear = chance.random() < 0.4


@change(1)
def change_cache_state(chance, suite, kernel):
    if kernel.compiler is not None:
        kernel.cache = chance.choice(["off", "miss", "disk", "memory"])


@change(2)
def lose_cache_hits(chance, suite, kernel):
    state = chance.choice(["off", "off", "miss"])
    for each in suite.kernels:
        if each.cache == "disk":
            each.cache = state


@change(1)
def swap_built_and_loaded(chance, suite, kernel):
    swapped = {"disk": "miss", "miss": "disk"}
    for each in suite.kernels:
        each.cache = swapped.get(each.cache, each.cache)


@change(2)
def fail_or_mend_compilation(chance, suite, kernel):
    kernel.failed = not kernel.failed
    kernel.work *= chance.choice([0.3, 1.0, 2.0])
    kernel.size *= chance.choice([1.0, 2.0])


@change(1)
def drop_last_phase(chance, suite, kernel):
    if len(kernel.phases) > 2:
        kernel.phases = kernel.phases[:-1]


@change(1)
def inherit_options(chance, suite, kernel):
    kernel.inherited = "fastmath"
    kernel.work *= 1.5


@change(1)
def change_target(chance, suite, kernel):
    if kernel.source:
        kernel.variant = "5e6f7a8b"
        kernel.size *= chance.choice(FACTORS)


@change(2)
def change_imports(chance, suite, kernel):
    suite.imports[chance.choice(["numba.np", "pandas", "scipy.sparse"])] = chance.choice([0.01, 0.3, 0.8])


@change(4)
def reorder_tests(chance, suite, kernel):
    chance.shuffle(suite.tests)


@change(3)
def use_workers(chance, suite, kernel):
    suite.workers = chance.choice([0, 1, 2, 3])


@change(3)
def select_tests(chance, suite, kernel):
    if chance.random() < 0.5:
        file = chance.choice(suite.tests).partition("::")[0]
        suite.tests = [test for test in suite.tests if test.startswith(file)]
        module = file.removesuffix(".py").replace("/", ".")
        suite.selection = chance.choice([Selection((file,)), Selection((module,), pyargs=True)])
        return
    kept = [test for test in suite.tests if chance.random() < 0.6]
    how = chance.choice([{"filters": "-k some"}, {"varies": True}])
    suite.selection = suite.selection._replace(deselected=len(suite.tests) - len(kept), **how)
    suite.tests = kept


@change(3)
def add_test(chance, suite, kernel):
    test = chance.choice([*FILES, "tests/test_new.py"]) + _new_name(chance, "::test_added")
    suite.tests.insert(chance.choice([0, len(suite.tests)]), test)
    chance.choice(suite.kernels).tests.append(test)
    if chance.random() < 0.6:
        name = chance.choice([_new_name(chance, "lib.added"), "lib.factory.<locals>.closure"])
        suite.kernels.append(make_kernel(chance, name, tests=[test]))


@change(1)
def remove_test(chance, suite, kernel):
    suite.tests.remove(chance.choice(suite.tests))


@change(2)
def rename_test(chance, suite, kernel):
    position = chance.randrange(len(suite.tests))
    old = suite.tests[position]
    suite.tests[position] = _new_name(chance, old)
    for each in suite.kernels:
        if old in each.tests:
            each.tests.append(suite.tests[position])


@change(2)
def fail_or_skip_test(chance, suite, kernel):
    suite.outcomes[chance.choice(suite.tests)] = chance.choice([Outcome.FAILED, Outcome.SKIPPED])


@change(4)
def mark_tests(chance, suite, kernel):
    markers = [
        Limits(threshold=chance.choice([0.02, 0.5, 3.0])),
        Limits(max_seconds=chance.choice([0.05, 1.0])),
        Limits(max_compilations=chance.randrange(3)),
        Limits(ignore=chance.choice([["kernel_*"], ["*"], [kernel.name]])),
    ]
    marker = chance.choice(markers)
    for test in [*some_tests(chance, suite), *kernel.tests]:
        suite.limits[test] = marker
    change_work(chance, suite, kernel)


@change(2)
def add_tracer(chance, suite, kernel):
    tools = chance.choice(TOOLS)
    for each in chance.choice([[kernel], suite.all_kernels()]):
        each.interference = tools
        each.work *= 1.3


@change(6)
def change_environment(chance, suite, kernel):
    suite.environment = suite.environment._replace(**chance.choice(ENVIRONMENTS))


@change(2)
def change_machine_speed(chance, suite, kernel):
    suite.machine_slowdown = chance.choice([0.6, 1.3, 2.0])
    suite.readings = chance.choice([0, 3, 30, 30])


@change(1)
def cut_short(chance, suite, kernel):
    suite.status = chance.choice([RunStatus.INTERRUPTED, RunStatus.PARTIAL])
    suite.tests.pop()
    if suite.status is RunStatus.PARTIAL:
        suite.problems = ("the worker gw1 crashed",)
