"""Makes temporary folders that go away even if this process is killed, along with what was started in them."""

from __future__ import annotations

import contextlib
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from pytest_compiletime.model.errors import UserError
from pytest_compiletime.runner import janitor

# The shell ends at once, so the janitor is no child of ours for a test to find. It ignores the SIGTERM with which a CI
# system stops all processes of a job, and ends by itself soon after we do.
_IN_THE_BACKGROUND = ("/bin/sh", "-c", "trap '' TERM; \"$@\" &", "sh")
_LOG = "output"
_LOG_LINES_SHOWN = 3


class Scratch:
    """A new temporary folder, with a janitor that watches over it."""

    def __init__(self) -> None:
        try:
            self.path = Path(tempfile.mkdtemp(prefix=janitor.PREFIX))
        except OSError as error:
            raise UserError(
                f"cannot make a temporary folder: {error.strerror}; make room, or set TMPDIR to another folder"
            ) from None
        _start_janitor(self.path)

    def remove(self) -> None:
        """Delete the folder. Calling this again does nothing."""
        janitor.delete(str(self.path))

    def note_worktree(self, repository: Path, worktree: Path) -> None:
        """Have a repository forget its worktree in this folder, if this process is killed."""
        self._note(janitor.WORKTREE_NOTE, f"{repository}\0{worktree}")

    def run(
        self, command: str | list[str], folder: Path, environment: Mapping[str, str], timeout: float | None = None
    ) -> int:
        """Run a program, or a line for the shell, and return its status. Nothing that it starts outlives an error."""
        try:
            with open(self.path / _LOG, "wb") as output:
                process = subprocess.Popen(
                    command,
                    shell=isinstance(command, str),
                    cwd=folder,
                    env=environment,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=subprocess.STDOUT,
                    start_new_session=True,
                )
        except OSError as error:
            program = command if isinstance(command, str) else command[0]
            raise UserError(f"cannot start {program}: {error.strerror}") from None
        self._note(janitor.GROUP_NOTE, str(process.pid))
        try:
            return process.wait(timeout)
        except BaseException:
            if sys.platform != "win32":
                janitor.stop_group(process.pid, lambda: process.poll() is not None)
            process.kill()
            process.wait()
            raise
        finally:
            self._note(janitor.GROUP_NOTE, "")

    def output(self) -> str:
        """Return all that the program has written."""
        return (self.path / _LOG).read_text(encoding="utf-8", errors="replace")

    def last_output(self) -> str:
        """Return the last lines that the program has written, which say why it stopped."""
        lines = (self.path / _LOG).read_text(errors="replace").strip().splitlines()
        return " ".join(lines[-_LOG_LINES_SHOWN:])

    def _note(self, name: str, text: str) -> None:
        with contextlib.suppress(OSError):
            (self.path / name).write_bytes(os.fsencode(text))


@contextlib.contextmanager
def folder() -> Iterator[Scratch]:
    """Give a temporary folder for the length of a block."""
    scratch = Scratch()
    try:
        yield scratch
    finally:
        scratch.remove()


def _start_janitor(path: Path) -> None:
    """Start it in a session of its own, out of reach of a signal to our group. Without one, all else still works."""
    if sys.platform == "win32":
        return
    program = [sys.executable, "-I", "-S", "-B", janitor.__file__, str(os.getpid()), str(path)]
    with contextlib.suppress(OSError):
        subprocess.run(
            [*_IN_THE_BACKGROUND, *program],
            cwd="/",
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
