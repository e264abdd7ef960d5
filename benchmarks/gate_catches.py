"""How often the gate catches a real regression under load, and names the right kernel and cause.

python benchmarks/gate_catches.py [native] [counts] [time] [isl] [ab] [--slow-isl FOLDER]

native  20% more work in NVRTC from a source of the same size. Counting must catch it, with no re-measuring.
counts  More work or more compilations in numba, likewise.
time    Time alone: 2.5x in a kernel that is a tenth of the suite, and +70% in all kernels.
isl     Time alone: a build of isl without optimisation. Building it takes minutes, unless --slow-isl names one.
ab      `compiletime ab` on +20% in time alone in one kernel, and on unchanged code.

Each try has a baseline of its own, since the baseline's noise is half of the problem.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import harness
import isl_build
import planted

ARCH = "--compile-timing-arch=sm_90"
LEAST_CAUGHT_BY_TIME = 0.9
TEN_KERNELS = dict.fromkeys("abcdefghij", 8)
# Large enough for 20% of it to be well above the gate's minimum.
AB_KERNEL = {"a": 30}
AB_PERCENT = 20
# `ab` may take twice as long as this many runs of the kernel's test.
AB_RUNS = 6


def new_project(scratch, files):
    return harness.new_project(Path(tempfile.mkdtemp(dir=scratch), "project"), files)


def save(scratch, files, *args):
    """Save a baseline of a project. Return the run's report, with the baseline's path under "path"."""
    folder = new_project(scratch, files)
    path = folder / "baseline.json"
    return harness.gated(folder, f"--compile-timing-save={path}", *args) | {"path": path}


def gate(scratch, files, baseline, *args, **env):
    return harness.gated(new_project(scratch, files), f"--compile-timing-baseline={baseline['path']}", *args, **env)


def total(report, field, kernel):
    """Sum a field over the compilations of one kernel, or over all that tests compiled for "all kernels"."""
    in_tests = [each for each in report["compilations"] if each["test"]]
    return sum(each.get(field) or 0 for each in in_tests if kernel in (each["kernel"], "all kernels"))


def ratio(baseline, report, field, kernel):
    """Return how many times larger a field is than in the baseline, or NaN if the baseline has none of it."""
    before = total(baseline, field, kernel)
    if not before:
        return float("nan")
    return total(report, field, kernel) / before


def blamed(report):
    return [(each["name"], each["cause"]) for each in harness.regressions(report)]


def is_blamed_rightly(edit, report):
    """Say whether only the edit is blamed. The total of all kernels may be given by phase instead."""
    found = harness.regressions(report)
    if edit.kernel == "all kernels" and {each["scope"] for each in found} == {"phase"}:
        return {each["cause"] for each in found} == {edit.cause}
    return blamed(report) == [(edit.kernel, edit.cause)]


def try_edits(scratch, edits, *args):
    """Try each edit once. Return, for each label, whether counting caught it, and the reports before and after."""
    baselines = {}
    results = {}
    for label, edit in edits.items():
        project = str(edit.before)
        if project not in baselines:
            baselines[project] = save(scratch, edit.before, *args)
        report = gate(scratch, edit.after, baselines[project], *args)
        by_time = any(each["basis"] == "time" for each in harness.regressions(report))
        caught = is_blamed_rightly(edit, report) and not by_time and not harness.remeasuring(report)
        if not caught:
            print(f"{label}:\n{report['output']}", flush=True)
        results[label] = caught, baselines[project], report
    return results


def count_catches(scratch, pool, tries, edits, fields, *args):
    """Print how often each edit is caught, and by how much it changes these fields of the kernel's compilations."""
    rounds = list(pool.map(lambda _: try_edits(scratch, edits, *args), range(tries)))
    met = []
    for label, edit in edits.items():
        caught = sum(results[label][0] for results in rounds)
        text = f"{label}: {caught} of {tries}"
        if edit.cause == "more-work":
            _, baseline, report = rounds[0][label]
            for field in fields:
                text += f", {field} {ratio(baseline, report, field, edit.kernel) - 1:+.1%}"
        met.append(harness.verdict_line(caught == tries, text))
    return all(met)


def native_part(scratch, pool, options):
    fields = ("native_allocations", "input_size")
    return count_catches(scratch, pool, options.exact, planted.NATIVE_EDITS, fields, ARCH)


def counts_part(scratch, pool, options):
    return count_catches(scratch, pool, options.exact, planted.NUMBA_EDITS, ("allocations",))


def judge_slowdown(label, kernel, baseline, report):
    """Print one try of a slowdown. Return whether the gate blamed it rightly, and the measured ratio of CPU time."""
    found = harness.regressions(report)
    caught = bool(found) and all(each["cause"] == "slower" for each in found)
    if kernel != "all kernels":
        caught = caught and [each["name"] for each in found if each["scope"] == "kernel"] == [kernel]
    slower = ratio(baseline, report, "cpu_seconds", kernel)
    work = ratio(baseline, report, "allocations", kernel)
    remeasured = harness.remeasuring(report) or "not re-measured"
    print(f"{label}: {report['verdict']}, CPU time {slower:.2f}x, work {work:.3f}x, {remeasured}", flush=True)
    if not caught:
        print(report["output"], flush=True)
    return caught, slower


