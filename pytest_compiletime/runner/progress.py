"""Shows how far a repeated run of pytest has come, since its own output is hidden."""

from __future__ import annotations

import contextlib
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path

DONE_FILE = "done"  # the repeated run adds a byte to it for each test
_TERMINAL_SECONDS = 0.5
_LOG_SECONDS = 30.0  # in a CI log, where each report stays as a line
_CLEAR_LINE = "\r\x1b[K"


@contextlib.contextmanager
def shown(folder: Path, tests: int | None) -> Iterator[None]:
    """Report on the run in this scratch folder during the block. A terminal gets one line, erased at the end."""
    is_terminal = sys.stderr.isatty()
    ended = threading.Event()
    began = time.monotonic()

    def report() -> None:
        while not ended.wait(_TERMINAL_SECONDS if is_terminal else _LOG_SECONDS):
            path = folder / DONE_FILE
            done = path.stat().st_size if path.exists() else 0
            text = f"  tests done: {done}{f' of {tests}' if tests else ''}, {time.monotonic() - began:.0f} s"
            print(_CLEAR_LINE + text if is_terminal else text + "\n", end="", file=sys.stderr, flush=True)
        if is_terminal:
            print(_CLEAR_LINE, end="", file=sys.stderr, flush=True)

    reporter = threading.Thread(target=report, daemon=True)
    reporter.start()
    try:
        yield
    finally:
        ended.set()
        reporter.join()
