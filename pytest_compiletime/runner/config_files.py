"""Reads a project's files, and reports a broken one as bad input."""

from __future__ import annotations

import tomllib
from pathlib import Path
from typing import Any

import iniconfig

from pytest_compiletime.model.errors import UserError

BYTE_ORDER_MARK = "\ufeff"
Table = dict[str, Any]


def exact_text(path: Path) -> str:
    """Return a file's text, with its own line endings and its byte order mark."""
    try:
        text = path.read_bytes().decode("utf-8")
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}; check that it is a file that you may read") from None
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 (see byte {error.start}); save it as UTF-8") from None
    if "\0" in text:
        raise UserError(f"{path} is not UTF-8 text, as it has a null byte; save it as UTF-8")
    return text


def lines(path: Path) -> list[str]:
    """Return a file's lines, or none if there is no such file."""
    if not path.is_file():
        return []
    return exact_text(path).removeprefix(BYTE_ORDER_MARK).splitlines()


def parse(path: Path, text: str) -> Table:
    """Parse the text of a TOML or an ini file, with the parsers that pytest uses."""
    text = text.removeprefix(BYTE_ORDER_MARK)
    try:
        if path.suffix == ".toml":
            return tomllib.loads(text)
        return {section.name: dict(section.items()) for section in iniconfig.IniConfig(path, data=text)}
    except tomllib.TOMLDecodeError as error:
        raise UserError(f"{path} is not valid TOML: {error}; correct it, and run this again") from None
    except iniconfig.ParseError as error:
        raise UserError(f"{error}; correct that line, and run this again") from None


def document(path: Path) -> Table:
    """Return what a TOML or an ini file holds, which is nothing if there is no such file."""
    if not path.is_file():
        return {}
    return parse(path, exact_text(path))


def table(path: Path, parsed: Table, *names: str) -> Table:
    """Return a nested table of a parsed file, such as `tool.pytest`. It is empty if the file lacks it."""
    for depth, name in enumerate(names, 1):
        parsed = parsed.get(name, {})
        if not isinstance(parsed, dict):
            dotted = ".".join(names[:depth])
            raise UserError(f"{path}: {dotted} must be a table; write it as [{dotted}]")
    return parsed


def line_ending(text: str) -> str:
    """Return the ending that lines added to a text should have."""
    return "\r\n" if "\r\n" in text else "\n"


def appended(text: str, addition: str) -> str:
    """Return a text with more lines at its end, after an empty one."""
    if text and not text.endswith("\n"):
        addition = f"\n\n{addition}"
    elif text and text.splitlines()[-1].strip():
        addition = f"\n{addition}"
    return text + addition.replace("\n", line_ending(text))
