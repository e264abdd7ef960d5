"""Takes the outline of a Python function. This runs for every compilation, and runs none of the user's code."""

from __future__ import annotations

import contextlib
import functools
import opcode
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from types import CodeType, FunctionType, ModuleType
from typing import Any

from pytest_compiletime.model import outlines
from pytest_compiletime.record import identity, raw_files
from pytest_compiletime.record.values import MISSING, Speller, attribute, present, short_digest

# These limits keep a baseline small.
MAX_LINES = 500
MAX_READS = 40
_MAX_LINES_TOGETHER = 2000
_MAX_DEPTH = 3  # of attributes, and of functions that call functions
_MAX_SOURCE_LENGTH = 120
_LOAD_GLOBAL = opcode.opmap["LOAD_GLOBAL"]


def of_function(function: FunctionType, inputs: Mapping[str, int | str | CodeType] = {}) -> str:
    """Return a function's outline as text, or nothing if its source cannot be read. `inputs` are its adapter's."""
    code = function.__code__
    marks = _marks(code, code.co_filename)
    if not marks:
        return ""
    reader = _Reader(function)
    reader.add_function(function, function.__name__, _MAX_DEPTH)
    for name, value in inputs.items():
        reader.add_input(name, value)
    return outlines.to_text(marks, reader.reads, reader.helper_marks[:MAX_LINES], reader.helper_options)


def inlined_functions(function: FunctionType) -> dict[str, FunctionType]:
    """Return the functions that are compiled as part of a kernel, by the names that its outline has for them."""
    reader = _Reader(function)
    reader.add_function(function, function.__name__, _MAX_DEPTH)
    return reader.helpers


def source_line(file: str, line: int) -> str:
    """Return the start of one line of a file, or nothing if it cannot be read."""
    text = b"".join(_lines_in(read_file(file))[line - 1 : line]).decode(errors="replace")
    return text.strip()[:_MAX_SOURCE_LENGTH]


def of_functions(functions: Sequence[object]) -> str:
    """Return one outline for several functions that are compiled together. Their lines follow each other."""
    plain = [each for each in dict.fromkeys(functions) if type(each) is FunctionType]
    marks: list[str] = []
    for function in plain:
        marks += _marks(function.__code__, function.__code__.co_filename)
    if not marks:
        return ""
    reader = _Reader(plain[0])
    for function in plain:
        with contextlib.suppress(Exception):  # an odd value of the user's must not mark the run
            reader.add_function(function, function.__name__, _MAX_DEPTH)
    return outlines.to_text(marks[:_MAX_LINES_TOGETHER], reader.reads, reader.helper_marks[:MAX_LINES])


def read_file(path: str) -> bytes:
    """Return a file's bytes, or none if it cannot be read. A test may have faked `open`, or be watching it."""
    try:
        return raw_files.read(path)
    except (OSError, ValueError):
        return b""


@functools.lru_cache(maxsize=4)
def _lines_in(source: bytes) -> tuple[bytes, ...]:
    """Return a file's lines. Kernels tend to share a file, and comparing its bytes costs less than splitting them."""
    return tuple(source.splitlines())


@functools.lru_cache(maxsize=256)
def _marks(code: CodeType, file: str) -> tuple[str, ...]:
    """Return the marks of a function's lines. Code objects of two files can be equal, so `file` is part of the key."""
    if not os.path.isabs(file):  # such as <string>
        return ()
    last = max([line or 0 for _, _, line in code.co_lines()])
    lines = _lines_in(read_file(file))[code.co_firstlineno - 1 : last]
    return tuple(map(outlines.mark, lines[:MAX_LINES]))


