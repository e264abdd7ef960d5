"""Tells our compiles from all others in the process, and hooks numba-cuda for ours alone.

Being on our thread is not enough: typing runs the user's code, which may compile something of its own, and
a dispatcher keeps whatever is built for it. So the mode travels in the ``lineinfo=`` value itself, and a
function is ours only if it was compiled with that value.
"""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any

from pytest_compiletime.kernels.errors import ToolchainError
from pytest_compiletime.record.patching import targets

Function = Callable[..., Any]


class Lineinfo(int):
    """A value for ``lineinfo=`` that carries our mode. numba-cuda takes it for true or false, and passes it along."""

    mode: str

    def __new__(cls, mode: str, wanted: bool = True) -> Lineinfo:
        """Make the flag, which is true if line information is wanted and the mode has any."""
        self = super().__new__(cls, wanted and mode != "none")
        self.mode = mode
        return self

    def __getnewargs__(self) -> tuple[str, bool]:  # type: ignore[override]
        return self.mode, bool(self)


class _Thread(threading.local):
    mode: str | None = None  # of the function being compiled, if that is ours
    depth = 0  # functions being compiled, whoever owns them
    scratch: dict[Any, Any] | None = None  # lasts for one kernel


thread = _Thread()


def find(target: str) -> Any:
    """Return one of numba-cuda's private objects, or say that this version is not supported."""
    with _required(target):
        return targets.find(target)


def replace(target: str, make_replacement: Callable[[Any], Any]) -> None:
    """Replace one of numba-cuda's attributes for good. Swapping a hook in and out would race with other threads."""
    with _required(target):
        targets.replace_value(target, make_replacement)


@contextmanager
def _required(target: str) -> Iterator[None]:
    try:
        yield
    except (ImportError, AttributeError) as error:
        raise ToolchainError(
            f"this version of numba-cuda is not supported: it has no {target}; install numba-cuda>=0.30.4,<0.31"
        ) from error


def hook(*names: str, always: bool = False) -> Callable[[Function], Function]:
    """Have ``fn(stock, ...)`` called in place of each target, in our compiles only unless ``always``."""

    def wrap(fn: Function, stock: Function) -> Function:
        @functools.wraps(stock)
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            __tracebackhide__ = True
            if thread.mode is None and not always:
                return stock(*args, **kwargs)
            return fn(stock, *args, **kwargs)

        return wrapper

    def install(fn: Function) -> Function:
        for target in names:
            replace(target, functools.partial(wrap, fn))
        return fn

    return install


def function_types() -> list[Any]:
    """Return numba's type of each function that a kernel can call. They are process-wide, and typing writes to them."""
    known = find("numba.cuda.descriptor:cuda_target.typing_context._globals").values()
    return [each for each in known if hasattr(each, "_impl_keys")]


# Entered around each stretch of compiling that is ours.
around: list[Callable[[], AbstractContextManager[None]]] = []


@hook("numba.cuda.compiler:compile_cuda", "numba.cuda.dispatcher:compile_cuda", always=True)
def _compile_function(stock: Function, *args: Any, **kwargs: Any) -> Any:
    __tracebackhide__ = True
    lineinfo, outer = kwargs.get("lineinfo"), thread.mode
    thread.mode = lineinfo.mode if isinstance(lineinfo, Lineinfo) else None
    thread.depth += 1
    try:
        with ExitStack() as stack:
            if thread.mode != outer and thread.depth > 1:
                stack.enter_context(_keeping_choices())
            if thread.mode not in (outer, None):
                for manager in around:
                    stack.enter_context(manager())
            return stock(*args, **kwargs)
    finally:
        thread.depth -= 1
        thread.mode = outer


@contextmanager
def _keeping_choices() -> Iterator[None]:
    """Typing notes the implementation of each call, and lowering looks it up: no other owner may come between."""
    choices = [(each._impl_keys, dict(each._impl_keys)) for each in function_types() if each._impl_keys]
    try:
        yield
    finally:
        for current, before in choices:
            current.update(before)
