"""For Triton, JAX and loopy, under load: unchanged code must pass, and two extra specialisations must fail.

python benchmarks/gate_compilers.py [--runs 20] [triton] [jax] [loopy] [optax]

`optax` is part of that JAX library's own suite, unedited, so it gets no extra specialisations.
"""

import argparse
import random
import shutil
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import harness

COMPILERS = ("triton", "jax", "loopy")
OPTAX = ("_src.update", "_src.lookahead", "transforms._clipping", "transforms._masking", "losses._regression")
RUNS_A_BASELINE = 5  # a baseline is one noisy measurement, which all of its runs share


def gated(scratch, compiler, name, *args, **env):
    folder = scratch / f"{compiler}-{name}"
    folder.mkdir()
    (folder / "pytest.ini").touch()
    if compiler == "optax":
        args += ("--pyargs", *(f"optax.{name}_test" for name in OPTAX))
    else:
        shutil.copy(harness.HERE / "suites" / f"test_on_{compiler}.py", folder)
    return harness.gated(folder, *args, JAX_PLATFORMS="cpu", **env)


def baseline(scratch, compiler, number):
    return scratch / f"{compiler}{number // RUNS_A_BASELINE}.json"


def unchanged(scratch, compiler, number):
    rng = random.Random(f"{compiler}{number}")
    choices = (["-pshuffle"], 0.7), (["-k", "not matmul and not update and not layer"], 0.25), (["-pxdist", "-n2"], 0.2)
    args = [word for words, chance in choices if rng.random() < chance for word in words]
    seed = str(rng.randrange(2**32))
    flag = f"--compile-timing-baseline={baseline(scratch, compiler, number)}"
    report = gated(scratch, compiler, number, flag, *args, PYTHONHASHSEED=seed, SHUFFLE_SEED=seed)
    again = bool(harness.remeasuring(report))
    print(f"{compiler} {number}: {report['verdict']}{', re-measured' * again}; {' '.join(args)}", flush=True)
    if report["verdict"] != "pass":
        print(report["output"], flush=True)
    return report["verdict"], again


def caught(scratch, compiler, number):
    flag = f"--compile-timing-baseline={baseline(scratch, compiler, number)}"
    report = gated(scratch, compiler, f"extra{number}", flag, EXTRA_SPECIALISATIONS="1")
    blamed = {(each["name"].rpartition(".")[2], each["cause"]) for each in harness.regressions(report)}
    return blamed == {("softmax", "new-signature")}


def measure(scratch, pool, compiler, runs):
    firsts = range(0, runs, RUNS_A_BASELINE)
    for number in firsts:
        gated(scratch, compiler, f"base{number}", f"--compile-timing-save={baseline(scratch, compiler, number)}")
    results = list(pool.map(lambda number: unchanged(scratch, compiler, number), range(runs)))
    edited = () if compiler == "optax" else firsts
    catches = sum(pool.map(lambda number: caught(scratch, compiler, number), edited))
    verdicts = Counter(verdict for verdict, _ in results)
    text = f"{compiler}: of {runs} unchanged runs, {dict(verdicts)}; {sum(again for _, again in results)} re-measured"
    text += f"; two extra specialisations fail {catches} of {len(edited)}" * bool(edited)
    return harness.verdict_line(verdicts["pass"] == runs and catches == len(edited), text)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("compilers", nargs="*", default=COMPILERS, metavar="COMPILER")
    parser.add_argument("--runs", type=int, default=20)
    harness.add_options(parser)
    options = parser.parse_args()
    with harness.loaded_scratch(options) as scratch, ThreadPoolExecutor(options.jobs) as pool:
        met = [measure(scratch, pool, compiler, options.runs) for compiler in options.compilers]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
