"""How well cost by line works on a published library. Exits 1 when a target is missed.

pip install -c constraints.txt -r benchmarks/requirements.txt
python benchmarks/lines.py [placed] [planted]

`placed` says how much of the ten slowest kernels' time is on a line or a named construct. `planted` adds one expensive
line to each of 20 kernels of a scratch copy in turn, and says how often that line comes first.
"""

import argparse
import ast
import importlib.util
import os
import random
import shutil
import sys
from pathlib import Path

import harness

from pytest_compiletime.model import notes
from pytest_compiletime.report.figures import Totals
from pytest_compiletime.report.profile import breakdown, tree
from pytest_compiletime.runner.rerun import PytestCommand

PACKAGE = "quantecon"
TESTS = ["quantecon/optimize/tests", "quantecon/markov/tests"]
# It compiles for minutes, which each planted line would pay three times.
WITHOUT_SLOWEST = "--ignore=quantecon/optimize/tests/test_nelder_mead.py"
LEAST_PLACED = 0.85
KERNELS, LEAST_FIRST = 20, 19
EXPENSIVE = (
    "_np.empty(2)[:] = _np.ones(2)",
    "_np.median(_np.ones(3))",
    "_np.unique(_np.ones(3))",
    "str(1) == 'a'",
    "_np.percentile(_np.ones(3), 50)",
)


def profile(folder, tests=None):
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "1", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    return PytestCommand(["-p", "compiletime", *TESTS], folder, environment).run(tests, by_line=True).run


def measured_seconds(compilation):
    """Return the time that was clocked on a line, with all that lines pulled in. The rest is shared by weights."""
    seconds = sum(note.seconds for note in notes.from_text(compilation.span.notes) if isinstance(note, notes.Measured))
    for child in compilation.children:
        if child.asked_at.line:
            seconds += child.seconds
    return seconds


def placed(folder):
    run = profile(folder)
    compilations = tree.read(run)
    shares = []
    for function in Totals(run).functions[:10]:
        found = breakdown.of_function(compilations, function.name)
        roots = tree.outermost(each for each in compilations if each.span.kernel == function.name)
        seconds = found.function.seconds
        shares.append(found.placed_seconds / seconds)
        clocked = sum(map(measured_seconds, roots)) / seconds
        print(f"  {seconds:6.2f} s  {shares[-1]:6.1%} placed, {clocked:4.0%} clocked on a line  {function.name}")
    return harness.verdict_line(min(shares) >= LEAST_PLACED, f"at least {min(shares):.1%} placed (target 85%)")


def plant(path, first_line, statement, rng):
    """Put a statement before one of the top statements of the function at a line. Return the statement's line."""
    source = path.read_text()
    functions = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.FunctionDef)]
    [function] = [node for node in functions if node.decorator_list and node.decorator_list[0].lineno == first_line]
    before = rng.choice(function.body[1:] if ast.get_docstring(function) else function.body)
    lines = source.splitlines()
    lines.insert(before.lineno - 1, " " * before.col_offset + statement)
    path.write_text("\n".join([*lines, "import numpy as _np", ""]))
    return before.lineno


def candidates(report):
    """Return one compilation of each of the library's own jitted functions that a test compiled."""
    found = {}
    for each in report["compilations"]:
        is_own = each["kernel"].startswith(PACKAGE) and ".tests." not in each["kernel"] and "<" not in each["kernel"]
        if is_own and each["test"] and not each["failed"]:
            found.setdefault(each["kernel"], each)
    return list(found.values())


def planted(folder):
    rng = random.Random(0)
    saved = harness.gated(folder, *TESTS, WITHOUT_SLOWEST, "--compile-timing-save=main")
    kernels = rng.sample(candidates(saved), KERNELS)
    in_failure = in_explain = 0
    for number, kernel in enumerate(kernels):
        path, statement = folder / kernel["file"], EXPENSIVE[number % len(EXPENSIVE)]
        original = path.read_bytes()
        line = plant(path, kernel["line"], statement, rng)
        report = harness.gated(folder, kernel["test"], "--compile-timing-baseline=main", "--compile-timing-confirm=0")
        found = breakdown.of_function(tree.read(profile(folder, [kernel["test"]])), kernel["kernel"])
        path.write_bytes(original)

        blamed = [each for finding in harness.regressions(report)[:1] for each in finding["lines"][:1]]
        first = [(each["file"], each["line"]) for each in blamed] == [(kernel["file"], line)]
        costliest = max(found.function.lines, key=lambda each: each.seconds).place.line == line
        in_failure += first
        in_explain += costliest
        print(f"  failure: {first!s:5}  explain: {costliest!s:5}  {kernel['kernel']}: {statement}", flush=True)
    print(f"  it is the costliest line of its function in {in_explain} of {KERNELS}, where old lines compete too")
    text = f"the failure names it first in {in_failure} of {KERNELS} (target {LEAST_FIRST})"
    return harness.verdict_line(in_failure >= LEAST_FIRST, text)


def main():
    parts = {"placed": placed, "planted": planted}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", help="placed, planted or both")
    chosen = parser.parse_args().parts or list(parts)
    spec = importlib.util.find_spec(PACKAGE)
    if spec is None or not set(chosen) <= set(parts):
        parser.error(f"install {PACKAGE}, and choose from: {', '.join(parts)}")
    with harness.scratch_folder(None) as scratch:
        folder = harness.new_project(scratch / "project")
        shutil.copytree(Path(spec.origin).parent, folder / PACKAGE, ignore=shutil.ignore_patterns("__pycache__"))
        met = [parts[name](folder) for name in chosen]
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
