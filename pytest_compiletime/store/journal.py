"""Keeps a run's records so far in a file beside the database, for the next run to store if this one is killed.

The first line says whose run it is. Each further line is a parcel. Only the run's controller writes the file, so its
appends need not be atomic.
"""

from __future__ import annotations

import contextlib
import glob
import json
import os
import platform
import sqlite3
import sys
from pathlib import Path

from pytest_compiletime.model.runs import Run, RunInfo, TestResult
from pytest_compiletime.model.spans import Span
from pytest_compiletime.record import meters, raw_files, wire
from pytest_compiletime.record.assemble import assemble_run
from pytest_compiletime.record.wire import Parcel
from pytest_compiletime.store import database, decoding, runs
from pytest_compiletime.store.format1 import run_info

# Where we cannot ask whether its process lives, a journal is taken for abandoned this long after its last write. It
# is the longest that hosted CI jobs may run.
_ABANDONED_SECONDS = 6 * 3600


class Journal:
    """The journal of the run in progress. If it cannot be written, the run goes on without one."""

    def __init__(self, db: Path, info: RunInfo) -> None:
        self._path = _path_of(db, info.uuid)
        header = decoding.to_json([platform.node(), os.getpid(), run_info.to_stored(info)])
        self._unwritten: list[str | Parcel] = [header]
        self._broken = False
        with contextlib.suppress(OSError):
            database.make_folder(db)

    def add(self, parcel: Parcel, text: str | None = None) -> None:
        """Note a parcel. `text` is the same parcel as a worker has sent it, which spares encoding it again."""
        if self._broken:
            return
        self._unwritten.append(text or parcel)
        # A test that compiled or built something is slow enough to hide a write. The others wait for the next one.
        if parcel.spans:
            lines = [each if isinstance(each, str) else wire.parcel_to_text(each) for each in self._unwritten]
            self._unwritten.clear()
            data = ("\n".join(lines) + "\n").encode()
            try:
                raw_files.write(self._path, data, os.O_APPEND | os.O_CREAT, mode=0o666)
            except OSError:
                self._broken = True


def discard(db: Path, uuid: str) -> None:
    """Delete a run's journal, if it has one."""
    with contextlib.suppress(OSError):
        os.unlink(_path_of(db, uuid))


def store_killed_runs(connection: sqlite3.Connection, db: Path, own_uuid: str) -> list[str]:
    """Store what killed runs have left. Return their UUIDs, to discard the journals once the transaction has landed."""
    stored = []
    for path in sorted(db.parent.glob(f"{glob.escape(db.name)}.*.partial")):
        if str(path.absolute()) == _path_of(db, own_uuid):
            continue
        try:
            run = _read_if_killed(path)
        except (OSError, ValueError, TypeError, LookupError):
            continue  # it has only just begun, or is from another release, so it is not ours to delete
        if run is not None:
            if runs.number_of(connection, run.info.uuid) is None:
                runs.add(connection, run)
            stored.append(run.info.uuid)
    return stored


def _path_of(db: Path, uuid: str) -> str:
    return f"{db.absolute()}.{uuid}.partial"


def _read_if_killed(path: Path) -> Run | None:
    spans: list[Span] = []
    tests: list[TestResult] = []
    with open(path, encoding="utf-8") as file:
        host, pid, header = json.loads(file.readline())
        if _may_be_running(host, pid, path):
            return None
        for line in file:
            if line.endswith("\n"):  # the kill may have cut the last one off
                parcel = wire.parcel_from_text(line)
                spans += parcel.spans
                tests += [result for _, result in parcel.results]
    info = run_info.from_stored(decoding.convert(header, run_info.StoredRunInfo))
    return assemble_run(info, tests, spans, ())


def _may_be_running(host: str, pid: int, path: Path) -> bool:
    if meters.now() - path.stat().st_mtime > _ABANDONED_SECONDS:
        return False
    if host != platform.node() or sys.platform == "win32":
        return True
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    except PermissionError:
        pass
    return pid != os.getpid()  # in a container, each run may get the same pid
