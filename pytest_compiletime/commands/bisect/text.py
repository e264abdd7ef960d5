"""What `compiletime bisect` prints."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

from pytest_compiletime.commands.bisect.target import Aim, Found, Growth, NoRegression, Undecided
from pytest_compiletime.model.words import duration, first_few, plural
from pytest_compiletime.report import causes, wording
from pytest_compiletime.report.facts import sentences
from pytest_compiletime.report.text import Line, visible, wrapped
from pytest_compiletime.report.wording import short_commit
from pytest_compiletime.runner.commits import Commit, Skip, title_of, why_skipped

UNCOMMITTED_EDITS = "note: your uncommitted edits are not measured; `compiletime ab --base HEAD` does that"
TRYING_ALL_TESTS = "  trying that commit with all tests"
CHECKING_THE_TESTS = "checking that the chosen tests show the regression at all"
NEEDS_ALL_TESTS = "they do not, so the search starts again with all tests"
_ENDS = 2
_CANDIDATES_SHOWN = 20


def plan(line: Sequence[Commit]) -> str:
    """Say how many commits there are to search. `line` starts with the good end."""
    candidates = len(line) - 1
    runs = _ENDS + math.ceil(math.log2(candidates))
    span = f"{short_commit(line[0].hash)}..{short_commit(line[-1].hash)}"
    return f"bisecting {plural(candidates, 'commit')}, {span}, in about {runs} runs"


def starting(number: int, commit: Commit, remembered: bool) -> str:
    """Say which commit is about to run."""
    if remembered:
        return f"run {number} (remembered): {title_of(commit)}"
    return f"run {number}: {title_of(commit)}"


def aim(chosen: Aim) -> Iterator[str]:
    """Yield which regression is followed and why, and which tests that takes."""
    finding, *likewise = chosen.findings
    title = visible(causes.with_signature(finding))
    if chosen.asked_for is None:
        yield f"following {title}, which regressed most"
    elif chosen.asked_for != finding.name:
        yield f"following {title}, which is charged with the growth of {visible(chosen.asked_for)}"
    else:
        yield f"following {title}"
    yield f"  {causes.change_of([finding])}"
    if likewise:
        yield f"  with the same cause: {visible(first_few(list(map(causes.with_signature, likewise))))}"
    if chosen.others:
        yield f"  also regressed: {visible(first_few(chosen.others))}"
    if chosen.tests:
        yield f"  running only {visible(first_few(chosen.tests))}"
    elif chosen.tests is not None:
        yield "  it compiles at import, so the tests are only collected"


def judged(outcome: Growth | Skip) -> str:
    """Say what a run has shown."""
    if isinstance(outcome, Skip):
        return f"  skipped: {why_skipped(outcome)}"
    word = "bad" if outcome.is_bad else "good"
    return f"  {word} ({_added(outcome.added_seconds)})"


def entering(merge: Commit) -> str:
    """Say that the search goes on in a merged branch."""
    return f"{short_commit(merge.hash)} is a merge; looking into the branch that it merged"


def lines(answer: Found | Undecided | NoRegression, runs: int, remembered: int) -> Iterator[Line]:
    """Yield the answer. If a commit was found, the last line names it in a form that scripts rely on."""
    text = f"That took {plural(runs, 'run')}"
    if remembered:
        text += f", {remembered:,} of them remembered from an earlier call"
    yield Line(f"{text}.")
    if isinstance(answer, Found):
        yield from _found(answer)
    elif isinstance(answer, Undecided):
        yield from _undecided(answer.candidates)
    else:
        yield from _no_regression(answer)


def _added(seconds: float) -> str:
    return wording.estimate(seconds).replace("≈", "about")


def _found(found: Found) -> Iterator[Line]:
    commit = found.commit
    step = _added(found.after_seconds - found.before_seconds)
    yield from wrapped(f"{found.name}: {step} at this commit, and {_added(found.end_seconds)} between the ends.")
    if found.is_creep:
        yield from wrapped(
            f"This is creep. The commit's own step is within the limits, and earlier commits had added about "
            f"{duration(found.before_seconds)}. It is only the one at which their sum exceeds the limits.",
            colour="yellow",
        )
    if found.grew_later:
        yield from wrapped(f"It grew again later. To find where, bisect with --good {short_commit(commit.hash)}.")
    if found.merged_by is not None:
        yield from wrapped(f"It came in with the merge {title_of(found.merged_by)}.")
    if found.candidates:
        yield from wrapped("It is a merge. Skipped commits hide which of these in its branch is the cause:")
        yield from _listed(found.candidates)
    elif len(commit.parents) > 1:
        yield from wrapped("It is a merge, and no commit of its branch could be shown to cause this alone.")
    yield Line(f"first bad commit: {commit.hash} {visible(commit.subject)}", bold=True)


def _undecided(candidates: Sequence[Commit]) -> Iterator[Line]:
    yield from wrapped("The last of these commits is bad, and the others had to be skipped:")
    yield from _listed(candidates)
    span = f"{short_commit(candidates[0].hash)} to {short_commit(candidates[-1].hash)}"
    yield Line(f"no single commit found: it is one of {len(candidates):,}, from {span}", "yellow", bold=True)


def _listed(candidates: Sequence[Commit]) -> Iterator[Line]:
    hidden = len(candidates) - _CANDIDATES_SHOWN
    if hidden > 0:
        yield Line(f"  {plural(hidden, 'earlier commit')}, and then")
    for commit in candidates[-_CANDIDATES_SHOWN:]:
        yield Line(f"  {title_of(commit)}")


def _no_regression(answer: NoRegression) -> Iterator[Line]:
    good, bad = short_commit(answer.good.hash), short_commit(answer.bad.hash)
    comparison = answer.comparison
    for reason in sentences(comparison.reasons):
        yield from wrapped(reason, colour="yellow")
    if answer.failed_tests:
        yield from wrapped(f"These failed at one end or both, so they show nothing: {first_few(answer.failed_tests)}.")
    if answer.others:
        yield from wrapped(f"These did regress: {first_few(answer.others)}. Name one, or leave KERNEL out.")
    if answer.kernel is None and comparison.appeared:
        yield from wrapped(f"Only new tests reach these, so they were not compared: {first_few(comparison.appeared)}.")
    if answer.slower:
        names = list(dict.fromkeys(finding.name for finding in answer.slower))
        yield from wrapped(
            f"These took longer for the same work: {first_few(names)}. One run a commit cannot tell that from noise. "
            f"To settle it, check out {bad} and run:"
        )
        yield Line(f"  compiletime ab --base {good} -- PYTEST_ARGS")

    if answer.is_new:
        yield from wrapped(f"No test that passes at {good} reaches {answer.kernel}. Give a later commit as --good.")
        text = f"{answer.kernel} is new since {good}"
    elif comparison.reasons:
        text = f"{good} and {bad} cannot be compared"
    else:
        text = f"{answer.kernel or 'work'} has not grown past the limits from {good} to {bad}"
    yield Line(visible(f"nothing to bisect: {text}"), "yellow", bold=True)
