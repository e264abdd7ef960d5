"""Carries records from child processes to the process that runs the tests, through one shared file."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from typing import NamedTuple

from pytest_compiletime.model.spans import Span
from pytest_compiletime.record import meters, wire
from pytest_compiletime.record.meters import Real
from pytest_compiletime.record.recorder import recorder

_READ_SIZE = 1 << 16


class Usage(NamedTuple):
    """What one test has used of the process that it ran in."""

    gc_seconds: float | None = None
    peak_memory: int | None = None


class Received(NamedTuple):
    """What children have sent since the last look."""

    spans: Sequence[Span]
    usage: Usage | None  # from a test that ran in a forked process


class Spool:
    """The shared file. Children append a line for each record, and the parent reads what is new."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._bytes_read = 0
        self._problems_sent = 0

    def create(self) -> None:
        """Make the file. A child never does, so one that outlives the run leaves nothing behind."""
        Real.close(Real.open(self.path, os.O_WRONLY | os.O_CREAT, 0o600))

    def send_span(self, span: Span) -> None:
        """Send a finished span to the parent."""
        self._send("span", wire.span_to_row(span))

    def send_usage(self, usage: Usage) -> None:
        """Send a forked test's usage to the parent."""
        self._send("usage", [usage.gc_seconds, usage.peak_memory])

    def receive(self) -> Received:
        """Return what has arrived, and report the children's problems as this process's own."""
        spans = []
        usage = None
        for line in self._new_lines():
            try:
                kind, value = json.loads(line)
            except ValueError:
                recorder.report("a child process was stopped while it wrote a record")
                continue
            if kind == "span":
                spans.append(wire.span_from_row(value))
            elif kind == "problem":
                recorder.report(value)
            elif kind == "usage":
                usage = Usage(*value)
        return Received(spans, usage)

    def _send(self, kind: str, value: object) -> None:
        """Write at once, since a child may end with `os._exit` or a signal. Any new problems go along."""
        problems = recorder.problems[self._problems_sent :]
        self._problems_sent += len(problems)
        messages: list[tuple[str, object]] = [("problem", problem) for problem in problems]
        messages.append((kind, value))
        # The newline in front ends a line that a kill has cut off.
        text = "".join(f"\n{wire.dumps(message)}\n" for message in messages)
        meters.append(self.path, text.encode())

    def _new_lines(self) -> list[bytes]:
        chunks = []
        try:
            descriptor = Real.open(self.path, os.O_RDONLY | meters.BINARY)
            try:
                Real.lseek(descriptor, self._bytes_read, os.SEEK_SET)
                while chunk := Real.read(descriptor, _READ_SIZE):
                    chunks.append(chunk)
            finally:
                Real.close(descriptor)
        except OSError as error:
            recorder.report(f"child processes could not be followed: {error.strerror}")
        # A line with no end yet is still being written.
        whole_lines, newline, _ = b"".join(chunks).rpartition(b"\n")
        self._bytes_read += len(whole_lines) + len(newline)
        return [line for line in whole_lines.split(b"\n") if line]
