"""Notes what a test changes in the user's files, so that a dry run can undo it."""

from __future__ import annotations

import contextlib
import os
import shutil
from collections.abc import Iterator
from typing import NamedTuple

from pytest_compiletime.record.recorder import recorder


class FileChange(NamedTuple):
    """A file that was about to be written, replaced or deleted."""

    path: str
    copy: str | None  # None if it did not exist
    by_fixture: bool


class FolderChange(NamedTuple):
    """A folder that was made, or that had the path `source` before."""

    path: str
    source: str | None = None


class Journal:
    """The changes of one test, or of all fixtures, in their order."""

    def __init__(self) -> None:
        self.changes: list[FileChange | FolderChange] = []
        self._files: set[str] = set()
        self._folders: set[str] = set()

    def has(self, path: str) -> bool:
        """Say whether a path has been changed already, or lies in a folder that has."""
        return path in self._files or any(f"{path}/".startswith(f"{folder}/") for folder in self._folders)

    def note_file(self, path: str, by_fixture: bool, folder_for_copy: str) -> None:
        """Keep what a file holds, unless that has been done."""
        if path in self._files or os.path.isdir(path):
            return
        copy = None
        with contextlib.suppress(OSError):  # then the test's own call will fail too, in the way that it expects
            if os.path.lexists(path):
                copy = shutil.copy2(path, os.path.join(folder_for_copy, f"copy-{os.urandom(8).hex()}"))
            self._add(FileChange(path, copy, by_fixture))

    def note_folder(self, path: str, source: str | None = None) -> None:
        """Note that a folder is about to be made, or to be moved there."""
        self.changes.append(FolderChange(path, source))
        self._folders.update(filter(None, (path, source)))

    def take_over(self, test: Journal) -> None:
        """Keep the changes of a test's fixtures, since a fixture can outlive it. Delete its other copies."""
        for change in test.changes:
            if isinstance(change, FileChange) and change.by_fixture and change.path not in self._files:
                self._add(change)
            elif isinstance(change, FileChange) and change.copy is not None:
                with contextlib.suppress(OSError):
                    os.remove(change.copy)

    def undo_from(self, position: int) -> None:
        """Undo all changes but this many of the first, as the code that made them would have if it had got that far."""
        for change in reversed(self.changes[position:]):
            with _reporting(change.path):
                if isinstance(change, FileChange):
                    _restore(change)
                elif change.source is None:
                    with contextlib.suppress(OSError):  # it is gone, or holds what we did not see being made
                        os.rmdir(change.path)
                elif os.path.isdir(change.path) and not os.path.lexists(change.source):
                    os.rename(change.path, change.source)

    def undo_results(self, launch_time: int) -> None:
        """Give each file what it held, unless it was written whole before a launch at this time."""
        for change in self.changes:
            if isinstance(change, FileChange):
                with _reporting(change.path):
                    status = os.stat(change.path) if os.path.exists(change.path) else None
                    if status is None or not status.st_size or status.st_mtime_ns >= launch_time:
                        _restore(change)

    def _add(self, change: FileChange) -> None:
        self.changes.append(change)
        self._files.add(change.path)


def _restore(change: FileChange) -> None:
    if change.copy is not None:
        os.makedirs(os.path.dirname(change.path), exist_ok=True)
        shutil.copy2(change.copy, change.path)
    elif os.path.isfile(change.path):
        os.remove(change.path)


@contextlib.contextmanager
def _reporting(path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        recorder.report(f"{path} may hold a result of the dry run, and could not be put back: {error.strerror}")
