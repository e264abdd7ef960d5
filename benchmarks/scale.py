"""Time, memory and disk for large suites and long histories.

Generated compilations are copies of real numba ones, each a kernel of its own, which is the slowest case. They reach a
real pytest controller as xdist's workers would send them. Every time is CPU time of whole processes.
"""

import argparse
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from pathlib import Path
from typing import NamedTuple

from harness import HERE, verdict_line

from pytest_compiletime.commands import prune
from pytest_compiletime.gate import pipeline
from pytest_compiletime.gate.snapshot import take_snapshot
from pytest_compiletime.model.references import Reference
from pytest_compiletime.model.runs import Outcome, Run, TestResult
from pytest_compiletime.model.spans import Cost
from pytest_compiletime.model.verdicts import Policy
from pytest_compiletime.record import wire
from pytest_compiletime.record.identity import digest, kernel_id
from pytest_compiletime.report import terminal
from pytest_compiletime.report.facts import sentence
from pytest_compiletime.store import database, runs

REAL = """
import numba, numpy as np

@numba.njit
def squared_distance(a, b):
    return ((a - b) ** 2).sum()

@numba.njit
def nearest_neighbours(points, query, count):
    distances = np.empty(len(points))
    for i in range(len(points)):
        distances[i] = squared_distance(points[i], query)
    return np.argsort(distances)[:count]

@numba.njit
def moving_average(values, window, out):
    for i in range(window, len(values)):
        out[i] = values[i - window : i].mean()

def test_real():
    nearest_neighbours(np.ones((4, 3)), np.ones(3), 2)
    moving_average(np.ones(9), 3, np.ones(9))
"""
TRIVIAL = """
import numba, statistics, time
times = []
for _ in range(25):
    began = time.process_time()
    numba.njit("int64(int64)")(lambda x: x + 1)
    times.append(time.process_time() - began)
print(statistics.median(times[4:]))
"""
MANY = """
import numba, numpy as np, pytest

BODIES = ["values[0] * {0}", "values.sum() + {0}", "max(values[-1], {0})", "(values[1:] * {0}).mean()"]
compiled = []

@pytest.mark.parametrize("case", range(1000))
def test_against_the_reference(compile_timer, case):
    if len(compiled) < 1000:
        body, scope = BODIES[case % 2 * 2 if case % 10 else case // 10 % 4].format(case), {"__name__": __name__}
        exec(compile(f"def weighted_window_{case}(values, weights, window): return {body}", __file__, "exec"), scope)
        numba.njit(scope[f"weighted_window_{case}"])(np.ones(3), np.ones((3, 3)), 2)
        compiled.extend(compile_timer.compilations)
"""
EMPTY_BUILDS = """
import pytest

@pytest.mark.parametrize("case", range(100))
def test_scene(compile_timer, case):
    with compile_timer.build("scene"):
        pass
"""
NO_RERUN = "--compile-timing-confirm=0"  # a generated test cannot be run again
MAIN = Reference.parse("main")


class Usage(NamedTuple):
    seconds: float
    megabytes: float


def pytest(folder, *args, says="", **env):
    folder.mkdir(exist_ok=True)
    (folder / "pytest.ini").write_text("[pytest]\n")
    path = os.pathsep.join(filter(None, [str(HERE), os.getenv("PYTHONPATH")]))
    env = os.environ | {"PYTHONPATH": path, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"} | env
    command = [sys.executable, "-m", "pytest", "-p", "compiletime", *args]
    with subprocess.Popen(command, cwd=folder, env=env, stdout=subprocess.PIPE, text=True) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status or "ERROR" in output or says not in " ".join(output.split()):
        sys.exit(f"pytest {' '.join(args)} went wrong:\n{output[-3000:]}")
    return Usage(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024))


def last_run(folder):
    with database.reading(folder / database.DEFAULT) as db:
        return runs.load(db, runs.find(db, None))


