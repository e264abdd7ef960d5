"""Follows the names in a kernel's code to all the functions and values that it reaches, and describes each."""

from __future__ import annotations

import enum
import inspect
import os
from dataclasses import dataclass, field
from types import FunctionType
from typing import Any

from pytest_compiletime.kernels.errors import Opaque
from pytest_compiletime.kernels.fingerprint import bytecode, compile_time, decisions, values
from pytest_compiletime.kernels.fingerprint.reads import UNBOUND, resolve
from pytest_compiletime.kernels.frontend import linking, numba_state
from pytest_compiletime.kernels.frontend.extensions import Template, extensions


@dataclass
class Fingerprint:
    """All that a job's output depends on, as named parts."""

    parts: dict[str, str] = field(default_factory=dict)
    files: list[str] = field(default_factory=list)  # the paths that positions name: never part of the key
    refusal: str | None = None  # what could not be fingerprinted; the parts are then incomplete
    linked: list[object] = field(default_factory=list)  # the files that the code names for linking
    authors: set[FunctionType] = field(default_factory=set)  # of the overloads and intrinsics that the parts hold
    dispatchers: list[object] = field(default_factory=list)  # those that stock numba on the CPU may call

    @property
    def key(self) -> str:
        """The cache key, which is a hash of the parts."""
        return bytecode.digest(repr(self.parts))


class Role(enum.Enum):
    """Where a function's code runs."""

    DEVICE = enum.auto()
    COMPILER = enum.auto()  # in Python, while compiling
    OVERLOAD = enum.auto()  # the same, but the inner functions that it returns are device code


