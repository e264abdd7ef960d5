"""Measures what a folder of precompiled kernels gains for a suite, as ratios of wall time within one run.

    python benchmarks/precompile.py kept PROJECT -- PYTEST_ARGS      a CPU suite: cold, first run, fresh checkout
    python benchmarks/precompile.py ahead PROJECT -- PYTEST_ARGS     a GPU suite: serial dry run against `precompile`
    python benchmarks/precompile.py replay PROJECT -- PYTEST_ARGS    the last commits, each hit compiled and compared

Each run is in a new copy of PROJECT, which comes first on Python's path. It exits 1 if it misses a goal.
"""

import argparse
import collections
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path


class Bench:
    def __init__(self, project, args, folder):
        self.project, self.args, self.folder = project, args, folder
        self.kept = folder / "kept"
        self.flag = f"--compile-timing-precompiled={self.kept}"

    def checkout(self):
        copy = Path(tempfile.mkdtemp(dir=self.folder)) / self.project.name
        shutil.copytree(self.project, copy, symlinks=True, ignore=shutil.ignore_patterns("__pycache__", ".compiletime"))
        return copy

    def timed(self, words, copy=None, **variables):
        copy = copy or self.checkout()
        path = os.pathsep.join([str(copy), str(copy / "src"), os.environ.get("PYTHONPATH", "")])
        began = time.monotonic()
        done = subprocess.run(
            [sys.executable, "-m", *words, *self.args],
            cwd=copy,
            env={**os.environ, "PYTHONPATH": path, **variables},
            capture_output=True,
            text=True,
            check=False,
        )
        return time.monotonic() - began, done.stdout + done.stderr

    def pytest(self, *flags, copy=None, **variables):
        report = self.folder / "report.json"
        report.unlink(missing_ok=True)
        seconds, output = self.timed(["pytest", f"--compile-timing-report={report}", *flags], copy, **variables)
        if not report.exists():
            sys.exit(output)
        return seconds, json.loads(report.read_text()) | {"output": output}


def outcomes(report):
    return {test["test"]: test["outcome"] for test in report["tests"]}


def describe(report, expected):
    found = report["precompiled"]
    same = "the same" if outcomes(report) == outcomes(expected) else "OTHER"
    print(f"  {found['hits']} hits, {len(found['misses'])} misses, {same} outcomes in {len(report['tests'])} tests")
    for reason, count in collections.Counter(miss["reason"] for miss in found["misses"]).most_common(5):
        print(f"    {count} x {reason[:200]}")
    return bool(report["tests"]) and outcomes(report) == outcomes(expected)


def kept(bench):
    plain, _ = bench.timed(["pytest"], NUMBA_CACHE_DIR=str(bench.folder / "numba"))
    recorded, expected = bench.pytest()
    first, filled = bench.pytest(bench.flag)
    # The clock is too noisy for a few percent, so this is taken from the first run's own phases.
    share = sum(each["phases"].get("cache", 0.0) for each in filled["compilations"]) / first
    warm, report = bench.pytest(bench.flag)
    print(f"plain pytest {plain:.1f} s, recorded {recorded:.1f} s, first run {first:.1f} s, kept {warm:.1f} s")
    print(f"  kept is {plain / warm:.1f}x as fast; caches take {share:.1%} of the first run")
    return describe(report, expected) and plain / warm >= 4 and share <= 0.05


def ahead(bench):
    serial, expected = bench.pytest("--compile-timing-dry-run")
    command = ["pytest_compiletime", "precompile", str(bench.kept), "--"]
    pooled, said = bench.timed(command)
    _, said_again = bench.timed(command)
    warm, report = bench.pytest("--compile-timing-dry-run", bench.flag)
    print(f"serial dry run {serial:.1f} s, precompile {pooled:.1f} s ({serial / pooled:.2f}x), afterwards {warm:.1f} s")
    print(said + said_again, end="")
    return describe(report, expected) and serial / pooled >= 1.7 and not report["precompiled"]["misses"]


def replay(bench, count):
    copy, is_met = bench.checkout(), True
    listing = ["git", "rev-list", "--first-parent", f"--max-count={count}", "--reverse", "HEAD", "--", "*.py"]
    for commit in subprocess.check_output(listing, cwd=copy, text=True).split():
        subprocess.run(["git", "checkout", "--quiet", "--force", commit], cwd=copy, check=True)
        # A difference fails its test. So does the commit itself, perhaps, which a run that loads then shows too.
        _, checked = bench.pytest(bench.flag, copy=copy, COMPILETIME_CHECK_HITS="1", PYTHONDONTWRITEBYTECODE="1")
        _, loaded = bench.pytest(bench.flag, copy=copy, PYTHONDONTWRITEBYTECODE="1")
        if not checked["tests"]:
            print(f"{commit[:8]}: left out, since it runs no test")
            continue
        differences = checked["output"].count("AssertionError: the precompiled code of")
        print(f"{commit[:8]}: {checked['precompiled']['hits']} hits compared, {differences} differences. Afterwards:")
        is_met &= describe(loaded, checked) and not differences
    return is_met


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--commits", type=int, default=20)
    parser.add_argument("what", choices=["kept", "ahead", "replay"])
    parser.add_argument("project", type=Path)
    parser.add_argument("args", nargs="*")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(options.project.resolve(), options.args, Path(folder))
        if options.what == "replay":
            return replay(bench, options.commits)
        return {"kept": kept, "ahead": ahead}[options.what](bench)


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
