"""How often the gate fails unchanged code under load, beside a wall-time limit and pytest-benchmark.

python benchmarks/gate_false_failures.py [--runs 85] [--published 15] [--rival 20]
"""

import argparse
import random
import re
import shutil
import statistics
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import harness
from published_suites import SUITES

from pytest_compiletime.gate import pipeline
from pytest_compiletime.gate.snapshot import take_snapshot
from pytest_compiletime.model.references import Reference
from pytest_compiletime.model.verdicts import Policy
from pytest_compiletime.store import baseline_files, database, runs

SAMPLE = harness.HERE.parent / "sample_project"
NEW_TEST = """
import numba

def test_added():
    assert numba.njit(lambda x: 2 * x + 1)(3) == 7
"""
RIVAL = """
import gpusim, pytest

@pytest.mark.parametrize("number", range(3))
def test_compile(compile_benchmark, number):
    compile_benchmark(*gpusim.KERNELS[number])
"""


def copy_sample(folder):
    shutil.copytree(SAMPLE, folder, ignore=shutil.ignore_patterns(".*", "__pycache__"))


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
        "renamed test": lambda: replace(folder, "tests/test_[ms]*.py", r"def test_", "def test_that_"),
        "renamed kernel": lambda: replace(folder, "*/*.py", r"\blaplace3d", "laplacian"),
        "new test": lambda: (folder / "tests" / "test_added.py").write_text(NEW_TEST),
    }
    chosen = [name for name in edits if rng.random() < 0.3]
    for name in chosen:
        edits[name]()
    return chosen


def trial(scratch, suite, number):
    """Each run has a checkout folder, a database and a hash seed of its own."""
    rng = random.Random(f"{suite}{number}")
    folder = scratch / f"{suite}-{number}"
    args, changes = list(SUITES.get(suite, ())), []
    if suite == "sample":
        copy_sample(folder)
        changes = harmless_edits(folder, rng)
    else:
        folder.mkdir()
        (folder / "pytest.ini").touch()
    keyword = rng.choice(
        ["not matmul", "nbody or scene or stencil", "twin"]
        if suite == "sample"
        else ["not bisect and not mean and not 2-"]
    )
    if "-k" in args:
        keyword = f"{args[args.index('-k') + 1]} and {keyword}"
    for extra, chance in ((["-pshuffle"], 0.6), (["-k", keyword], 0.3), (["-pxdist", "-n2"], 0.2)):
        if rng.random() < chance:
            args += extra
            changes.append(" ".join(extra))
    seed = str(rng.randrange(2**32))
    baseline = scratch / f"{suite}.json"
    report = harness.gated(
        folder, *args, f"--compile-timing-baseline={baseline}", PYTHONHASHSEED=seed, SHUFFLE_SEED=seed
    )
    with database.reading(folder / database.DEFAULT) as db:
        run = runs.load(db, runs.find(db, None))
    base = baseline_files.read(baseline)
    strict = pipeline.compare(base, run, Policy(threshold=0.02), Reference.parse("base"))
    times = [
        (base.entries[key].members[0].seconds, entry.members[0].seconds)
        for key, entry in take_snapshot(run).entries.items()
        if entry.scope == "kernel" and key in base.entries and len(entry.members) == 1
    ]
    spent = re.search(r"fresh runs?, ([\d.]+) (m?s)", " ".join(report["notes"]))
    confirming = float(spent[1]) / (1000 if spent[2] == "ms" else 1) if spent else 0.0
    print(f"{suite} {number}: {report['verdict']}, re-measured {confirming:.0f} s; {', '.join(changes)}", flush=True)
    if report["verdict"] != "pass":
        print(report["output"], flush=True)
    if strict.verdict == "regressed":
        print(*strict.findings, sep="\n", flush=True)
    return {
        "verdict": report["verdict"],
        "strict": strict.verdict == "regressed",
        "wall": any(now - was > max(0.1 * was, 0.02) for was, now in times),
        "confirming": confirming / run.info.seconds,
    }


def save_baseline(scratch, suite):
    folder = scratch / suite
    if suite == "sample":
        copy_sample(folder)
    else:
        folder.mkdir()
        (folder / "pytest.ini").touch()
    harness.gated(folder, *SUITES.get(suite, ()), f"--compile-timing-save={scratch / suite}.json")


def rival_failures(scratch, number):
    folder = scratch / "rival"
    copy_sample(folder)
    (folder / "tests" / "test_rival.py").write_text(RIVAL)
    args = "-pbenchmark", "tests/test_rival.py"
    assert harness.pytest(folder, *args, "--benchmark-save=base").returncode == 0
    gate_flags = "--benchmark-compare", "--benchmark-compare-fail=min:10%"
    outputs = (harness.pytest(folder, *args, *gate_flags) for _ in range(number))
    return sum("Performance has regressed" in done.stdout + done.stderr for done in outputs)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=85, help="runs of the sample project")
    parser.add_argument("--published", type=int, default=15, help="runs of published suites, in turn")
    parser.add_argument("--rival", type=int, default=20, help="runs under pytest-benchmark's own gate")
    harness.add_options(parser)
    options = parser.parse_args()
    plan = [(list(SUITES)[i % len(SUITES)], i) for i in range(options.published)]
    plan += [("sample", i) for i in range(options.runs)]
    with harness.loaded_scratch(options) as scratch, ThreadPoolExecutor(options.jobs) as pool:
        list(pool.map(lambda suite: save_baseline(scratch, suite), dict(plan)))
        rival = pool.submit(rival_failures, scratch, options.rival) if options.rival else None
        results = list(pool.map(lambda each: trial(scratch, *each), plan))
        rival_failed = rival and rival.result()
    total, verdicts = len(results), Counter(result["verdict"] for result in results)
    strict = sum(result["strict"] for result in results)
    added = [result["confirming"] for result in results]
    print(f"\nA 10% and 20 ms limit on each kernel's wall time fails {sum(r['wall'] for r in results)} of {total} runs")
    if rival:
        print(f"--benchmark-compare-fail=min:10% on three kernels fails {rival_failed} of {options.rival} runs")
    met = [
        harness.verdict_line(not verdicts["regressed"], f"false failures: {verdicts['regressed']} of {total}"),
        harness.verdict_line(verdicts["inconclusive"] <= total / 20, f"inconclusive: {verdicts['inconclusive']}"),
        harness.verdict_line(not strict, f"false failures at 2% with re-measuring off: {strict}"),
        harness.verdict_line(
            statistics.median(added) < 0.25,
            f"re-measuring adds {statistics.median(added):.0%} to the median run and {statistics.fmean(added):.0%} "
            f"on average; {sum(map(bool, added))} runs had a suspect",
        ),
    ]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
