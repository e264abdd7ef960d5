"""What a code object says and which outside names it reads, worked out once for each code object."""

from __future__ import annotations

import dis
import functools
import hashlib
import itertools
import struct
import sys
from collections.abc import Iterator
from types import CodeType
from typing import Any, NamedTuple

_MOST_REMEMBERED = 4096  # more code objects than a suite has, but a bound for one that generates them
_MEANINGFUL_FLAGS = 0x2FF  # of a code object; the others record `from __future__` imports and the like
_CACHE = dis.opmap["CACHE"]  # room for the interpreter's own notes
_FLAG_IN_LOWEST_BIT = ("LOAD_GLOBAL", "LOAD_ATTR") if sys.version_info >= (3, 12) else ("LOAD_GLOBAL",)


class Read(NamedTuple):
    """A global or a closure variable, and the attributes taken from it at once: ``config.grid.SIZE``."""

    cell: int | None  # its index in the closure; None for a global
    name: str
    attributes: tuple[str, ...]


class Summary(NamedTuple):
    """What one code object does and reads. `instructions` and `lines` are digests."""

    code: CodeType  # held, so that its id is not reused
    instructions: str
    lines: str
    reads: tuple[Read, ...]
    names: frozenset[str]
    imports: bool


# By id: code objects that compare equal can still differ, and hashing one is slow.
_summaries: dict[int, Summary] = {}


def digest(data: str | bytes) -> str:
    """Return a hash that is long enough to serve as a cache key."""
    raw = data.encode(errors="surrogatepass") if isinstance(data, str) else data
    return hashlib.sha256(raw).hexdigest()[:32]


def summary(code: CodeType) -> Summary:
    """Return a code object's summary, which is worked out only once."""
    found = _summaries.get(id(code))
    if found is None:
        if len(_summaries) >= _MOST_REMEMBERED:
            _summaries.clear()
        found = _summaries[id(code)] = _summarise(code)
    return found


@functools.lru_cache(maxsize=256)
def own_reads(code: CodeType) -> tuple[Read, ...]:
    """Return what a function reads, without the reads of inner functions that it only returns.

    An overload returns its implementations in that way.
    """
    steps = [step for step in dis.get_instructions(code) if step.opname != "SET_FUNCTION_ATTRIBUTE"]
    used = {
        name
        for step, following in itertools.pairwise(steps)
        if "LOAD" in step.opname and step.opcode not in dis.hasconst
        if following.opname != "RETURN_VALUE" or isinstance(step.argval, tuple)
        for name in (step.argval if isinstance(step.argval, tuple) else [step.argval])
    }
    returned = [
        load.argval
        for load, make, then in zip(steps, steps[1:], steps[2:], strict=False)
        if make.opname == "MAKE_FUNCTION"
        if then.opname == "RETURN_VALUE" or (then.opname == "STORE_FAST" and then.argval not in used)
    ]
    constants = tuple(None if any(each is inner for inner in returned) else each for each in code.co_consts)
    return _summarise(code.replace(co_consts=constants)).reads


def _summarise(code: CodeType) -> Summary:
    said: list[object] = [
        (code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount, code.co_flags & _MEANINGFUL_FLAGS),
        (code.co_varnames, code.co_cellvars, code.co_freevars, code.co_names, code.co_exceptiontable),
    ]
    lines: list[object] = [code.co_firstlineno, list(code.co_lines())]
    names = set(code.co_names)
    reads: list[Read] = []
    extendable = imports = False
    variables = tuple(dict.fromkeys(code.co_varnames + code.co_cellvars + code.co_freevars))
    for opcode, argument in _instructions(code):
        operation = dis.opname[opcode]
        imports = imports or operation == "IMPORT_NAME"
        if opcode not in dis.hasconst:
            said.append((opcode, argument))
        elif isinstance(constant := code.co_consts[argument], CodeType):
            inner = summary(constant)
            said.append((operation, constant.co_name, inner.instructions))
            lines.append(inner.lines)
            names |= inner.names
            imports = imports or inner.imports
            for read in inner.reads:
                if read.cell is None:
                    reads.append(read)
                elif read.name in code.co_freevars:
                    reads.append(read._replace(cell=code.co_freevars.index(read.name)))
        else:
            # By value, so that a docstring, which nothing loads, does not count.
            said.append((operation, _constant(constant)))
        if operation in ("LOAD_ATTR", "LOAD_METHOD") and extendable:
            cell, name, attributes = reads[-1]
            reads[-1] = Read(cell, name, (*attributes, _name(code, operation, argument)))
            continue
        extendable = True
        if operation in ("LOAD_GLOBAL", "LOAD_NAME"):
            reads.append(Read(None, _name(code, operation, argument), ()))
        elif operation == "LOAD_DEREF" and variables[argument] in code.co_freevars:
            reads.append(Read(code.co_freevars.index(variables[argument]), variables[argument], ()))
        else:
            extendable = False
    return Summary(
        code, digest(repr(said)), digest(repr(lines)), tuple(dict.fromkeys(reads)), frozenset(names), imports
    )


def _instructions(code: CodeType) -> Iterator[tuple[int, int]]:
    """Yield each opcode and its argument. `dis.get_instructions` would take a third of a process's first cache hit."""
    high_bits = 0
    for opcode, low_bits in zip(code.co_code[::2], code.co_code[1::2], strict=True):
        if opcode == dis.EXTENDED_ARG:
            high_bits = (high_bits | low_bits) << 8
        elif opcode != _CACHE:
            yield opcode, high_bits | low_bits
            high_bits = 0


def _name(code: CodeType, operation: str, argument: int) -> str:
    return code.co_names[argument >> 1 if operation in _FLAG_IN_LOWEST_BIT else argument]


def _constant(value: Any) -> object:
    if isinstance(value, tuple):
        return [_constant(item) for item in value]
    if isinstance(value, frozenset):
        return "frozenset", sorted(repr(_constant(item)) for item in value)
    if isinstance(value, float | complex):  # a repr drops the sign and payload of a NaN
        return type(value).__name__, struct.pack("<dd", value.real, value.imag)
    return ("int", hex(value)) if type(value) is int else value
