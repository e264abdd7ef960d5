"""For torch.compile, under load: unchanged code must pass, and three edits must fail and name their line.

python scripts/matrix.py torch -- --version    # makes the environment .venv-torch
.venv-torch/bin/python benchmarks/gate_torch.py --load 0 [--runs 20] [aot_eager] [inductor]
.venv-torch/bin/python benchmarks/gate_torch.py --load 0 --suite FOLDER -- PYTEST_ARGS

With --suite, it runs another project's tests, unedited, and compares what is recorded with PyTorch's own timers. That
environment has no numba for the neighbours, so load the machine with --jobs or by other means.
"""

import argparse
import random
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import harness

SUITE = (harness.HERE / "suites" / "test_on_torch.py").read_text()
RUNS_A_BASELINE = 10
LEAST_RECORDED = 0.95
SHUFFLES = 5
# Each edit's old text, its new text, the function to blame, and the line to name.
EDITS = {
    "a new graph break": (
        "    w = w.cos() + w.sin()\n",
        "    w = w.cos() + w.sin()\n    print(w)\n",
        "decay",
        "print(w)",
    ),
    "one more recompilation": ("(0.1, 0.2)", "(0.1, 0.2, 0.3)", "decay", "decay(torch.ones(8), rate)"),
    "25% more operations": (
        "        return x / ",
        "        x = x.exp().sqrt()\n        return x / ",
        "forward",
        "x = x.exp().sqrt()",
    ),
}


def gated(scratch, backend, name, *args, source=SUITE, **env):
    folder = harness.new_project(scratch / f"{backend}-{name}", {"test_on_torch.py": source})
    return harness.gated(folder, *args, BACKEND=backend, **env)


def baseline(scratch, backend, number):
    return scratch / f"{backend}{number // RUNS_A_BASELINE}.json"


def unchanged(scratch, backend, number):
    workers = ["-pxdist", "-n2"] if number % 4 == 3 else []
    seed = str(random.Random(f"{backend}{number}").randrange(2**32))
    flag = f"--compile-timing-baseline={baseline(scratch, backend, number)}"
    report = gated(scratch, backend, number, flag, "-pshuffle", *workers, PYTHONHASHSEED=seed, SHUFFLE_SEED=seed)
    again = bool(harness.remeasuring(report))
    print(f"{backend} {number}: {report['verdict']}{', re-measured' * again} {' '.join(workers)}", flush=True)
    if report["verdict"] != "pass":
        print(report["output"], flush=True)
    return report["verdict"], again


def caught(scratch, backend, edit):
    old, new, function, line = EDITS[edit]
    flag = f"--compile-timing-baseline={baseline(scratch, backend, 0)}"
    report = gated(scratch, backend, edit.replace(" ", "-"), flag, source=SUITE.replace(old, new))
    found = [each for each in harness.regressions(report) if each["scope"] == "kernel"]
    names = {each["name"].rpartition(".")[2] for each in found}
    met = names == {function} and [each["source"] for each in found[0]["lines"][:1]] == [line]
    if not met:
        print(report["output"], flush=True)
    return harness.verdict_line(met, f"{backend}: {edit} fails, and names {function} and its line")


def measure(scratch, pool, backend, runs):
    for number in range(0, runs, RUNS_A_BASELINE):
        gated(scratch, backend, f"base{number}", f"--compile-timing-save={baseline(scratch, backend, number)}")
    catches = list(pool.map(lambda edit: caught(scratch, backend, edit), EDITS))
    results = list(pool.map(lambda number: unchanged(scratch, backend, number), range(runs)))
    verdicts = Counter(verdict for verdict, _ in results)
    text = f"{backend}: of {runs} unchanged runs, {dict(verdicts)}; {sum(again for _, again in results)} re-measured"
    return harness.verdict_line(verdicts["pass"] == runs, text) and all(catches)


def published(scratch, folder, args):
    seconds_file, off, on = scratch / "seconds", scratch / "off.xml", scratch / "on.xml"
    args = [*args, f"--compile-timing-db={scratch / 'runs.db'}"]
    harness.pytest(folder, *args, "--no-compile-timing", f"--junitxml={off}")
    save = "--compile-timing-save=main", "-ptorch_timers", f"--junitxml={on}"
    report = harness.gated(folder, *args, *save, TORCH_SECONDS_FILE=str(seconds_file))
    passed = harness.passed_tests(off)
    same = passed == harness.passed_tests(on) != set()
    recorded = sum(each["self_seconds"] for each in report["compilations"])
    timers = float(seconds_file.read_text())
    met = [
        harness.verdict_line(same, f"{len(passed)} tests pass with the plugin off, and the same with it on"),
        harness.verdict_line(recorded >= LEAST_RECORDED * timers, f"{recorded:.1f} s recorded of {timers:.1f} s"),
    ]
    for seed in range(SHUFFLES):
        report = harness.gated(folder, *args, "--compile-timing-baseline=main", "-pshuffle", SHUFFLE_SEED=str(seed))
        text = f"shuffled: {report['verdict']}, {report['compared']} kernels compared {harness.remeasuring(report)}"
        met.append(harness.verdict_line(report["verdict"] == "pass", text))
        if not met[-1]:
            print(report["output"], flush=True)
    return all(met)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("words", nargs="*", help="back ends, or with --suite, pytest's arguments")
    parser.add_argument("--runs", type=int, default=20)
    parser.add_argument("--suite", type=Path, help="the folder of another project")
    harness.add_options(parser)
    options = parser.parse_args()
    with harness.loaded_scratch(options) as scratch, ThreadPoolExecutor(options.jobs) as pool:
        if options.suite is not None:
            return int(not published(scratch, options.suite.resolve(), options.words))
        met = [measure(scratch, pool, backend, options.runs) for backend in options.words or ("aot_eager", "inductor")]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
