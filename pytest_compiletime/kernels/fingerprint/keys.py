"""The key of a job: everything that can change its output, as named parts, so that a miss can say which."""

from __future__ import annotations

import builtins
import functools
import inspect
import os
import re
from dataclasses import dataclass, field
from types import FunctionType, ModuleType
from typing import Any

from pytest_compiletime.kernels.errors import Opaque
from pytest_compiletime.kernels.fingerprint import bytecode, headers, toolchain, values
from pytest_compiletime.kernels.frontend import linking, numba_state
from pytest_compiletime.kernels.frontend.extensions import extensions
from pytest_compiletime.kernels.job import FunctionJob, SourceJob

_UNBOUND = object()
# The built-in functions whose answer depends on their arguments alone.
_PURE = (isinstance, issubclass, len, all, any, min, max, sum, abs, sorted, hasattr)


@dataclass
class Fingerprint:
    """All that a job's output depends on, as named parts."""

    parts: dict[str, str] = field(default_factory=dict)
    files: list[str] = field(default_factory=list)  # the paths that positions name: never part of the key
    refusal: str | None = None  # what could not be fingerprinted; the parts are then incomplete

    @property
    def key(self) -> str:
        """The cache key, which is a hash of the parts."""
        return bytecode.digest(repr(self.parts))


def of_function(job: FunctionJob) -> Fingerprint:
    """Return the fingerprint of a Python kernel and all that its code reaches."""
    walk = _Walk(job.positions != "none")
    parts = walk.found.parts
    parts.update({"the target": str(job.arch), "the position mode": job.positions, "validate": str(job.validate)})
    parts.update(toolchain.versions())
    try:
        walk.subject = "the signature"
        given = job.signature
        parts["the signature"] = _unspaced(given) if isinstance(given, str) else walk.describe(given)
        walk.subject = "the options"
        parts["the options"] = values.describe_options({**vars(job.options), "link": None}, walk.callee)
        walk.linked(list(job.options.link))
        walk.run(job.function)
    except Opaque as opaque:
        walk.refuse(opaque)
    return walk.found


def of_callee(dispatcher: object, positions: bool) -> Fingerprint:
    """Return the fingerprint of one device function and all that its code reaches."""
    walk = _Walk(positions)
    try:
        walk.run(dispatcher)
    except Opaque as opaque:
        walk.refuse(opaque)
    return walk.found


def of_source(job: SourceJob) -> Fingerprint:
    """Return the fingerprint of a CUDA C++ kernel and its headers."""
    found = Fingerprint({"the name": job.name, "the target": str(job.arch), **toolchain.versions()})
    try:
        found.parts.update(headers.parts("the source", job.source, job.include_dirs))
    except Opaque as opaque:
        found.refusal = str(opaque)
    return found


@functools.lru_cache(maxsize=1024)
def _unspaced(signature: str) -> str:
    """Drop the spaces of a signature. One inside a word stays, or a bad signature could hit."""
    return re.sub(r" ?([^\w ]) ?", r"\1", " ".join(signature.split()))


def of_unnamed() -> dict[str, str]:
    """Return the parts for the user's extensions that no name in a kernel's code leads to, such as an operator's.

    Any kernel might ask those for an implementation, so what decides their answer is in every key.
    """
    extensions.update()
    found: dict[str, list[str]] = {}
    for author, label in list(extensions.unnamed.items()):
        try:
            text = of_decision(author)
        except Opaque:  # a compile that asks it is not kept
            text = "opaque"
        found.setdefault(label, []).append(text)
    return {label: bytecode.digest(repr(texts)) for label, texts in sorted(found.items())}


def of_decision(author: Any) -> str:
    """Describe all that an overload or a typing template reads in choosing its types. Raises ``Opaque``."""
    functions: list[FunctionType] = []

    def other(value: Any) -> str | None:
        if isinstance(value, FunctionType) and not numba_state.is_toolchain(numba_state.home(value)):
            if vars(value):
                raise Opaque("a function with attributes")
            if value not in functions:
                functions.append(value)
            return f"function {functions.index(value)}"
        return _users_type(value)

    said: list[object] = []
    if isinstance(author, FunctionType):
        functions.append(author)
    else:
        for base in author.__mro__:
            if not numba_state.is_toolchain(base.__module__) and base.__module__ != "abc":
                members = {name: each for name, each in vars(base).items() if not name.startswith(("__", "_abc"))}
                said.append(values.describe_options(members, other))
    for function in functions:  # which grows
        code = bytecode.summary(function.__code__)
        if code.imports:
            raise Opaque(f"an import inside {function.__qualname__}")
        defaults = function.__defaults__, tuple((function.__kwdefaults__ or {}).items())
        said += [code.instructions, values.describe(defaults, other)]
        for read in bytecode.own_reads(function.__code__) if function is author else code.reads:
            name, value, path = _resolve(function, read)
            try:
                if _users_type(value) and name.count(".") < len(read.attributes):
                    raise Opaque("an attribute of a type of your own")
                if callable(value) and not (other(value) or _is_pure(value)):
                    raise Opaque("a call that could read anything")
                said.append("unbound" if value is _UNBOUND else values.describe(value, other, path))
            except Opaque as opaque:
                raise Opaque(f"{name} in {function.__qualname__}: {opaque}") from None
    return repr(said)


