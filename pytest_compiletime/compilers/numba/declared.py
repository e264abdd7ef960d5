"""In a line profile, notes which signatures a decorator has listed, and which of those are ever called.

numba picks a signature in C and keeps no count. So calls go through Python here, for as long as a function has a
declared signature that nobody has called.
"""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numba import typeof
from numba.core import types
from numba.np import numpy_support

from pytest_compiletime.api import Function
from pytest_compiletime.compilers.numba import names, needs
from pytest_compiletime.model import notes
from pytest_compiletime.record import lines
from pytest_compiletime.record.hooks import CompilerHooks
from pytest_compiletime.record.identity import Identity
from pytest_compiletime.record.patching import targets
from pytest_compiletime.record.recorder import recorder

_UFUNC = "numba.np.ufunc"
# A ufunc for threads or a GPU is a plain one of NumPy's, whose calls cannot be seen.
_UNWATCHED_BUILDERS = (f"{_UFUNC}.parallel",)

# By Python function, each declared signature that has not been called so far.
_uncalled: WeakKeyDictionary[Any, dict[tuple[Any, ...], Identity]] = WeakKeyDictionary()


def install(hooks: CompilerHooks) -> None:
    """Hook the start of a compilation, and each way to call a jitted function or a ufunc."""
    hooks.observe("numba.core.compiler:CompilerBase.compile_extra", _note_if_declared)
    hooks.observe("numba.core.dispatcher:_DispatcherBase.get_call_template", _called_from_kernel)
    hooks.observe("numba.core.dispatcher:Dispatcher.get_compile_result", _passed_as_function)
    hooks.observe(f"{_UFUNC}.dufunc:DUFunc.__call__", _ufunc_called)
    hooks.observe(f"{_UFUNC}.gufunc:GUFunc.__call__", _ufunc_called)
    for owner in ("ufunc_base:UfuncBase", "dufunc:DUFunc"):
        hooks.observe(f"{_UFUNC}.{owner}.find_ewise_function", after=_ufunc_called_from_kernel)

    def watched(call: Function) -> Function:
        return hooks.observed(lambda *args, **kwargs: call(*args, **kwargs), _dispatcher_called)

    targets.replace_value("numba.core.registry:CPUDispatcher.__call__", watched)


def _note_if_declared(pipeline: Any, function: Any) -> None:
    span = recorder.current
    if span is None or span.subject is not function or names.is_internal(function) or not _asked_by_decorator():
        return
    lines.add(span, notes.Declared())
    _uncalled.setdefault(function, {})[tuple(pipeline.state.args)] = span.identify()


def _asked_by_decorator() -> bool:
    frame: Any = sys._getframe()
    for _ in range(needs.MAX_FRAMES_TO_DECORATOR):
        if frame is None or frame.f_code.co_name == "_runPass":  # it is the callee of another compilation
            return False
        module = frame.f_globals.get("__name__")
        if module == "numba.core.ccallback":  # a cfunc must have its signature, and its callers are not seen
            return False
        if module in needs.DECORATORS:
            built = frame.f_locals.get("vec") or frame.f_locals.get("guvec")
            return type(built).__module__ not in _UNWATCHED_BUILDERS
        frame = frame.f_back
    return False


def _mark_called(function: Any, signatures: Sequence[tuple[Any, ...]]) -> None:
    for signature in signatures:
        who = _uncalled[function].pop(tuple(signature), None)
        if who is not None:
            lines.note_call(who)


def _mark_best(dispatcher: Any, argument_types: Sequence[Any]) -> None:
    """Mark the signature that numba picks for these types. If that is not clear, mark them all."""
    signatures = dispatcher.nopython_signatures
    best = dispatcher.typingctx.resolve_overload(dispatcher.py_func, signatures, tuple(argument_types), {})
    _mark_called(dispatcher.py_func, [best.args] if best is not None else dispatcher.signatures)


def _dispatcher_called(dispatcher: Any, /, *args: Any, **kwargs: Any) -> None:
    if not _uncalled.get(dispatcher.py_func):
        return
    try:
        keywords = {name: typeof(value) for name, value in kwargs.items()}
        _called_from_kernel(dispatcher, [typeof(value) for value in args], keywords)
    except Exception:  # a call that numba is about to refuse
        return


def _called_from_kernel(dispatcher: Any, args: Any, kws: Any) -> None:
    if _uncalled.get(dispatcher.py_func):
        _, folded = dispatcher._compiler.fold_argument_types(args, kws)
        _mark_best(dispatcher, folded)


def _passed_as_function(dispatcher: Any, sig: Any) -> None:
    if _uncalled.get(dispatcher.py_func):
        _mark_best(dispatcher, sig.args)


def _ufunc_called(wrapper: Any, /, *args: Any, **kwargs: Any) -> None:
    function = _function_of(wrapper)
    if not _uncalled.get(function):
        return
    ufunc = wrapper.ufunc
    try:
        inputs = [type(each) if type(each) in (int, float, complex) else _dtype(each) for each in args[: ufunc.nin]]
        dtypes = ufunc.resolve_dtypes((*inputs, *[None] * ufunc.nout))[: ufunc.nin]
        wanted = [numpy_support.from_dtype(dtype) for dtype in dtypes]
    except Exception:  # it is not clear which loop will run
        wanted = []
    _mark_loops(function, wanted if not kwargs.keys() & {"dtype", "signature"} else [])


def _ufunc_called_from_kernel(found: Any, wrapper: Any, *args: Any) -> None:
    signature, _ = found
    if signature is not None and _uncalled.get(_function_of(wrapper)):
        _mark_called(_function_of(wrapper), [signature.args])


def _mark_loops(function: Any, inputs: Sequence[Any]) -> None:
    """Mark the signatures whose first arguments have elements of these types. With no types, mark them all."""
    matching = []
    for signature in _uncalled[function]:
        elements = [each.dtype if isinstance(each, types.Array) else each for each in signature]
        if elements[: len(inputs)] == list(inputs):
            matching.append(signature)
    _mark_called(function, matching)


def _function_of(wrapper: Any) -> Any:
    return wrapper._dispatcher.py_func


def _dtype(value: Any) -> Any:
    """Return an argument's dtype. Only NumPy's own values and plain lists are asked, so no user's code runs."""
    if not isinstance(value, np.ndarray | np.generic | list | tuple | bool):
        raise TypeError("its dtype is not known")
    return np.asarray(value).dtype
