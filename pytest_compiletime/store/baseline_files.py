"""Reads and writes baseline files, and says what is wrong with a damaged one."""

from __future__ import annotations

import json
import re
from pathlib import Path

from pytest_compiletime.model.errors import UserError
from pytest_compiletime.model.snapshots import Snapshot
from pytest_compiletime.store import decoding, files
from pytest_compiletime.store.format1 import baseline as format1

FORMAT = 1
MAX_BYTES = 256 * 2**20  # about 300,000 kernels
MAX_DEPTH = 32  # ours nest 7 deep, and a far deeper file would overflow the parser's stack

_CONFLICT_MARK = re.compile(r"^(?:<{7}|>{7})(?: |\r?$)", re.MULTILINE)
_STRING = re.compile(r'"(?:[^"\\\n]++|\\.)*+"?')
_NOT_BRACKETS = re.compile(r"[^\[\]{}]+")
# Of all the JSON that we write, only a baseline has both of these, in any layout and however damaged the rest is.
_BASELINE_KEYS = (re.compile(r'"format"\s*:\s*\d'), re.compile(r'"run"\s*:\s*\{'))
_FIX = "restore it from version control, or delete it and save it again with --compile-timing-save"


def to_text(baseline: Snapshot) -> str:
    """Return the text of a baseline, in the newest format."""
    return format1.to_text(baseline)


def write(path: Path, baseline: Snapshot) -> None:
    """Write a baseline file, in one step."""
    files.write_whole(path, to_text(baseline))


def from_text(text: str, name: str) -> Snapshot:
    """Return the baseline in a text of any format. `name` says in an error where the text is from."""
    document = _parse(text, name)
    if not isinstance(document, dict) or "format" not in document or "entries" not in document:
        raise UserError(f"{name} is JSON but no baseline; give a file that --compile-timing-save wrote")
    try:
        version = int(decoding.convert(document["format"], decoding.WholeNumber, "format"))  # type: ignore[arg-type]
        if version > FORMAT:
            raise UserError(
                f"{name} is from a newer pytest-compiletime (format {version}; this one reads up to {FORMAT}); "
                "upgrade pytest-compiletime"
            )
        return format1.from_document(document)
    except decoding.Invalid as error:
        raise UserError(f"{name}: {error}; {_FIX}") from None


def read(path: Path) -> Snapshot:
    """Return the baseline in a file."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise UserError(f"{path} is over {MAX_BYTES // 2**20} MB, too large for a baseline; check the path")
        text = _read_text(path)
    except OSError as error:
        raise UserError(f"cannot read the baseline {path}: {error.strerror}; check the path") from None
    except UnicodeDecodeError as error:
        raise UserError(f"{path}, byte {error.start}: not UTF-8 or UTF-16 text; save it as UTF-8, or {_FIX}") from None
    return from_text(text, str(path))


def is_baseline(path: Path) -> bool:
    """Say whether a file is a baseline, even one that has been reformatted, re-encoded or damaged."""
    try:
        if not path.is_file() or path.stat().st_size > MAX_BYTES:
            return False
        text = _read_text(path, errors="replace")
    except OSError:
        return False
    return all(key.search(text) for key in _BASELINE_KEYS)


def _read_text(path: Path, errors: str = "strict") -> str:
    data = path.read_bytes()
    return data.decode(json.detect_encoding(data), errors)


def _parse(text: str, name: str) -> object:
    conflict = _CONFLICT_MARK.search(text)
    if conflict is not None:
        line = text.count("\n", 0, conflict.start()) + 1
        raise UserError(f"{name}, line {line}: a merge conflict; keep one side of it, or {_FIX}")
    unclosed = _unclosed_brackets(text, name)
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        problem = _syntax_problem(text, error, unclosed)
        raise UserError(f"{name}, line {error.lineno}, column {error.colno}: {problem}; {_FIX}") from None
    except ValueError:
        raise UserError(f"{name} holds a number that is far too long; {_FIX}") from None


def _unclosed_brackets(text: str, name: str) -> int:
    """Return how many brackets are still open at the end of a text. Refuse a text that nests too deep."""
    depth = 0
    for bracket in _NOT_BRACKETS.sub("", _STRING.sub("", text)):
        depth += 1 if bracket in "[{" else -1
        if depth > MAX_DEPTH:
            raise UserError(f"{name} nests deeper than {MAX_DEPTH} levels, so it cannot be a baseline; {_FIX}")
    return depth


def _syntax_problem(text: str, error: json.JSONDecodeError, unclosed: int) -> str:
    content = text.rstrip()
    if not content:
        return "the file is empty"
    if unclosed > 0 and (error.pos >= len(content) or not content.endswith("\n}")):
        return "the file is cut off"
    return error.msg
