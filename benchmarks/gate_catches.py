"""How often the gate catches a real regression under load, and names the right kernel and cause.

python benchmarks/gate_catches.py [--exact 3] [--timed 10]
"""

import argparse
import itertools
import json
import re
import sys
from concurrent.futures import ThreadPoolExecutor

import harness

from pytest_compiletime.store import baseline_files

SMALL = ("b", "c", "d", "e")
LIBRARY = """
import hashlib, itertools, json, os, time
import numpy as np
from numba import njit, types
from numba.extending import intrinsic
from pytest_compiletime.record import meters, pace

KIND, DELAYS = json.loads(os.environ["DELAYS"])
reference_loop = meters.uncounted(pace.measure)

def scan():
    for item in itertools.repeat(None, 100_000):
        if item is not None:
            return item

def delay(amount):
    if KIND == "sleep":
        return time.sleep(amount)
    # Counted in reference loops, so that it adds the same share at whatever speed the machine has just now.
    while amount > 0:
        began = time.thread_time_ns()
        scan() if KIND == "scan" else hashlib.pbkdf2_hmac("sha256", b"", b"", 5000)
        loop = reference_loop()
        amount -= (time.thread_time_ns() - began) / loop

@intrinsic
def hook(context, name):
    if isinstance(name, types.StringLiteral):
        def lower(context, builder, signature, args):
            if name.literal_value in DELAYS:
                delay(DELAYS[name.literal_value])
            return context.get_dummy_value()
        return types.void(name), lower
"""
KERNEL = """
@njit
def {name}(x, scale=1.0):
    hook("{name}")
    total = 0.0
{body}
    return total * scale{tail}
"""
TEST = """
def test_{name}():
    assert lib.{name}(np.ones((99, 2)), 2.0) > 0
"""


def write(folder, big=20, small=4, tail="", every="", library="", test=""):
    """One large kernel, a, and four small ones."""
    folder.mkdir()
    (folder / "pytest.ini").touch()
    sizes = {"a": big} | dict.fromkeys(SMALL, small)
    kernels = (
        KERNEL.format(
            name=name,
            tail=every + tail * (name == "a"),
            body="\n".join(f"    total += x[{i}, 0] * x[{i + 1}, 1]" for i in range(size)),
        )
        for name, size in sizes.items()
    )
    (folder / "lib.py").write_text(LIBRARY + "".join(kernels) + library)
    tests = "".join(TEST.format(name=name) + test * (name == "a") for name in sizes)
    (folder / "test_lib.py").write_text("import lib, numba, numpy as np\n" + tests)


EAGER = "\n@njit('f8(f8[:])')\ndef eager(x):\n    return x[0] + x[1]\n"
TINY = {"big": 1, "small": 1}  # so that 15% of each stays below the minimum
# Name: the edit, and the kernel and cause that must be blamed.
EXACT = {
    "20% more work in one kernel": ({"big": 24}, "lib.a", "more-work"),
    "an omitted default argument": ({"test": "    lib.a(np.ones((99, 2)))\n"}, "lib.a", "new-signature"),
    "another array layout": ({"test": "    lib.a(np.ones((2, 99)).T, 2.0)\n"}, "lib.a", "new-signature"),
    "rebuilt on every call": (
        {"test": "    for _ in range(2):\n        numba.njit(lib.a.py_func)(np.ones((99, 2)), 2.0)\n"},
        "lib.a",
        "recompiled",
    ),
    "a new eager compile at import": ({"library": EAGER}, "lib.eager", "new-kernel"),
    "a heavy library routine": ({"tail": " + np.median(x)"}, "lib.a", "new-kernel"),
    "15% more work in every kernel": (TINY | {"every": " + x[0, 0]"}, "all kernels", "more-work"),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--exact", type=int, default=3, help="tries of each change in work or counts")
    parser.add_argument("--timed", type=int, default=10, help="tries of each change in time alone")
    harness.add_options(parser)
    options = parser.parse_args()
    with harness.loaded_scratch(options) as scratch, ThreadPoolExecutor(options.jobs) as pool:

        def baseline(key, **sizes):
            write(scratch / f"base-{key}", **sizes)
            harness.gated(scratch / f"base-{key}", f"--compile-timing-save={scratch}/{key}.json", DELAYS="[null, {}]")
            entries = baseline_files.read(scratch / f"{key}.json").entries.values()
            return {entry.name[4:]: entry.members[0] for entry in entries if entry.name[:4] == "lib."}

        def attempt(label, key, edit, slow=(None, {})):
            folder = scratch / f"{label}-{key}".replace(" ", "-").replace("%", "")
            write(folder, **edit)
            return harness.gated(folder, f"--compile-timing-baseline={scratch}/{key}.json", DELAYS=json.dumps(slow))

        def exact(label, key):
            edit, name, cause = EXACT[label]
            if name == "all kernels":
                key = f"tiny-{key}"
                baseline(key, **TINY)
            report = attempt(label, key, edit)
            found = harness.regressions(report)
            caught = [(each["name"], each["cause"]) for each in found] == [(name, cause)]
            if not caught:
                print(report["output"])
            return caught, "".join(re.findall(r"work \+\d+%", " ".join(report["output"].split()))[:1])

        def timed(kind, where, number):
            slowed = {name: each for name, each in members[number].items() if name == "a" or where == "all"}
            halves = {name: m.steady_seconds / 2 / (1 if kind == "sleep" else m.pace) for name, m in slowed.items()}
            report = attempt(f"{kind} in {where}", number, {}, (kind, halves))
            right = {f"lib.{name}" for name in slowed} | ({"all kernels", "lowering"} if where == "all" else set())
            found = harness.regressions(report)
            caught = bool(found) and all(each["name"] in right and each["cause"] == "slower" for each in found)
            if not caught:
                print(report["output"])
            return caught

        # Each try has a baseline of its own, since the baseline's noise is half of the problem.
        members = list(pool.map(baseline, range(max(options.exact, options.timed))))
        met = []
        for label in EXACT if options.exact else ():
            caught, changes = zip(*pool.map(exact, [label] * options.exact, range(options.exact)), strict=True)
            size = f" ({changes[0]})" if changes[0] else ""
            met.append(harness.verdict_line(all(caught), f"{label}{size}: {sum(caught)} of {options.exact}"))
        for kind, where in (
            itertools.product(("native call", "sleep", "scan"), ("one kernel", "all")) if options.timed else ()
        ):
            tries = options.timed
            caught = sum(pool.map(timed, [kind] * tries, [where] * tries, range(tries)))
            met.append(
                harness.verdict_line(caught >= 0.9 * tries, f"+50% time, {kind} in {where}: {caught} of {tries}")
            )
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
