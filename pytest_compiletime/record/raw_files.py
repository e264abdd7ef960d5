"""Reads and writes files with no function that a test could have faked, and with no change of line endings."""

from __future__ import annotations

import os

from pytest_compiletime.record.meters import BINARY, Real

_READ_SIZE = 1 << 16


def read(path: str, start: int = 0) -> bytes:
    """Return a file's bytes from `start` on."""
    chunks = []
    descriptor = Real.open(path, os.O_RDONLY | BINARY)
    try:
        if start:
            Real.lseek(descriptor, start, os.SEEK_SET)
        while chunk := Real.read(descriptor, _READ_SIZE):
            chunks.append(chunk)
    finally:
        Real.close(descriptor)
    return b"".join(chunks)


def write(path: str, data: bytes, flags: int, mode: int = 0o600) -> None:
    """Open a file with these flags of `os.open`, and write all of `data` to it."""
    descriptor = Real.open(path, os.O_WRONLY | BINARY | flags, mode)
    try:
        # If a write falls short, the next one raises the cause.
        while data:
            data = data[Real.write(descriptor, data) :]
    finally:
        Real.close(descriptor)
