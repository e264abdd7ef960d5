"""What a link takes besides the PTX, held by content so that it can be stored and linked in another process."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import Any, NamedTuple

from pytest_compiletime.kernels.fingerprint import headers, toolchain
from pytest_compiletime.kernels.fingerprint.bytecode import digest
from pytest_compiletime.kernels.frontend import numba_state


class LinkInput(NamedTuple):
    """One file to link, by content."""

    name: str
    kind: str  # as a file's ending: "cu", "ptx", "cubin", ...
    data: bytes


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
    found = set()
    for file in files:
        if numba_state.is_a(file, "Linkable"):
            [kind] = [_KINDS[base.__name__] for base in type(file).__mro__ if base.__name__ in _KINDS][:1]
            data = file.data
            found.add(LinkInput(file.name, kind, data.encode() if isinstance(data, str) else bytes(data)))
        else:
            name = os.path.basename(file)
            with open(file, "rb") as opened:
                found.add(LinkInput(name, os.path.splitext(name)[1][1:], opened.read()))
    return sorted(found)


def key(ptx: str, max_registers: int | None, inputs: Iterable[LinkInput]) -> str:
    """Return the cache key of a link, or raise ``Opaque``. The PTX holds the target and the source paths."""
    parts: list[object] = ["cubin", digest(ptx), max_registers, toolchain.versions()]
    for name, kind, data in inputs:
        parts.append((name, kind, digest(data)))
        if kind == "cu":
            parts.append(headers.parts(name, data.decode(errors="surrogateescape"), numba_state.header_folders()))
    return digest(repr(parts))
