"""Finds the headers that a program's C++ includes. It follows every `#include`, whatever `#if` stands around it."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from pytest_compiletime.compilers.texts import COMMENT

_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*["<]([^">\n]+)[">]', re.MULTILINE)
_SIGNS_OF_TOOLKIT = ("cuda_fp16.h", "cuda/std/version")


def search_path(options: Any) -> list[str]:
    """Return the folders in which NVRTC looks for a header."""
    given = getattr(options, "include_path", None)
    folders = given if isinstance(given, list | tuple) else [given]
    return [os.curdir, *(folder for folder in folders if isinstance(folder, str))]


def users_own(code: str, options: Any) -> Iterator[tuple[str, str]]:
    """Do as `reached` does, but leave out CUDA's headers, which change only with its version."""
    folders = [folder for folder in search_path(options) if not _is_toolkits(folder)]
    return reached(code, folders)


def reached(code: str, folders: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Yield the name and the text of each header in these folders that some code reaches."""
    seen = set()
    pending = [(code, os.curdir)]
    while pending:
        text, own_folder = pending.pop()
        for name in _INCLUDE.findall(COMMENT.sub(" ", text)):
            candidates = [os.path.realpath(os.path.join(folder, name)) for folder in (own_folder, *folders)]
            for path in candidates:
                if path not in seen and os.path.isfile(path) and os.access(path, os.R_OK):
                    seen.add(path)
                    header = Path(path).read_text(encoding="utf-8", errors="replace")
                    yield os.path.basename(name), header
                    pending.append((header, os.path.dirname(path)))


def _is_toolkits(folder: str) -> bool:
    return any(os.path.exists(os.path.join(folder, name)) for name in _SIGNS_OF_TOOLKIT)
