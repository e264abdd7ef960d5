"""How often the gate fails unchanged code, when the machine's load changes between the baseline and the run.

pip install -c constraints.txt -r benchmarks/requirements.txt
python benchmarks/gate_false_failures.py [--groups 40] [--keep FOLDER]
python benchmarks/gate_false_failures.py --totals FOLDER

A group is one new baseline of one slice of a suite, and five runs that are gated against it. Quiet runs have the
machine to themselves. Busy ones run two at a time, beside two processes that compile with numba. If the benchmark is
interrupted, it prints the totals so far.
"""

import argparse
import itertools
import json
import platform
import random
import re
import shutil
import signal
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import harness
import slices

SAMPLE = harness.HERE.parent / "sample_project"
RESULTS = "results.jsonl"
RUNS_A_GROUP = 5
# Groups go through the quiet and busy stages in batches, so that an interrupted benchmark has some of every kind.
GROUPS_A_BATCH = 10
# The load when the baseline is saved, and when the runs are gated.
LOADS = (("quiet", "busy"), ("busy", "quiet"), ("busy", "busy"))
OTHER_CPUS = ("haswell", "skylake", "generic") if platform.machine() == "x86_64" else ("generic",)
MOST_REMEASURED = 0.05
NEW_TEST = """
import numba

def test_added():
    assert numba.njit(lambda x: 2 * x + 1)(3) == 7
"""


@dataclass(frozen=True)
class Group:
    number: int
    tests: slices.Slice
    saved: str
    gated: str

    def baseline(self, scratch):
        return scratch / f"{self.number}.json"


def replace(folder, pattern, old, new):
    counts = 0
    for path in folder.glob(pattern):
        text, count = re.subn(old, new, path.read_text())
        path.write_text(text)
        counts += count
    assert counts, f"the sample project no longer has {old}"


def harmless_edits(folder, rng):
    edits = {
        "comment": lambda: replace(folder, "gpusim/*.py", r"\n@", "\n# A remark.\n@"),
        "renamed test": lambda: replace(folder, "tests/test_*.py", r"def test_(?=[mst])", "def test_that_"),
        "renamed kernel": lambda: replace(folder, "*/*.py", r"\blaplace3d", "laplacian"),
        # The file's name matches every slice's keywords.
        "new test": lambda: (folder / "tests" / f"test_{'_'.join(slices.SAMPLE_MODULES)}.py").write_text(NEW_TEST),
    }
    chosen = [name for name in edits if rng.random() < 0.3]
    for name in chosen:
        edits[name]()
    return chosen


def check_out(folder, tests):
    if tests.suite == "sample":
        shutil.copytree(SAMPLE, folder, ignore=shutil.ignore_patterns(".*", "__pycache__"))
    else:
        harness.new_project(folder)


def vary(folder, group, number):
    """Choose how one run differs from its baseline. Return pytest's arguments, the environment and a description."""
    rng = random.Random(f"{group.number}.{number}")
    seed = str(rng.randrange(2**32))
    env = {"PYTHONHASHSEED": seed, "SHUFFLE_SEED": seed}
    args = group.tests.arguments()
    changes = []
    if group.tests is slices.LARGE:
        return args, env, changes
    if group.tests.suite == "sample":
        changes += harmless_edits(folder, rng)
    if rng.random() < 0.3:
        args = group.tests.arguments(without=rng.choice(group.tests.keywords))
        changes.append("fewer tests")
    if rng.random() < 0.6:
        args.append("-pshuffle")
        changes.append("shuffled")
    if rng.random() < 0.2:
        args += ["-pxdist", "-n2"]
        changes.append("two workers")
    # One run in ten: the last of half of the groups, chosen in pairs so as to get published suites and the sample.
    if number == RUNS_A_GROUP - 1 and group.number % 4 >= 2:
        env["NUMBA_CPU_NAME"] = rng.choice(OTHER_CPUS)
        changes.append(f"CPU {env['NUMBA_CPU_NAME']}")
    return args, env, changes


def save_baseline(scratch, group):
    folder = scratch / f"{group.number}-baseline"
    check_out(folder, group.tests)
    try:
        report = harness.gated(folder, *group.tests.arguments(), f"--compile-timing-save={group.baseline(scratch)}")
    except harness.BrokenRun as error:
        # The group's runs then find no baseline, and are counted as broken.
        print(error, flush=True)
        return
    seconds = sum(each["cpu_seconds"] for each in report["compilations"])
    print(f"{group.number:2}   {group.tests.suite}, {group.saved}: saved {seconds:.1f} s of compiling", flush=True)


def trial(scratch, group, number):
    """Gate one run in a folder of its own, judge it again on counts and work alone, and return the result."""
    folder = scratch / f"{group.number}-{number}"
    check_out(folder, group.tests)
    args, env, changes = vary(folder, group, number)
    result = {
        "run": f"{group.number:2}.{number}",
        "suite": group.tests.suite,
        "load": f"{group.saved}-to-{group.gated}",
        "other_cpu": "NUMBA_CPU_NAME" in env,
        "changes": changes,
    }
    baseline = group.baseline(scratch)
    try:
        report = harness.gated(folder, *args, f"--compile-timing-baseline={baseline}", **env)
        strict = harness.judged(folder, "compare", baseline, "run:1", "--basis=count,work", "--threshold=2%")
    except harness.BrokenRun as error:
        return result | {"verdict": "broken", "output": str(error)}
    output = ""
    if report["verdict"] != "pass":
        output = report["output"]
    elif strict["verdict"] == "regressed":
        output = strict["output"]
    return result | {
        "verdict": report["verdict"],
        "strict": strict["verdict"],
        "compared_share": report["compared_share"],
        "notices": len(harness.findings(report, "notice")),
        "remeasured": harness.remeasuring(report),
        "output": output,
    }


