"""Writes reports, and refuses beforehand a path at which one would do harm."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from pytest_compiletime.baselines.lookup import Baselines, nearest
from pytest_compiletime.model.errors import UserError
from pytest_compiletime.model.references import Reference, ReferenceKind
from pytest_compiletime.model.runs import Run
from pytest_compiletime.model.verdicts import Comparison
from pytest_compiletime.record import private
from pytest_compiletime.report import formats, github
from pytest_compiletime.report.commands import LAST_RUN, Origin
from pytest_compiletime.store import baseline_files, database, files

if TYPE_CHECKING:
    from pytest_compiletime.report.advice.kinds import Advised

# A command names a run by this much of its UUID. Its number would mean another run in another database.
_UUID_DIGITS = 8


def check_output(
    path: Path, baselines: Baselines, references: Iterable[Reference | None] = (), what: str = "the report"
) -> None:
    """Refuse a path that cannot be written, or that holds a baseline or the database.

    `references` are the baselines that the same command uses, which need not exist yet.
    """
    files.check_writable(path, what)
    taken = {baselines.db.resolve()}
    for reference in references:
        if reference is not None and reference.kind is ReferenceKind.FILE:
            taken.add(baselines.path_of(reference).resolve())
    if path.resolve() in taken or baseline_files.is_baseline(path):
        raise UserError(f"{what} {path} would overwrite a baseline or the database; choose another path")


def check_reports(paths: Iterable[Path], baselines: Baselines, *references: Reference | None) -> None:
    """Refuse any report whose format is unknown, or whose path `check_output` refuses."""
    for path in paths:
        formats.format_of(path)
        check_output(path, baselines, references)


def origin_of(run: Run, db: Path, folder: Path, is_stored: bool, baseline: Reference | None = None) -> Origin:
    """Return how a command that is typed in `folder` finds this very run, also after others have been stored.

    `baseline` is what the run was compared with, if that is not part of its stored verdict.
    """
    program: Sequence[str] | None = None
    if run.info.environment.program:
        code = run.info.code
        is_stored_whole = is_stored and not private.has_placeholder(code.folder, *code.command)
        program = () if is_stored_whole else code.command
    if not is_stored:
        return Origin(is_stored=False, program=program)
    db_option = None
    if nearest(database.DEFAULT, folder) != folder / db:
        db_option = os.fspath(db).removeprefix(f"{folder}{os.sep}")
    return Origin(db_option, run.info.uuid[:_UUID_DIGITS], None if baseline is None else baseline.text, program=program)


def advice_for(run: Run) -> Advised:
    """Return the advice that a run's own figures can give."""
    from pytest_compiletime.compilers import registry
    from pytest_compiletime.report.advice import ranking  # a gated run needs it only for a page

    return ranking.advise_from_figures(run, registry.cache_advice())


def render(name: str, run: Run, comparison: Comparison, origin: Origin = LAST_RUN) -> str:
    """Return a report's text. The HTML page has the advice that the run's own figures can give."""
    advised = advice_for(run) if name == "html" else None
    return formats.render(name, run, comparison, formats.Context(origin, advised))


def write_report(path: Path, run: Run, comparison: Comparison, origin: Origin = LAST_RUN) -> None:
    """Write a report, in the format that its ending names."""
    files.write_whole(path, render(formats.format_of(path), run, comparison, origin))


def publish_to_github(
    run: Run, comparison: Comparison, root: Path, environment: Mapping[str, str], origin: Origin = LAST_RUN
) -> list[str]:
    """Under GitHub Actions, append the Markdown report to the step summary, and return the annotations to print."""
    if environment.get("GITHUB_ACTIONS") != "true":
        return []
    commands = github.annotation_commands(comparison, root, environment.get("GITHUB_WORKSPACE"))
    summary = environment.get("GITHUB_STEP_SUMMARY")
    if summary:
        try:
            with open(summary, "a", encoding="utf-8", errors="backslashreplace") as file:
                file.write(f"\n{render('md', run, comparison, origin)}")
        except OSError as error:
            commands.append(github.command("warning", [f"the step summary could not be written: {error.strerror}"], {}))
    return commands