class _Reader:
    """Collects what a kernel reads, and what the helpers that are compiled as part of it read."""

    def __init__(self, kernel: FunctionType) -> None:
        self.reads: dict[str, str] = {}
        self.helper_marks: list[str] = []
        self.helpers: dict[str, FunctionType] = {}
        self.helper_options: dict[str, outlines.Options] = {}
        self._kernel = kernel
        self._speller = Speller()

    def add_function(self, function: FunctionType, name: str, depth: int) -> None:
        """Add a function's defaults and its globals."""
        if function.__defaults__ or function.__kwdefaults__:
            defaults = function.__defaults__, function.__kwdefaults__
            self._add(f"a default of {name}", defaults, (), 0)
        codes = list(with_nested(function.__code__))
        attributes = list(dict.fromkeys(each for code in codes for each in code.co_names))
        for global_name in dict.fromkeys(each for code in codes for each in _global_names(code)):
            if global_name in function.__globals__:
                self._add(global_name, function.__globals__[global_name], attributes, depth)

    def add_input(self, name: str, value: int | str | CodeType) -> None:
        """Add something that the adapter has found the kernel to depend on."""
        if not isinstance(value, CodeType):
            self.reads[name] = self._speller.text(value) or ""
        elif name not in self.reads and len(self.reads) < MAX_READS:
            self.add_helper(name, value)

    def add_helper(self, name: str, helper: FunctionType | CodeType) -> None:
        """Add the digest and the marks of a function that is compiled as part of the kernel."""
        code = helper if isinstance(helper, CodeType) else helper.__code__
        self.reads[name] = outlines.FUNCTION + short_digest(identity.source_digest(helper))
        self.helper_marks += _marks(code, code.co_filename)

    def _add(self, name: str, value: Any, attributes: Sequence[str], depth: int) -> None:
        """Add a value. Of a module, a class or an object of the user's, add the `attributes` that the code names."""
        if value is MISSING or name in self.reads or len(self.reads) >= MAX_READS:
            return
        helper, options = _inlined_function(value)
        if helper is not None:
            if helper is not self._kernel and self._is_users(helper.__module__):
                self.add_helper(name, helper)
                self.helpers[name] = helper
                self.helper_options[name] = options
                if depth:
                    self.add_function(helper, name, depth - 1)
            return
        kind = type(value)
        is_class = issubclass(kind, type)
        if is_class and not name.endswith(value.__name__):  # an alias, such as REAL = np.float32
            self.reads[name] = identity.printable(value.__name__)
        text = None if kind is ModuleType or is_class else self._speller.text(value)
        if text is not None:
            self.reads[name] = text
            return
        module = vars(value).get("__name__") if kind is ModuleType else (value if is_class else kind).__module__
        if depth and self._is_users(module):
            for each in present(value, attributes):
                self._add(f"{name}.{each}", attribute(value, each), attributes, depth - 1)

    def _is_users(self, module: object) -> bool:
        """Say whether a module is in the kernel's own package, or is neither installed nor the standard library."""
        package = str(module).partition(".")[0]
        if package == str(self._kernel.__module__).partition(".")[0]:
            return True
        if package in sys.stdlib_module_names:
            return False
        loaded = sys.modules.get(str(module))
        # A namespace package has no file.
        return type(loaded) is ModuleType and "-packages" not in str(vars(loaded).get("__file__"))


def with_nested(code: CodeType) -> Iterator[CodeType]:
    """Yield some code, and all that is defined inside it."""
    yield code
    for constant in code.co_consts:
        if type(constant) is CodeType:
            yield from with_nested(constant)


def _global_names(code: CodeType) -> Iterator[str]:
    """Yield the globals that some code loads. `dis` would take as long as all the rest of recording."""
    operations, arguments = code.co_code[::2], code.co_code[1::2]
    position = operations.find(_LOAD_GLOBAL)
    while position >= 0:
        argument = arguments[position]
        if operations[position - 1] == opcode.EXTENDED_ARG:
            argument += arguments[position - 1] * 256
        yield code.co_names[argument // 2]  # the lowest bit is a flag
        position = operations.find(_LOAD_GLOBAL, position + 1)


def _inlined_function(value: Any) -> tuple[FunctionType | None, outlines.Options]:
    """Return the function behind a value, if calling it makes it part of its caller and no kernel of its own.

    With it come those of its options that decide how it becomes so.
    """
    kind = type(value)
    inner = value
    options = {}
    if kind.__name__ == "JITFunction":  # Triton's
        inner = value.fn
        if getattr(value, "noinline", None):
            options["noinline"] = "True"
    elif kind.__name__ in ("CPUDispatcher", "CUDADispatcher") and value.targetoptions.get("inline") == "always":
        inner = value.py_func
        options["inline"] = '"always"'
    return (inner if type(inner) is FunctionType else None), options
