"""Notes in a span what the kernels of a cubin use."""

from __future__ import annotations

from collections.abc import Mapping

from pytest_compiletime.model import notes
from pytest_compiletime.model.resources import Resources
from pytest_compiletime.record.identity import printable
from pytest_compiletime.record.stack import OpenSpan


def note(span: OpenSpan, cubin: object, names: Mapping[str, str] | None) -> None:
    """Give a span the resources of the kernels whose symbols are in `names`, or of all, in place of any that it had."""
    try:
        from pytest_compiletime.record import _cubin
    except ImportError:  # it was installed with no C compiler
        return
    if not isinstance(cubin, bytes | bytearray | memoryview):  # such as PTX as a text
        return
    kernels = [kernel for kernel in _cubin.kernels(cubin) if names is None or kernel[0] in names]
    if not kernels:
        return
    symbols, registers, stacks, shared, code = zip(*kernels, strict=True)
    spills: dict[str, int] = {}
    for symbol, stack in zip(symbols, stacks, strict=True):
        if stack and len(kernels) > 1:
            name = printable(symbol if names is None else names[symbol])
            spills[name] = max(stack, spills.get(name, 0))
    resources = Resources(max(registers), max(stacks), max(shared), sum(code), tuple(sorted(spills.items())))
    span.notes = [each for each in span.notes if not isinstance(each, notes.Uses)]
    span.notes.append(notes.Uses(resources))
