"""`compiletime dashboard`: reads a branch's history, and writes it as a static site.

`timeline.py` orders the runs, `trends.py` follows their figures, and `steps.py` tells a step from creep. `events.py`
gathers what happened at each commit, and `page.py` writes it.
"""

from __future__ import annotations

import importlib.util
from collections.abc import Sequence
from pathlib import Path

import click

from pytest_compiletime.baselines.lookup import Baselines
from pytest_compiletime.commands import common
from pytest_compiletime.commands.dashboard import events, page, timeline, trends
from pytest_compiletime.commands.dashboard.events import History
from pytest_compiletime.model import units
from pytest_compiletime.model.errors import UserError
from pytest_compiletime.model.references import Reference, ReferenceKind
from pytest_compiletime.model.snapshots import Acceptance
from pytest_compiletime.model.verdicts import Policy
from pytest_compiletime.report.formats import require
from pytest_compiletime.report.text import visible
from pytest_compiletime.runner import git, pytest_settings
from pytest_compiletime.store import database, files, history, runs
from pytest_compiletime.store.history import StoredRun, Summaries

INDEX_FILE = "index.html"
# Our page has this within its first bytes.
_OUR_MARK = b'<meta name="generator" content="pytest-compiletime dashboard">'
_MARK_WITHIN = 500
# More commits than any database has runs for, but a bound on the time that git takes in a huge repository.
_COMMITS_SEARCHED = 50_000


@click.command("dashboard")
@click.argument("folder", type=common.PATH, metavar="DIR")
@click.option("--branch", help="The branch to follow. Default: main, master, or the one with the most commits.")
@click.option("--baseline", "baselines", multiple=True, help="Show the accepted reasons of this baseline as well.")
@click.option(
    "--threshold", default="10%", show_default=True, help="List a commit that changes work by more than this."
)
@click.option("--min-delta", default="20ms", show_default=True, help="A listed change must exceed this as well.")
@common.db_option
def command(
    folder: Path, branch: str | None, baselines: tuple[str, ...], threshold: str, min_delta: str, db: Path
) -> None:
    """Write a static site with the trends over a branch.

    The site goes into DIR, and has one point for each commit with a stored run.
    """
    policy = Policy(units.parse_percent(threshold, "--threshold"), units.parse_duration(min_delta, "--min-delta"))
    references = [Reference.parse(text) for text in baselines]
    shown = build(folder, common.baselines_of(db), branch, references, policy)
    click.echo(visible(f"Wrote {folder / INDEX_FILE}: {page.summary(shown)}"))


def build(
    folder: Path, baselines: Baselines, branch: str | None, named: Sequence[Reference], policy: Policy
) -> History:
    """Write the site into a folder, and return what it shows.

    `named` are baselines to take accepted reasons from, besides those that the database knows.
    """
    _check_folder(folder)
    script = _plotly_script()
    shown = _read_history(baselines, branch, named, policy)
    text = page.render(shown)
    files.write_whole(folder / page.PLOTLY_FILE, script.read_text(encoding="utf-8"))
    files.write_whole(folder / INDEX_FILE, text)
    return shown


def _check_folder(folder: Path) -> None:
    index = folder / INDEX_FILE
    for path in (index, folder / page.PLOTLY_FILE):
        files.check_writable(path, "the dashboard")
    try:
        is_foreign = index.exists() and _OUR_MARK not in index.read_bytes()[:_MARK_WITHIN]
    except OSError:
        is_foreign = True
    if is_foreign:
        raise UserError(
            f"{index} was not written by compiletime dashboard, and is left as it is; "
            f"choose another folder, such as {folder / 'compile-time'}"
        )


def _plotly_script() -> Path:
    """Find Plotly's script without importing Plotly, of which only that file is used."""
    require("jinja2", "plotly")
    spec = importlib.util.find_spec("plotly")
    script = Path(spec.origin if spec and spec.origin else "").parent / "package_data" / "plotly.min.js"
    if not script.is_file():
        raise UserError(f"the installed plotly has no {script.name}; install it with pip")
    return script


def _read_history(baselines: Baselines, branch: str | None, named: Sequence[Reference], policy: Policy) -> History:
    database.check_exists(baselines.db)
    accepted = [note for reference in named for note in _reasons(baselines, reference)]
    with database.reading(baselines.db) as connection:
        summaries = Summaries(connection)
        branch = branch or history.default_branch(connection)
        subjects = _subjects(baselines.db.absolute().parent, branch) or _subjects(baselines.root, branch)
        stored_runs = history.stored_runs(connection, branch, subjects)
        line = timeline.timeline(stored_runs, branch, list(subjects))
        _check_has_points(line, stored_runs)
        followed = trends.follow(line.points, lambda point: runs.load(connection, point.info.number or 0), policy)
        hit_rates = [summaries.hit_rate(point) for point in line.points]
        known_baselines = dict.fromkeys([*summaries.baselines_with_reasons(), *_file_in_settings(baselines.root)])
        slower = summaries.confirmed_slowdowns()

    unreadable = []
    for reference in known_baselines:
        if reference not in named:
            try:
                accepted += _reasons(baselines, reference)
            except UserError:  # old runs may name a file that has since moved
                unreadable.append(reference)
    found = events.find_events(line.points, followed, _one_an_accept(accepted), slower)
    return History(line, followed, found, hit_rates, policy, subjects, unreadable)


def _file_in_settings(folder: Path) -> list[Reference]:
    """Return the baseline file that pytest's settings name, if any. A backfilled run was gated against none."""
    name = pytest_settings.find(folder, ()).values.get("compile_timing_baseline")
    reference = Reference.parse(str(name or ""))
    return [reference] if reference.kind is ReferenceKind.FILE else []


def _check_has_points(line: timeline.Timeline, stored_runs: Sequence[StoredRun]) -> None:
    if not stored_runs:
        raise UserError("the database holds no run yet; record one with pytest --compile-timing")
    if not line.points:
        for_branch = f" for {line.branch}" if line.branch else ""
        branches = ", ".join(sorted({run.info.branch for run in stored_runs if run.info.branch})) or "none"
        raise UserError(
            f"no clean, complete run is stored{for_branch} (left out: {page.left_out_text(line.left_out)}); "
            f"commit your edits and run the whole suite with --compile-timing, or give --branch (stored: {branches})"
        )


def _subjects(folder: Path, branch: str | None) -> dict[str, str]:
    """Return the subject of each of the branch's own commits, the oldest first."""
    tip = git.commit_of(folder, branch) if branch else None
    if tip is None:
        return {}
    options = ("--first-parent", "--no-show-signature", f"--max-count={_COMMITS_SEARCHED}", "--format=%H %s")
    log = git.ask(folder, "log", *options, tip, "--") or ""
    subjects = {}
    for line in reversed(log.split("\n")):
        if line:
            commit, _, subject = line.partition(" ")
            subjects[commit] = subject
    return subjects


def _reasons(baselines: Baselines, reference: Reference) -> list[Acceptance]:
    return [note for snapshot in baselines.load(reference).setups.values() for note in snapshot.accepted]


def _one_an_accept(accepted: Sequence[Acceptance]) -> list[Acceptance]:
    """Join the notes that one `accept` has left with each kernel and setup."""
    names: dict[tuple[str, str | None, str], set[str]] = {}
    for note in accepted:
        names.setdefault((note.when, note.commit, note.reason), set()).update(note.names)
    return [Acceptance(*key, names=sorted(each)) for key, each in names.items()]