def record_real(folder):
    folder.mkdir()
    (folder / "test_real.py").write_text(REAL)
    pytest(folder, "--compile-timing")
    real = last_run(folder)
    # A process's first compilation also holds hundreds of imports, which a large suite pays for once.
    first = max(real.compilations, key=lambda span: len(span.pass_names))
    return real._replace(compilations=[span for span in real.compilations if span is not first])


def name_of_test(number):
    return f"tests/solvers/test_module_{number // 100}.py::test_against_the_reference[float64-{number}]"


def copy_of(real, number, test, random):
    template = real.compilations[number % len(real.compilations)]
    name, noise = f"package.solvers.{template.kernel}_{number}", random.uniform(0.97, 1.03)
    return template._replace(
        id=number + 1,
        parent_id=None,
        kernel=name,
        kernel_id=kernel_id("numba", name, template.signature),
        source=digest(name),
        start=template.start + number,
        costs={
            phase: Cost(cost.calls, *(round(each * noise, 9) for each in cost[1:5]), *cost[5:])
            for phase, cost in template.costs.items()
        },
        pass_figures=template.pass_figures.replace(",", f",{number + 1}", 1),  # or all copies would share one string
        test=test,
    )


def write_parcels(path, real, tests, compilations, seed):
    """Streamed, since a child's peak memory starts from this process's."""
    facts = wire.ProcessFacts(real.info.environment, real.modules, problems=[], deselected=0, bad_marker=None)
    noise = random.Random(seed)
    with open(path, "w", encoding="utf-8") as file:
        print(wire.parcel_to_text(wire.Parcel([], [], facts)), file=file)
        for at in range(tests):
            test, worker = name_of_test(at), f"gw{at % 8}"
            numbers = range(at * compilations // tests, (at + 1) * compilations // tests)
            spans = [copy_of(real, number, test, noise) for number in numbers]
            spans[:-1] = [span._replace(parent_id=spans[-1].id) for span in spans[:-1]]
            spans = [span._replace(worker=worker, process=span.process + at % 8) for span in spans]
            result = TestResult(test, Outcome.PASSED, worker, 1.0, 0.9, len(spans), 0, 0.01, 1 << 28)
            print(test, wire.parcel_to_text(wire.Parcel(spans, [(at, result)])), sep="\t", file=file)


def replayed(folder, real, tests, compilations, verb, reference):
    folder.mkdir(exist_ok=True)
    parcels = folder / f"{verb}.parcels"
    if not parcels.exists():
        write_parcels(parcels, real, tests, compilations, verb)
    says = "PASSED" if verb == "baseline" else f"the baseline {reference}"
    usage = pytest(
        folder, "-p", "replay", f"--compile-timing-{verb}={reference}", NO_RERUN, says=says, PARCELS=str(parcels)
    )
    if verb == "baseline":
        shown = subprocess.check_output(
            [sys.executable, "-m", "pytest_compiletime", "show", "-v"], cwd=folder, text=True
        )
        if f"{compilations:,} of {compilations:,}" not in shown:
            sys.exit(f"not every kernel was compared:\n{shown[:3000]}")
    return usage


def growth(folder, real, options):
    def trivial():
        return float(subprocess.check_output([sys.executable, "-c", TRIVIAL]))

    sizes = [(1, 1), (options.tests // 10, options.tests * 10 // 12), (options.tests, options.tests * 100 // 12)]
    for reference in options.baselines:
        usages = []
        for size in sizes:
            place = folder / f"{size[0]}-{reference}"
            saving = replayed(place, real, *size, "save", reference)
            before = trivial() if size is sizes[-1] else None
            usages.append(replayed(place, real, *size, "baseline", reference))
        kernel = (before + trivial()) / 2
        fixed, small, large = usages
        print(f"gated against {reference}: {sizes[1]} and {sizes[2]} tests and compilations")
        for unit, at in (("s", 0), ("MB", 1)):
            ratio, net = large[at] / small[at], (large[at] - fixed[at]) / (small[at] - fixed[at])
            text = f"{small[at]:.1f} -> {large[at]:.1f} {unit}: {ratio:.1f}x (at most 12x)"
            yield verdict_line(ratio <= 12, f"{text}; {net:.1f}x without the {fixed[at]:.1f} {unit} of a one-test run")
        each = (large.seconds - fixed.seconds) / sizes[2][1]
        text = f"{each * 1e6:.0f} us a compilation, {each / kernel:.2%} of a trivial kernel's {kernel * 1e3:.1f} ms"
        yield verdict_line(each < 0.01 * kernel, f"{text} (under 1%)")
        text = f"the controller peaks at {large.megabytes:.0f} MB gating, {saving.megabytes:.0f} MB saving (under 1 GB)"
        yield verdict_line(max(large.megabytes, saving.megabytes) < 1000, text)


def builds(folder, real, options):
    for number in range(options.tests // 100):
        (folder / f"test_{number}.py").write_text(EMPTY_BUILDS)
    passed = f"{options.tests // 100 * 100} passed"
    pytest(folder, "--compile-timing-save=main", says=passed)
    ratios = []
    for _ in range(options.rounds):
        off = pytest(folder, says=passed).seconds
        ratios.append(pytest(folder, "--compile-timing-baseline=main", says=passed).seconds / off)
    ratio = statistics.median(ratios)
    text = f"{options.tests:,} empty builds, gated against off ({off:.1f} s): {ratio:.2f}x (at most 1.5x)"
    yield verdict_line(ratio <= 1.5, f"{text}; rounds: {', '.join(f'{each:.2f}' for each in ratios)}")


def history(folder, real, options):
    one, many, size = folder / "one", folder / "many", (24, 200)
    for place in (one, many):
        replayed(place, real, *size, "save", "main")
    run = last_run(many)
    comparison = pipeline.compare(take_snapshot(run), run, Policy(), MAIN)
    with database.writing(many / database.DEFAULT) as db:
        for _ in range(999):
            info = run.info._replace(uuid=str(uuid.uuid4()))
            number = runs.add(db, run._replace(info=info))
            runs.set_comparison(db, number, comparison, sentence)
    # One kernel is slow, since only a suspect makes the gate look into earlier runs.
    slow = real.compilations[0]
    slow = slow._replace(costs={phase: cost._replace(blocked_seconds=0.1) for phase, cost in slow.costs.items()})
    suspect = real._replace(compilations=[slow, *real.compilations[1:]])
    ratios = []
    for _ in range(options.rounds):
        first, second = (replayed(place, suspect, *size, "baseline", "main").seconds for place in (one, many))
        ratios.append(second / first)
        prune.prune(one / database.DEFAULT, keep=0)  # leaves only the baseline's run
    ratio = statistics.median(ratios)
    yield verdict_line(ratio <= 1.5, f"a gate with 1,000 runs stored, against one: {ratio:.2f}x (at most 1.5x)")


def disk(folder, real, options):
    """Really compiled, since copies of a few spans would share their lists of passes."""
    (folder / "test_many.py").write_text(MANY)
    pytest(folder, "--compile-timing-save=base.json")
    number = len(last_run(folder).compilations)
    for what, path, limit in (("database", database.DEFAULT, 2), ("baseline file", "base.json", 1)):
        size = (folder / path).stat().st_size / 1e6
        yield verdict_line(size < limit, f"{number:,} compilations in a {what}: {size:.2f} MB (under {limit} MB)")


def shapes(folder, real, options):
    """Runs of one odd shape, at two sizes. Four times the size takes 4x if the gate is linear, and 16x if quadratic."""

    def scaled(span, factor):
        costs = {p: c._replace(allocations=round((c.allocations or 0) * factor)) for p, c in span.costs.items()}
        return span._replace(costs=costs)

    def slowed(span):
        return span._replace(costs={p: c._replace(blocked_seconds=0.1) for p, c in span.costs.items()})

    def renamed(span, **fields):
        return span._replace(kernel_id=f"new {span.kernel_id}", **fields)

    def one_kernel(span):
        return span._replace(kernel_id="one", kernel="one")

    def build(span):
        return span._replace(compiler=None, kernel="scene", source="", signature="")

    def tiny(span):
        return span._replace(costs={"typing": Cost(1, 1e-3, 1e-3, 1e-3, 0.0, 100, None)})

    def one_test(span):
        return span._replace(test="t.py::one")

    def in_chain(span):
        return span._replace(kernel=f"k{span.id}", calls=[f"k{span.id - 1}"] if span.id % 20 else [])

    def same(span):
        return span

    # How a span looks in the baseline, and what becomes of that in the run.
    cases = {
        "members of one kernel, each its own source": (one_kernel, same),
        "members of one kernel, all edited": (one_kernel, lambda s: s._replace(source=f"new {s.source}")),
        "closures of one source": (lambda s: scaled(one_kernel(s), 1 + s.id / 50)._replace(source="one"), same),
        "findings by work": (same, lambda s: scaled(s, 3)),
        "findings by time": (same, slowed),
        "findings in callers": (in_chain, lambda s: scaled(s, 3) if s.id % 2 else s),
        "new signatures": (same, lambda s: [s, renamed(s, id=-s.id, signature="(int8)")]),
        "new kernels in one test": (one_test, lambda s: [s, renamed(tiny(s), id=-s.id, kernel=f"new {s.kernel}")]),
        "renamed kernels in one test": (one_test, lambda s: renamed(s, kernel=f"n{s.kernel}", source=f"n{s.source}")),
        "builds in one test": (lambda s: one_test(build(s))._replace(kernel=s.kernel), lambda s: scaled(s, 3)),
        "renamed tests": (same, lambda s: s._replace(test=f"new_{s.test}")),
        "renamed tests with builds": (build, lambda s: s._replace(test=f"new_{s.test}")),
    }

    def run_of(spans):
        tests = [TestResult(test, Outcome.PASSED, "main", 1.0) for test in dict.fromkeys(span.test for span in spans)]
        return Run(real.info, tests, [s for s in spans if s.compiler], [s for s in spans if not s.compiler])

    def seconds(size, before, after):
        old = [before(copy_of(real, number, name_of_test(number), random.Random(0))) for number in range(size)]
        new = [each for made in map(after, old) for each in (made if isinstance(made, list) else [made])]
        base, run = run_of(old), run_of(new)
        began = time.process_time()
        list(terminal.verdict(pipeline.compare(take_snapshot(base), run, Policy(), MAIN)))
        return time.process_time() - began

    size = options.tests // 12
    for name, case in cases.items():
        small, large = seconds(size, *case), seconds(4 * size, *case)
        text = f"{name}: {small:.2f} -> {large:.2f} s, {large / small:.1f}x for 4x (under 8x)"
        yield verdict_line(large < 8 * small, text)


PARTS = {part.__name__: part for part in (growth, builds, history, disk, shapes)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)} (default: all)")
    parser.add_argument("--tests", type=int, default=12_000, help="in the large suite")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--baselines", nargs="+", default=["main", "base.json"], help="what `growth` gates against")
    parser.add_argument("--keep", type=Path, help="work in this new folder, and keep it")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"there is no part {unknown.pop()}")
    met = []
    with tempfile.TemporaryDirectory() as scratch:
        folder = (options.keep or Path(scratch)).resolve()
        folder.mkdir(exist_ok=True)
        real = record_real(folder / "real")
        for name, part in PARTS.items():
            if name in (options.parts or PARTS):
                (folder / name).mkdir()
                met += part(folder / name, real, options)
    return not all(met)


if __name__ == "__main__":
    sys.exit(main())