def describe(result):
    words = [result["verdict"]]
    if result["verdict"] != "broken":
        words.append(f"compared {result['compared_share'] or 0:.0%}")
        words.append(f"{result['notices']} notices")
        words.append(result["remeasured"] or "not re-measured")
        words.append(f"at 2%: {result['strict']}")
    line = f"{result['run']} {result['suite']}, {result['load']}: {', '.join(words)} [{', '.join(result['changes'])}]"
    return f"{line}\n{result['output']}".rstrip()


def gate_groups(scratch, groups, map_runs):
    """Gate the runs of these groups, and print and store each result. `map_runs` decides how many run at a time."""
    runs = list(itertools.product(groups, range(RUNS_A_GROUP)))
    for result in map_runs(lambda run: trial(scratch, *run), runs):
        print(describe(result), flush=True)
        with open(scratch / RESULTS, "a", encoding="utf-8") as file:
            print(json.dumps(result), file=file)


def run_batch(scratch, groups, options):
    for group in groups:
        if group.saved == "quiet":
            save_baseline(scratch, group)
    with harness.neighbours(options.load):
        pool = ThreadPoolExecutor(options.jobs)
        try:
            saved_busy = [group for group in groups if group.saved == "busy"]
            list(pool.map(lambda group: save_baseline(scratch, group), saved_busy))
            gate_groups(scratch, [group for group in groups if group.gated == "busy"], pool.map)
        finally:
            pool.shutdown(cancel_futures=True)
    gate_groups(scratch, [group for group in groups if group.gated == "quiet"], map)


def tally(results):
    counts = Counter(result["verdict"] for result in results)
    counts["strict"] = sum(result.get("strict") == "regressed" for result in results)
    counts["remeasured"] = sum(bool(result.get("remeasured")) for result in results)
    counts["noticed"] = sum(bool(result.get("notices")) for result in results)
    return counts


def print_totals(scratch):
    """Print the totals of the stored results, and return whether they meet the targets."""
    if not (scratch / RESULTS).exists():
        return harness.verdict_line(False, f"no run has ended in {scratch}")
    results = [json.loads(line) for line in (scratch / RESULTS).read_text(encoding="utf-8").splitlines()]
    rows = {}
    for field in ("suite", "load"):
        for result in results:
            rows.setdefault(result[field], []).append(result)
    rows["another CPU name"] = [result for result in results if result["other_cpu"]]
    rows["all"] = results
    columns = ("pass", "regressed", "inconclusive", "remeasured", "noticed", "strict")
    print(f"\n{'':18}{'runs':>6}" + "".join(f"{column:>14}" for column in columns))
    for name, row in rows.items():
        counts = tally(row)
        print(f"{name:18}{len(row):6}" + "".join(f"{counts[column]:14}" for column in columns))

    counts, total = tally(results), len(results)
    unjudged = total - counts["pass"] - counts["regressed"] - counts["inconclusive"]
    checks = [
        (not counts["regressed"], f"false failures: {counts['regressed']} of {total}"),
        (not counts["inconclusive"], f"inconclusive: {counts['inconclusive']}"),
        (counts["remeasured"] <= MOST_REMEASURED * total, f"measured again: {counts['remeasured']}"),
        (not counts["strict"], f"false failures on counts and work alone, at 2%: {counts['strict']}"),
        (not unjudged, f"runs that broke, or had no baseline: {unjudged}"),
    ]
    for met, text in checks:
        harness.verdict_line(met, text)
    return all(met for met, _ in checks)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--groups", type=int, default=40, help="how many groups to run (default: 40)")
    parser.add_argument("--first", type=int, default=0, help="the number of the first group (default: 0)")
    parser.add_argument("--totals", type=Path, help="only print the totals of a folder that --keep has left")
    harness.add_options(parser)
    parser.set_defaults(jobs=2)
    options = parser.parse_args()
    if options.totals:
        return 0 if print_totals(options.totals) else 1

    groups = []
    for number, tests in enumerate(itertools.islice(slices.in_turn(), options.first + options.groups)):
        groups.append(Group(number, tests, *LOADS[number % len(LOADS)]))
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    began = time.monotonic()
    with harness.scratch_folder(options.keep) as scratch:
        try:
            for first in range(options.first, len(groups), GROUPS_A_BATCH):
                run_batch(scratch, groups[first : first + GROUPS_A_BATCH], options)
                print(f"{(time.monotonic() - began) / 60:.1f} minutes so far", flush=True)
        except KeyboardInterrupt:
            print("\nInterrupted, so these totals are incomplete.")
            print_totals(scratch)
            return 1
        return 0 if print_totals(scratch) else 1


if __name__ == "__main__":
    sys.exit(main())
