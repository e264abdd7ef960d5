"""Keeps a dry run's made-up results out of the user's files.

After a launch, a write outside the temporary folders is refused. But a file may be opened before the launch and written
after it, and a test must be able to clean up. Such changes go into a journal, from which they can be undone.
"""

from __future__ import annotations

import contextlib
import enum
import errno
import functools
import os
import re
import tempfile
import threading
from collections.abc import Iterator
from typing import Any, ClassVar

from pytest_compiletime.api import Function
from pytest_compiletime.compilers.device import _stub, tally
from pytest_compiletime.compilers.device.journal import Journal
from pytest_compiletime.record import raw_files
from pytest_compiletime.record.patching import targets
from pytest_compiletime.record.patching.imports import when_imported
from pytest_compiletime.record.recorder import recorder

_WRITING = os.O_WRONLY | os.O_RDWR | os.O_TRUNC | os.O_CREAT
_TEMPORARY_NAME = re.compile(r"tmp[a-z0-9_]{8}")
# These write in native code, of which Python's audit events tell nothing. Each has the position and the name of its
# path, and those of its mode if it can read too. A compiler's own writers are in its folder.
_NATIVE_WRITERS = {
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


class Phase(enum.Enum):
    """What the process is doing."""

    OTHER = enum.auto()  # pytest's plugins write their reports
    SET_UP = enum.auto()
    CALL = enum.auto()  # or an import, or anything in a child process
    TEAR_DOWN = enum.auto()


class _State:
    phase = Phase.CALL
    journal: Journal | None = None
    folder = ""  # the run's own, which all of its processes share
    made_up: ClassVar[set[str]] = set()  # the files that were written after a launch, or would have been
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
            "os.mkdir": _making_folder,
            "os.remove": _deleting,
            "os.rmdir": _deleting,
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
        when_imported(target.partition(":")[0], functools.partial(watch_writer, target, *places))


def add_temporary(path: str | bytes) -> None:
    """Let all processes of the run write to a file, or anywhere in a folder."""
    with unheard(), contextlib.suppress(OSError):
        raw_files.write(_list_of_temporaries(), os.fsencode(os.path.realpath(path)) + b"\0", os.O_CREAT | os.O_APPEND)


@contextlib.contextmanager
def guarding(journal: Journal | None, phase: Phase) -> Iterator[None]:
    """Guard the user's files in this block, and note in the journal what is changed all the same."""
    outer = _State.journal, _State.phase
    _State.journal, _State.phase = journal, phase
    try:
        yield
    finally:
        _State.journal, _State.phase = outer


@contextlib.contextmanager
def undone_if_stopped() -> Iterator[None]:
    """Undo the block's changes if an error ends it after a launch. On a GPU it might have gone on to clean up."""
    journal = _State.journal
    position = 0 if journal is None else len(journal.changes)
    try:
        yield
    except BaseException:
        if journal is not None and tally.launched():
            with unheard():
                journal.undo_from(position)
        raise


def own_folder() -> str:
    """Return the run's own temporary folder."""
    return _State.folder


def switch_off() -> None:
    """Let this process write as it likes, outside the blocks of `guarding`."""
    _State.phase = Phase.OTHER


def _opening(path: Any, mode: str | None, flags: int) -> None:
    if isinstance(path, int) or not _is_listening():
        return
    full_path = os.path.abspath(os.fsdecode(path)) if _State.made_up else ""
    if full_path in _State.made_up and not tally.launched() and not os.path.isdir(path):
        if flags & os.O_TRUNC:
            _State.made_up.discard(full_path)
        else:
            tally.count_launch()  # it gets an earlier launch's result
    # `tempfile` names the folder here, for a file that it is about to make in it.
    if flags & _WRITING and not os.path.isdir(path):
        _changing(path)


def _making_folder(path: Any, mode: int, folder: int) -> None:
    if _is_listening() and _State.journal is not None and not _is_compiling():
        real = _real_path(path, folder)
        if not os.path.lexists(real) and not _is_free(real) and not tally.launched():
            _State.journal.note_folder(real)


def _deleting(path: Any, folder: int) -> None:
    if _State.phase is not Phase.TEAR_DOWN:
        _changing(path, folder)


def _renaming(source: Any, target: Any, source_folder: int, target_folder: int) -> None:
    _changing(source, source_folder)
    _changing(target, target_folder)
    if _is_listening() and _State.journal is not None:
        real = _real_path(source, source_folder)
        if os.path.isdir(real) and not _is_free(real):
            _State.journal.note_folder(_real_path(target, target_folder), real)


def _connecting(database: Any) -> None:
    name = os.fsdecode(database)
    if name not in ("", ":memory:") and "mode=ro" not in name and "mode=memory" not in name:
        _changing(name.removeprefix("file:").partition("?")[0], may_only_read=True)


def _changing(path: Any, folder: int | None = None, may_only_read: bool = False) -> None:
    """Refuse a change to a file, or note it in the journal. A relative path starts in the open `folder`, if any."""
    if not _is_listening() or not isinstance(path, str | bytes | os.PathLike):
        return
    # What a compiler keeps is real, unless the stand-in had a hand in it.
    if _is_compiling() and not tally.read(tally.Counter.UNLINKED):
        return
    real, journal = _real_path(path, folder), _State.journal
    is_made_up = tally.launched() or _is_compiling()
    if is_made_up and not may_only_read and not _holds_no_result(real):
        _State.made_up.add(real)
    if _is_free(real):
        return
    can_be_undone = journal is not None and (may_only_read or _State.phase is Phase.TEAR_DOWN or journal.has(real))
    if is_made_up and not can_be_undone:
        raise WriteRefused(errno.EACCES, "a dry run keeps no result outside temporary folders", os.fsdecode(path))
    if journal is not None:
        tally.add_one(tally.Counter.NOTED_FILES)
        with unheard():
            journal.note_file(real, _State.phase is not Phase.CALL, _State.folder)


def _is_listening() -> bool:
    return _State.phase is not Phase.OTHER and not _guard.is_busy


def _is_compiling() -> bool:
    return recorder.current is not None and recorder.current.compiler is not None


def _real_path(path: Any, folder: int | None) -> str:
    start = "" if folder is None or folder < 0 else f"/proc/self/fd/{folder}"
    return os.path.realpath(os.path.join(start, os.fsdecode(path)))


def _is_free(path: str) -> bool:
    """Say whether a file is temporary, or can hold no result."""
    if _holds_no_result(path):
        return True
    folder, name = os.path.split(path)
    if _TEMPORARY_NAME.match(name) and folder == os.path.realpath(tempfile.gettempdir()):  # as from `mktemp`
        return True
    # Code may add an ending to a temporary file's name.
    starts = [path[: end.start()] for end in re.finditer(r"[/.]|$", path)]
    return not _temporaries().isdisjoint(starts)


def _holds_no_result(path: str) -> bool:
    if path.startswith(("/dev/", "/proc/", _State.folder + os.sep)):
        return True
    return "/__pycache__/" in path or os.path.basename(path).startswith(".coverage")


def _temporaries() -> set[str]:
    """Return the temporary files and folders that any process of the run has made so far."""
    with contextlib.suppress(OSError):
        start = _State.bytes_read
        listed, _, _ = raw_files.read(_list_of_temporaries(), start).rpartition(b"\0")
        if listed:
            _State.temporaries.update(map(os.fsdecode, listed.split(b"\0")))
            _State.bytes_read = start + len(listed) + 1
    return _State.temporaries


def watch_writer(target: str, path_at: tuple[int, str], mode_at: tuple[int, str] | None = None) -> None:
    """Guard a function that writes in native code. Give its path and its mode by position and name."""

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
def unheard() -> Iterator[None]:
    """Let this thread write as it likes in this block, which keeps no result of a kernel."""
    was_busy, _guard.is_busy = _guard.is_busy, True
    try:
        yield
    finally:
        _guard.is_busy = was_busy
