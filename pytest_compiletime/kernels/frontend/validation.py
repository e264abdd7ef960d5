"""NVVM's verifier, as a step that can be left out."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any


@dataclass
class _Request:
    verify: bool
    # How many functions were being compiled when it began. NVVM runs for our kernel at that same depth;
    # any deeper, it is running for something that the user's code compiles inside ours.
    depth: int
    unit: Any = None


class _Thread(threading.local):
    request: _Request | None = None


_thread = _Thread()
_installing = threading.Lock()


@contextmanager
def mode(validate: bool) -> Iterator[None]:
    """Compile with or without the verifier on this thread. Without, it runs only if NVVM then fails."""
    from pytest_compiletime.kernels.frontend import ownership

    with _installing:
        _install()
    outer = _thread.request
    _thread.request = _Request(validate, ownership.thread.depth)
    try:
        yield
    finally:
        _thread.request = outer


@functools.cache
def _install() -> None:
    from pytest_compiletime.kernels.frontend.ownership import find, hook, thread

    nvvm = "numba.cuda.cudadrv.nvvm"
    find(f"{nvvm}:CompilationUnit.verify")
    find(f"{nvvm}:CompilationUnit.get_log")

    def ours() -> _Request | None:
        request = _thread.request
        return request if request is not None and request.depth == thread.depth else None

    @hook(f"{nvvm}:CompilationUnit.__init__", always=True)
    def create_unit(stock: Callable[..., None], unit: Any, *args: Any, **kwargs: Any) -> None:
        stock(unit, *args, **kwargs)
        if request := ours():
            request.unit = unit
            if not request.verify:
                # On the instance, so that whoever times the class's method sees no call, whenever they wrapped it.
                unit.verify = lambda: None

    @hook(f"{nvvm}:compile_ir", always=True)
    def compile_ir(stock: Callable[..., bytes], *args: Any, **kwargs: Any) -> bytes:
        request = ours()
        if request is None:
            return stock(*args, **kwargs)
        if not request.verify:
            try:
                return stock(*args, **kwargs)
            except Exception:
                pass  # the second try fails exactly as it would have with validation on
        asked, request.verify, request.unit = request.verify, True, None
        try:
            return stock(*args, **kwargs)
        except Exception as error:
            # numba-cuda reports only a status code, and drops the log that says what is wrong.
            if request.unit is not None and (log := request.unit.get_log().strip()):
                error.args = (f"{error}\n{log}",)
            raise
        finally:
            request.verify = asked
