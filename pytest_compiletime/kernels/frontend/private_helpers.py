"""Our own copies of the helpers that numba-cuda compiles once a process: subroutines, overloads and intrinsics.

A subroutine takes the options of its first caller and is then linked into every later one, also by way of an
overload. Shared, they would carry one compile's positions into another's.
"""

from __future__ import annotations

from typing import Any

from numba.cuda.core.targetconfig import ConfigStack
from numba.cuda.descriptor import cuda_target

from pytest_compiletime.kernels.frontend.ownership import Function, Lineinfo, hook, thread

# numba's own @overload works in kernels too.
_TEMPLATES = [f"{package}.typing.templates:_OverloadFunctionTemplate" for package in ("numba.cuda", "numba.core")]
_INTRINSICS = [f"{package}.typing.templates:_IntrinsicTemplate" for package in ("numba.cuda", "numba.core")]

_kept: dict[Any, Any] = {}


def forget() -> None:
    """Drop the kept helpers, since one may hold the answer of a user's overload that has changed."""
    _kept.clear()


class _Implementations(dict[Any, Any]):
    """Holds one set of flags, so it drops them from numba's key: comparing them is a tenth of all typing."""

    def __getitem__(self, key: tuple[Any, ...]) -> Any:
        return super().__getitem__(key[:-1])

    def __setitem__(self, key: tuple[Any, ...], value: Any) -> None:
        super().__setitem__(key[:-1], value)


def _store(source: Any) -> dict[Any, Any]:
    """numba's helpers never change. The user's may read a global that does, so they last for one kernel."""
    if (getattr(source, "__module__", None) or "").partition(".")[0] in ("numba", "numba_cuda"):
        return _kept
    return {} if thread.scratch is None else thread.scratch


def _options() -> tuple[str | None, str]:
    """The mode and the flags of the function being compiled."""
    flags = ConfigStack.top_or_none()
    scratch = {} if thread.scratch is None else thread.scratch
    known = scratch.get(id(flags))
    if known is None:
        # The flags are held so that their id is not used again.
        known = scratch[id(flags)] = (flags, repr(None if flags is None else flags.values()))
    return thread.mode, known[1]


@hook("numba.cuda.core.base:BaseContext.compile_subroutine")
def _subroutine(stock: Function, context: Any, builder: Any, impl: Any, *args: Any, **kwargs: Any) -> Any:
    private = context.subtarget(cached_internal_func=_store(impl).setdefault(_options(), {}))
    return stock(private, builder, impl, *args, **kwargs)


@hook(*(f"{template}._get_impl" for template in _TEMPLATES))
def _overload(stock: Function, template: Any, args: Any, kws: Any) -> Any:
    if template.context is not cuda_target.typing_context:  # the user's code is compiling for the CPU
        return stock(template, args, kws)
    # register_jitable makes an overload, in numba's own module, out of the user's function.
    jitable = getattr(template._overload_func, "__qualname__", "").startswith("register_jitable.")
    store, key = _store(template.key if jitable else template._overload_func), (type(template), _options())
    if key not in store:
        store[key] = _Implementations()
    outer = vars(template).get("_impl_cache")
    template._impl_cache = store[key]  # hides that of its class
    try:
        return stock(template, args, kws)
    finally:
        if outer is None:
            del template._impl_cache
        else:
            template._impl_cache = outer


@hook(*(f"{template}._get_jit_decorator" for template in _TEMPLATES))
def _decorator(stock: Function, template: Any) -> Any:
    jit, mode = stock(template), thread.mode
    if mode is None or "_impl_cache" not in vars(template):
        return jit
    return lambda lineinfo=False, **options: jit(lineinfo=Lineinfo(mode, lineinfo), **options)


@hook(*(f"{template}.{method}" for template in _INTRINSICS for method in ("generic", "get_impl_key")))
def _intrinsic(stock: Function, template: Any, *args: Any) -> Any:
    """A user's intrinsic is typed again for each kernel, since numba would keep what it first made of a global."""
    store = _store(template._definition_func)
    if store is _kept or thread.scratch is None or template.context is not cuda_target.typing_context:
        return stock(template, *args)
    # These hide those of its class.
    template._impl_cache, template._overload_cache = store.setdefault(type(template), ({}, {}))
    try:
        return stock(template, *args)
    finally:
        vars(template).pop("_impl_cache", None)
        vars(template).pop("_overload_cache", None)
