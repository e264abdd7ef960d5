"""Spells files so that they are the same in every checkout and virtual environment."""

from __future__ import annotations

import os
import posixpath
import re
import sys
from pathlib import Path

from pytest_compiletime.model import unrecorded
from pytest_compiletime.model.spans import Span
from pytest_compiletime.record.identity import printable
from pytest_compiletime.record.patching.imports import namespaces
from pytest_compiletime.record.private import without_home

_INSTALLED = re.compile(r".*/(?:site|dist)-packages/")


class Paths:
    """The paths of one project. It works on text alone, since a test may have faked the file system."""

    def __init__(self, root: Path) -> None:
        self._root = root.as_posix().rstrip("/") + "/"
        self._known: dict[str, str] = {}

    def file(self, path: str) -> str:
        """Return a file's path from the rootdir, or for an installed package's file, from site-packages."""
        if path not in self._known:
            text = path.replace(os.sep, "/")
            if "/./" in text or "/../" in text:  # as Python spells the file of `python ../script.py`
                text = posixpath.normpath(text)
            installed = _INSTALLED.match(text)
            relative = text[installed.end() :] if installed else text.removeprefix(self._root)
            self._known[path] = printable(without_home(relative))
        return self._known[path]

    def in_span(self, span: Span) -> Span:
        """Return a span whose files are spelt so."""
        events = tuple(each._replace(file=self.file(each.file)) for each in span.events)
        return span._replace(file=span.file and self.file(span.file), events=events)

    def modules(self) -> list[str]:
        """Return every top-level package that is loaded, and every module of the project itself."""
        names = {name.partition(".")[0] for name in list(sys.modules)}
        names.update(name for name in unrecorded.COMPILERS if name in sys.modules)
        for name, path in loaded_files().items():
            file = path.replace(os.sep, "/")
            if file.startswith(self._root) and not _INSTALLED.match(file):
                names.add(name)
        return sorted(map(printable, names))


def loaded_files() -> dict[str, str]:
    """Return the file of each loaded module that has one."""
    files = {name: names.get("__file__") for name, names in namespaces().items()}
    return {name: file for name, file in files.items() if isinstance(file, str)}


def imported_files() -> list[str]:
    """Return the absolute paths of those files that exist. A made-up module may name any text, as PyTorch's do."""
    return [os.path.abspath(file) for file in loaded_files().values() if os.path.exists(file)]
