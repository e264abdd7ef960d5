"""Finds the file that holds pytest's settings, and adds keys to it without changing any of its lines."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from pytest_compiletime.model.errors import UserError
from pytest_compiletime.runner import config_files

_INI_OPTIONS = ("tool", "pytest", "ini_options")
# The files in the order that pytest tries them, each with the table or section that it reads.
TABLES = {
    "pytest.toml": ("pytest",),
    ".pytest.toml": ("pytest",),
    "pytest.ini": ("pytest",),
    ".pytest.ini": ("pytest",),
    "pyproject.toml": _INI_OPTIONS,
    "tox.ini": ("pytest",),
    "setup.cfg": ("tool:pytest",),
}
_TRUE = ("y", "yes", "t", "true", "on", "1")  # as pytest reads them


class Settings(NamedTuple):
    """pytest's settings, and where they are. The file or its table may not exist yet."""

    path: Path
    table: tuple[str, ...]
    values: config_files.Table

    def is_true(self, key: str) -> bool:
        """Say whether a key is set to true."""
        return str(self.values.get(key)).strip().lower() in _TRUE

    def test_paths(self) -> list[str]:
        """Return the folders that pytest looks for tests in, when it is given none."""
        value = self.values.get("testpaths") or "."
        return [str(each) for each in value] if isinstance(value, list) else str(value).split()

    def added_options(self) -> list[str]:
        """Return the words of `addopts`."""
        value = self.values.get("addopts", "")
        if isinstance(value, list):
            return [str(word) for word in value]
        try:
            return shlex.split(str(value))
        except ValueError as error:
            raise UserError(f"{self.path}: cannot read addopts: {error}; correct its quotes") from None

    def refuses_unknown_keys(self) -> bool:
        """Say whether a plugin's keys would stop pytest where that plugin is not installed."""
        if self.is_true("strict") or self.is_true("strict_config"):
            return True
        options = " ".join(self.added_options())
        if re.search(r"--strict(-config)?(?!\S)|strict(_config)?=|(-W|--pythonwarnings)[ =]?error", options):
            return True
        # Any filter that makes errors of warnings may cover the one about an unknown key.
        return re.search(r"\berror\b", str(self.values.get("filterwarnings"))) is not None


def find(folder: Path, pytest_args: Sequence[str]) -> Settings:
    """Return the settings that pytest reads when it is run in a folder, or the place for new ones."""
    named = _named_file(folder, pytest_args)
    if named is not None:
        return _settings_in(named) or Settings(named, (), {})
    start = _common_folder(folder, pytest_args)
    for each in (start, *start.parents):
        for name in TABLES:
            found = _settings_in(each / name)
            if found is not None:
                return found
    if (folder / "pyproject.toml").is_file():
        return Settings(folder / "pyproject.toml", _INI_OPTIONS, {})
    return Settings(folder / "pytest.ini", ("pytest",), {})


def _settings_in(path: Path) -> Settings | None:
    """Return the settings in a file, or None if pytest would pass over it."""
    if not path.is_file():
        return None
    parsed = config_files.document(path)
    table = TABLES.get(path.name, ("pytest",))
    if table == _INI_OPTIONS:
        native = config_files.table(path, parsed, "tool", "pytest")
        if not native:
            return None
        if "ini_options" not in native:
            table = ("tool", "pytest")
        elif len(native) > 1:
            raise UserError(f"{path}: pytest refuses both [tool.pytest] and [tool.pytest.ini_options]; keep one")
    elif table[0] not in parsed and path.name in ("tox.ini", "setup.cfg"):
        return None
    return Settings(path, table, config_files.table(path, parsed, *table))


def _named_file(folder: Path, pytest_args: Sequence[str]) -> Path | None:
    """Return the file that pytest's option -c names."""
    for argument, following in zip(pytest_args, [*pytest_args[1:], ""], strict=False):
        match = re.fullmatch(r"(?:-c|--config-file)=?(.*)", argument)
        if match is not None:
            path = Path(os.path.normpath(folder / (match[1] or following)))
            if not path.is_file():
                raise UserError(f"{argument}: there is no file {path}; give a path that starts in {folder}")
            return path
    return None


def _common_folder(folder: Path, pytest_args: Sequence[str]) -> Path:
    """Return where pytest starts to look for its settings: the folder that holds all the paths that it is given."""
    paths = []
    for argument in pytest_args:
        path = os.path.normpath(folder / argument.partition("::")[0])
        if not argument.startswith("-") and os.path.exists(path):
            paths.append(path)
    return Path(os.path.commonpath(paths or [str(folder)]))
