"""For Warp, under load: unchanged code must pass, small regressions must fail, and Warp's own tests must be gated.

python benchmarks/gate_warp.py [--runs 20] [--dry-run] [unchanged] [edits] [published]

Run it in Warp's environment. The neighbours need numba there too.
"""

import argparse
import random
import re
import sys
from collections import Counter
from typing import NamedTuple

import harness

PARTS = ("unchanged", "edits", "published")
SUITE = "test_on_warp.py"
SOURCE = (harness.HERE / "suites" / SUITE).read_text()
RUNS_A_BASELINE = 5  # a baseline is one noisy measurement, which all of its runs share

PUBLISHED = ("test_conditional", "test_lerp", "test_tape", "test_unique_module", "test_transient_module")
# Warp's tests are methods of TestCase classes. The functions behind them are named like tests, and are none.
PUBLISHED_ARGS = ("-o", "python_functions=no_such_prefix", "--pyargs", *(f"warp.tests.{name}" for name in PUBLISHED))
PUBLISHED_RUNS = 5
LEAST_RECORDED = 0.95
WARPS_TIMER = re.compile(r"load on device '[^']+' took ([\d.]+) ms")


class Edit(NamedTuple):
    """A line to add after another. The failure must name the kernel, and blame that line."""

    name: str
    after: str
    line: str
    kernel: str


EDITS = (
    Edit(
        "25% more operations in a module",
        "        x[i] = damped(x[i], 0.4) + v[i] * 0.4\n",
        "        v[i] = damped(v[i], 0.5) + x[i] * 0.5\n",
        "integrate",
    ),
    Edit(
        "25% more operations in a unique module",
        "            out[i] += wp.tanh(a[i, j + 3]) * 0.4\n",
        "            out[i] += wp.tanh(a[i, j + 4]) * 0.5\n",
        "smooth",
    ),
    Edit(
        "one more reload, for a new overload",
        "    assert a.numpy()[0] == 3\n",
        "    wp.launch(scale, 4, [wp.ones(4, dtype=wp.int64), wp.int64(3)])\n",
        "scale",
    ),
    Edit(
        "one more recompilation, for another option",
        "    assert out.numpy()[0] > 0\n",
        '    wp.set_module_options({"fast_math": True}, smooth.module); wp.load_module(smooth.module)\n',
        "smooth",
    ),
)


def own_suite(scratch, name, *args, source=SOURCE, **env):
    return harness.gated(harness.new_project(scratch / name, {SUITE: source}), *args, **env)


def shuffled(seed):
    number = str(random.Random(seed).randrange(2**32))
    return {"PYTHONHASHSEED": number, "SHUFFLE_SEED": number}


def note_verdict(name, report):
    again = ", re-measured" if harness.remeasuring(report) else ""
    print(f"{name}: {report['verdict']}{again}", flush=True)
    if report["verdict"] != "pass":
        print(report["output"], flush=True)
    return report["verdict"]


def unchanged(scratch, options, flags):
    verdicts = Counter()
    for number in range(options.runs):
        baseline = scratch / f"unchanged{number // RUNS_A_BASELINE}.json"
        if not baseline.exists():
            save = f"--compile-timing-save={baseline}"
            own_suite(scratch, f"base{number}", *flags, "-pshuffle", save, **shuffled(f"base{number}"))
        args = [*flags, "-pshuffle", f"--compile-timing-baseline={baseline}"]
        if number % 2:
            args += ["-pxdist", "-n2"]
        report = own_suite(scratch, f"unchanged{number}", *args, **shuffled(number))
        verdicts[note_verdict(f"unchanged {number}", report)] += 1
    text = f"of {options.runs} shuffled runs, half of them with -n 2: {dict(verdicts)}"
    return harness.verdict_line(verdicts["pass"] == options.runs, text)


def edits(scratch, options, flags):
    baseline = scratch / "edits.json"
    own_suite(scratch, "unedited", *flags, f"--compile-timing-save={baseline}")
    met = []
    for number, edit in enumerate(EDITS):
        source = SOURCE.replace(edit.after, edit.after + edit.line)
        place = f"{SUITE}:{source.splitlines(keepends=True).index(edit.line) + 1}"
        report = own_suite(scratch, f"edit{number}", *flags, f"--compile-timing-baseline={baseline}", source=source)
        failure = report["output"].partition("FAILED compile time")[2]
        is_named = re.search(rf"(\.|in the kernel ){edit.kernel}\b", failure) is not None and place in failure
        caught = len(harness.regressions(report)) == 1 and is_named
        if not caught:
            print(report["output"], flush=True)
        met.append(harness.verdict_line(caught, f"{edit.name} fails, and names {edit.kernel} and {place}"))
    return all(met)


def published(scratch, options, flags):
    folder = harness.new_project(scratch / "published")
    harness.pytest(folder, *PUBLISHED_ARGS, "--junitxml=plain.xml", WARP_CACHE_PATH=str(scratch / "plain-cache"))
    report = harness.gated(folder, *PUBLISHED_ARGS, "-rP", "--junitxml=recorded.xml", "--compile-timing-save=base.json")
    plain = harness.junit_tags(folder / "plain.xml")
    passed = sum(not tags for tags in plain.values())
    same = passed > 0 and plain == harness.junit_tags(folder / "recorded.xml")
    met = [harness.verdict_line(same, f"the same {passed} of {len(plain)} tests pass with recording and without")]

    by_warp = sum(map(float, WARPS_TIMER.findall(report["output"]))) / 1000
    recorded = sum(sum(each["phases"].values()) for each in report["compilations"])
    text = f"recorded {recorded:.2f} s, and Warp's own timers report {by_warp:.2f} s"
    met.append(harness.verdict_line(0 < LEAST_RECORDED * by_warp <= recorded, text))

    verdicts = Counter()
    for number in range(PUBLISHED_RUNS):
        args = (*PUBLISHED_ARGS, "-pshuffle", "--compile-timing-baseline=base.json")
        verdicts[note_verdict(f"published {number}", harness.gated(folder, *args, **shuffled(number)))] += 1
    text = f"of {PUBLISHED_RUNS} shuffled runs of Warp's tests: {dict(verdicts)}"
    met.append(harness.verdict_line(verdicts["pass"] == PUBLISHED_RUNS, text))
    return all(met)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=PARTS, metavar="PART")
    parser.add_argument("--runs", type=int, default=20)
    parser.add_argument("--dry-run", action="store_true", help="build CUDA code, in all parts but the published suite")
    harness.add_options(parser)
    options = parser.parse_args()
    measures = {"unchanged": unchanged, "edits": edits, "published": published}
    if unknown := set(options.parts) - set(measures):
        parser.error(f"no part named {unknown.pop()}: choose from {', '.join(PARTS)}")
    flags = ["--compile-timing-dry-run"] if options.dry_run else []
    with harness.loaded_scratch(options) as scratch:
        met = [measures[part](scratch, options, flags) for part in options.parts]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
