"""Runs a program in this process's place: with its streams, its signals, and at the end its exit status.

The program is a child in our own process group, so that it has the terminal. A signal to the whole group, such as
Ctrl-C, reaches it by itself, and must not reach it twice. One that was sent only to us must be passed on. A handler
cannot tell the two apart, so an idle shell in the same group is the witness: it dies only of the first kind.
"""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NoReturn

_PASSED_ON = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2", "SIGALRM")
# Its input ends without a line only if we have been killed. The program must then die too, as it would have.
_WITNESS = 'ulimit -c 0; read line || kill -s KILL "$0"'
_WITNESS_SECONDS = 0.1  # how long it may take to die of a signal


def run(command: Sequence[str], folder: Path, environment: Mapping[str, str], meanwhile: Callable[[], None]) -> int:
    """Run a program to its end, and call `meanwhile` once it has started. A signal gives a negative status."""
    # Open files beyond the three streams are the user's too, as from `3<data`. Python's own are never inherited.
    program = subprocess.Popen(command, cwd=folder, env=environment, close_fds=False)
    with _signals_passed_to(program):
        meanwhile()
        return program.wait()


def exit_as(status: int) -> NoReturn:
    """End this process as a program has ended. A shell stops a loop at Ctrl-C only if its child dies of the signal."""
    if status < 0 and sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # our dump would replace the program's
        if -status != signal.SIGKILL:
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
        sys.exit(128 - status)  # the first process of a container cannot be killed so
    sys.exit(status)


@contextlib.contextmanager
def _signals_passed_to(program: subprocess.Popen[bytes]) -> Iterator[None]:
    if sys.platform == "win32":  # its console gives Ctrl-C to both processes, and it has no other signals
        with _handled([signal.SIGINT], lambda *_: None):
            yield
        return

    witnesses: list[subprocess.Popen[bytes]] = []

    def pass_on(number: int, frame: object) -> None:
        if witnesses and _dies(witnesses[-1]):
            witnesses.append(_witness_for(program))
        else:
            program.send_signal(number)

    try:
        with _handled([signal.Signals[name] for name in _PASSED_ON], pass_on):
            # Only now, or it would inherit a signal that we were told to ignore, as by `nohup` or a shell's `&`.
            witnesses.append(_witness_for(program))
            yield
    finally:
        for witness in witnesses:
            witness.communicate(b"\n" if program.returncode is not None else b"")


def _witness_for(program: subprocess.Popen[bytes]) -> subprocess.Popen[bytes]:
    shell = ["/bin/sh", "-c", _WITNESS, str(program.pid)]
    return subprocess.Popen(shell, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def _dies(witness: subprocess.Popen[bytes]) -> bool:
    with contextlib.suppress(subprocess.TimeoutExpired):
        witness.wait(_WITNESS_SECONDS)
    return witness.returncode is not None


@contextlib.contextmanager
def _handled(numbers: Sequence[int], handler: Callable[[int, object], None]) -> Iterator[None]:
    before = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        for number, old_handler in before.items():
            signal.signal(number, old_handler)
