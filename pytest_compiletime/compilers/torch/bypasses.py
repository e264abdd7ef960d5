"""Says which of torch.compile's two disk caches can hold a graph, and PyTorch's own reason where one cannot.

AOTAutograd's cache spares the lowering, and the FX graph cache spares Inductor's passes. Neither spares Dynamo. The
generated code has caches of its own, which no graph bypasses.
"""

from __future__ import annotations

import functools
import sys
import traceback
from typing import Any

from pytest_compiletime.api import Function, Hooks
from pytest_compiletime.compilers.torch import graphs

_MAX_REASON = 200  # characters, since one can quote a whole graph
_CURE = "keep what PyTorch names out of the compiled function, as by moving it to the caller"
_AUTOGRAD_MISS = (
    "AOTAutograd's cache missed, as it does for a graph that needs gradients and whose backward pass never runs; "
    "use torch.no_grad() for inference"
)


def install(hooks: Hooks, fx_cache: str, autograd_module: str) -> None:
    """Hook the making of each cache's key, which is where PyTorch decides on a bypass."""
    with hooks.optional():
        hooks.replace(f"{autograd_module}:autograd_cache_key", functools.partial(_noting_autograd_key, hooks))
        hooks.observe(f"{fx_cache}.prepare_key", after=functools.partial(_note_fx_key, hooks))
        if hooks.auditing:
            hooks.observe(f"{autograd_module}:AOTAutogradCache._lookup", after=functools.partial(_note_lookup, hooks))


def _noting_autograd_key(hooks: Hooks, original: Function) -> Function:
    """PyTorch takes any error from this function for a bypass, and the error's text for its reason."""
    observed = hooks.observed(original, after=lambda *args, **kwargs: hooks.set_cached("lowering"))

    @functools.wraps(original)
    def autograd_cache_key(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        try:
            return observed(*args, **kwargs)
        except Exception as error:
            with hooks.observed_block(functools.partial(hooks.unmeasured(_note_autograd_bypass), hooks, error)):
                raise

    return autograd_cache_key


def _note_autograd_bypass(hooks: Hooks, error: Exception) -> None:
    # A setting that switches the caches off is no fault of this graph's, and may be left over from another test.
    if not sys.modules["torch._inductor.config"].fx_graph_cache:
        return
    place = None
    for frame, _ in traceback.walk_tb(error.__traceback__):
        if frame.f_code.co_name == "check_node_safe":
            place = graphs.place_of(frame.f_locals["node"])
    file, line = place or (None, None)
    hooks.set_not_cached(_reason(hooks, "AOTAutograd's cache", str(error)), file=file, line=line, cure=_CURE)


def _note_fx_key(hooks: Hooks, result: tuple[Any, dict[str, Any]], *args: Any, **kwargs: Any) -> None:
    key, info = result
    if key is not None:
        hooks.set_cached("optimize")
    else:
        hooks.set_not_cached(_reason(hooks, "the FX graph cache", info["cache_bypass_reason"]), cure=_CURE)


def _note_lookup(hooks: Hooks, entry: Any, *args: Any, **kwargs: Any) -> None:
    if entry is None:
        hooks.explain_miss(_AUTOGRAD_MISS)


def _reason(hooks: Hooks, cache: str, text: str) -> str:
    first_line = hooks.hide_private(text).strip().partition("\n")[0]
    return f"PyTorch bypasses {cache}: {first_line[:_MAX_REASON].rstrip('. ')}"
