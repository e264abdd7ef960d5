"""Leads from a module of Triton kernels that another compiler has generated back to the user's function."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from pytest_compiletime.api import Function


class Origin(NamedTuple):
    """What a generated module was made from."""

    function: Function
    code: str  # a digest of the generated code, which tells the modules of one function apart
    lines: Mapping[int, int]  # for each generated line, the one in the function's file


by_file: dict[str, Origin] = {}  # by the generated module's file. The generator's adapter fills it.
