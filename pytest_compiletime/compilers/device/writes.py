"""Keeps a dry run's made-up results out of the user's files.

After a launch, a write outside the temporary folders is refused. A file may also be opened before the launch and
written after it, so what a test opens is copied first, and can be put back.
"""

from __future__ import annotations

import contextlib
import errno
import functools
import os
import re
import shutil
import tempfile
import threading
from collections.abc import Iterator
from typing import Any, ClassVar

from pytest_compiletime.api import Function
from pytest_compiletime.compilers.device import _stub, tally
from pytest_compiletime.record import raw_files
from pytest_compiletime.record.meters import Real
from pytest_compiletime.record.patching import targets
from pytest_compiletime.record.patching.imports import when_imported
from pytest_compiletime.record.recorder import recorder

_WRITING = os.O_WRONLY | os.O_RDWR | os.O_TRUNC | os.O_CREAT
_TEMPORARY_NAME = re.compile(r"tmp[a-z0-9_]{8}")
# These write in native code, of which Python's audit events tell nothing. Each has the position and the name of its
# path, and those of its mode if it can read too.
_NATIVE_WRITERS = {
    "torch:save": ((1, "f"), None),
    "h5py:File.__init__": ((1, "name"), (2, "mode")),
    "safetensors.torch:save_file": ((1, "filename"), None),
    "safetensors.numpy:save_file": ((1, "filename"), None),
    "pyarrow.parquet:ParquetWriter.__init__": ((1, "where"), None),
    "xarray:Dataset.to_netcdf": ((1, "path"), None),
}


class WriteRefused(PermissionError):
    """The test was about to keep a made-up result. It is an OSError, which code that only fills a cache expects."""


class _Guard(threading.local):
    is_busy = False  # so that it does not hear of its own copies


class _State:
    is_on = True  # pytest switches it off between tests, when its plugins write their reports
    folder = ""  # the run's own, which all of its processes share
    copies: dict[str, str | None] | None = None  # by path; None for a file that did not exist
    temporaries: ClassVar[set[str]] = set()
    bytes_read = 0  # of the shared list of them


_guard = _Guard()


@functools.cache
def install(folder: str) -> None:
    """Watch this process's writes from now on. `folder` is the run's own temporary folder."""
    _State.folder = os.path.realpath(folder)
    tempfile.gettempdir()  # its first call writes a file to try the folder
    _stub.audit(
        {
            "open": _opening,
            "os.remove": _changing,
            "os.rmdir": _changing,
            "os.truncate": lambda path, length: _changing(path),
            "os.rename": _renaming,
            "os.link": lambda source, target, _, target_folder: _changing(target, target_folder),
            "os.symlink": lambda source, target, target_folder: _changing(target, target_folder),
            "sqlite3.connect": _connecting,
            "tempfile.mkstemp": add_temporary,
            "tempfile.mkdtemp": add_temporary,
        }
    )
    for target, places in _NATIVE_WRITERS.items():
        when_imported(target.partition(":")[0], functools.partial(_watch_writer, target, *places))


def add_temporary(path: str | bytes) -> None:
    """Let all processes of the run write to a file, or anywhere in a folder."""
    with _unheard(), contextlib.suppress(OSError):
        raw_files.write(_list_of_temporaries(), os.fsencode(os.path.realpath(path)) + b"\0", os.O_CREAT | os.O_APPEND)


@contextlib.contextmanager
def guarding(copies: dict[str, str | None] | None = None) -> Iterator[None]:
    """Refuse writes after a launch in this block. Before one, note in `copies` what each file held."""
    outer = _State.is_on, _State.copies
    _State.is_on, _State.copies = True, copies
    try:
        yield
    finally:
        _State.is_on, _State.copies = outer


def switch_off() -> None:
    """Let this process write as it likes, outside the blocks of `guarding`."""
    _State.is_on = False


def put_back(copies: dict[str, str | None], launch_time: int) -> None:
    """Give files what they held when they were copied, unless they were written whole before a launch at this time."""
    for path, copy in copies.items():
        try:
            with _unheard():
                _put_back(path, copy, launch_time)
        except OSError as error:
            recorder.report(f"{path} may hold a result of the dry run, and could not be put back: {error.strerror}")


