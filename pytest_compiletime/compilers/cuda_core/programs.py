"""Names a program or a link after the kernels in its code, which is all that cuda.core is given."""

from __future__ import annotations

import hashlib
import os
import re
import weakref
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from pytest_compiletime.api import Kernel
from pytest_compiletime.compilers.cuda_core import headers
from pytest_compiletime.compilers.texts import COMMENT, TOKEN

_ATTRIBUTE = re.compile(r"__(?:launch_bounds|cluster_dims|maxnreg)__\s*\((?:[^()]|\([^()]*\))*\)")
_CPP_KERNEL = re.compile(r"__global__[^(;{]*?(\w+)\s*\(([^)]*)\)")
_OTHER_KERNEL = re.compile(r'(?:\.entry\s+|^define\s[^@\n]*@"?)([\w$]+)', re.MULTILINE)  # in PTX, or in NVVM's IR
_PTX_PLACE = re.compile(r"^\s*\.(?:file|loc)\s.*", re.MULTILINE)
_UNNAMED = "<module>"
_BYTES_PER_TOKEN = 8  # for the size of code that is no text
# These hold paths, which differ between checkouts, or more code.
_UNSHOWN_OPTIONS = (
    *("name", "include_path", "pre_include", "extra_sources"),
    *("create_pch", "use_pch", "pch_dir", "time", "fdevice_time_trace"),
)


class Source(NamedTuple):
    """What a `Program` or a `Linker` was made with. Neither has an attribute that tells."""

    code: str | bytes | tuple[Any, ...]  # a linker has its `ObjectCode`s
    language: str  # "c++", "ptx", "nvvm", or nothing for a linker
    options: Any


class Outline(NamedTuple):
    """What the gate needs to know of some code."""

    names: Sequence[str]
    parameters: str  # if it has one kernel, in C++
    digest: str
    size: int


sources: weakref.WeakKeyDictionary[Any, Source] = weakref.WeakKeyDictionary()  # by the user's program or linker
_compiled_from: dict[str, Outline] = {}  # by the digest of a program's result, which a linker may be given


def outline_of(source: Source, name_expressions: Iterable[str | bytes] = ()) -> Outline:
    """Read a program's code, or that of all of a linker's inputs."""
    if isinstance(source.code, str | bytes):
        outline = _read(source.code)
        asked_for = [os.fsdecode(name) for name in name_expressions]
        return outline._replace(names=asked_for, parameters="") if asked_for else outline
    inputs = [_read_object(each.code) for each in source.code]
    names = [name for each in inputs for name in each.names]
    digests = " ".join(each.digest for each in inputs)
    return Outline(names, "", digests, sum(each.size for each in inputs))


def kernel_of(source: Source, outline: Outline, result: str) -> Kernel:
    """Describe a compilation. `result` ends its signature, and says what is made of the code."""
    name = "+".join(sorted(set(outline.names))) or _UNNAMED
    signature = f"{outline.parameters} {result}".strip()
    digests = [outline.digest]
    if source.language == "c++" and isinstance(source.code, str):
        digests += sorted(_read(text).digest for _, text in headers.users_own(source.code, source.options))
    return Kernel(name, signature, source=" ".join(digests), variant=repr(given_options(source)))


def given_options(source: Source) -> dict[str, object]:
    """Return the options that have been set, with the architecture."""
    fields = source.options if isinstance(source.options, dict) else getattr(source.options, "__dict__", {})
    shown = [name for name in fields if name not in _UNSHOWN_OPTIONS and not name.startswith("_")]
    return {name: fields[name] for name in shown if fields[name] is not None}


def note_result(code: bytes, outline: Outline) -> None:
    """Remember what some compiled code came from, since it may hold paths, and no names that we can read."""
    _compiled_from[_digest(code)] = outline._replace(size=_read(code).size)


def _read_object(code: bytes | str | os.PathLike[str]) -> Outline:
    if not isinstance(code, bytes):
        code = Path(code).read_bytes() if os.path.isfile(code) else b""
    return _compiled_from.get(_digest(code)) or _read(code)


def _read(code: str | bytes) -> Outline:
    if isinstance(code, bytes):
        if b"\0" in code.rstrip(b"\0"):
            return Outline([], "", _digest(code), len(code) // _BYTES_PER_TOKEN)
        code = code.decode(errors="replace")
    text = _PTX_PLACE.sub("", COMMENT.sub(" ", code))
    tokens = TOKEN.findall(text)
    digest = _digest(" ".join(tokens).encode(errors="replace"))
    kernels = _CPP_KERNEL.findall(_ATTRIBUTE.sub("", text))
    names = [name for name, _ in kernels] or _OTHER_KERNEL.findall(text)
    parameters = f"({' '.join(kernels[0][1].split())})" if len(kernels) == 1 else ""
    return Outline(names, parameters, digest, len(tokens))


def _digest(code: bytes) -> str:
    return hashlib.blake2b(code, digest_size=8).hexdigest()
