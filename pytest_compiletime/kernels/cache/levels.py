"""The two levels of the cache, and the history that lets a miss say what changed."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import re
import threading
import time
import warnings
from collections import OrderedDict
from collections.abc import Callable
from typing import Any, Literal, TypeVar

from pytest_compiletime.kernels.errors import CacheWarning
from pytest_compiletime.kernels.fingerprint.bytecode import digest

T = TypeVar("T")
Parts = dict[str, str]
NEW = "not compiled before"
_VERSIONS_KEPT = 8  # of one kernel's key, enough for the few signatures that a function tends to have
_CHANGES_SHOWN = 5
# A digest or a long text would tell a reader nothing.
_UNREADABLE = re.compile(r"[0-9a-f]{32}|.{80}")
_OURS = re.compile(r"[0-9a-f]{32}\.kernel(\.[0-9a-f]+\.tmp)?")
_CHECKSUM = 32  # bytes
# Trimming frees this fraction more than it must, so that a full folder is not listed at every write.
_SLACK_DIVISOR = 16
_ABANDONED = 3600  # seconds after which a temporary file has no writer


class Cache:
    """A cache in memory, with an optional level on disk behind it. Each level drops its least recently used entry
    first.
    """

    def __init__(self, disk: Disk | str | None, max_bytes: int) -> None:
        self._disk = Disk(disk, max_bytes) if isinstance(disk, str) else disk
        self._memory: OrderedDict[str, tuple[Any, int]] = OrderedDict()
        self._room = max_bytes
        self._lock = threading.Lock()

    def get(self, key: str, decode: Callable[[bytes], T]) -> tuple[T, Literal["memory", "disk"]] | None:
        """Return an entry and the level that had it, or None. `decode` makes a value of bytes from the disk."""
        with self._lock:
            held = self._memory.get(key)
            if held is not None:
                self._memory.move_to_end(key)
        if held is not None:
            if self._disk:
                self._disk.touch(key)
            return held[0], "memory"
        data = self._disk.read(key) if self._disk else None
        if data is None:
            return None
        try:
            value = decode(data)
        except (ValueError, LookupError, TypeError):
            return None
        self._hold(key, value, len(data))
        return value, "disk"

    def put(self, key: str, value: object, data: bytes) -> None:
        """Store a value in memory, and its bytes on the disk."""
        self._hold(key, value, len(data))
        if self._disk:
            self._disk.write(key, data)

    def explain(self, kernel: str, parts: Parts) -> str:
        """Say why ``parts`` missed, against the nearest of this kernel's last versions, and add it to those."""
        key = digest(f"history of {kernel}")
        found = self.get(key, json.loads)
        history: list[Parts] = found[0] if found else []
        kept = [parts, *(old for old in history if old != parts)][:_VERSIONS_KEPT]
        self.put(key, kept, json.dumps(kept).encode())
        if not history:
            return NEW
        changes = min((_changes(old, parts) for old in history), key=len)
        if not changes:
            return "its entry is missing or damaged"
        more = len(changes) - _CHANGES_SHOWN
        return "; ".join(changes[:_CHANGES_SHOWN]) + (f"; and {more} more" if more > 0 else "")

    def _hold(self, key: str, value: object, size: int) -> None:
        with self._lock:
            self._room += self._memory.pop(key, (None, 0))[1] - size
            self._memory[key] = value, size
            while self._room < 0:
                self._room += self._memory.popitem(last=False)[1][1]


def _changes(old: Parts, new: Parts) -> list[str]:
    changed = []
    for name, value in new.items():
        if old.get(name, value) == value:
            continue
        if _UNREADABLE.search(f"{old[name]} {value}"):
            changed.append(f"{name} changed")
        else:
            changed.append(f"{name} changed from {old[name]} to {value}")
    if changed:
        return changed  # what a changed function now reaches, or no longer reaches, would only bury the cause
    added = [f"{name} is new" for name in new if name not in old]
    return added + [f"{name} is gone" for name in old if name not in new]


# A folder of checksummed files, bounded in size. It takes no lock, so a process that dies blocks nobody.


class Disk:
    """The disk level of the cache, with one file for each key."""

    def __init__(self, folder: str, max_bytes: int, warn: bool = True) -> None:
        self._folder, self._max_bytes = folder, max_bytes
        self._room = 0  # what may be written before the folder is measured again
        self._warned = not warn

    def read(self, key: str) -> bytes | None:
        """Return an entry's bytes, or None if it is absent or damaged."""
        try:
            with open(self._path(key), "rb", buffering=0) as file:
                data = file.readall()
        except OSError:
            return None
        payload = data[_CHECKSUM:]
        if data[:_CHECKSUM] != _checksum(key, payload):
            return None
        self.touch(key)
        return payload

    def touch(self, key: str) -> None:
        """Mark an entry as used just now. Its modification time serves, since many mounts keep no access time."""
        with contextlib.suppress(OSError):
            now = time.time_ns()  # finer than the file system's own clock
            os.utime(self._path(key), ns=(now, now))

    def write(self, key: str, payload: bytes) -> None:
        """Store an entry, and remove the least recently used ones if the folder is full. A failure only warns."""
        size = _CHECKSUM + len(payload)
        if size > self._max_bytes:
            return
        temporary = f"{self._path(key)}.{os.urandom(8).hex()}.tmp"
        try:
            os.makedirs(self._folder, exist_ok=True)
            # No fsync: what a crash leaves half written fails its checksum.
            with open(temporary, "xb") as file:
                file.write(_checksum(key, payload) + payload)
            os.replace(temporary, self._path(key))
            self.touch(key)
            self._room -= size
            if self._room < 0:
                self._trim()
        except OSError as error:
            _remove(temporary)
            if not self._warned:
                self._warned = True
                warnings.warn(f"cannot write the kernel cache in {self._folder}: {error}", CacheWarning, stacklevel=2)

    def _trim(self) -> None:
        entries = []
        with os.scandir(self._folder) as listing:
            for entry in listing:
                if match := _OURS.fullmatch(entry.name):
                    with contextlib.suppress(OSError):  # another process has removed it
                        status = entry.stat()
                        if not match[1]:
                            entries.append((status.st_mtime_ns, status.st_size, entry.path))
                        elif time.time() - status.st_mtime > _ABANDONED:
                            _remove(entry.path)
        total = sum(size for _, size, _ in entries)
        slack = self._max_bytes // _SLACK_DIVISOR
        if total > self._max_bytes:
            for _, size, path in sorted(entries)[:-1]:
                if total <= self._max_bytes - slack:
                    break
                _remove(path)
                total -= size
        self._room = min(self._max_bytes - total, slack)

    def _path(self, key: str) -> str:
        return f"{self._folder}{os.sep}{key}.kernel"


def _checksum(key: str, payload: bytes) -> bytes:
    """Hash the key too, so that a file under the wrong name counts as damaged."""
    return hashlib.sha256(key.encode() + payload).digest()


def _remove(path: str) -> None:
    with contextlib.suppress(OSError):
        os.remove(path)
