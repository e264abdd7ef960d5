"""Gives the largest regressions of a failed gate their lines, from a line profile of their tests.

That profile is a run of its own, after the verdict. It changes no figure and no verdict.
"""

from __future__ import annotations

import functools
import linecache
import os
import subprocess
from collections.abc import Callable, Sequence
from pathlib import Path

from pytest_compiletime.gate import followed, take_snapshot
from pytest_compiletime.model import facts
from pytest_compiletime.model.errors import UserError
from pytest_compiletime.model.runs import Run
from pytest_compiletime.model.snapshots import Snapshot
from pytest_compiletime.model.verdicts import Basis, Comparison, Finding, Verdict
from pytest_compiletime.model.words import duration
from pytest_compiletime.report import terminal
from pytest_compiletime.runner.rerun import Command

_MAX_FUNCTIONS = 5
_MAX_TESTS_A_FUNCTION = 4
# The tests are planned to take this share of the time. Run alone, they compile what earlier tests had paid for.
_PLANNED_SHARE = 0.5


def with_lines(
    comparison: Comparison,
    run: Run,
    base: Snapshot,
    command: Command,
    budget_seconds: float,
    progress: Callable[[str], None],
    root: Path,
) -> Comparison:
    """Return a verdict whose largest regressions name their lines. If that cannot be done, a note says why.

    The paths of the run's files start at `root`.
    """
    if comparison.verdict is not Verdict.REGRESSED or not budget_seconds or not run.info.complete:
        return comparison
    try:
        from pytest_compiletime.report.profile import blame  # a run that passes can do without it

        culprits = sorted(filter(blame.has_lines, comparison.findings), key=lambda finding: -finding.added_seconds)
        if not culprits:
            return comparison
        base = followed(base, take_snapshot(run))
        tests = tests_to_profile(culprits, run, _PLANNED_SHARE * budget_seconds)
        progress(terminal.finding_lines(len(tests)))
        profile = command.run(tests, budget_seconds, by_line=True).run
        findings = blame.with_lines(comparison.findings, profile, base, functools.partial(_source_of, root))
        comparison = comparison._replace(findings=findings)
        if any(span.kernel_id in culprits[0].entries for span in profile.compilations):
            return comparison
        why = f"{culprits[0].name} was not compiled when its test ran without the others"
    except subprocess.TimeoutExpired:
        why = f"the {duration(budget_seconds)} of --compile-timing-explain ran out; `explain` has no limit"
    except KeyboardInterrupt:
        why = "it was interrupted"
    except UserError as error:
        why = str(error)
    except Exception as error:  # the verdict stands without its lines
        why = f"pytest-compiletime failed with {error!r}"
    note = facts.Message(f"the lines to blame were not found: {why}")
    return comparison._replace(notes=[*comparison.notes, note])


def tests_to_profile(culprits: Sequence[Finding], run: Run, seconds: float) -> list[str]:
    """Return the tests of as many of the first findings as fit into `seconds`, in the order that they ran."""
    durations = {result.test: result.seconds for result in run.tests}
    chosen: set[str] = set()
    functions: set[str] = set()
    for finding in culprits:
        if finding.name in functions or len(functions) == _MAX_FUNCTIONS:
            continue
        more = _tests_of(finding, run) & durations.keys()
        if not functions or sum(durations[test] for test in chosen | more) <= seconds:
            chosen |= more
            functions.add(finding.name)
    return [test for test in durations if test in chosen]


def _source_of(root: Path, file: str) -> list[str]:
    # The path of an installed package's file starts at a folder of sys.path, where linecache looks for it.
    return linecache.getlines(str(root / os.path.expanduser(file))) or linecache.getlines(file)


def _tests_of(finding: Finding, run: Run) -> set[str]:
    """Return the first tests that made a finding's compilations, and one with a signature to set them against."""
    spans = [span for span in run.compilations if finding.name in (span.kernel, span.origin) and span.test is not None]
    own = [span.test for span in spans if span.kernel_id in finding.entries]
    tests = list(dict.fromkeys(own))[:_MAX_TESTS_A_FUNCTION]
    if finding.basis is Basis.COUNT:
        tests += [span.test for span in spans if span.kernel_id not in finding.entries][:1]
    return {test for test in tests if test is not None}
