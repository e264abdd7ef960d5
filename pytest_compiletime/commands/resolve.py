"""`compiletime resolve`: ends a merge conflict in a baseline file, with figures from the merged code."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import click

from pytest_compiletime import gate
from pytest_compiletime.baselines import entries
from pytest_compiletime.baselines.text import NAMES_SHOWN, regressions_left
from pytest_compiletime.commands import common
from pytest_compiletime.gate import find_moves, pair_up, seconds_of, take_snapshot, users_names, with_moves
from pytest_compiletime.model.errors import UserError
from pytest_compiletime.model.references import Reference, ReferenceKind
from pytest_compiletime.model.runs import Run
from pytest_compiletime.model.snapshots import Acceptance, Entry, Setups, Snapshot
from pytest_compiletime.model.verdicts import Finding, Policy, Status
from pytest_compiletime.model.words import duration, first_few, plural
from pytest_compiletime.report.text import Line, wrapped
from pytest_compiletime.runner import git, sides
from pytest_compiletime.store import baseline_files, files

REASON = "measured again to resolve a merge conflict"
_ANY_FILE = Reference(ReferenceKind.FILE, "")
# With `merge.conflictStyle` set to diff3, the common ancestor's lines stand between the two sides.
_CONFLICT = re.compile(
    r"^<{7}[^\n]*\n(?P<ours>.*?)(?:^\|{7}.*?)?^={7}\r?\n(?P<theirs>.*?)^>{7}[^\n]*\n?", re.MULTILINE | re.DOTALL
)


class Resolved(NamedTuple):
    """What `resolve` has done about the kernels and builds that the two sides disagree on."""

    measured: Sequence[str]  # each with its old and new figures
    unmeasured: Sequence[tuple[str, str]]  # the setup and the name of each that the fresh run says nothing about
    reasons: int
    regressions: Sequence[Finding]  # those of the fresh run against the resolved baseline


@click.command("resolve", context_settings=common.PASS_ON_UNKNOWN_OPTIONS)
@click.argument("file")
@common.pytest_arguments
@common.db_option
def command(file: str, pytest_args: tuple[str, ...], db: Path) -> None:
    """Resolve a merge conflict in a baseline file.

    It runs the tests, measures what both sides have changed, and keeps all reasons. PYTEST_ARGS go after --. It stores
    no run, so --db has no effect.
    """

    def run_tests() -> Run:
        click.echo("Running the tests on the merged code...", err=True)
        return sides.head(pytest_args).command.run(keep_coverage=True).run

    path = common.baselines_of(db).path_of(Reference.parse(file))
    common.echo(_lines(resolve(path, run_tests), file))


def resolve(path: Path, run_tests: Callable[[], Run]) -> Resolved:
    """Join the two sides, and take a fresh run's figures for all that they disagree on. Both keep their reasons."""
    text = baseline_files.read_text(path)
    texts = _sides_of_conflict(text)
    if texts is None:
        raise UserError(f"{path} has no merge conflict; if the gate fails after a merge, use `compiletime accept`")
    try:
        ours, theirs = _parsed(texts, path)
    except UserError:
        # Where the two sides are in different formats, what git has merged by itself fits only one of them.
        texts = _sides_in_index(path)
        if texts is None:
            raise
        ours, theirs = _parsed(texts, path)
    setups = {**theirs, **ours}
    disputed: dict[str, dict[str, Entry]] = {}
    for name in ours.keys() & theirs.keys():
        setups[name], disputed[name] = _joined(ours[name], theirs[name])

    run = run_tests()
    if not run.info.succeeded or not run.tests:
        raise UserError(
            f"the tests did not all run and pass, so {path} is left as it is; "
            "resolve the other conflicts first, and give any arguments for pytest after --"
        )
    own = gate.nearest_setup(setups, run)
    measured: list[Entry] = []
    if own.is_own:
        setups[own.name], measured = _measured_again(own.snapshot, run, disputed.get(own.name, {}))
        for entry in measured:
            del disputed[own.name][entry.id]
    notes = _notes(measured, setups[own.name], run)
    setups[own.name] = setups[own.name]._replace(accepted=[*setups[own.name].accepted, *notes])

    with files.one_writer(path):
        if baseline_files.read_text(path) != text:
            raise UserError(f"{path} has changed while the tests ran, and is left as it is; run this again")
        files.write_whole(path, baseline_files.to_text(setups, texts[0], str(path)))
    return Resolved(
        measured=[f"{note.names[0]}: {note.change}" for note in notes],
        unmeasured=[(setup, name) for setup in sorted(disputed) for name in users_names(disputed[setup].values())],
        reasons=len({note.reason for side in (ours, theirs) for each in side.values() for note in each.accepted}),
        regressions=[each for each in _findings(setups[own.name], run) if each.status is Status.REGRESSED],
    )


