"""Says what `accept`, `resolve` and `setups` do to a baseline."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from pytest_compiletime.model.acceptances import Accepted, Resolved, Taken
from pytest_compiletime.model.snapshots import Scope, Setups
from pytest_compiletime.model.verdicts import Finding, Status
from pytest_compiletime.report import wording
from pytest_compiletime.report.text import Line, first_few, plural, table, visible, wrapped

_LEFT = {
    Status.REGRESSED: "still a regression",
    Status.INCONCLUSIVE: "a suspect",
    Status.NOTICE: "a notice",
    Status.IMPROVED: "dropped only by the tests that ran (name it to take it)",
}
_NAMES_SHOWN = 10


def accepted(done: Sequence[Accepted], dry_run: bool) -> Iterator[Line]:
    """Yield all that each run changes, and all that is left as it is."""
    for each in done:
        taken = each.taken
        if taken.changes_something:
            verb = "Would accept" if dry_run else "Accepted"
            yield from wrapped(f"{verb} into {each.baseline}, from {each.run}: {_summary(taken)}")
        else:
            yield from wrapped(f"Nothing to accept into {each.baseline} from {each.run}.")
        if taken.is_new_setup:
            yield from wrapped(f"all of the run, as the new setup {each.setup}", 2)
        elif each.other_setups or len(done) > 1:
            yield from wrapped(f"in the setup {each.setup}", 2)
        yield from _changes(taken)

    others = dict.fromkeys(name for each in done for name in each.other_setups)
    if others:
        yield from wrapped(f"These setups are left as they are: {'; '.join(others)}. Give their runs too, with --db.")
    if dry_run:
        yield Line("Nothing was written.")


def resolved(done: Resolved, path: str) -> Iterator[Line]:
    """Yield what has become of each kernel that was in dispute, and what to do next."""
    yield from wrapped(f"Resolved {path}, and kept {plural(done.reasons, 'reason')}.")
    for text in done.measured:
        yield from wrapped(text, 2)
    for setup in dict.fromkeys(setup for setup, _ in done.unmeasured):
        names = first_few([name for of_setup, name in done.unmeasured if of_setup == setup], _NAMES_SHOWN)
        yield from wrapped(f"not measured in the setup {setup}, so the larger figures stand: {names}", 2)
    yield from _left(done.regressions)
    yield from wrapped("Add the file with git to finish the merge.")


def setups(found: Setups) -> Iterator[Line]:
    """Yield a table of a baseline's setups. Their names are not shortened, since `--remove` takes them."""
    rows = []
    for snapshot in found.values():
        kernels = sum(entry.scope is Scope.KERNEL for entry in snapshot.entries.values())
        rows.append((snapshot.info.started[:10], f"{kernels:,}", f"{len(snapshot.tests):,}", ""))
    _, heading, *lines = table(("saved", "kernels", "tests", "setup"), rows)
    yield heading
    for line, name in zip(lines, found, strict=True):
        yield Line(line.text + visible(name))


def _summary(taken: Taken) -> str:
    names = sorted({*(finding.name for finding in taken.findings), *taken.further, *taken.dropped})
    if names:
        return first_few(names, _NAMES_SHOWN)
    return "a new setup" if taken.is_new_setup else "the new tests"


def _changes(taken: Taken) -> Iterator[Line]:
    for finding in taken.findings:
        yield from wrapped(wording.title(finding), 2, bold=True)
        yield from wrapped(wording.figures(finding._replace(limit=None)), 4)
        if len(finding.entries) > 1:
            yield from wrapped(f"{len(finding.entries):,} entries, with all that is charged to it", 4)
    if taken.further:
        yield from wrapped(f"measured again: {first_few(taken.further, _NAMES_SHOWN)}", 2)
    if taken.dropped:
        yield from wrapped(f"not reached, and no longer gated: {first_few(taken.dropped, _NAMES_SHOWN)}", 2)
    if taken.still_unreached:
        names = first_few(taken.still_unreached, _NAMES_SHOWN)
        yield from wrapped(f"not taken, not reached by any test (name it to drop it): {names}", 2, "yellow")
    if taken.new_tests:
        yield from wrapped(f"{plural(len(taken.new_tests), 'new test')}: {first_few(taken.new_tests)}", 2)
    if taken.of_new_tests:
        yield from wrapped(f"compiled by new tests: {first_few(taken.of_new_tests, _NAMES_SHOWN)}", 2)
    if taken.outdated:
        names = first_few(taken.outdated, _NAMES_SHOWN)
        yield from wrapped(f"changed too, but not all of it ran, so not gated until accepted again: {names}", 2)
    yield from _left(taken.left)
    if taken.unseen:
        names = first_few(taken.unseen, _NAMES_SHOWN)
        yield from wrapped(f"not taken, changed in the baseline since the run: {names}", 2, "yellow")


def _left(findings: Sequence[Finding]) -> Iterator[Line]:
    for finding in findings:
        yield from wrapped(f"not taken, {_LEFT[finding.status]}: {wording.title(finding)}", 2, "yellow")
