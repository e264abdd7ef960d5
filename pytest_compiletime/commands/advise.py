"""`compiletime advise`: takes a line profile of a stored run's tests, and finds in it what to change."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path

import click

from pytest_compiletime.baselines.stored import load_run
from pytest_compiletime.commands import common
from pytest_compiletime.commands.run import working_tree
from pytest_compiletime.compilers import registry
from pytest_compiletime.model.errors import UserError
from pytest_compiletime.model.runs import Outcome, Run
from pytest_compiletime.model.words import plural
from pytest_compiletime.report.advice import ranking, text
from pytest_compiletime.report.advice.kinds import Advised
from pytest_compiletime.report.advice.text import running_again
from pytest_compiletime.runner import imports, pytest_settings, sides, sources

_LACKING = "there are no call sites, costly lines or uncalled signatures"


@click.command("advise", cls=common.WithPytestArguments)
@click.argument("run", required=False)
@click.option("--stored", is_flag=True, help="Run no test again. There are then no call sites or lines.")
@common.db_option
@common.verbose_option
def command(run: str | None, pytest_args: tuple[str, ...], stored: bool, db: Path, verbose: int) -> None:
    """Say what to change to compile less, largest saving first.

    The tests of RUN, by default the last one, are run again to find the lines. If they need options, give all of
    pytest's arguments after --.
    """
    advised, warnings = advise(db, run, pytest_args, not stored, common.show_progress)
    common.echo(text.lines(advised, warnings, verbose))


def advise(
    db: Path, run: str | None, args: Sequence[str], rerun: bool, progress: Callable[[str], None]
) -> tuple[Advised, list[str]]:
    """Return the advice for a stored run, and what to be warned of.

    If its tests may not or cannot be run again, the advice is what the stored figures alone can tell.
    """
    loaded = load_run(db, run).run
    if not loaded.compilations:
        return _from_figures(loaded), [f"run {loaded.info.number} compiled nothing that is recorded"]
    if not rerun:
        return _from_figures(loaded), [f"without running the tests again, {_LACKING}", *_warnings(loaded)]
    progress(running_again(loaded))
    try:
        profile = _profile(loaded, db, args)
    except UserError as error:
        if loaded.info.environment.program:
            return _from_figures(loaded), [f"the program could not be run again, so {_LACKING}: {error}"]
        advice = "run this in the project's folder, or give pytest's arguments after --"
        return _from_figures(loaded), [f"the tests could not be run again, so {_LACKING}: {error}; {advice}"]
    warnings = _warnings(profile)
    left_out = _left_out(profile, sources.project_root([Path.cwd()], (each.test for each in profile.tests)))
    if left_out is not None:
        warnings.append(f"{left_out} did not run and may call any signature, so none is listed as uncalled")
    return ranking.advise(profile, registry.cache_advice(), whole_suite=left_out is None), warnings


def _from_figures(run: Run) -> Advised:
    return ranking.advise_from_figures(run, registry.cache_advice())


def _left_out(run: Run, root: Path | None) -> str | None:
    """Return one of the suite's tests or test files that a run's selection has left out, if there is any."""
    if run.info.environment.program:
        return None
    if run.deselected:
        return run.deselected[0]
    paths = run.info.selection.paths
    if run.deselected is None or any("::" in path for path in paths):
        return "some tests"
    if root is None or run.info.selection.pyargs:
        return None
    for folder in pytest_settings.find(root, ()).test_paths():
        for file in imports.source_files(root / folder):
            if imports.is_test_file(file) and not any(file.is_relative_to(root / path) for path in paths):
                return file.relative_to(root).as_posix()
    return None


def _profile(run: Run, db: Path, args: Sequence[str]) -> Run:
    """Run the stored run's tests again, or those that the user's own arguments choose."""
    tests = None if args else list(dict.fromkeys(result.test for result in run.tests))
    profile = sides.line_profile(working_tree(args, db, run), tests)
    if not profile.compilations and run.info.environment.program:
        raise UserError("it compiled nothing this time, with no input")
    if not profile.compilations or (run.tests and not profile.tests):
        raise UserError("pytest ran none of them, or they compiled nothing")
    return profile


def _warnings(run: Run) -> list[str]:
    warnings = list(run.info.problems)
    if run.info.tests_failed:
        warnings.append(f"{plural(run.info.tests_failed, 'test')} failed, and may have called more signatures")
    skipped = sum(result.outcome is Outcome.SKIPPED or bool(result.stopped_early) for result in run.tests)
    if skipped:
        warnings.append(f"{plural(skipped, 'test')} skipped or stopped early, and may call more signatures")
    if not run.info.complete:
        warnings.append("the run was cut short")
    return warnings
