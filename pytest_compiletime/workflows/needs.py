"""Runs the old tests alone, to learn whether they need a kernel that a new test has compiled first."""

from __future__ import annotations

import subprocess
from collections.abc import Callable

from msgspec.structs import replace

from pytest_compiletime.gate import file_of
from pytest_compiletime.model.errors import UserError
from pytest_compiletime.model.facts import NeedsUnknown
from pytest_compiletime.model.runs import Run
from pytest_compiletime.model.verdicts import Comparison
from pytest_compiletime.report import terminal
from pytest_compiletime.workflows.stored import Judged


def settled(
    run: Run,
    compare: Callable[[Run], Comparison],
    run_tests: Callable[[list[str]], Run],
    progress: Callable[[str], None],
) -> Judged:
    """Return a run and its verdict. If that depends on what old tests need, the run is told what they did alone."""
    comparison = compare(run)
    doubt = next((each for each in comparison.reasons if isinstance(each, NeedsUnknown)), None)
    if doubt is None or not run.info.complete:
        return Judged(run, comparison)

    # A test may rely on those before it in its file.
    files, new = set(map(file_of, doubt.tests)), set(comparison.new_tests)
    tests = [each.test for each in run.tests if each.outcome.ran and each.test not in new]
    tests = [test for test in tests if file_of(test) in files]
    progress(terminal.checking_needs(doubt.names, len(tests)))
    try:
        alone = run_tests(tests)
    except subprocess.TimeoutExpired:
        error = "the time of --compile-timing-confirm ran out"
    except UserError as failure:
        error = str(failure)
    else:
        old = set(doubt.tests)
        first = {span.kernel_id: span.test or "" for span in reversed(alone.compilations) if span.test in old}
        run = run.with_code(needed_by={key: first.get(key, "") for key in doubt.kernel_ids})
        return Judged(run, compare(run))
    reasons = [replace(doubt, error=error) if each is doubt else each for each in comparison.reasons]
    return Judged(run, comparison._replace(reasons=reasons))
