"""Sets up the two sides of a comparison: the head, which is the working tree, and a base to set against it."""

from __future__ import annotations

import dataclasses
import filecmp
import functools
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import pytest_compiletime
from pytest_compiletime.model.errors import UserError
from pytest_compiletime.model.runs import Run
from pytest_compiletime.runner import git, pytest_settings, scratch
from pytest_compiletime.runner.programs import ProgramCommand
from pytest_compiletime.runner.rerun import Command, PytestCommand, with_options
from pytest_compiletime.store import database

# The ini keys that decide what is recorded, each with the value that stands for its absence.
_SETTINGS_OF_TODAY = {"compile_timing_dry_run": "false", "compile_timing_arch": "", "compile_timing_wrap": ""}
_PRINT_VERSION = "import pytest_compiletime; print('pytest-compiletime', pytest_compiletime.__version__)"
_VERSION_LINE = re.compile(r"pytest-compiletime (\S+)$", re.MULTILINE)  # an interpreter may print more as it starts


class Side(NamedTuple):
    """One side of a comparison."""

    name: str  # for an error message
    command: Command
    check_imports: Callable[[Sequence[str]], None] | None = None  # refuses a run that imported the other side's code
    check_head: Callable[[Sequence[str]], None] | None = None  # for a base, does the same for the working tree's runs

    def run(self, tests: Sequence[str] | None = None, count_calls: bool = False) -> Run:
        """Run this side's tests in a new process."""
        run, imported_files, _ = self.command.run(tests, count_calls=count_calls)
        if self.check_imports is not None:
            self.check_imports(imported_files)
        return run


def head(args: Sequence[str], folder: Path | None = None) -> Side:
    """Return the side that runs pytest in the working tree, by default in the current folder."""
    return head_of(PytestCommand(args, folder or Path.cwd(), os.environ))


def head_of(command: Command) -> Side:
    """Return the side that runs a command in the working tree, and writes no bytecode there."""
    environment = {**command.environment, "PYTHONDONTWRITEBYTECODE": "1"}
    return Side("the working tree", dataclasses.replace(command, environment=environment))


@contextmanager
def base(reference: str, head_side: Side) -> Iterator[Side]:
    """Give the side that runs the head's command with another interpreter, or in a checkout of a git ref."""
    name = f"the base ({reference})"
    python = _interpreter(reference)
    if python is not None:
        yield Side(name, dataclasses.replace(head_side.command, python=python))
        return

    folder = head_side.command.folder
    commit = git.commit_of(folder, reference)
    if commit is None:
        refusal = git.why_refused(folder)
        if refusal is not None:
            raise UserError(refusal)
        raise UserError(
            f"--base {reference} is neither a Python interpreter nor a commit that git knows here; "
            "check the spelling, or fetch it (a shallow clone needs `git fetch --unshallow`)"
        )
    root = git.top_of(folder)
    with worktree(root, commit, reference) as tree:
        check_imports = functools.partial(_check_imports, root, tree, commit, reference)
        check_head = functools.partial(_check_head, root, commit)
        yield Side(name, moved_into(tree, head_side.command, root, reference), check_imports, check_head)


def _interpreter(reference: str) -> str | None:
    """Return the path of the Python that a reference names, or None if it names none."""
    if os.sep not in reference and not reference.startswith("python"):
        return None
    found = shutil.which(reference)
    if found is None:
        return None
    python = os.path.abspath(found)  # not resolved, since a virtual environment's is a link
    _check_version(python, reference)
    return python


def _check_version(python: str, reference: str) -> None:
    """Refuse an interpreter that does not hold this version of the package."""
    own = pytest_compiletime.__version__
    done = subprocess.run([python, "-P", "-c", _PRINT_VERSION], capture_output=True, text=True, errors="replace")
    printed = _VERSION_LINE.search(done.stdout)
    if printed is None:
        raise UserError(f"{reference} cannot import pytest-compiletime; install version {own} there too")
    if printed[1] != own:
        raise UserError(
            f"{reference} has pytest-compiletime {printed[1]}, and this is {own}; "
            f"both sides need the same version, so install {own} there"
        )


@contextmanager
def worktree(root: Path, commit: str, reference: str) -> Iterator[Path]:
    """Give a temporary checkout of a commit. `reference` is what an error calls it."""
    with scratch.folder() as temporary:
        tree = temporary.path.resolve() / root.name
        temporary.note_worktree(root, tree)
        try:
            without_hooks = ("-c", f"core.hooksPath={os.devnull}")
            try:
                git.run(root, *without_hooks, "worktree", "add", "--detach", str(tree), commit)
            except git.Refusal as refusal:
                raise UserError(f"{reference} could not be checked out into a temporary worktree; {refusal}") from None
            yield tree
        finally:
            git.ask(root, "worktree", "remove", "--force", str(tree))


def moved_into(tree: Path, command: Command, root: Path, reference: str) -> Command:
    """Return the command with its folder, its paths and its imports in the worktree, and not under `root`."""
    folder = tree / command.folder.resolve().relative_to(root)
    if not folder.is_dir():
        raise UserError(f"this folder does not exist at {reference}; run from {root}")

    # An editable install points into the working tree, so the base's own folders must come before it.
    paths = []
    for entry in sys.path[1:]:
        path = Path(entry).resolve()
        if _is_in_project(path, root):
            paths.append(tree / path.relative_to(root))
    paths += [folder, folder / "src", tree, tree / "src"]
    search_path = [str(path) for path in paths if path.is_dir()]
    search_path += filter(None, command.environment.get("PYTHONPATH", "").split(os.pathsep))

    args = []
    for arg in command.args:
        args.append(str(tree) if arg == str(root) else arg.replace(f"{root}{os.sep}", f"{tree}{os.sep}"))
    environment = git.without_repository(command.environment) | {"PYTHONPATH": os.pathsep.join(search_path)}
    if isinstance(command, ProgramCommand):
        moved = dataclasses.replace(command, args=args, folder=folder, environment=environment)
        moved.bring_script_from(command)
        return moved
    return PytestCommand(with_options(args, _options_for_settings(command, folder, args)), folder, environment)


