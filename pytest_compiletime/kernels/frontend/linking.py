"""What a link takes besides the PTX, held by content so that it can be stored and linked in another process."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterable
from typing import Any, NamedTuple

from pytest_compiletime.kernels.fingerprint import headers, toolchain
from pytest_compiletime.kernels.fingerprint.bytecode import digest
from pytest_compiletime.kernels.frontend import numba_state


class LinkInput(NamedTuple):
    """One file to link, by content."""

    name: str
    kind: str  # as a file's ending: "cu", "ptx", "cubin", ...
    data: bytes


class Callbacks(NamedTuple):
    """What linked files want called once a kernel is loaded, and before it is unloaded. No cache can store these."""

    setup: tuple[Callable[[Any], object], ...] = ()
    teardown: tuple[Callable[[Any], object], ...] = ()


_KINDS = {
    "CUSource": "cu",
    "PTXSource": "ptx",
    "Cubin": "cubin",
    "Fatbin": "fatbin",
    "Archive": "a",
    "Object": "o",
    "LTOIR": "ltoir",
}


def snapshot(files: Iterable[Any]) -> list[LinkInput]:
    """Read paths and ``LinkableCode`` objects now. The result is sorted, since numba-cuda keeps them in a set."""
    return sorted(set(map(_read, files)))


def callbacks(files: Iterable[Any], linked: Collection[LinkInput]) -> Callbacks:
    """Return the callbacks of those files that are among the linked ones, in the order of their names."""
    # Every cache hit comes here, and few files have a callback, so only those are read.
    objects = [file for file in dict.fromkeys(files) if _has_callback(file) and _read(file) in linked]
    objects.sort(key=_read)
    setup = tuple(file.setup_callback for file in objects if _is_users(file.setup_callback))
    teardown = tuple(file.teardown_callback for file in objects if _is_users(file.teardown_callback))
    return Callbacks(setup, teardown)


def _has_callback(file: Any) -> bool:
    return numba_state.is_a(file, "Linkable") and bool(file.setup_callback or file.teardown_callback)


def _is_users(callback: object) -> bool:
    """numba-cuda's own callback only advises link-time optimisation, which we use for C++ already."""
    return callback is not None and not str(numba_state.home(callback)).startswith("numba.cuda.")


def _read(file: Any) -> LinkInput:
    if numba_state.is_a(file, "Linkable"):
        [kind] = [_KINDS[base.__name__] for base in type(file).__mro__ if base.__name__ in _KINDS][:1]
        data = file.data
        return LinkInput(file.name, kind, data.encode() if isinstance(data, str) else bytes(data))
    name = os.path.basename(file)
    with open(file, "rb") as opened:
        return LinkInput(name, os.path.splitext(name)[1][1:], opened.read())


def key(ptx: str, max_registers: int | None, inputs: Iterable[LinkInput]) -> str:
    """Return the cache key of a link, or raise ``Opaque``. The PTX holds the target and the source paths."""
    parts: list[object] = ["cubin", digest(ptx), max_registers, toolchain.versions()]
    for name, kind, data in inputs:
        parts.append((name, kind, digest(data)))
        if kind == "cu":
            parts.append(headers.parts(name, data.decode(errors="surrogateescape"), numba_state.header_folders()))
    return digest(repr(parts))
