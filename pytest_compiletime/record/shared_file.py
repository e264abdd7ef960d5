"""The one file to which all children of release 0.1.0 append their records.

A test may start an interpreter that holds another release. So a parent still reads this file, and a child of such a
parent still writes it. Processes of this release use `record_folder.py` among themselves.
"""

from __future__ import annotations

import os

from pytest_compiletime.record import raw_files


class SharedFile:
    """The file, with a line for each record."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.has_unfinished_record = False  # as of the last `take`
        self._bytes_read = 0

    def create(self) -> None:
        """Make the file."""
        raw_files.write(self.path, b"", os.O_CREAT)

    def put(self, record: bytes) -> None:
        """Append one record, which holds no newline."""
        # The newline in front ends a line that a kill has cut off.
        raw_files.write(self.path, b"\n" + record + b"\n", os.O_APPEND)

    def take(self) -> list[bytes]:
        """Return the whole lines that have not been taken yet."""
        whole_lines, newline, rest = raw_files.read(self.path, self._bytes_read).rpartition(b"\n")
        self.has_unfinished_record = bool(rest)
        self._bytes_read += len(whole_lines) + len(newline)
        return [line for line in whole_lines.split(b"\n") if line]
