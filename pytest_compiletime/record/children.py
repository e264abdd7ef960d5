"""Carries records from child processes to the process that runs the tests, through files in the run's temporary folder.

A child that cannot write must still be able to say so, even on a full disk. So an empty file lies beside the records,
and such a child renames it after the error, which takes no room.
"""

import contextlib
import errno
import itertools
import os
from collections.abc import Sequence
from typing import NamedTuple

from pytest_compiletime.model.spans import Span
from pytest_compiletime.record import raw_files, wire
from pytest_compiletime.record.meters import Real
from pytest_compiletime.record.recorder import recorder

_CUT_OFF = "a child process was stopped while it wrote a record; have the test wait for its children to end"
_numbers = itertools.count()  # keeps apart the names that this process makes within one tick of the clock


class Usage(NamedTuple):
    """What one test has used of the process that it ran in."""

    gc_seconds: float | None = None
    peak_memory: int | None = None


class Received(NamedTuple):
    """What children have sent since the last look."""

    spans: Sequence[Span]
    usage: Usage | None  # from a test that ran in a forked process


class Spool:
    """The way from the children to their parent. They send records, and the parent receives what is new."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._folder = RecordFolder(f"{path}.records")
        self._cut_off = False
        self._loss_reported = False
        self._intact_flag = f"{path}.intact"
        self._lost_flag = f"{path}.lost-"  # and the error's number

    def create(self) -> None:
        """Make the folder and the files. A child never does, so one that outlives the run leaves nothing behind."""
        try:
            self._folder.create()
            raw_files.write(self.path, b"", os.O_CREAT)  # a child records only while this file exists
            raw_files.write(self._intact_flag, b"", os.O_CREAT)
        except OSError as error:
            self._report_loss(error.errno)

    def send_span(self, span: Span) -> None:
        """Send a finished span to the parent."""
        self._send("span", wire.span_to_row(span))

    def send_usage(self, usage: Usage) -> None:
        """Send a forked test's usage to the parent."""
        self._send("usage", [usage.gc_seconds, usage.peak_memory])

    def send_problem(self, problem: str) -> None:
        """Send the parent a problem that this process has had with recording."""
        self._send("problem", problem)

    def receive(self) -> Received:
        """Return what has arrived, and report the children's problems as this process's own."""
        spans = []
        usage = None
        for line in self._new_records():
            try:
                kind, value = wire.unpack(line)
            except wire.OtherRelease as error:
                _report_other_release(error)
                continue
            except ValueError:
                self._cut_off = True
                continue
            if kind == "span":
                spans.append(wire.span_from_row(value))
            elif kind == "problem":
                recorder.report(value)
            elif kind == "usage":
                usage = Usage(*value)
        return Received(spans, usage)

    def report_losses(self) -> None:
        """Report it if a record did not arrive whole. Only at the end can one that is half written be called lost."""
        try:
            folder, lost_flag = os.path.split(self._lost_flag)
            names = Real.listdir(folder)
            stray_records = raw_files.read(self.path)
        except OSError as error:
            self._report_loss(error.errno)
            return
        if stray_records:  # the oldest children write to that file, and not to the folder
            _report_other_release(wire.OtherRelease())
        for name in names:
            if name.startswith(lost_flag):
                self._report_loss(int(name.removeprefix(lost_flag)))
        if os.path.basename(self._intact_flag) not in names:
            self._report_loss(None)
        elif self._cut_off or self._folder.has_unfinished_record:
            recorder.report(_CUT_OFF)

    def _report_loss(self, error_number: int | None) -> None:
        """Report the first loss only. The later ones follow from it."""
        if not self._loss_reported:
            self._loss_reported = True
            recorder.report(f"what child processes compiled may be missing, since {_cause_and_fix(error_number)}")

    def _send(self, kind: str, value: object) -> None:
        """Write at once, since a child may end with `os._exit` or a signal."""
        record = wire.pack(kind, value).encode()
        try:
            self._folder.put(record)
        except OSError as error:
            self._flag_loss(error.errno or errno.EIO)

    def _flag_loss(self, error_number: int) -> None:
        try:
            Real.rename(self._intact_flag, f"{self._lost_flag}{error_number}")
        except OSError:
            with contextlib.suppress(OSError):  # another child was first, or the run is over
                Real.unlink(self._intact_flag)

    def _new_records(self) -> list[bytes]:
        try:
            return self._folder.take()
        except OSError as error:
            self._report_loss(error.errno)
            return []


def _report_other_release(error: wire.OtherRelease) -> None:
    recorder.report(f"what a child process compiled is missing, since {error}")


def _cause_and_fix(error_number: int | None) -> str:
    if error_number == errno.ENOENT:
        return "the run's temporary files were deleted; keep the tests from deleting compiletime-* in TMPDIR"
    if error_number is None:
        return "the run's temporary files were deleted or could not be written; set TMPDIR to another folder"
    cause = f"their records could not pass through the temporary folder ({os.strerror(error_number)})"
    if error_number == errno.EFBIG:
        return f"{cause}; raise the limit on the size of a file (ulimit -f)"
    if error_number in (errno.EMFILE, errno.ENFILE):
        return f"{cause}; raise the limit on open files (ulimit -n)"
    return f"{cause}; make room there, or set TMPDIR to another folder"


# A folder through which many processes pass records to one, with a file for each record.
#
# No two writers ever share a file, so nothing relies on appends being atomic. On Windows and on NFS they are not.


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
