"""A folder of checksummed files, bounded in size. It takes no lock, so a process that dies blocks nobody."""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
import time
import warnings

from pytest_compiletime.kernels.errors import CacheWarning

_OURS = re.compile(r"[0-9a-f]{32}\.kernel(\.[0-9a-f]+\.tmp)?")
_CHECKSUM = 32  # bytes
# Trimming frees this fraction more than it must, so that a full folder is not listed at every write.
_SLACK_DIVISOR = 16
_ABANDONED = 3600  # seconds after which a temporary file has no writer


class Disk:
    """The disk level of the cache, with one file for each key."""

    def __init__(self, folder: str, max_bytes: int) -> None:
        self._folder, self._max_bytes = folder, max_bytes
        self._room = 0  # what may be written before the folder is measured again
        self._warned = False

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