def _put_back(path: str, copy: str | None, launch_time: int) -> None:
    status = os.stat(path) if os.path.exists(path) else None
    if status is not None and status.st_size and status.st_mtime_ns < launch_time:
        return
    if copy is not None:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        shutil.copy2(copy, path)
    elif os.path.isfile(path):
        os.remove(path)


def discard(copies: dict[str, str | None]) -> None:
    """Delete copies that will not be needed."""
    for copy in filter(None, copies.values()):
        with contextlib.suppress(OSError):
            Real.unlink(copy)


def _opening(path: Any, mode: str | None, flags: int) -> None:
    # `tempfile` names the folder here, for a file that it is about to make in it.
    if flags & _WRITING and not isinstance(path, int) and not os.path.isdir(path):
        _changing(path)


def _renaming(source: Any, target: Any, source_folder: int, target_folder: int) -> None:
    _changing(source, source_folder)
    _changing(target, target_folder)


def _connecting(database: Any) -> None:
    name = os.fsdecode(database)
    if name not in ("", ":memory:") and "mode=ro" not in name and "mode=memory" not in name:
        _changing(name.removeprefix("file:").partition("?")[0])


def _changing(path: Any, folder: int | None = None) -> None:
    """Refuse a change to a file, or copy the file first. A relative path starts in the open `folder`, if any."""
    if not _State.is_on or _guard.is_busy or not isinstance(path, str | bytes | os.PathLike):
        return
    is_compiling = recorder.current is not None and recorder.current.compiler is not None
    # What a compiler keeps is real, unless the stand-in had a hand in it.
    is_refused = bool(tally.read(tally.Counter.UNLINKED)) if is_compiling else tally.launched()
    if not is_refused and (is_compiling or _State.copies is None):
        return
    with _unheard():
        start = "" if folder is None or folder < 0 else f"/proc/self/fd/{folder}"
        real = os.path.realpath(os.path.join(start, os.fsdecode(path)))
        if _is_free(real):
            return
        if is_refused:
            raise WriteRefused(errno.EACCES, "a dry run keeps no result outside temporary folders", os.fsdecode(path))
        _copy(real)


def _is_free(path: str) -> bool:
    """Say whether a file is temporary, or can hold no result."""
    if path.startswith(("/dev/", "/proc/", _State.folder + os.sep)):
        return True
    if "/__pycache__/" in path or os.path.basename(path).startswith(".coverage"):
        return True
    folder, name = os.path.split(path)
    if _TEMPORARY_NAME.match(name) and folder == os.path.realpath(tempfile.gettempdir()):  # as from `mktemp`
        return True
    # Code may add an ending to a temporary file's name.
    starts = [path[: end.start()] for end in re.finditer(r"[/.]|$", path)]
    return not _temporaries().isdisjoint(starts)


def _temporaries() -> set[str]:
    """Return the temporary files and folders that any process of the run has made so far."""
    with contextlib.suppress(OSError):
        start = _State.bytes_read
        listed, _, _ = raw_files.read(_list_of_temporaries(), start).rpartition(b"\0")
        if listed:
            _State.temporaries.update(map(os.fsdecode, listed.split(b"\0")))
            _State.bytes_read = start + len(listed) + 1
    return _State.temporaries


def _copy(path: str) -> None:
    copies = _State.copies
    if copies is None or path in copies:
        return
    if not os.path.lexists(path):
        copies[path] = None
    elif os.path.isfile(path):
        with contextlib.suppress(OSError):  # then the test's own call will fail too, in the way that it expects
            copies[path] = shutil.copy2(path, os.path.join(_State.folder, f"copy-{os.urandom(8).hex()}"))


def _watch_writer(target: str, path_at: tuple[int, str], mode_at: tuple[int, str] | None) -> None:
    def watched(original: Function) -> Function:
        @functools.wraps(original)
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            def argument(position: int, name: str) -> Any:
                return args[position] if position < len(args) else kwargs.get(name)

            if mode_at is None or argument(*mode_at) not in (None, "r"):
                _changing(argument(*path_at))
            return original(*args, **kwargs)

        return wrapper

    with contextlib.suppress(AttributeError):  # a version that lacks the function cannot write with it
        targets.replace_value(target, watched)


def _list_of_temporaries() -> str:
    return os.path.join(_State.folder, "temporaries")


@contextlib.contextmanager
def _unheard() -> Iterator[None]:
    was_busy, _guard.is_busy = _guard.is_busy, True
    try:
        yield
    finally:
        _guard.is_busy = was_busy