def sum_up_slowdown(label, results):
    caught = sum(caught for caught, _ in results)
    median = statistics.median(slower for _, slower in results)
    text = f"{label}: {caught} of {len(results)}, at a median of {median:.2f}x the CPU time"
    return harness.verdict_line(caught >= LEAST_CAUGHT_BY_TIME * len(results), text)


def time_part(scratch, pool, options):
    library = planted.build_spin(scratch)
    one, every = "2.5x in a tenth of the suite", "+70% in all kernels"

    def attempt(number):
        baseline = save(scratch, planted.slowed_project(library, TEN_KERNELS, {}))
        name = list(TEN_KERNELS)[number % len(TEN_KERNELS)]
        one_slowed = gate(scratch, planted.slowed_project(library, TEN_KERNELS, {name: 150}), baseline)
        percents = dict.fromkeys(TEN_KERNELS, 70)
        all_slowed = gate(scratch, planted.slowed_project(library, TEN_KERNELS, percents), baseline)
        return {
            one: judge_slowdown(one, f"lib.{name}", baseline, one_slowed),
            every: judge_slowdown(every, "all kernels", baseline, all_slowed),
        }

    rounds = list(pool.map(attempt, range(options.timed)))
    met = [sum_up_slowdown(label, [results[label] for results in rounds]) for label in (one, every)]
    return all(met)


def isl_part(scratch, pool, options):
    slow = options.slow_isl or isl_build.build(scratch / "slow")
    files = isl_build.project()
    label = "the slow isl"

    def attempt(_):
        baseline = save(scratch, files)
        report = gate(scratch, files, baseline, PYTHONPATH=str(slow.resolve()))
        return judge_slowdown(label, "wedge", baseline, report)

    return sum_up_slowdown(label, list(pool.map(attempt, range(options.timed))))


def commit_all(folder):
    git = ["git", "-C", folder, "-c", "user.name=benchmark", "-c", "user.email=benchmark@example.com"]
    for args in (["init", "-q"], ["add", "."], ["commit", "-qm", "base"]):
        subprocess.run([*git, *args], check=True)


def try_ab(scratch, library):
    """Time plain runs of one test, then `ab` on it with no change and with a slowdown. Return whether both are met."""
    folder = new_project(scratch, planted.slowed_project(library, AB_KERNEL, {}))
    commit_all(folder)
    test = "test_lib.py::test_a"
    began = time.monotonic()
    for _ in range(AB_RUNS):
        harness.gated(folder, test)
    plain = time.monotonic() - began

    met = []
    for label, percent, expected in (("unchanged", 0, []), (f"+{AB_PERCENT}%", AB_PERCENT, [("lib.a", "slower")])):
        (folder / "lib.py").write_text(planted.slowed_project(library, AB_KERNEL, {"a": percent})["lib.py"])
        began = time.monotonic()
        # It may go on beyond the target, so that a near miss can be told from no answer.
        limit = f"--max-time={3 * plain:.0f}s"
        report = harness.judged(folder, "ab", "--base=HEAD", limit, "--", "-p", "compiletime", test)
        seconds = time.monotonic() - began
        right = report["verdict"] != "inconclusive" and blamed(report) == expected
        if not right:
            print(report["output"], flush=True)
        text = f"ab, {label}: {report['verdict']} in {seconds:.0f} s; {AB_RUNS} runs of the test take {plain:.0f} s"
        # The limit is for settling a slowdown. Unchanged code only has to pass.
        in_time = seconds <= 2 * plain or not percent
        met.append(harness.verdict_line(right and in_time, text))
    return all(met)


def ab_part(scratch, pool, options):
    # One at a time, since their durations are compared.
    library = planted.build_spin(scratch)
    met = [try_ab(scratch, library) for _ in range(options.ab)]
    return all(met)


PARTS = {"native": native_part, "counts": counts_part, "time": time_part, "isl": isl_part, "ab": ab_part}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", default=list(PARTS), metavar="PART", help="default: all")
    parser.add_argument("--exact", type=int, default=4, help="tries of each change in work or counts (default: 4)")
    parser.add_argument("--timed", type=int, default=10, help="tries of each change in time alone (default: 10)")
    parser.add_argument("--ab", type=int, default=1, help="tries of ab (default: 1)")
    parser.add_argument("--slow-isl", type=Path, help="a folder that holds a build from isl_build.py")
    harness.add_options(parser)
    parser.set_defaults(jobs=2)
    options = parser.parse_args()
    if not set(options.parts) <= set(PARTS):
        parser.error(f"the parts are {', '.join(PARTS)}")
    met = []
    with harness.loaded_scratch(options) as scratch, ThreadPoolExecutor(options.jobs) as pool:
        for name in options.parts:
            began = time.monotonic()
            try:
                met.append(PARTS[name](scratch, pool, options))
            except harness.BrokenRun as error:
                met.append(harness.verdict_line(False, f"{name}: {error}"))
            print(f"{name} took {time.monotonic() - began:.0f} s", flush=True)
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
