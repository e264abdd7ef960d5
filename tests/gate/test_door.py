"""The names that the gate offers are found by a search, which must give those that type checkers see."""

import ast
import importlib
from pathlib import Path

import pytest

from pytest_compiletime import gate

OFFERED = [
    (node.module, alias.name)
    for node in ast.walk(ast.parse(Path(gate.__file__).read_text(encoding="utf-8")))
    if isinstance(node, ast.ImportFrom) and node.module.startswith(gate.__name__)
    for alias in node.names
]


def test_each_name_is_that_of_its_own_module():
    assert OFFERED
    for module, name in OFFERED:
        assert getattr(gate, name) is getattr(importlib.import_module(module), name), name


def test_an_unknown_name_is_an_error():
    with pytest.raises(AttributeError, match="the gate has no nothing"):
        gate.nothing  # noqa: B018
