"""The private functions of JAX whose names or arguments differ between the supported versions."""

from __future__ import annotations

import contextlib
import inspect
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from pytest_compiletime.api import Hooks

LOWER = "jax._src.interpreters.mlir:lower_jaxpr_to_module"
LOWER_FUNCTION = "jax._src.interpreters.mlir:lower_fun"  # makes a primitive's lowering rule of a Python function
SAVE_TO_CACHE = "jax._src.lru_cache:LRUCache.put"
_PJIT = "jax._src.pjit"


class Call(NamedTuple):
    """A call of a jitted function that JAX has not seen with these types before."""

    function: Any
    info: Any  # the options of its `jit`
    debug: Any  # the names of the function and of its arguments' leaves
    avals: Sequence[Any]
    args: Sequence[Any]
    kwargs: Mapping[str, Any]


def observe_tracing(hooks: Hooks, before: Callable[[Call], None], after: Callable[[Any, Call], None]) -> None:
    """Call `before(call)` and `after(jaxpr, call)` around each such call."""
    if _has(_PJIT, "_trace_for_jit"):
        hooks.observe(
            f"{_PJIT}:_trace_for_jit",
            lambda *args: before(_call(*args)),
            lambda result, *args: after(result.params["jaxpr"], _call(*args)),
        )
    else:  # before 0.9
        hooks.observe(
            f"{_PJIT}:_infer_params_impl",
            lambda *args, **kwargs: before(_old_call(*args, **kwargs)),
            lambda result, *args, **kwargs: after(result[0].params["jaxpr"], _old_call(*args, **kwargs)),
        )


def prepare_lowering() -> str:
    """Return the function that takes the dead code out of a jaxpr, as the first part of lowering it."""
    if _has(_PJIT, "_finalize_lojax"):  # since 0.12.2
        return f"{_PJIT}:_finalize_lojax"
    return "jax._src.interpreters.pxla:lower_sharding_computation"


def whole_jaxpr(args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """Return the jaxpr among that function's arguments."""
    return next(each for each in (*args, *kwargs.values()) if hasattr(type(each), "in_avals"))


def run_xla() -> str:
    """Return the function that has XLA compile a module."""
    name = "backend_compile_and_load"  # since 0.6.2
    return f"jax._src.compiler:{name if _has('jax._src.compiler', name) else 'backend_compile'}"


def one_time_costs() -> list[str]:
    """Return the functions whose cost falls on whichever lowering comes first, or happens to be every eleventh."""
    module = "jax._src.interpreters.mlir"
    return [f"{module}:_create_ir_context"] if _has(module, "_create_ir_context") else []  # since 0.11


def refuses_callbacks() -> bool:
    """Say whether the disk cache leaves out the kernels that have a host callback, as it does before 0.11."""
    return "host_callbacks" in inspect.signature(sys.modules["jax._src.compiler"]._cache_write).parameters


def is_jit(equation: Any) -> bool:
    """Say whether an equation calls a jitted function."""
    return equation.primitive.name in ("jit", "pjit")  # it was renamed in 0.7


def user_frames(equation: Any) -> list[Any]:
    """Return the frames of the user's code that made an equation, the innermost first."""
    info = equation.source_info
    takes_traceback = sys.modules["jax"].__version_info__ >= (0, 7)
    return list(sys.modules["jax._src.source_info_util"].user_frames(info.traceback if takes_traceback else info))


@contextlib.contextmanager
def own_source_lines() -> Iterator[None]:
    """Have the equations that a block traces take their lines from the stack, and not from an outer equation."""
    utilities = sys.modules["jax._src.source_info_util"]
    state = utilities._source_info_context
    outer = state.context
    state.context = utilities.SourceInfo(None, outer.name_stack)
    try:
        yield
    finally:
        state.context = outer


def _has(module: str, name: str) -> bool:
    return hasattr(sys.modules.get(module), name)


def _call(fun: Any, info: Any, mesh: Any, debug: Any, avals: Any, args: Any, kwargs: Any) -> Call:
    return Call(fun, info, debug, avals, args, kwargs)


def _old_call(fun: Any, info: Any, mesh: Any, debug: Any, args: Any, kwargs: Any, in_avals: Any) -> Call:
    return Call(fun, info, debug, in_avals or (), args, kwargs)
