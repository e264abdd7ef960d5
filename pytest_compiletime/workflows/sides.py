"""Sets up the two sides of a comparison: the head, which is the working tree, and a base to set against it."""

from __future__ import annotations

import dataclasses
import functools
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import pytest_compiletime
from pytest_compiletime.model.errors import UserError
from pytest_compiletime.model.runs import Run
from pytest_compiletime.workflows import git, scratch
from pytest_compiletime.workflows.rerun import REPEAT_PLUGIN, PytestCommand


class Side(NamedTuple):
    """One side of a comparison."""

    name: str  # for an error message
    pytest: PytestCommand
    check_imports: Callable[[Sequence[str]], None] | None = None  # refuses a run that imported the other side's code

    def run(self, tests: Sequence[str] | None = None, count_calls: bool = False) -> Run:
        """Run this side's tests in a new process."""
        run, imported_files = self.pytest.run(tests, count_calls=count_calls)
        if self.check_imports is not None:
            self.check_imports(imported_files)
        return run


def head(args: Sequence[str], folder: Path | None = None) -> Side:
    """Return the side that runs pytest in the working tree, by default in the current folder."""
    environment = {**os.environ, "PYTHONDONTWRITEBYTECODE": "1"}
    return Side("the working tree", PytestCommand(args, folder or Path.cwd(), environment))


@contextmanager
def base(reference: str, head_side: Side) -> Iterator[Side]:
    """Give the side that runs the head's command with another interpreter, or in a checkout of a git ref."""
    name = f"the base ({reference})"
    python = _interpreter(reference)
    if python is not None:
        yield Side(name, dataclasses.replace(head_side.pytest, python=python))
        return

    folder = head_side.pytest.folder
    top = git.ask(folder, "rev-parse", "--show-toplevel")
    commit = git.commit_of(folder, reference)
    if top is None or commit is None:
        raise UserError(
            f"--base {reference} is neither a Python interpreter nor a commit that git knows here; "
            "check the spelling, or fetch it (a shallow clone needs `git fetch --unshallow`)"
        )
    root = Path(top).resolve()
    with worktree(root, commit, reference) as tree:
        check_imports = functools.partial(_check_imports, root, commit, reference)
        yield Side(name, moved_into(tree, head_side.pytest, root, reference), check_imports)


def _interpreter(reference: str) -> str | None:
    """Return the path of the Python that a reference names, or None if it names none."""
    if os.sep not in reference and not reference.startswith("python"):
        return None
    found = shutil.which(reference)
    if found is None:
        return None
    python = os.path.abspath(found)  # not resolved, since a virtual environment's is a link
    package, _, _ = REPEAT_PLUGIN.rpartition(".")
    if subprocess.run([python, "-P", "-c", f"import {package}"], capture_output=True).returncode:
        raise UserError(f"{reference} cannot import pytest-compiletime; install it there too")
    return python


@contextmanager
def worktree(root: Path, commit: str, reference: str) -> Iterator[Path]:
    """Give a temporary checkout of a commit. `reference` is what an error calls it."""
    with scratch.folder() as temporary:
        tree = temporary.path.resolve() / root.name
        temporary.note_worktree(root, tree)
        try:
            without_hooks = ("-c", f"core.hooksPath={os.devnull}")
            if git.ask(root, *without_hooks, "worktree", "add", "--detach", str(tree), commit) is None:
                raise UserError(
                    f"git could not check out {reference} into a temporary worktree; check `git worktree list`"
                )
            yield tree
        finally:
            git.ask(root, "worktree", "remove", "--force", str(tree))


def moved_into(tree: Path, command: PytestCommand, root: Path, reference: str) -> PytestCommand:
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
    return PytestCommand(args, folder, {**command.environment, "PYTHONPATH": os.pathsep.join(search_path)})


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


def foreign_import(root: Path, commit: str, files: Sequence[str]) -> str | None:
    """Return a file of the project that a run at a commit has imported from somewhere else than its worktree."""
    changed = (git.ask(root, "diff", "--name-only", commit) or "").splitlines()
    for file in files:
        _, _, installed = file.replace(os.sep, "/").partition("-packages/")
        is_installed_copy = "/" in installed and any(f"/{name}".endswith(f"/{installed}") for name in changed)
        if is_installed_copy or _is_in_project(Path(file).resolve(), root):
            return file
    return None


def _check_imports(root: Path, commit: str, reference: str, files: Sequence[str]) -> None:
    """Refuse a base that imported the head's code. Comparing the head with itself would pass whatever had changed."""
    file = foreign_import(root, commit, files)
    if file is not None:
        raise UserError(
            f"the base imported {file}, which is not the code of {reference}; put the package's folder on "
            "PYTHONPATH or in pytest's `pythonpath`, or install the base elsewhere and give that Python as --base"
        )
