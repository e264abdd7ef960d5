"""Steps one suite through versions of JAX. A step may fail only if it really is slower. Exits 1 if another does.

python benchmarks/jax_versions.py OLDEST/bin/python NEXT/bin/python ...

Each interpreter needs this plugin and one version of JAX, and all must have the same version of Python. The truth is
the CPU time of the tests without the plugin, with the two versions taking turns.
"""

import argparse
import itertools
import statistics
import sys

import harness

SUITE = (harness.HERE / "suites" / "test_on_jax.py").read_text()
ROUNDS = 5
REALLY_SLOWER = 0.1
CONFTEST = """
import time, pytest

@pytest.hookimpl(wrapper=True)
def pytest_runtestloop():
    began = time.process_time()
    result = yield
    with open("seconds", "w") as file:
        file.write(str(time.process_time() - began))
    return result
"""


def true_change(folder, old, new):
    seconds = {old: [], new: []}
    for _, python in itertools.product(range(ROUNDS), seconds):
        harness.pytest(folder, python=python)
        seconds[python].append(float((folder / "seconds").read_text()))
    return statistics.median(seconds[new]) / statistics.median(seconds[old]) - 1


def step(folder, old, new):
    harness.new_project(folder, {"test_on_jax.py": SUITE, "conftest.py": CONFTEST})
    truth = true_change(folder, old, new)
    before = harness.gated(folder, "--compile-timing-save=base.json", python=old)
    after = harness.gated(
        folder, "--compile-timing-baseline=base.json", "--compile-timing-net-threshold=3%", python=new
    )
    versions = f"{before['versions']['jax']} -> {after['versions']['jax']}"
    is_right = not after["failed"] or truth > REALLY_SLOWER
    if not is_right:
        print(after["output"])
    compared = f"{after['compared']} of {after['kernels']} kernels compared"
    return harness.verdict_line(is_right, f"{versions}: truly {truth:+.0%}, {after['verdict']}, {compared}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("pythons", nargs="+")
    steps = itertools.pairwise(parser.parse_args().pythons)
    with harness.scratch_folder(None) as scratch:
        met = [step(scratch / str(number), old, new) for number, (old, new) in enumerate(steps)]
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
