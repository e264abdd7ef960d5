"""How much of the source position goes into a kernel."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import cast

from pytest_compiletime.kernels.job import POSITION_MODES


@contextmanager
def mode(name: str) -> Iterator[bool]:
    """Compile with these positions on this thread. Yields what to pass as ``lineinfo=``.

    Pass on that very object, not ``bool()`` of it: it is what marks a function as ours.
    """
    if name not in POSITION_MODES:
        raise ValueError(f"positions must be one of {', '.join(POSITION_MODES)}, not {name!r}")
    # Each hooks numba-cuda as it is imported, which a cache hit has no need for.
    from pytest_compiletime.kernels.frontend import (
        lazy_errors,  # noqa: F401
        line_table,  # noqa: F401
        ownership,
        private_helpers,  # noqa: F401
        shortcuts,  # noqa: F401
    )

    outer = ownership.thread.scratch
    ownership.thread.scratch = {}
    try:
        yield cast(bool, ownership.Lineinfo(name))
    finally:
        ownership.thread.scratch = outer
