"""Runs a suite on a real GPU and in a dry run, and compares the two. It needs a machine that has a GPU.

    python benchmarks/on_a_gpu.py sample_project
    python benchmarks/on_a_gpu.py path/to/project tests/test_one.py

It checks that recording changes no test's outcome, that the gate passes the same tests in another order, and that a
dry run fails no test and compiles the kernels that the real run compiles.
"""

import argparse
import json
import shutil
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import NOT_PASSED, junit_tags, pytest, scratch_folder, verdict_line

DRY = "--compile-timing-dry-run"


def run(options, scratch, name, *flags, **env):
    """Run the suite, keep its output, and write each test's outcome to NAME.xml."""
    done = pytest(options.project, *options.tests, f"--junitxml={scratch / name}.xml", *flags, **env)
    (scratch / f"{name}.log").write_text(done.stdout + done.stderr)


def record(options, scratch, name, *flags, **env):
    """Run the suite with the plugin on, and return its report. A test may fail, as some do on any machine."""
    report = scratch / f"{name}.json"
    files = (f"--compile-timing-report={report}", f"--compile-timing-db={scratch / name}.db")
    run(options, scratch, name, *files, *flags, **env)
    if not report.exists():
        sys.exit(f"The {name} run wrote no report:\n{(scratch / f'{name}.log').read_text()}")
    return json.loads(report.read_text())


def outcomes(path):
    """Map each test of a JUnit file to `passed`, `failure`, `error` or `skipped`."""
    found = {}
    for test, tags in junit_tags(path).items():
        found[test] = next((tag for tag in tags if tag in NOT_PASSED), "passed")
    return found


def kernels(report):
    """Map each of the suite's own kernels to its first compilation."""
    found = {}
    for each in report["compilations"]:
        if not each["internal"] and each["cache"] in ("miss", "off"):
            found.setdefault((each["compiler"], each["kernel_id"]), each)
    return found


def compare_kernels(real, dry):
    """Print how the kernels of two runs differ, and return whether the dry run reached all of the real one's."""
    both = real.keys() & dry.keys()
    met = verdict_line(bool(both) and both == real.keys(), f"the dry run has {len(both)} of {len(real)} kernels")
    for side, only, found in (("on the GPU", real.keys() - both, real), ("in the dry run", dry.keys() - both, dry)):
        for key in sorted(only):
            print(f"          only {side}: {found[key]['kernel']} {found[key]['signature']}")
    for field in ("target", "input_size"):
        same = sum(real[key][field] == dry[key][field] for key in both)
        print(f"          {same} of {len(both)} have the same {field}")
    if counted := [key for key in both if real[key]["allocations"]]:
        largest = max(abs(dry[key]["allocations"] / real[key]["allocations"] - 1) for key in counted)
        print(f"          their allocations differ by at most {largest:.1%}")
    return met


def measure(options, scratch):
    baseline = scratch / "baseline.json"
    with ThreadPoolExecutor() as pool:
        plain = pool.submit(run, options, scratch, "plain")
        real = pool.submit(record, options, scratch, "real", f"--compile-timing-save={baseline}")
        dry = pool.submit(record, options, scratch, "dry", DRY)
    plain.result()

    before = outcomes(scratch / "plain.xml")
    after = outcomes(scratch / "real.xml")
    counts = dict(Counter(before.values()))
    results = [verdict_line("passed" in counts and before == after, f"the same outcomes when recorded: {counts}")]
    in_dry_run = outcomes(scratch / "dry.xml")
    broken = [test for test in before if in_dry_run.get(test) not in (before[test], "skipped")]
    results.append(verdict_line(not broken, f"{len(broken)} tests have another outcome in the dry run, skips aside"))
    results.append(compare_kernels(kernels(real.result()), kernels(dry.result())))

    def shuffled(seed):
        flags = ("-p", "shuffle", f"--compile-timing-baseline={baseline}")
        return record(options, scratch, f"shuffled-{seed}", *flags, SHUFFLE_SEED=str(seed))["verdict"]

    with ThreadPoolExecutor() as pool:
        verdicts = list(pool.map(shuffled, range(options.shuffles)))
    results.append(verdict_line(set(verdicts) == {"pass"}, f"shuffled runs on the GPU: {dict(Counter(verdicts))}"))
    return all(results)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("project", type=Path, help="the folder to run pytest in")
    parser.add_argument("tests", nargs="*", help="more arguments for pytest; put -- before any option")
    parser.add_argument("--shuffles", type=int, default=5, help="gated runs, which all go at once (default: 5)")
    parser.add_argument("--keep", type=Path, help="work in this new folder, and keep it")
    options = parser.parse_args()
    if not shutil.which("nvidia-smi"):
        sys.exit("This needs a machine with an NVIDIA GPU, and nvidia-smi is not on PATH.")
    with scratch_folder(options.keep) as scratch:
        sys.exit(0 if measure(options, scratch) else 1)


if __name__ == "__main__":
    main()
