"""Measures TileLang's IR, its C++ and its machine code. No size depends on a path or a line number."""

from __future__ import annotations

import re
from typing import Any

from pytest_compiletime.compilers import machine_code
from pytest_compiletime.compilers.texts import TOKEN

_NO_WORK = re.compile(r'"(?:\\.|[^"\\\n])*"|//[^\n]*|^#line .*', re.MULTILINE)
# nvcc takes about 50 µs for an instruction, and the gate prices a unit of its work at 200 µs.
_INSTRUCTIONS_PER_UNIT = 4


def of_ir(program_or_module: Any, *args: Any, **kwargs: Any) -> int:
    """Return the number of tokens in the printed IR. As a callback, this ignores all but its first argument."""
    return of_source(program_or_module.script())


def of_source(source: str) -> int:
    """Return the number of tokens, without strings and comments."""
    return len(TOKEN.findall(_NO_WORK.sub("", source)))


def of_cubin(cubin: bytes) -> int:
    """Return the size of the machine code, which shows the loops that nvcc has unrolled. Anything else has none."""
    return machine_code.instructions(cubin) // _INSTRUCTIONS_PER_UNIT
