"""Writes files safely, and checks beforehand that they can be written."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from pytest_compiletime.model.errors import UserError

_locked: set[tuple[int, Path]] = set()  # each thread's locked folders, which it would wait for in vain


def check_writable(path: Path, what: str, fix: str = "choose another path") -> None:
    """Refuse a path that could not be written, so that a run fails before its tests and not after them."""
    try:
        problem = _obstacle(path)
    except OSError as error:
        problem = error.strerror or str(error)
    except ValueError as error:
        problem = str(error)
    if problem is not None:
        raise UserError(f"cannot write {what} {path}: {problem}; {fix}")


def write_whole(path: Path, text: str) -> None:
    """Replace a file in one step, so that a reader sees the old text or the new, whatever happens in between."""
    path = path.resolve()  # through a link, and not over it
    temporary = path.with_name(f".{os.urandom(6).hex()}.tmp")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with open(temporary, "w", encoding="utf-8", errors="backslashreplace", newline="\n") as file:
                file.write(text)
                file.flush()
                os.fsync(file.fileno())
            os.replace(temporary, path)
        finally:
            temporary.unlink(missing_ok=True)
    except OSError as error:
        raise UserError(
            f"cannot write {path}: {error.strerror}; what it held is unchanged. Check the disk and the permissions"
        ) from None


@contextmanager
def one_writer(path: Path) -> Iterator[None]:
    """Keep other processes from changing a file between our reading and writing it, where the system has such locks."""
    folder = path.resolve().parent
    lock = threading.get_ident(), folder
    with ExitStack() as held:
        if sys.platform != "win32" and lock not in _locked:
            import fcntl

            # The lock is on the folder, since the file is replaced and a lock file would litter the repository.
            with suppress(OSError):
                folder.mkdir(parents=True, exist_ok=True)
                descriptor = os.open(folder, os.O_RDONLY)
                held.callback(os.close, descriptor)
                fcntl.flock(descriptor, fcntl.LOCK_EX)
                _locked.add(lock)
                held.callback(_locked.remove, lock)
        yield


def _obstacle(path: Path) -> str | None:
    if path.is_dir():
        return "it is a folder"
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if not folder.is_dir():
        return f"{folder} is not a folder"
    if not os.access(folder, os.W_OK) or (path.exists() and not os.access(path, os.W_OK)):
        return "it or its folder is read-only"
    return None
