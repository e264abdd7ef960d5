"""Measures a cubin, for a compiler that runs as a subprocess and whose input does not show what it unrolls."""

from __future__ import annotations

import struct

_INSTRUCTION_BYTES = 16
_EXECUTABLE = 4  # among the flags of a section
_SECTIONS = struct.Struct("<40xQ10xHH")  # of an ELF file: where their headers begin, and the size and number of those
_SECTION = struct.Struct("<8xQ16xQ")  # its flags and its size


def instructions(cubin: bytes) -> int:
    """Return the number of instructions in a cubin, or 0 for other code. Its length would follow the paths in it."""
    if not cubin.startswith(b"\x7fELF"):
        return 0
    start, header_bytes, count = _SECTIONS.unpack_from(cubin)
    code_bytes = 0
    for number in range(count):
        flags, size = _SECTION.unpack_from(cubin, start + number * header_bytes)
        if flags & _EXECUTABLE:
            code_bytes += size
    return code_bytes // _INSTRUCTION_BYTES
