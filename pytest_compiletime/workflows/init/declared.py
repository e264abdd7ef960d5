"""Reads the dependencies that a project declares: in pyproject.toml, setup.cfg, setup.py and requirements files."""

from __future__ import annotations

import ast
import re
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from packaging.utils import canonicalize_name

from pytest_compiletime.model.errors import UserError
from pytest_compiletime.workflows.init import reading

_INCLUDED_FILE = re.compile(r"(?:-r|--requirement)[ =]*(.+)")


class Declared(NamedTuple):
    """A project's metadata. Each requirement is kept as it was written, since it may be a path or a URL."""

    is_package: bool  # pip can install it; an application has only dependencies
    requires_python: str
    required: list[str]
    extras: dict[str, list[str]]
    groups: dict[str, list[str]]


def read(folder: Path) -> Declared:
    """Return the metadata of the project in a folder."""
    path = folder / "pyproject.toml"
    pyproject = reading.document(path)
    project = reading.table(path, pyproject, "project")
    poetry = reading.table(path, pyproject, "tool", "poetry")
    setup_cfg = reading.document(folder / "setup.cfg")
    setup = setup_cfg.get("options", {}) | _setup_arguments(folder / "setup.py")

    required = _texts(project.get("dependencies")) + _texts(setup.get("install_requires"))
    required += _texts(poetry.get("dependencies"))
    extras = dict(setup_cfg.get("options.extras_require", {}))
    if isinstance(setup.get("extras_require"), dict):
        extras |= setup["extras_require"]
    extras |= reading.table(path, pyproject, "tool", "poetry", "extras")
    extras |= reading.table(path, pyproject, "project", "optional-dependencies")
    dynamic = ("tool", "setuptools", "dynamic", "optional-dependencies")
    for name in reading.table(path, pyproject, *dynamic):
        files = _texts(reading.table(path, pyproject, *dynamic, name).get("file"))
        extras[name] = [line for file in files for line in requirements_in(folder / file)]

    standard_groups = reading.table(path, pyproject, "dependency-groups")
    groups = {name: list(_group(standard_groups, name, ())) for name in standard_groups}
    for name in reading.table(path, pyproject, "tool", "poetry", "group"):
        groups[name] = list(reading.table(path, pyproject, "tool", "poetry", "group", name, "dependencies"))

    has_setup = (folder / "setup.py").is_file() or "name" in setup_cfg.get("metadata", {})
    return Declared(
        is_package=has_setup or _can_be_built(folder, pyproject),
        requires_python=str(project.get("requires-python") or setup.get("python_requires") or ""),
        required=required,
        extras={str(name): _texts(value) for name, value in extras.items()},
        groups=groups,
    )


def requirements_in(path: Path, including: tuple[Path, ...] = ()) -> Iterator[str]:
    """Yield the lines of a requirements file and of those that it includes, without comments."""
    path = path.resolve()
    if path in including:
        return
    for line in reading.lines(path):
        line = re.sub(r"(^|\s)#.*", "", line).strip()
        included = _INCLUDED_FILE.fullmatch(line)
        if included is not None:
            yield from requirements_in(path.parent / included[1], (*including, path))
        elif line:
            yield line


def names_in(requirements: Iterable[str]) -> set[str]:
    """Return the names of the packages that some requirements ask for."""
    names: set[str] = set()
    for requirement in requirements:
        name = re.match(r"[A-Za-z0-9][\w.-]*", requirement)
        if name is not None:
            names.add(canonicalize_name(name[0]))
    return names


def _can_be_built(folder: Path, pyproject: reading.Table) -> bool:
    """Say whether pyproject.toml describes a package: it names a build backend, or the code is in a usual place."""
    name = pyproject.get("project", {}).get("name")
    if not isinstance(name, str):
        return False
    if "build-system" in pyproject or "setuptools" in pyproject.get("tool", {}):
        return True
    module = canonicalize_name(name).replace("-", "_")
    return any((folder / place).exists() for place in ("src", module, f"{module}.py"))


def _texts(value: Any) -> list[str]:
    """Return the entries of a list, the keys of a table, or the lines of a text."""
    if isinstance(value, str):
        value = value.splitlines()
    if not isinstance(value, list | tuple | dict):
        return []
    return [entry.strip() for entry in value if isinstance(entry, str)]


def _group(groups: reading.Table, name: str, including: tuple[str, ...]) -> Iterator[str]:
    """Yield the requirements of a dependency group and of those that it includes."""
    entries = groups.get(name, [])
    if not isinstance(entries, list):
        raise UserError(f'pyproject.toml: the dependency group {name} must be a list; write it like ["pytest"]')
    yield from _texts(entries)
    for entry in entries:
        if isinstance(entry, dict) and name not in including:
            yield from _group(groups, str(entry.get("include-group")), (*including, name))


def _setup_arguments(path: Path) -> reading.Table:
    """Return the arguments of `setup` that are written out in setup.py, which is not run."""
    if not path.is_file():
        return {}
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(path.read_bytes())
    except (SyntaxError, ValueError) as error:
        raise UserError(f"{path} is not valid Python: {error}; correct it, and run this again") from None
    variables: reading.Table = {}
    for statement in tree.body:
        if isinstance(statement, ast.Assign) and isinstance(statement.targets[0], ast.Name):
            variables[statement.targets[0].id] = _literal(statement.value, variables)
    arguments: reading.Table = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and ast.unparse(node.func).endswith("setup"):
            arguments |= {keyword.arg: _literal(keyword.value, variables) for keyword in node.keywords if keyword.arg}
    return arguments


def _literal(node: ast.expr, variables: dict[str, Any]) -> Any:
    """Return the value of an expression, with None for each part that only running it would give."""
    if isinstance(node, ast.Constant):
        return node.value
    if isinstance(node, ast.Name):
        return variables.get(node.id)
    if isinstance(node, ast.List | ast.Tuple):
        return [_literal(item, variables) for item in node.elts]
    if isinstance(node, ast.Dict):
        pairs = zip(node.keys, node.values, strict=True)
        return {key.value: _literal(value, variables) for key, value in pairs if isinstance(key, ast.Constant)}
    return None