def _users_type(value: Any) -> str | None:
    """The name is enough: a kernel that holds a value of such a type is refused where that is met."""
    kind = value if isinstance(value, type) else type(value)
    if numba_state.is_toolchain(kind.__module__) or not numba_state.is_type_class(kind):
        return None
    return f"type {kind.__qualname__}"


def _is_pure(value: Any) -> bool:
    package = str(numba_state.home(value)).partition(".")[0]
    return isinstance(value, type) or any(value is each for each in _PURE) or package in ("numba", "numba_cuda")


class _Walk:
    """Visits each function that the code reaches once, in an order that depends only on the code."""

    def __init__(self, positions: bool) -> None:
        self.found = Fingerprint({**numba_state.settings(), **of_unnamed()})
        self.subject = "numba"
        self._positions = positions
        self._labels: dict[int, str] = {}
        self._taken: dict[str, int] = {}
        self._queue: list[tuple[str, FunctionType]] = []

    def refuse(self, opaque: Opaque) -> None:
        self.found.refusal = f"{self.subject}: {opaque}"

    def run(self, root: object) -> None:
        if extensions.everywhere:
            self.subject = extensions.everywhere
            raise Opaque("an extension of numba's own types, which any kernel might use")
        for author, label in list(extensions.unnamed.items()):
            if isinstance(author, type):  # a compile does not see a template being asked, as it does an overload
                self.subject = label
                of_decision(author)
        if isinstance(root, FunctionType):
            self._label(root)
        else:
            self.found.parts["the function"] = self.describe(root)
        for label, function in self._queue:  # which grows
            self._visit(label, function)

    def describe(self, value: object, path: str | None = None) -> str:
        return values.describe(value, self.callee, path)

    def callee(self, value: Any) -> str | None:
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
        """Their headers are left to the key of the link, which alone reads them."""
        said = [f"{each.name} {bytecode.digest(each.data)}" for each in linking.snapshot(files)]
        if said:
            self.found.parts[f"the files linked by {self.subject}"] = ", ".join(said)
        return said

    def _label(self, function: FunctionType) -> str:
        label = self._labels.get(id(function))
        if label is None:
            name = f"{function.__module__}.{function.__qualname__}".removeprefix("None.")
            count = self._taken[name] = self._taken.get(name, 0) + 1
            label = self._labels[id(function)] = name if count == 1 else f"{name} #{count}"
            self._queue.append((label, function))
        return label

    def _visit(self, label: str, function: FunctionType) -> None:
        parts = self.found.parts
        code = bytecode.summary(function.__code__)
        parts[f"the code of {label}"] = code.instructions
        if self._positions:
            path, files = os.path.abspath(function.__code__.co_filename), self.found.files
            if path not in files:
                files.append(path)
            parts[f"the line numbers of {label}"] = f"{code.lines}{files.index(path):x}"
        for attribute in sorted(code.names.intersection(extensions.by_attribute)):
            self.subject = f".{attribute} in {label}"
            raise Opaque(f"implemented by {extensions.by_attribute[attribute]}, which can run any code while compiling")
        if function.__defaults__ or function.__kwdefaults__:
            self.subject = f"the defaults of {label}"
            keywords = tuple((function.__kwdefaults__ or {}).items())
            parts[f"the defaults of {label}"] = self.describe((function.__defaults__, keywords))
        if hasattr(function, "__wrapped__") or hasattr(function, "__signature__"):
            # numba takes parameters and defaults from inspect.signature, which follows these.
            self.subject = f"the parameters of {label}"
            declared = inspect.signature(function).parameters.values()
            parts[self.subject] = self.describe(
                tuple((p.name, int(p.kind), *([] if p.default is p.empty else [p.default])) for p in declared)
            )
        for read in code.reads:
            name, value, stock_path = _resolve(function, read)
            subject = self.subject = f"{name} in {label}"
            if subject not in parts:
                parts[subject] = "unbound" if value is _UNBOUND else self.describe(value, stock_path)


def _resolve(function: FunctionType, read: bytecode.Read) -> tuple[str, object, str | None]:
    """The dotted name that was followed, its value now, and its path if the toolchain holds it."""
    name = read.name
    if read.cell is None:
        value = function.__globals__.get(name, _UNBOUND)
        if value is _UNBOUND:
            value = vars(builtins).get(name, _UNBOUND)
    else:
        try:
            value = (function.__closure__ or ())[read.cell].cell_contents
        except ValueError:
            value = _UNBOUND
        name = f"closure variable {name}"
    path = None
    for attribute in read.attributes:
        if isinstance(value, ModuleType):
            path = f"{value.__name__}.{attribute}" if numba_state.is_toolchain(value.__name__) else None
        elif path and isinstance(value, type) and callable(getattr(value, attribute, None)):
            path = f"{path}.{attribute}"  # a namespace such as cuda.atomic
        else:
            break
        name, value = f"{name}.{attribute}", getattr(value, attribute, _UNBOUND)
    return name, value, path
