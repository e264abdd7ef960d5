"""Mutes the assertions that are written in the tests themselves.

Once pytest has imported the test modules as usual, their functions get new code in memory, so no .pyc file changes.

A kernel's code must stay as it is. So only two kinds of function are touched: tests and the methods of their classes,
and functions whose `assert` pytest has rewritten already, which no compiler could then read.
"""

from __future__ import annotations

import ast
import gc
import inspect
import types
import warnings
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

import pytest
from _pytest.assertion.rewrite import rewrite_asserts

from pytest_compiletime.compilers.device.assertions import CHECK, Muted
from pytest_compiletime.record.patching.imports import namespaces

_MUTED = "@compiletime_muted"  # a global that no source can name
_REWRITTEN = "@pytest_ar"  # pytest's global of the same kind


def mute_assertions(config: pytest.Config, items: Sequence[pytest.Item]) -> None:
    """Give the functions of the suite's modules code in which each assertion stands in `with Muted():`."""
    tests = _test_functions(items)
    plugins = {getattr(plugin, "__name__", "") for plugin, _ in config.pluginmanager.list_plugin_distinfo()}
    plugin_packages = {name.partition(".")[0] for name in plugins}
    new_code: dict[tuple[int, types.CodeType], types.CodeType] = {}  # by the id of the globals, and the old code
    for module, names in namespaces().items():
        is_helper = _REWRITTEN in names and module.partition(".")[0] not in plugin_packages
        if module in tests or is_helper:
            for old, new in _recompiled(config, names, tests.get(module, ())):
                names[_MUTED] = Muted
                new_code[id(names), old] = new
    # A decorator may hold the only reference to a function.
    for candidate in gc.get_objects():
        if type(candidate) is types.FunctionType and _MUTED in candidate.__globals__:
            candidate.__code__ = new_code.get((id(candidate.__globals__), candidate.__code__), candidate.__code__)


def _test_functions(items: Sequence[pytest.Item]) -> dict[str, set[str]]:
    """Return the qualified names of the tests and of their classes' methods, by module."""
    functions = {getattr(item, "function", None) for item in items}
    for test_class in {getattr(item, "cls", None) for item in items} - {None}:
        for base in inspect.getmro(test_class):  # type: ignore[arg-type]
            if base.__module__ != "unittest.case":
                functions.update(filter(inspect.isfunction, vars(base).values()))
    found = defaultdict(set)
    for function in functions:
        if hasattr(function, "__qualname__"):
            found[function.__module__].add(function.__qualname__)  # type: ignore[union-attr]
    return found


def _recompiled(
    config: pytest.Config, names: dict[str, Any], tests: Collection[str]
) -> Iterator[tuple[types.CodeType, types.CodeType]]:
    """Yield the old and the new code of each function of a module that changes.

    The old code is compiled again too. It equals a function's own only if nothing else has changed that function.
    """
    path = names.get("__file__") or ""
    is_rewritten = _REWRITTEN in names

    def compiled(tree: ast.Module) -> dict[tuple[str, int], types.CodeType]:
        if is_rewritten:
            rewrite_asserts(tree, source, path, config)
        return {(code.co_qualname, code.co_firstlineno): code for code in _nested(compile(tree, path, "exec", 0, True))}

    try:
        source = Path(path).read_bytes()
        with warnings.catch_warnings(action="ignore"):  # the import has given them once
            old = compiled(ast.parse(source))
            new = compiled(_Muting(tests, is_rewritten).visit(ast.parse(source)))
    except (OSError, SyntaxError, ValueError):  # with no source to read, a failed assertion stops its test early
        return
    for key, code in old.items():
        if new[key] != code:
            yield code, new[key]


def _nested(code: types.CodeType) -> Iterator[types.CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield constant
            yield from _nested(constant)


class _Muting(ast.NodeTransformer):
    """Puts the assertions of a module into `with Muted():` blocks."""

    def __init__(self, tests: Collection[str], is_rewritten: bool) -> None:
        self._tests = tests
        self._is_rewritten = is_rewritten
        self._scope: list[str] = []

    def visit_ClassDef(self, node: ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef) -> ast.AST:
        self._scope.append(node.name)
        self.generic_visit(node)
        self._scope.pop()
        return node

    visit_FunctionDef = visit_AsyncFunctionDef = visit_ClassDef

    def visit_Assert(self, node: ast.Assert) -> ast.stmt:
        return _muted(node) if self._is_rewritten or self._in_test() else node

    def visit_Expr(self, node: ast.Expr) -> ast.stmt:
        return _muted(node) if self._in_test() and _is_check(node.value) else node

    def visit_With(self, node: ast.With) -> ast.stmt:
        self.generic_visit(node)
        is_check = any(_is_check(item.context_expr) for item in node.items)
        return _muted(node) if self._in_test() and is_check else node

    def _in_test(self) -> bool:
        return ".".join(self._scope) in self._tests


def _is_check(expression: ast.expr) -> bool:
    if not isinstance(expression, ast.Call):
        return False
    name = getattr(expression.func, "attr", None) or getattr(expression.func, "id", "")
    return CHECK.fullmatch(name) is not None


def _muted(statement: ast.stmt) -> ast.stmt:
    context = ast.Call(ast.Name(_MUTED, ast.Load()), [], [])
    block = ast.With([ast.withitem(context)], [statement])
    return ast.fix_missing_locations(ast.copy_location(block, statement))
