"""Remembers what happened at each commit, so that a `bisect` or `backfill` that was stopped can go on.

The notes lie in git's own folder. That keeps them out of the user's tree, and a run of only some tests out of the
database, where `git:` and the dashboard would find it.
"""

from __future__ import annotations

import contextlib
import hashlib
import importlib.metadata
import json
import os
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import urlparse
from urllib.request import url2pathname

from pytest_compiletime.gate import matches_any
from pytest_compiletime.model.errors import UserError
from pytest_compiletime.model.runs import Run
from pytest_compiletime.record import environment
from pytest_compiletime.runner import git, imports, sides
from pytest_compiletime.runner.commits import Commit, Obstacle, Recipe, Skip
from pytest_compiletime.store import database, files, runs

FOLDER = "compiletime"  # in git's folder
_KEPT_SECONDS = 7 * 24 * 3600  # long enough for a weekend, and short enough that runs do not pile up
_DIGEST_LENGTH = 32
# Any other file that a command names may be a log, which changes with every run.
_CODE_SUFFIXES = (".py", ".sh", ".ini", ".toml", ".cfg")
# A suite may read any variable, so all count but these, which differ between terminals, logins and CI jobs.
_INCIDENTAL_VARIABLES = (
    *("_", "PWD", "OLDPWD", "SHLVL", "COLUMNS", "LINES", "PS1", "HOSTNAME", "DISPLAY", "XAUTHORITY", "GPG_TTY"),
    *("TERM*", "COLORTERM", "TMUX*", "STY", "WINDOW*", "SSH_*", "XDG_SESSION_*", "DBUS_*", "SECURITYSESSIONID"),
    *("ITERM_*", "KITTY_*", "KONSOLE_*", "GNOME_TERMINAL_*", "WT_*", "VSCODE_*", "PYTEST_CURRENT_TEST"),
    *("GITHUB_*", "RUNNER_*", "ACTIONS_*", "CI_*", "GITLAB_*", "INVOCATION_ID", "JOURNAL_STREAM", "SYSTEMD_EXEC_PID"),
)


def digest_of(recipe: Recipe) -> str:
    """Return a text that changes with all that a commit's run depends on, besides the commit and the tests."""
    command = recipe.command
    variables = {}
    for name, value in command.environment.items():
        if not matches_any(name, _INCIDENTAL_VARIABLES):
            variables[name] = value
    machine = environment.describe(["*"])  # with the version of every package
    folder = command.folder.resolve().relative_to(recipe.root)
    # A path into the user's tree is moved into the worktree for pytest, but not for the set-up command.
    words = [arg for arg in command.args if f"{recipe.root}{os.sep}" not in arg]
    outside = _outside_files([*words, *(recipe.setup or "").split()])
    outside |= _editable_dependencies(recipe.root)
    settings = sides.settings_of_today(command)
    return _digest([list(command.args), recipe.setup, str(folder), sys.prefix, machine, variables, outside, settings])


class Notes:
    """The outcomes that one command has had with one recipe, by commit and tests."""

    def __init__(self, command: str, recipe: Recipe) -> None:
        self._command = command
        self.digest = digest_of(recipe)
        self.folder = recipe.root / (git.ask(recipe.root, "rev-parse", "--git-common-dir") or ".git") / FOLDER
        self._failures: set[Path] = set()

    def recall(self, commit: Commit, tests: Sequence[str] | None) -> Run | Skip | None:
        """Return what an earlier call has noted, or None if it has noted nothing that can be read."""
        run_file, skip_file = self._files(commit, tests)
        try:
            if skip_file.exists():
                self._failures.add(skip_file)
                obstacle, detail = json.loads(skip_file.read_text(encoding="utf-8"))
                return Skip(Obstacle[obstacle], detail)
            with database.reading(run_file) as connection:
                run = runs.load(connection, runs.find(connection, None))
        except (UserError, OSError, ValueError, KeyError):
            return None
        if run.info.tests_failed:
            self._failures.add(run_file)
        return run

    def note(self, commit: Commit, tests: Sequence[str] | None, outcome: Run | Skip) -> None:
        """Keep an outcome for a later call."""
        run_file, skip_file = self._files(commit, tests)
        if isinstance(outcome, Skip):
            files.write_whole(skip_file, json.dumps([outcome.obstacle.name, outcome.detail]))
            self._failures.add(skip_file)
            return
        run_file.unlink(missing_ok=True)  # one that could not be read
        with database.writing(run_file) as connection:
            runs.add(connection, outcome)
        if outcome.info.tests_failed:
            self._failures.add(run_file)

    def forget_failures(self) -> None:
        """Have the next call try again what has failed in this one."""
        for path in self._failures:
            path.unlink(missing_ok=True)

    def _files(self, commit: Commit, tests: Sequence[str] | None) -> tuple[Path, Path]:
        name = _digest([self._command, self.digest, commit.hash, tests])
        return self.folder / f"{name}.db", self.folder / f"{name}.json"


@contextlib.contextmanager
def notes_for(command: str, recipe: Recipe) -> Iterator[Notes]:
    """Give a command's notes. Failures stay in them only if it is stopped, since the user may mend their cause."""
    notes = Notes(command, recipe)
    _remove_old_notes(notes.folder)
    try:
        yield notes
    except Exception:  # which Ctrl-C is not
        notes.forget_failures()
        raise
    notes.forget_failures()


def _remove_old_notes(folder: Path) -> None:
    for path in folder.glob("*"):
        with contextlib.suppress(OSError):
            if time.time() - path.stat().st_mtime > _KEPT_SECONDS:
                path.unlink()


def _outside_files(words: Sequence[str]) -> dict[str, str]:
    """Return a digest of each script or config file that a command names, and that no commit decides."""
    found = {}
    for word in words:
        name = word.strip("'\"").rpartition("=")[2].partition("::")[0]
        path = Path(os.path.expanduser(os.path.expandvars(name)))
        with contextlib.suppress(OSError, ValueError):
            if path.is_absolute() and (path.suffix in _CODE_SUFFIXES or os.access(path, os.X_OK)):
                found[str(path)] = hashlib.sha256(path.read_bytes()).hexdigest()
    return found


def _editable_dependencies(root: Path) -> dict[str, str]:
    """Return a digest of the Python files of each package that is installed as editable, but for the project itself."""
    found = {}
    for package in importlib.metadata.distributions():
        origin = json.loads(package.read_text("direct_url.json") or "{}")
        folder = Path(url2pathname(urlparse(origin.get("url", "")).path))
        if origin.get("dir_info", {}).get("editable") and not folder.resolve().is_relative_to(root):
            sources = sorted(each for each in imports.source_files(folder) if each.is_file())
            found[str(folder)] = _digest([(str(each), each.stat().st_mtime_ns) for each in sources])
    return found


def _digest(value: object) -> str:
    text = json.dumps(value, sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:_DIGEST_LENGTH]
