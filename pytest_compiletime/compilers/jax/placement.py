"""Says why JAX compiles a function again that it has not traced again: an argument is placed in another way."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any
from weakref import WeakKeyDictionary

from pytest_compiletime.api import Hooks
from pytest_compiletime.compilers.jax import names

# The sharding of each of a call's leaves, or None if it is not committed to any device.
Placements = Sequence[Any]

_COMMIT_ALWAYS = "call jax.device_put({}, device) before every call, or name no device at all"
_ONE_SHARDING = "give {} the same device or sharding in every call"

_first: WeakKeyDictionary[Any, Placements] = WeakKeyDictionary()  # by jaxpr


def of_arguments(leaves: Sequence[Any]) -> Placements:
    """Return where each leaf of a call is committed to."""
    return [leaf.sharding if _is_committed(leaf) else None for leaf in leaves]


def _is_committed(leaf: Any) -> bool:
    # An array's public property raises for a tracer. Since 0.8, a leaf here is only a description of one.
    return bool(getattr(leaf, "committed" if type(leaf).__name__ == "MetaTy" else "_committed", False))


def note(hooks: Hooks, jaxpr: Any, placements: Placements) -> None:
    """Give the open lowering its reason, if this jaxpr has been lowered for other placements before."""
    before = _first.setdefault(jaxpr, placements)
    paths = jaxpr.jaxpr.debug_info.arg_names or ()
    if not len(before) == len(placements) == len(paths):
        return
    for path, old, new in zip(paths, before, placements, strict=True):
        if old != new:
            argument = names.argument_of(path) or "an argument"
            cure = _COMMIT_ALWAYS if old is None or new is None else _ONE_SHARDING
            hooks.add_event("recompile", f"{argument} {_change(old, new)}", cure=cure.format(argument))
            return


def _change(old: Any, new: Any) -> str:
    if old is None:
        return "is now committed to a device"
    if new is None:
        return "is no longer committed to a device"
    return "is now on another device, or sharded in another way"
