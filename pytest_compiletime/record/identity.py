"""Names a kernel so that it is the same in every process, checkout and machine."""

import hashlib
import inspect
import re
import sys
import weakref
from types import CodeType, FrameType, FunctionType
from typing import Any, NamedTuple

from pytest_compiletime.api import Kernel
from pytest_compiletime.record import private

_UNSTABLE = re.compile(
    r" at 0x[0-9a-fA-F]+"  # a default repr
    r"|_?0x[0-9a-fA-F]{7,}(?:_\d+)?"  # generated functions
    r"|#[0-9a-f]{7,}"  # jitclass types
    r"| from '[^']*'(?=>)"  # a module's repr
)
_PLAIN = (bool, int, float, complex, str, bytes, type(None), type(...))
# Baselines hold digests that were made with these limits, so changing one makes kernels look edited.
_CLOSURE_DEPTH = 3  # how far a digest follows functions that close over functions, which can form a cycle
_MAX_TUPLE_ITEMS = 256  # a constant table can be huge
_VARIANT_LENGTH = 8
_MAX_BITS = 10_000  # a far larger int has no decimal repr


class Identity(NamedTuple):
    """Who a kernel or build is. The fields mean the same as in `Span`."""

    kernel: str
    signature: str = ""
    file: str | None = None
    line: int | None = None
    source: str = ""
    variant: str = ""
    internal: bool = False
    function: weakref.ref[FunctionType] | None = None  # weak, since some adapters remember identities
    formerly: tuple[str, str] | None = None  # the name and the signature that older baselines have for it

    @property
    def what(self) -> tuple[str, str, str, str]:
        """All that says which code is compiled for which types, without where that was asked for."""
        return self.kernel, self.signature, self.source, self.variant


def digest(*parts: object) -> str:
    """Return a short hash of some plain values, which is the same in every process."""
    return hashlib.blake2b(repr(parts).encode(errors="backslashreplace"), digest_size=8).hexdigest()


def printable(text: str) -> str:
    """Spell out lone surrogates, which file names and test ids can hold, and SQLite and UTF-8 files refuse."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def stable(text: str) -> str:
    """Return a name or signature without the addresses and paths that differ from process to process."""
    return printable(_UNSTABLE.sub("", text))


def function_name(fn: Any) -> str:
    """Return a function's module and qualified name."""
    module = getattr(fn, "__module__", None) or "<string>"
    if module == "__mp_main__":  # what multiprocessing calls the main module of a spawned child
        module = "__main__"
    return stable(f"{module}.{getattr(fn, '__qualname__', type(fn).__qualname__)}")


def kernel_id(compiler: str | None, name: str, signature: str) -> str:
    """Return the id by which a kernel is matched. Baselines hold it, so it must never change."""
    return digest(compiler, name, signature)


def of_function(fn: Any, signature: str, compiler_packages: tuple[str, ...] = ()) -> Identity:
    """Return the identity of a Python function. One from `compiler_packages` is the compiler's own helper."""
    name = function_name(fn)
    who = Identity(name, stable(signature), internal=name.partition(".")[0] in compiler_packages)
    code = getattr(fn, "__code__", None)
    if code is None:
        return who
    function = weakref.ref(fn) if type(fn) is FunctionType else None
    return who._replace(file=code.co_filename, line=code.co_firstlineno, source=source_digest(fn), function=function)


def source_digest(fn: Any) -> str:
    """Return a digest of a function's code and of what it closes over."""
    return digest(_shape(fn, _CLOSURE_DEPTH))


def of_kernel(kernel: Kernel, package: str) -> Identity:
    """Return the identity of what an adapter has described.

    With only a name to go by, its place is the line that called `package`, the compiler.
    """
    signature = stable(str(kernel.signature))
    if isinstance(kernel.function, str):
        who = Identity(stable(kernel.function), signature, *call_site((package,)))
    else:
        who = of_function(inspect.unwrap(kernel.function), signature)
    if kernel.name:
        who = who._replace(kernel=stable(kernel.name))
    if kernel.source:
        who = who._replace(source=digest(who.source, private.hidden(stable(str(kernel.source)))))
    if kernel.variant:
        who = with_variant(who, stable(str(kernel.variant)))
    if kernel.formerly is not None:
        former = of_kernel(kernel.formerly, package)
        if (former.kernel, former.signature) != (who.kernel, who.signature):
            who = who._replace(formerly=(former.kernel, former.signature))
    return who._replace(internal=bool(kernel.internal))


def with_variant(who: Identity, what: object) -> Identity:
    """Return another member of the same kernel, which has the same source and differs in `what`."""
    return who._replace(variant=digest(what)[:_VARIANT_LENGTH])


def call_site(packages: tuple[str, ...]) -> tuple[str | None, int | None]:
    """Return the file and line of the nearest caller outside these packages, ours and the standard library."""
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        if package not in (*packages, "pytest_compiletime") and package not in sys.stdlib_module_names:
            return frame.f_code.co_filename, frame.f_lineno
        frame = frame.f_back
    return None, None


def _unless_private(value: Any) -> Any:
    """Return a closure's value, or a placeholder if it is private, so that the digest is the same on each machine."""
    if type(value) is str:
        return private.hidden(value)
    if type(value) is int and value.bit_length() < _MAX_BITS and private.hidden(str(value)) != str(value):
        return private.FROM_ENVIRONMENT
    return value


def _shape(value: Any, depth: int) -> object:
    """Return what a function is made of, without its name, its position or any address."""
    kind = type(value)
    if kind in _PLAIN:
        return hex(value) if kind is int else value  # a huge int has no decimal repr
    if kind is tuple:
        return [_shape(item, depth) for item in value[:_MAX_TUPLE_ITEMS]]
    if kind is frozenset:
        return sorted(repr(_shape(item, depth)) for item in value)
    if kind is CodeType:
        return value.co_code, value.co_names, _shape(value.co_consts, depth)
    if kind is FunctionType and depth:
        held = []
        for cell in value.__closure__ or ():
            try:
                held.append(_shape(_unless_private(cell.cell_contents), depth - 1))
            except ValueError:  # not bound yet
                held.append(None)
        return _shape(value.__code__, depth), held
    if "Dispatcher" in kind.__name__ and depth:
        return _shape(getattr(value, "py_func", None), depth)
    return kind.__name__
