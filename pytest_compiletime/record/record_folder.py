"""A folder through which many processes pass records to one, with a file for each record.

No two writers ever share a file, so nothing relies on appends being atomic. On Windows and on NFS they are not.
"""

from __future__ import annotations

import itertools
import os

from pytest_compiletime.record import raw_files
from pytest_compiletime.record.meters import Real

_numbers = itertools.count()  # keeps apart the names that this process makes within one tick of the clock


class RecordFolder:
    """The folder. A record is one line, so a file that does not end in a newline is not whole yet."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.has_unfinished_record = False  # as of the last `take`
        self._taken_but_not_deleted: set[str] = set()

    def create(self) -> None:
        """Make the folder."""
        Real.mkdir(self.path, 0o700)

    def put(self, record: bytes) -> None:
        """Write one record, which holds no newline, to a file of its own."""
        # The names sort in the order of writing, since all processes read the same clock.
        name = f"{Real.wall():020d}-{os.getpid()}-{next(_numbers):010d}"
        raw_files.write(f"{self.path}/{name}", record + b"\n", os.O_CREAT | os.O_EXCL)

    def take(self) -> list[bytes]:
        """Return the whole records that have not been taken yet, oldest first, and delete their files."""
        records = []
        self.has_unfinished_record = False
        for name in sorted(Real.listdir(self.path)):
            if name in self._taken_but_not_deleted:
                continue
            data = raw_files.read(f"{self.path}/{name}")
            if data.endswith(b"\n"):
                records.append(data)
                self._delete(name)
            else:
                self.has_unfinished_record = True
        return records

    def _delete(self, name: str) -> None:
        """Delete a file that has been read. Windows refuses while its writer or a virus scanner has it open."""
        try:
            Real.unlink(f"{self.path}/{name}")
        except OSError:
            self._taken_but_not_deleted.add(name)
