"""Reads and writes baseline files, and says what is wrong with a damaged one."""

from __future__ import annotations

import json
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from pytest_compiletime.model.errors import UserError
from pytest_compiletime.model.snapshots import Setups, Snapshot
from pytest_compiletime.store import decoding, files, setup_names

Changes = Mapping[str, Snapshot | None]  # the new figures of some setups; None removes one

FORMAT = 2
MAX_BYTES = 256 * 2**20  # about 300,000 kernels
# A small file can still take gigabytes to parse. One of ours has under 3 million and 18 million at the largest size.
MAX_CONTAINERS = 6_000_000
MAX_VALUES = 25_000_000
MAX_DEPTH = 32  # ours nest 7 deep, and a far deeper file would overflow the parser's stack

_CONFLICT_MARK = r"(?m)^(?:<{7}|>{7})(?: |\r?$)"
_STRING = rb'"[^"\n]*"?'
_NO_STRUCTURE = bytes(set(range(256)) - set(b'[]{}"\n'))
# Of all the JSON that we write, only a baseline has both of these, in any layout and however damaged the rest is.
_BASELINE_KEYS = (r'"format"\s*:\s*\d', r'"run"\s*:\s*\{')
_FIX = "restore it from version control, or delete it and save it again with --compile-timing-save"


def to_text(changes: Changes, old_text: str | None = None, name: str = "") -> str:
    """Return a baseline's text with some setups changed, in the newest format. `name` is as in `from_text`."""
    # Many runs neither write nor read a baseline.
    from pytest_compiletime.store.format1 import baseline as format1
    from pytest_compiletime.store.format2 import editing, layout

    placed: Iterable[layout.Placed] | None = None
    if old_text is not None:
        with _as_user_errors(name):
            document, version = _document(old_text, name)
            if version == FORMAT:
                placed = list(layout.from_document(document))
            else:
                old = format1.from_document(document)
                placed = editing.first_save(setup_names.name_of(old), old)
            del document  # it takes several times the file's size
    for setup, snapshot in changes.items():
        if snapshot is None:
            placed = editing.without_setup(list(placed or ()), setup)
        elif placed is None:
            placed = editing.first_save(setup, snapshot)
        else:
            with _as_user_errors(name):
                placed = editing.with_setup(list(placed), setup, snapshot)
    return layout.to_text(placed or ())


def write(path: Path, changes: Changes) -> None:
    """Change some setups of a baseline file, or create it, in one step."""
    # It is read again now, since another setup's run may have saved while this one's tests ran.
    with files.one_writer(path):
        old_text = read_text(path) if path.exists() else None
        files.write_whole(path, to_text(changes, old_text, str(path)))


def from_text(text: str, name: str) -> Setups:
    """Return the baseline in a text of any format. `name` says in an error where the text is from."""
    from pytest_compiletime.store.format1 import baseline as format1
    from pytest_compiletime.store.format2 import layout, records

    with _as_user_errors(name):
        document, version = _document(text, name)
        if version == FORMAT:
            return records.to_setups(each.record for each in layout.from_document(document))
        snapshot = format1.from_document(document)
        return {setup_names.name_of(snapshot): snapshot}


def read(path: Path) -> Setups:
    """Return the baseline in a file."""
    return from_text(read_text(path), str(path))


def read_text(path: Path) -> str:
    """Return the text of a baseline file."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise UserError(f"{path} is over {MAX_BYTES // 2**20} MB, too large for a baseline; check the path")
        return _decoded(path)
    except OSError as error:
        raise UserError(f"cannot read the baseline {path}: {error.strerror}; check the path") from None
    except MemoryError:
        raise UserError(f"there is not enough memory to read {path}; check that it is a baseline") from None
    except UnicodeDecodeError as error:
        raise UserError(f"{path}, byte {error.start}: not UTF-8 or UTF-16 text; save it as UTF-8, or {_FIX}") from None


def is_baseline(path: Path) -> bool:
    """Say whether a file is a baseline, even one that has been reformatted, re-encoded or damaged."""
    try:
        if not path.is_file() or path.stat().st_size > MAX_BYTES:
            return False
        text = _decoded(path, errors="replace")
    except OSError:
        return False
    return all(re.search(key, text) for key in _BASELINE_KEYS)


def _decoded(path: Path, errors: str = "strict") -> str:
    data = path.read_bytes()
    return data.decode(json.detect_encoding(data), errors)


@contextmanager
def _as_user_errors(name: str) -> Iterator[None]:
    try:
        yield
    except decoding.Invalid as error:
        raise UserError(f"{name}: {error}; {_FIX}") from None
    except MemoryError:
        raise UserError(f"there is not enough memory to read {name}; check that it is a baseline") from None


def _document(text: str, name: str) -> tuple[object, int]:
    """Return a parsed baseline, and its format."""
    document = _parse(text, name)
    if not isinstance(document, dict) or "format" not in document or "entries" not in document:
        raise UserError(f"{name} is JSON but no baseline; give a file that --compile-timing-save wrote")
    version = int(decoding.convert(document["format"], decoding.WholeNumber, "format"))  # type: ignore[arg-type]
    if version > FORMAT:
        raise UserError(
            f"{name} is from a newer pytest-compiletime (format {version}; this one reads up to {FORMAT}); "
            "upgrade pytest-compiletime"
        )
    return document, version


def _parse(text: str, name: str) -> object:
    may_conflict = "<<<<<<<" in text or ">>>>>>>" in text  # far quicker than the pattern
    conflict = re.search(_CONFLICT_MARK, text) if may_conflict else None
    if conflict is not None:
        line = text.count("\n", 0, conflict.start()) + 1
        raise UserError(f"{name}, line {line}: a merge conflict; run `compiletime resolve {shlex.quote(name)}`")
    if text.count("[") + text.count("{") > MAX_CONTAINERS or text.count(",") > MAX_VALUES:
        raise UserError(
            f"{name} has over {MAX_CONTAINERS:,} lists and objects or {MAX_VALUES:,} values, "
            "too many for a baseline; check the path"
        )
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
    data = text.encode(errors="replace").replace(b"\\\\", b"").replace(b'\\"', b"")
    # Most strings hold no bracket. Taking those out first leaves little for the slower pattern.
    structure = data.translate(None, _NO_STRUCTURE).replace(b'""', b"")
    depth = 0
    for bracket in re.sub(_STRING, b"", structure).replace(b"\n", b""):
        depth += 1 if bracket in b"[{" else -1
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
