"""Finds the compilers that a project's source imports."""

from __future__ import annotations

import ast
import contextlib
import os
import re
import warnings
from collections.abc import Iterator
from pathlib import Path

from pytest_compiletime.api import Adapter
from pytest_compiletime.compilers import registry

# The tests seldom reach the code in these folders.
_SKIPPED = ("build", "dist", "doc", "docs", "examples", "benchmarks", "node_modules", "site-packages", "__pycache__")
# One of these marks a folder as an environment, or as a checkout of another project.
_NOT_THE_PROJECTS = ("pyvenv.cfg", "conda-meta", ".git", "pytest_compiletime.pth")

_ASKS_FOR_A_GPU = re.compile(
    rb"\b(is_available|is_cuda_available|getDeviceCount|device_count|cuda\.detect|cuda\.gpus)\b"
)


def imported_compilers(folder: Path) -> list[Adapter]:
    """Return the compilers that any Python file of the project imports."""
    known = [adapter for adapter in registry.adapters() if adapter.requirement is not None]
    missing = known
    for path in source_files(folder):
        try:
            source = path.read_bytes()
            # Parsing is slow, so it is kept for files that mention a compiler that has not been seen yet.
            if not any(each.module.rpartition(".")[2].encode() in source for each in missing):
                continue
            with warnings.catch_warnings(action="ignore"):
                tree = ast.parse(source)
        except (OSError, SyntaxError, ValueError, RecursionError):
            continue  # the tests cannot import it either
        for module in _modules_in(tree):
            missing = [each for each in missing if not f"{module}.".startswith(f"{each.module}.")]
    return [compiler for compiler in known if compiler not in missing]


def has_cpu_path(folder: Path) -> bool:
    """Say whether the project compiles for the CPU too, and asks whether there is a GPU, which a dry run answers."""
    cpu_uses = [adapter.cpu_use.encode() for adapter in registry.adapters() if adapter.cpu_use is not None]
    asks = compiles = False
    for path in source_files(folder):
        with contextlib.suppress(OSError):
            source = path.read_bytes()
            asks = asks or _ASKS_FOR_A_GPU.search(source) is not None
            compiles = compiles or any(re.search(pattern, source) for pattern in cpu_uses)
        if asks and compiles:
            return True
    return False


def source_files(folder: Path) -> Iterator[Path]:
    """Yield the Python files of a project that its tests may reach."""
    for parent, folders, files in os.walk(folder):
        if Path(parent) != folder and any(name in files or name in folders for name in _NOT_THE_PROJECTS):
            folders.clear()
            continue
        folders[:] = [name for name in folders if not name.startswith(".") and name not in _SKIPPED]
        for name in files:
            if name.endswith(".py"):
                yield Path(parent, name)


def _modules_in(tree: ast.AST) -> Iterator[str]:
    """Yield the dotted names that a file imports, and those that it reaches as in `numba.cuda.jit`."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.level == 0:
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name) and node.value.id == "numba":
            yield f"numba.{node.attr}"


def is_test_file(path: Path) -> bool:
    """Say whether pytest would look for tests in a Python file, with its usual settings."""
    return path.name.startswith("test_") or path.name.endswith("_test.py")