def settings_of_today(command: Command) -> dict[str, Any]:
    """Return the working tree's values of the settings that decide what is recorded."""
    if isinstance(command, ProgramCommand):  # it reads no ini file
        return {"arch": command.arch, "dry_run": command.dry_run, "wraps": command.wraps}
    values = pytest_settings.find(command.folder, command.args).values
    return {key: values[key] for key in _SETTINGS_OF_TODAY if key in values}


def _options_for_settings(command: Command, folder: Path, args: Sequence[str]) -> list[str]:
    """Return the options that have a past commit recorded as the working tree is, though its ini file is older."""
    today = settings_of_today(command)
    try:
        then = pytest_settings.find(folder, args).values
    except UserError:  # pytest will say what is wrong with that commit's file
        return []
    options = []
    for key, default in _SETTINGS_OF_TODAY.items():
        value = today.get(key, default if key in then else None)
        # What a commit wraps is its own business, since its functions may have had other names.
        is_its_own = key == "compile_timing_wrap" and key in then
        if value is not None and not is_its_own and not any(f"{key}=" in arg for arg in args):
            lines = value if isinstance(value, list) else [value]
            options += ["-o", f"{key}=" + "\n".join(map(str, lines))]
    return options


def _is_in_project(path: Path, root: Path) -> bool:
    """Say whether a path is the project's own code. A virtual environment inside its folder is not."""
    if not path.is_relative_to(root) or {"site-packages", "dist-packages"} & set(path.parts):
        return False
    if path.is_relative_to(Path(pytest_compiletime.__file__).resolve().parent):
        return False
    for prefix in (Path(sys.prefix).resolve(), Path(sys.base_prefix).resolve()):
        if path.is_relative_to(prefix) and not root.is_relative_to(prefix):
            return False
    return True


def foreign_import(root: Path, tree: Path, commit: str, files: Sequence[str]) -> str | None:
    """Return a file of the project that a run in a commit's worktree has taken from somewhere else."""
    for file in files:
        if _is_in_project(Path(file).resolve(), root):
            return file
    return _other_installed_copy(root, tree, commit, files)


def _other_installed_copy(root: Path, tree: Path, commit: str, files: Sequence[str]) -> str | None:
    """Return a file of an imported package that is the installed copy of one that has changed, and is not `tree`'s.

    Any file of the package counts, since one may be read and not imported, as a kernel's C++ source is.
    """
    packages: dict[str, Path] = {}  # the folder that each is installed in, by the name of its own folder or file
    for file in files:
        start, marker, installed = file.replace(os.sep, "/").rpartition("-packages/")
        if marker:
            packages[installed.partition("/")[0]] = Path(start + marker)
    changed = git.ask(root, "diff-index", "--name-only", "-z", commit) or ""
    for name in filter(None, changed.split("\0")):
        parts = Path(name).parts
        for position, part in enumerate(parts):
            # What lies inside another package has only the same name.
            if part in packages and not root.joinpath(*parts[:position], "__init__.py").exists():
                copy, own = packages[part].joinpath(*parts[position:]), tree / name
                if copy.is_file() and not (own.is_file() and filecmp.cmp(copy, own, shallow=False)):
                    return str(copy)
    return None


def _check_head(root: Path, commit: str, files: Sequence[str]) -> None:
    """Refuse a run of the working tree that used an older, installed copy of it."""
    file = _other_installed_copy(root, root, commit, files)
    if file is not None:
        raise UserError(f"the working tree's tests used {file}, which is out of date; install the project as editable")


def _check_imports(root: Path, tree: Path, commit: str, reference: str, files: Sequence[str]) -> None:
    """Refuse a base that imported the head's code. Comparing the head with itself would pass whatever had changed."""
    file = foreign_import(root, tree, commit, files)
    if file is not None:
        raise UserError(
            f"the base imported {file}, which is not the code of {reference}; put the package's folder on "
            "PYTHONPATH or in pytest's `pythonpath`, or install the base elsewhere and give that Python as --base"
        )


# Sets up pytest to run a stored run's tests again in the working tree, as `explain` and `advise` do.


def side_like(run: Run, db: Path, args: Sequence[str]) -> Side:
    """Return the working tree with the run's device, and with its paths unless the user has given `args`."""
    folder = None
    if not args:
        args = [os.path.expanduser(each) for each in run.info.selection.arguments]
        folder = root_of_database(db)
    environment = run.info.environment
    options = []
    if environment.arch:
        options.append(f"--compile-timing-arch={environment.arch}")
    if environment.dry_run:
        options.append("--compile-timing-dry-run")
    return head([*options, *args], folder)


def root_of_database(db: Path) -> Path | None:
    """Return the folder that a database's paths start in, if it lies in the default place."""
    return db.absolute().parent.parent if db.parent.name == database.DEFAULT.parent.name else None


def line_profile(side: Side, tests: Sequence[str] | None) -> Run:
    """Run these tests of one side, or with None all of them, and return their line profile."""
    profile, imported_files, _ = side.command.run(tests, by_line=True)
    if side.check_imports is not None:
        side.check_imports(imported_files)
    return profile