def _parsed(texts: tuple[str, str], path: Path) -> tuple[Setups, Setups]:
    ours = baseline_files.from_text(texts[0], f"our side of {path}")
    theirs = baseline_files.from_text(texts[1], f"their side of {path}")
    return ours, theirs


def _sides_in_index(path: Path) -> tuple[str, str] | None:
    ours, theirs = (git.ask(path.parent, "show", f":{stage}:./{path.name}") for stage in (2, 3))
    return (ours, theirs) if ours and theirs else None


def _notes(measured: Sequence[Entry], resolved: Snapshot, run: Run) -> list[Acceptance]:
    """Say how far each of the user's kernels has moved, since neither side's reason has its new figures."""
    when = datetime.now(UTC).isoformat(timespec="seconds")
    notes = []
    for entry in measured:
        if not entry.internal:
            now = resolved.entries.get(entry.id)
            after = "gone" if now is None else duration(seconds_of(now))
            change = f"at most {duration(seconds_of(entry))} on either side -> {after}"
            notes.append(Acceptance(when, run.info.commit, REASON, [entry.name], entry.id, change))
    return notes


def _joined(ours: Snapshot, theirs: Snapshot) -> tuple[Snapshot, dict[str, Entry]]:
    """Return all that either side has, and the entries that they disagree on. Of two, the dearer stands for now."""
    disputed = {}
    for key in {**ours.entries, **theirs.entries}:
        versions = [side.entries[key] for side in (ours, theirs) if key in side.entries]
        if len(versions) == 1 or versions[0] != versions[1]:
            disputed[key] = max(versions, key=seconds_of)
    joined = ours._replace(
        entries={**ours.entries, **disputed},
        tests=list(dict.fromkeys([*ours.tests, *theirs.tests])),
        modules=sorted({*ours.modules, *theirs.modules}),
        accepted=[*ours.accepted, *(note for note in theirs.accepted if note not in ours.accepted)],
        not_passed={**theirs.not_passed, **ours.not_passed},
        drawing=list(dict.fromkeys([*ours.drawing, *theirs.drawing])),
        stopped_early=ours.stopped_early | theirs.stopped_early,
        tunings=list(dict.fromkeys([*ours.tunings, *theirs.tunings])),
    )
    return joined, disputed


def _measured_again(base: Snapshot, run: Run, disputed: dict[str, Entry]) -> tuple[Snapshot, list[Entry]]:
    """Return a setup with the run's figures for the disputed entries that it has reached, and those entries."""
    snapshot = take_snapshot(run)
    moves = find_moves(base, snapshot)
    base = with_moves(base, moves)
    tests = pair_up(base, snapshot).tests
    reached = [entry for key, entry in disputed.items() if key in snapshot.entries or tests.is_gone(entry)]

    # The two changes together may also need a helper or a signature that neither did alone.
    names = {entry.name for entry in reached}
    keys = {entry.id for entry in reached}
    keys.update(key for finding in _findings(base, run) if finding.name in names for key in finding.entries)
    base = entries.with_entries(base, snapshot, keys)
    return with_moves(base, {new: old for old, new in moves.items()}), reached


def _findings(base: Snapshot, run: Run) -> list[Finding]:
    return list(gate.compare(base, run, Policy(), _ANY_FILE, evidence=gate.Stored()).findings)


# Takes apart a text in which git has marked a merge conflict.


def _sides_of_conflict(text: str) -> tuple[str, str] | None:
    """Return the text with our side of each conflict, and with theirs. Return None if it has no conflict."""
    if _CONFLICT.search(text) is None:
        return None
    return _CONFLICT.sub(r"\g<ours>", text), _CONFLICT.sub(r"\g<theirs>", text)


def _lines(done: Resolved, path: str) -> Iterator[Line]:
    """Yield what has become of each kernel that was in dispute, and what to do next."""
    yield from wrapped(f"Resolved {path}, and kept {plural(done.reasons, 'reason')}.")
    for text in done.measured:
        yield from wrapped(text, 2)
    for setup in dict.fromkeys(setup for setup, _ in done.unmeasured):
        names = first_few([name for of_setup, name in done.unmeasured if of_setup == setup], NAMES_SHOWN)
        yield from wrapped(f"not measured in the setup {setup}, so the larger figures stand: {names}", 2)
    yield from regressions_left(done.regressions)
    yield from wrapped("Add the file with git to finish the merge.")
