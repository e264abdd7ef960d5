"""The output of a compile as plain data: its stored form, and moving it to another checkout."""

from __future__ import annotations

import base64
import functools
import importlib.util
import json
import os
import re
from dataclasses import dataclass, field, replace
from typing import Any

from pytest_compiletime.kernels.frontend.linking import Callbacks, LinkInput
from pytest_compiletime.kernels.launch import parameters
from pytest_compiletime.kernels.launch.parameters import Parameter

_FILE = re.compile(r'(\.file\s+\d+\s+")((?:\\.|[^"\\])*)"')
_PARAMETERS: dict[str, Any] = {
    kind.__name__: kind
    for kind in (parameters.Scalar, parameters.Array, parameters.Record, parameters.Slot, parameters.Unsupported)
}


@dataclass(frozen=True)
class Artifact:
    """What a compile has produced, without any object of the compiler's."""

    ptx: str
    symbol: str
    parameters: tuple[Parameter, ...]
    signature: str = ""  # as the recorder writes it, which a hit cannot ask numba for
    cooperative: bool = False
    link: tuple[LinkInput, ...] = ()
    cubin: bytes | None = None  # when no link is needed
    files: tuple[str, ...] = ()  # the fingerprint's, when this was built
    packages: tuple[str, ...] = ()  # where numba's own sources were
    callbacks: Callbacks = field(default_factory=Callbacks)  # never stored
    # Device handles, shared by every kernel that is made from this in memory.
    loaded: dict[object, Any] = field(default_factory=dict, compare=False)

    def encode(self) -> bytes:
        """Return the bytes that the disk cache stores."""
        plain = {
            **{name: getattr(self, name) for name in ("symbol", "signature", "cooperative", "files", "packages")},
            "parameters": [_encode_parameter(parameter) for parameter in self.parameters],
            "link": [(name, kind, base64.b64encode(data).decode()) for name, kind, data in self.link],
        }
        return b"\0".join([json.dumps(plain).encode(), self.ptx.encode(), self.cubin or b""])

    @classmethod
    def decode(cls, data: bytes) -> Artifact:
        """Return the artifact that `encode` has written."""
        header, ptx, cubin = data.split(b"\0", 2)
        plain = json.loads(header)
        return cls(
            ptx.decode(),
            plain["symbol"],
            tuple(map(_decode_parameter, plain["parameters"])),
            plain["signature"],
            plain["cooperative"],
            tuple(LinkInput(name, kind, base64.b64decode(text)) for name, kind, text in plain["link"]),
            cubin or None,
            tuple(plain["files"]),
            tuple(plain["packages"]),
        )

    def moved_to(self, files: tuple[str, ...]) -> Artifact | None:
        """Return the artifact with its source positions in ``files``, as for another checkout.

        Returns None if the PTX names a path whose new place is unknown.
        """
        if not files or (files == self.files and packages() == self.packages):
            return self
        moves = dict(zip(map(_quoted, self.files), map(_quoted, files), strict=True))
        folders = list(zip(map(_quoted, self.packages), map(_quoted, packages()), strict=True))
        paths = {match[2] for match in _FILE.finditer(self.ptx)}
        for path in paths - moves.keys():
            for old, new in folders:
                if old and path.startswith(old):
                    moves[path] = new + path[len(old) :]
        if not paths <= moves.keys():
            return None
        ptx = _FILE.sub(lambda match: f'{match[1]}{moves[match[2]]}"', self.ptx)
        return replace(self, ptx=ptx, files=files, packages=packages())


@functools.cache
def packages() -> tuple[str, ...]:
    """Return the folders of numba and numba-cuda. Their helpers are Python too, so positions can name their files."""
    specs = map(importlib.util.find_spec, ("numba", "numba_cuda"))
    return tuple(os.path.dirname(spec.origin) + os.sep if spec and spec.origin else "" for spec in specs)


def _quoted(path: str) -> str:
    """Spell a path as LLVM writes a string in assembly."""
    escaped = os.fsencode(path).replace(b"\\", b"\\\\").replace(b'"', b'\\"')
    return "".join(chr(byte) if 32 <= byte < 127 else f"\\{byte:03o}" for byte in escaped)


def _encode_parameter(parameter: Parameter) -> list[Any]:
    if isinstance(parameter, parameters.Tuple):
        return ["Tuple", parameter.name, [_encode_parameter(member) for member in parameter.members]]
    return [type(parameter).__name__, *vars(parameter).values()]


def _decode_parameter(plain: list[Any]) -> Parameter:
    if plain[0] == "Tuple":
        return parameters.Tuple(plain[1], tuple(map(_decode_parameter, plain[2])))
    parameter: Parameter = _PARAMETERS[plain[0]](*plain[1:])
    return parameter
