"""Compiles a dry run's kernels in forked processes, so that its tests need not wait for them.

A fork has the kernel with all that it refers to, so nothing has to be pickled. All of pytest's processes share one
folder. It has a locked file for each busy process, and a file for each kernel that one of them has taken.
"""

from __future__ import annotations

import contextlib
import fcntl
import functools
import gc
import os
import re
import signal
import threading
import warnings
from pathlib import Path
from time import sleep  # a test may patch the module
from typing import Any, ClassVar

from pytest_compiletime.api import Function
from pytest_compiletime.compilers.precompiling import plan
from pytest_compiletime.record import raw_files
from pytest_compiletime.record.meters import Real
from pytest_compiletime.record.recorder import recorder

FAILED_FILE = "failed"  # the names of the tests for which a process has failed, each ended by a zero byte
TAKEN_PREFIX = "taken-"
_POLL_SECONDS = 0.002
_SPARE_MEMORY_KB = 1 << 20  # with less than this available, only one process compiles
# A fork of a process with threads can hang. Its test is then run again without the pool.
_MOST_SECONDS = 1800


class _HandedOver(BaseException):
    """Leaves the compiler's own code, which catches no BaseException."""

    def __init__(self, is_ours: bool) -> None:
        self.is_ours = is_ours  # nobody has taken the kernel before


class _Thread(threading.local):
    in_pooled_call = False


class _State:
    owner = 0  # the process that may use the pool. A test's own children compile for themselves.
    test = ""
    running: ClassVar[dict[int, str]] = {}  # the test of each process
    warm: ClassVar[set[str]] = set()  # the compilers that have compiled here


_thread = _Thread()


def begin_test(name: str, owner: int) -> None:
    """Let one process use the pool for a test. It must call `wait` before it ends."""
    _State.owner, _State.test = owner, name


def pooled(original: Function, compile: Function, instead: Function) -> Function:
    """Wrap a function. If it hands over, `compile` runs in a fork, and what `instead` has returned runs here."""

    @functools.wraps(original)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        if _thread.in_pooled_call or _State.owner != os.getpid():
            return original(*args, **kwargs)
        stand_in = instead(*args, **kwargs)
        if stand_in is None:
            return original(*args, **kwargs)
        _thread.in_pooled_call = True
        try:
            return original(*args, **kwargs)
        except _HandedOver as handed:
            is_ours = handed.is_ours
        finally:
            _thread.in_pooled_call = False
        if is_ours:
            _fork(functools.partial(compile, original, *args, **kwargs))
        return stand_in()

    return wrapper


def hand_over(compiler: str, key: str) -> None:
    """End the pooled call that is about to compile a kernel. Outside such a call, do nothing."""
    if not _thread.in_pooled_call:
        return
    try:
        Real.close(Real.open(f"{plan().pool_folder}/{TAKEN_PREFIX}{key}", os.O_CREAT | os.O_EXCL, 0o600))
        is_ours = True
    except FileExistsError:
        is_ours = False
    if is_ours and compiler not in _State.warm:  # each fork would repeat what a compiler does only at its first use
        _State.warm.add(compiler)
        return
    if recorder.current is not None and recorder.current.compiler == compiler:
        recorder.current.tentative = True  # the fork records it
    raise _HandedOver(is_ours)


def wait() -> None:
    """Wait for all that this process has handed over."""
    _reap(0)


def _fork(compile: Function) -> None:
    place = _free_place()
    with warnings.catch_warnings(action="ignore"):  # Python and JAX warn of a fork with threads
        pid = os.fork()
    if pid:
        Real.close(place)  # the fork holds the lock until it ends, however it ends
        _State.running[pid] = _State.test
        return
    status = 1
    try:
        gc.freeze()  # a collection would copy all of the parent's memory
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(_MOST_SECONDS)
        compile()
        status = 0
    finally:
        os._exit(status)


def _free_place() -> int:
    """Wait until another process may compile, and return the file that it must keep open."""
    while True:
        _reap(os.WNOHANG)
        for number in range(plan().jobs):
            place = Real.open(f"{plan().pool_folder}/place-{number}", os.O_CREAT | os.O_RDONLY, 0o600)
            with contextlib.suppress(BlockingIOError):
                fcntl.flock(place, fcntl.LOCK_EX | fcntl.LOCK_NB)
                if number == 0 or _has_spare_memory():
                    return place
            Real.close(place)
        sleep(_POLL_SECONDS)


def _has_spare_memory() -> bool:
    available = re.search(rb"MemAvailable:\s*(\d+)", Path("/proc/meminfo").read_bytes())
    return available is None or int(available[1]) > _SPARE_MEMORY_KB


def _reap(options: int) -> None:
    for pid, test in list(_State.running.items()):
        try:
            ended, status = os.waitpid(pid, options)
        except ChildProcessError:  # a test has waited for it
            ended, status = pid, 1
        if ended:
            del _State.running[pid]
        if ended and status:
            raw_files.write(f"{plan().pool_folder}/{FAILED_FILE}", test.encode() + b"\0", os.O_CREAT | os.O_APPEND)