class Walk:
    """Visits each function that the code reaches once, in an order that depends only on the code."""

    def __init__(self, found: Fingerprint, positions: bool) -> None:
        self.found = found
        self.subject = "numba"
        self._positions = positions
        self._labels: dict[tuple[int, Role], str] = {}
        self._taken: dict[str, int] = {}
        self._queue: list[tuple[str, FunctionType, Role]] = []

    def refuse(self, opaque: Opaque) -> None:
        """Note what could not be fingerprinted, and where it was met."""
        self.found.refusal = f"{self.subject}: {opaque}"

    def run(self, root: object) -> None:
        """Describe a kernel or a device function, and all that it reaches."""
        if extensions.everywhere:
            self.subject = extensions.everywhere
            raise Opaque("an extension of numba's own types, which any kernel might use")
        for author, label in list(extensions.unnamed.items()):
            if isinstance(author, type):  # a compile does not see a template being asked, as it does an overload
                self.subject = label
                decisions.describe(author)
        if isinstance(root, FunctionType):
            self._label(root)
        else:
            self.found.parts["the function"] = self.describe(root)
        self.visit_all()

    def visit_all(self) -> None:
        """Describe each function that has been met."""
        for label, function, role in self._queue:  # which grows
            self._visit(label, function, role)

    def describe(self, value: object, path: str | None = None) -> str:
        """Describe a value that device code reads."""
        return values.describe(value, self.callee, path)

    def callee(self, value: Any) -> str | None:
        """Describe something of the user's that device code can call, or return None for any other value."""
        ways = [self.template(template) for template in extensions.templates.get(id(value), ())]
        plain = self._plain_callee(value)
        if plain is not None:
            ways.append(plain)
        return " or ".join(ways) or None

    def template(self, template: Template) -> str:
        """Describe an overload or an intrinsic."""
        self.found.authors.add(template.author)
        label = self._label(template.author, Role.OVERLOAD if template.is_overload else Role.COMPILER)
        return f"implemented by {label} with {self._describe_for_compiler(template.options)}"

    def _plain_callee(self, value: Any) -> str | None:
        if jitable := extensions.jitable.get(id(value)):
            return f"jitable {self._label(value)} with {values.describe_options(jitable.options, self.callee)}"
        if numba_state.is_a(value, "Dispatcher"):
            options = numba_state.callee_options(value)
            if options.get("debug"):
                raise Opaque("a function with debug=True")
            described = values.describe_options(options, self.callee)
            return f"{type(value).__name__} {self._label(value.py_func)} with {described}"
        if numba_state.is_a(value, "Extern"):
            declared, files = numba_state.declaration(value)
            return f"declared {self.describe(declared)} in {self.linked(files)}"
        return None

    def linked(self, files: list[object]) -> list[str]:
        """Describe files to link. Their headers are left to the key of the link, which alone reads them."""
        self.found.linked += files
        said = [f"{each.name} {bytecode.digest(each.data)}" for each in linking.snapshot(files)]
        if any(getattr(file, "nrt", False) for file in files):
            said.append("numba's runtime")
        if said:
            self.found.parts[f"the files linked by {self.subject}"] = ", ".join(said)
        return said

    def _describe_for_compiler(self, value: Any, path: str | None = None, inside: tuple[int, ...] = ()) -> str:
        """Describe a value that Python code reads while compiling. It can call any function, and look into tables."""
        kind = type(value)
        if id(value) in inside:
            raise Opaque(f"a {kind.__name__} that holds itself")
        if kind is FunctionType and not numba_state.is_toolchain(numba_state.home(value)):
            return f"function {self._label(value, Role.COMPILER)}, {self.callee(value)}"
        if kind in (list, set, frozenset, dict) or isinstance(value, tuple):
            compile_time.check_value(value)
            items = value.items() if kind is dict else value
            if kind in (set, frozenset):
                items = sorted(items, key=repr)
            said = [self._describe_for_compiler(item, None, (*inside, id(value))) for item in items]
            return f"{self._describe_for_compiler(kind)}({', '.join(said)})"
        compile_time.check_value(value)
        return compile_time.llvm_type(value) or self.describe(value, path)

    def _label(self, function: FunctionType, role: Role = Role.DEVICE) -> str:
        label = self._labels.get((id(function), role))
        if label is None:
            name = f"{function.__module__}.{function.__qualname__}".removeprefix("None.")
            count = self._taken[name] = self._taken.get(name, 0) + 1
            label = self._labels[id(function), role] = name if count == 1 else f"{name} #{count}"
            self._queue.append((label, function, role))
        return label

    def _visit(self, label: str, function: FunctionType, role: Role) -> None:
        parts = self.found.parts
        code = bytecode.summary(function.__code__)
        parts[f"the code of {label}"] = code.instructions
        if self._positions:
            path, files = os.path.abspath(function.__code__.co_filename), self.found.files
            if path not in files:
                files.append(path)
            parts[f"the line numbers of {label}"] = f"{code.lines}{files.index(path):x}"
        if role is not Role.DEVICE:
            self.subject = label
            compile_time.check_function(function)
        self._visit_attributes(label, code.names)
        self._visit_parameters(label, function, role)
        read_by_compiler = code.reads if role is Role.COMPILER else ()
        if role is Role.OVERLOAD:
            read_by_compiler = bytecode.own_reads(function.__code__)
        # One name may be read with several attributes. The stricter description of it comes first, and stays.
        for read in (*read_by_compiler, *code.reads):
            name, value, stock_path = resolve(function, read)
            subject = self.subject = f"{name} in {label}"
            describe = self._describe_for_compiler if read in read_by_compiler else self.describe
            if subject not in parts:
                parts[subject] = "unbound" if value is UNBOUND else describe(value, stock_path)

    def _visit_attributes(self, label: str, names: frozenset[str]) -> None:
        """Any attribute that the code names may be one that the user has added to a type of numba's."""
        for attribute in sorted(names.intersection(extensions.by_attribute)):
            self.subject = f".{attribute} in {label}"
            raise Opaque(f"implemented by {extensions.by_attribute[attribute]}, a typing template or a lowering")
        for attribute in sorted(names.intersection(extensions.methods)):
            self.subject = f".{attribute} in {label}"
            said = [f"{method.owner} {self.callee(method.author)}" for method in extensions.methods[attribute]]
            self.found.parts[f".{attribute} in {label}"] = ", ".join(said)

    def _visit_parameters(self, label: str, function: FunctionType, role: Role) -> None:
        parts = self.found.parts
        describe = self.describe if role is Role.DEVICE else self._describe_for_compiler
        if function.__defaults__ or function.__kwdefaults__:
            self.subject = f"the defaults of {label}"
            keywords = tuple((function.__kwdefaults__ or {}).items())
            parts[f"the defaults of {label}"] = describe((function.__defaults__, keywords))
        if hasattr(function, "__wrapped__") or hasattr(function, "__signature__"):
            # numba takes parameters and defaults from inspect.signature, which follows these.
            self.subject = f"the parameters of {label}"
            declared = inspect.signature(function).parameters.values()
            parts[self.subject] = self.describe(
                tuple((p.name, int(p.kind), *([] if p.default is p.empty else [p.default])) for p in declared)
            )
