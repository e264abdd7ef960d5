"""The commands that a verdict offers to type next."""

import shlex
from collections.abc import Sequence
from typing import NamedTuple

from pytest_compiletime.model.facts import NeedsUnknown
from pytest_compiletime.model.snapshots import Scope
from pytest_compiletime.model.verdicts import Cause, Comparison, Finding, Status, Verdict
from pytest_compiletime.report.text import visible
from pytest_compiletime.report.wording import short_commit

# With more names than this, a command that is offered takes every finding, or runs every test, instead.
_MAX_NAMES_IN_COMMAND = 3
# What was not reached is dropped only by name, so this many of the largest are given.
_MAX_NAMES_TO_DROP = 20
# `explain` shows what each line costs to compile, which says nothing about these.
_NOT_BY_LINE = (Cause.SPILL, Cause.CACHE_LOST, Cause.AUTOTUNE)


class Origin(NamedTuple):
    """How a command finds the run and the baseline of a verdict. None stands for the command's own default."""

    db: str | None = None
    run: str | None = None
    baseline: str | None = None
    is_stored: bool = True  # if not, there is no run to explain or accept
    is_saved: bool = False  # whether the run has just become a baseline
    # None for a suite. For a program, the words that name it, if the database cannot say how to run it again.
    program: Sequence[str] | None = None


LAST_RUN = Origin()


def offered(comparison: Comparison, origin: Origin = LAST_RUN) -> list[tuple[str, str]]:
    """Return what to type next, each with a label."""
    regressed = [finding for finding in comparison.with_status(Status.REGRESSED) if finding.cause is not Cause.BUDGET]
    commands = []
    culprit = _to_explain([finding for finding in regressed if finding.cause not in _NOT_BY_LINE])
    if culprit is not None and _can_be_typed(culprit) and origin.is_stored:
        commands.append(("explain", command(["explain", culprit], origin) + _program_after_dashes(origin)))
    notices = [finding for finding in comparison.with_status(Status.NOTICE) if finding.cause is not Cause.SPILL]
    spills = [finding for finding in comparison.with_status(Status.NOTICE) if finding.cause is Cause.SPILL]
    if notices:
        commands.append(("measure", _ab_command(comparison, notices, origin)))
    if not comparison.can_accept or not origin.is_stored:
        return commands

    if comparison.unreached and comparison.verdict is Verdict.INCONCLUSIVE:
        names = list(filter(_can_be_typed, comparison.unreached))[:_MAX_NAMES_TO_DROP]
        if names:
            return [*commands, ("drop", _accept_command(names, origin))]
    to_accept = regressed or spills or comparison.with_status(Status.IMPROVED)
    if comparison.stale and not regressed:
        commands.append(("accept", _accept_command([], origin)))
    elif to_accept or (comparison.failed and comparison.new_tests):
        commands.append(("accept", _accept_command(_names(to_accept), origin)))
    elif comparison.appeared and (comparison.verdict is Verdict.PASS or _has_unknown_needs(comparison)):
        commands.append(("accept", _accept_command([], origin, "new tests")))
    return commands


def to_save(comparison: Comparison, origin: Origin) -> str | None:
    """Return the option that makes the missing baseline, or None if there is one or it cannot be saved."""
    if comparison.baseline_run is not None or origin.is_saved:
        return None
    baseline = comparison.baseline
    if baseline is not None and not baseline.writable:
        return None
    option = "--compile-timing-save" if origin.program is None else "--save"
    return shlex.quote(f"{option}={baseline or 'compiletime.json'}")


def to_advise(origin: Origin) -> str:
    """Return the command that gives a run's advice with its lines."""
    words = ["advise", origin.run] if origin.run else ["advise"]
    return command(words, origin._replace(run=None)) + _program_after_dashes(origin)


def command(words: Sequence[str], origin: Origin) -> str:
    """Return a `compiletime` command that works on the run of `origin`."""
    words = ["compiletime", *words]
    if origin.db is not None:
        words += ["--db", origin.db]
    if origin.run is not None:
        words += ["--run", origin.run]
    return shlex.join(words)


def _program_after_dashes(origin: Origin) -> str:
    return f" -- run {shlex.join(origin.program)}" if origin.program else ""


def _has_unknown_needs(comparison: Comparison) -> bool:
    return any(isinstance(reason, NeedsUnknown) for reason in comparison.reasons)


def _accept_command(names: Sequence[str], origin: Origin, reason: str = "...") -> str:
    baseline = [] if origin.baseline is None else ["--baseline", origin.baseline]
    return f'{command(["accept", *names, *baseline], origin)} --reason "{reason}"'


def _names(findings: Sequence[Finding]) -> list[str]:
    """Return the names to give `accept`. With none, it takes every finding."""
    names = list(dict.fromkeys(finding.name for finding in findings))
    if len(names) > _MAX_NAMES_IN_COMMAND or not all(map(_can_be_typed, names)):
        return []
    if any(finding.internal for finding in findings):  # nobody should have to name a compiler's helper
        return []
    return names


def _ab_command(comparison: Comparison, notices: Sequence[Finding], origin: Origin) -> str:
    """Return the command that measures both sides in turn, for only the notices' tests if that will do."""
    commit = short_commit(comparison.baseline_commit or "")
    words = ["compiletime", "ab", "--base", commit if commit.isalnum() else "REF"]
    if origin.program is not None:
        return command(words[1:], origin) + _program_after_dashes(origin)
    tests = list(dict.fromkeys(finding.test or "" for finding in notices))
    if all(test and _can_be_typed(test) for test in tests) and len(tests) <= _MAX_NAMES_IN_COMMAND:
        words += ["--", *tests]
    return shlex.join(words)


def _to_explain(regressed: Sequence[Finding]) -> str | None:
    for finding in sorted(regressed, key=lambda each: each.internal):
        if finding.scope in (Scope.KERNEL, Scope.BUILD):
            return finding.name
    for finding in regressed:
        if finding.grew_most:
            return finding.grew_most
    return None


def _can_be_typed(name: str) -> bool:
    return name == visible(name) and not name.startswith("-")
