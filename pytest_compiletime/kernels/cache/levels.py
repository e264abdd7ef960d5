"""The two levels of the cache, and the history that lets a miss say what changed."""

from __future__ import annotations

import json
import re
import threading
from collections import OrderedDict
from collections.abc import Callable
from typing import Any, Literal, TypeVar

from pytest_compiletime.kernels.cache.disk import Disk
from pytest_compiletime.kernels.fingerprint.bytecode import digest

T = TypeVar("T")
Parts = dict[str, str]

_VERSIONS_KEPT = 8  # of one kernel's key, enough for the few signatures that a function tends to have
_CHANGES_SHOWN = 5
# A digest or a long text would tell a reader nothing.
_UNREADABLE = re.compile(r"[0-9a-f]{32}|.{80}")


class Cache:
    """A cache in memory, with an optional level on disk behind it. Each level drops its least recently used entry
    first.
    """

    def __init__(self, folder: str | None, max_bytes: int) -> None:
        self._disk = None if folder is None else Disk(folder, max_bytes)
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
            return "not compiled before"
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
