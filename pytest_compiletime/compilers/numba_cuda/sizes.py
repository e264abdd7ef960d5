"""The sizes of the native phases that numba-cuda and numba-cuda-mlir have in common."""

from __future__ import annotations

from typing import Any

from pytest_compiletime.record.recorder import recorder

# The length of a typical line of C++, which takes about as long to compile as one IR instruction.
_CHARACTERS_PER_LINE = 40


def cpp_source(src: str, *args: Any, **kwargs: Any) -> int:
    """Return the size of the C++ source that NVRTC is given."""
    return len(src) // _CHARACTERS_PER_LINE


def code_generator_input(*pass_names: str) -> int:
    """Return the mean size that these `codegen` passes of the open compilation have been given so far."""
    span = recorder.current
    if span is None:
        return 0
    size = 0
    for name in pass_names:
        tally = span.tallies.get(("codegen", name))
        if tally is not None:
            size += (tally.size or 0) // tally.calls
    return size


def linker_input(linker: Any, *pass_names: str) -> int:
    """Return the PTX statements that a linker holds. LTO IR is opaque, so it counts as the IR that it was made from."""
    size = 0
    for each in linker._object_codes:
        if _code_type(each) == "ptx" and isinstance(each.code, bytes):
            size += each.code.count(b";")
    has_ltoir = linker._has_ltoir if hasattr(linker, "_has_ltoir") else linker.lto  # as in numba-cuda 0.24
    if has_ltoir:
        size += code_generator_input(*pass_names)
    return size


def _code_type(code: Any) -> str:
    return str(getattr(code, "code_type", None) or code._code_type)  # it is private in cuda-core 0.3
