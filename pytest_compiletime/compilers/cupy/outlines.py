"""Takes the outline of CUDA C++ source: its lines, the user's headers that it includes, and its -D constants."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping, Sequence

from pytest_compiletime.compilers.texts import COMMENT, TOKEN
from pytest_compiletime.model import outlines
from pytest_compiletime.record.identity import printable
from pytest_compiletime.record.outlines import MAX_LINES, MAX_READS, read_file
from pytest_compiletime.record.private import hidden
from pytest_compiletime.record.values import short_digest

_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*["<]([^">\n]+)[">]', re.MULTILINE)
_DEFINE = re.compile(r"(?:-D|--define-macro=)\s*(\w+)=?(.*)")
_FOLDER = re.compile(r"(?:-I|--include-path=)\s*(.+)")
# CuPy adds such flags itself, and which ones depends on its version. An outline has the constants already.
_NOT_GIVEN = ("-I", "-D", "--define-macro", "--std", "-std", "--device-as-default-execution-space")
_DEFAULTS = {"backend": "nvrtc", "jitify": False, "enable_cooperative_groups": False}


def of_source(source: str, options: Sequence[str]) -> str:
    """Return the outline of a source that is compiled with these options, as text."""
    reads = {}
    folders = []
    for option in options:
        define, folder = _DEFINE.fullmatch(option), _FOLDER.fullmatch(option)
        if define is not None and not define[1].startswith(("CUPY_", "_")):
            value = hidden(define[2])
            reads[define[1]] = value if value.isdecimal() else short_digest(value)
        elif folder is not None and not _is_toolchains(folder[1]):
            folders.append(folder[1])
    for name, text in _headers(source, folders):
        if len(reads) < MAX_READS:
            reads[printable(name)] = outlines.HEADER + short_digest(TOKEN.findall(text))
    lines = printable(source).encode().splitlines()[:MAX_LINES]
    return outlines.to_text(map(outlines.mark, lines), reads)


def given_options(flags: Sequence[str], keywords: Mapping[str, object]) -> dict[str, object]:
    """Return the options that a user has given a kernel or a module, out of the arguments of CuPy's compile."""
    options = {name: keywords[name] for name, default in _DEFAULTS.items() if keywords.get(name) not in (None, default)}
    own_flags = [flag for flag in flags if not flag.startswith(_NOT_GIVEN) and os.sep not in flag]  # paths differ
    if own_flags:
        options["options"] = own_flags
    return options


def _is_toolchains(folder: str) -> bool:
    """Say whether a folder holds CuPy's or CUDA's own headers, which change only with their versions."""
    path = folder.replace(os.sep, "/")
    return "/cupy/_core/include" in path or "/nvidia/" in path or os.path.exists(os.path.join(folder, "cuda_fp16.h"))


def _headers(source: str, folders: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Yield the name and the text, without comments, of each header in these folders that a source reaches."""
    seen = set()
    pending = [(COMMENT.sub(" ", source), "")]
    while pending:
        text, own_folder = pending.pop()
        for name in _INCLUDE.findall(text):
            paths = [os.path.join(folder, name) for folder in (own_folder, *folders)]
            path = next(filter(os.path.isfile, paths), None)
            if path is None or os.path.realpath(path) in seen:
                continue
            seen.add(os.path.realpath(path))
            header = COMMENT.sub(" ", read_file(path).decode("utf-8-sig", "replace"))
            yield os.path.basename(name) if os.path.isabs(name) else name, header
            pending.append((header, os.path.dirname(path)))
