"""Looks after a folder of precompiled kernels: finds damage before a run, and bounds its size afterwards.

The compilers' own caches have no checksums, so an index has one for each of their files. Our entries have theirs.
"""

from __future__ import annotations

import contextlib
import os
import shutil
import sys
import zlib
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import msgspec

from pytest_compiletime.compilers import registry
from pytest_compiletime.compilers.precompiling import CACHES, KERNELS
from pytest_compiletime.model.errors import UserError
from pytest_compiletime.record import cold_cache
from pytest_compiletime.runner.misses import Known
from pytest_compiletime.runner.scratch import Scratch

if sys.platform != "win32":
    import fcntl

_INDEX = "compiletime-index.json"
_MOST_KERNELS = 50_000  # that the index remembers


class Index(msgspec.Struct):
    """What a folder knows of its contents."""

    checksums: dict[str, int] = {}  # by a file's path in the folder
    kernels: dict[str, list[Known]] = {}  # by id, the one that was used last at the end


class Folder:
    """A folder during one run. Of one that cannot be written, the run uses a temporary copy that is made of links."""

    def __init__(self, path: Path, max_bytes: int, is_main: bool) -> None:
        if sys.platform == "win32":
            raise UserError("--compile-timing-precompiled needs Linux or macOS")
        self._max_bytes = max_bytes
        self._copy: Scratch | None = None
        self.path = path
        self.learnt: dict[str, list[Known]] = {}
        try:
            is_new = not path.exists()
            path.mkdir(parents=True, exist_ok=True)
            if is_new:
                (path / ".gitignore").write_text("*\n")
            if not os.access(path, os.W_OK):
                self._copy = Scratch()
                self.path = self._copy.path / "precompiled"
                _link_all(path, self.path)
            for name in (CACHES, KERNELS):
                (self.path / name).mkdir(exist_ok=True)
        except OSError as error:
            raise UserError(f"cannot use {path} for precompiled kernels: {error.strerror}; name a folder") from None
        self._is_keeper = is_main or self._copy is not None
        self._presence = os.open(self.path, os.O_RDONLY)  # each run holds a shared lock on it
        self.index = Index()
        if self._is_keeper:
            with self._index_locked():
                self._drop_damaged()
        fcntl.flock(self._presence, fcntl.LOCK_SH)

    def close(self) -> None:
        """Record what the run has added, and drop what has been unused for longest if there is too much."""
        if self._copy is not None:
            self._copy.remove()
        elif self._is_keeper:
            with contextlib.suppress(OSError), self._index_locked():  # as on a full disk; a later run does it then
                self._seal()
        os.close(self._presence)

    def take_in(self, cold_folders: list[str]) -> None:
        """Copy the entries of some caches that a gated run has filled elsewhere."""
        for cold in filter(os.path.isdir, cold_folders):
            target = self.path / CACHES / os.path.basename(cold)
            with contextlib.suppress(OSError):
                shutil.copytree(cold, target, copy_function=_copy_whole, dirs_exist_ok=True)

    @contextlib.contextmanager
    def _index_locked(self) -> Iterator[None]:
        lock = os.open(self.path / CACHES, os.O_RDONLY)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield
        finally:
            os.close(lock)

    def _is_alone(self) -> bool:
        try:
            fcntl.flock(self._presence, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True

    def _read_index(self) -> Index | None:
        try:
            return msgspec.json.decode((self.path / _INDEX).read_bytes(), type=Index)
        except (OSError, ValueError, msgspec.DecodeError):
            return None

    def _write_index(self, index: Index) -> None:
        temporary = self.path / f"{_INDEX}.tmp"
        temporary.write_bytes(msgspec.json.encode(index))
        temporary.replace(self.path / _INDEX)

    def _entries(self) -> dict[str, list[str]]:
        """Return the files of the compilers' caches by entry, which is a folder or a file that lies in none."""
        entries = defaultdict(list)
        for adapter in registry.adapters():
            for variable in adapter.kept_caches:
                for folder, _, names in os.walk(cold_cache.folder_of(variable, self.path / CACHES)):
                    relative = os.path.relpath(folder, self.path)
                    for name in names:
                        entries[_entry_of(f"{relative}/{name}")].append(f"{relative}/{name}")
        return entries

    def _checksum(self, file: str) -> int | None:
        try:
            return zlib.crc32((self.path / file).read_bytes())
        except OSError:
            return None

    def _drop(self, files: list[str]) -> None:
        for file in files:
            with contextlib.suppress(OSError):
                (self.path / file).unlink()
        with contextlib.suppress(OSError):
            if files and _entry_of(files[0]) != files[0]:
                (self.path / files[0]).parent.rmdir()

    def _drop_damaged(self) -> None:
        index, entries = self._read_index(), self._entries()
        if index is None:  # nothing can be checked
            damaged = set(entries)
        else:
            damaged = {_entry_of(file) for file, known in index.checksums.items() if self._checksum(file) != known}
            self.index = index
        for entry in damaged:
            self._drop(entries[entry])
        if index is None or damaged:
            known = self.index.checksums.items()
            self.index.checksums = {file: checksum for file, checksum in known if _entry_of(file) not in damaged}
            with contextlib.suppress(OSError):
                self._write_index(self.index)

    def _seal(self) -> None:
        index = self._read_index() or Index()
        for kernel, known in self.learnt.items():
            index.kernels.pop(kernel, None)
            index.kernels[kernel] = known
        index.kernels = dict(list(index.kernels.items())[-_MOST_KERNELS:])
        entries = self._entries()
        ours = {path.name: [f"{KERNELS}/{path.name}"] for path in (self.path / KERNELS).glob("*.kernel")}
        if self._is_alone():  # another run may be reading an entry
            self._trim([*entries.values(), *ours.values()])
        sealed = (self.path / _INDEX).stat().st_mtime if index.checksums else 0.0
        checksums = {}
        for file in (file for files in entries.values() for file in files):
            with contextlib.suppress(OSError):
                is_known = file in index.checksums and (self.path / file).stat().st_mtime < sealed
                checksum = index.checksums[file] if is_known else self._checksum(file)
                if checksum is not None:
                    checksums[file] = checksum
        index.checksums = checksums
        self._write_index(index)

    def _trim(self, entries: list[list[str]]) -> None:
        measured = []
        for files in entries:
            with contextlib.suppress(OSError):
                states = [(self.path / file).stat() for file in files]
                measured.append((max(each.st_mtime for each in states), sum(each.st_size for each in states), files))
        excess = sum(size for _, size, _ in measured) - self._max_bytes
        for _, size, files in sorted(measured):
            if excess <= 0:
                return
            self._drop(files)
            excess -= size


def _entry_of(file: str) -> str:
    folder = os.path.dirname(file)
    return file if os.path.dirname(folder) in (CACHES, "") else folder


def _link_all(source: Path, target: Path) -> None:
    for folder, _, names in os.walk(source):
        copy = target / os.path.relpath(folder, source)
        copy.mkdir()
        for name in names:
            # Some compilers write to a file in place, which a link would pass on.
            if name.endswith((".lock", ".best_config")):
                shutil.copyfile(Path(folder, name), copy / name)
            else:
                (copy / name).symlink_to(Path(folder, name))


def _copy_whole(source: str, target: str) -> None:
    temporary = f"{target}.{os.getpid()}.tmp"
    shutil.copyfile(source, temporary)
    os.replace(temporary, target)
