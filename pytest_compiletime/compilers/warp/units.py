"""Divides a module's kernels into the units that the gate compares.

The kernels that are defined at import are always built together, so they are one unit, under the module's name. Any
other kernel joins its module when a test defines it or first calls it with new types. Which of those a build holds
follows the order of the tests, so each is a unit of its own.
"""

from __future__ import annotations

import sys
import weakref
from typing import Any, NamedTuple

from pytest_compiletime.api import Hooks, Kernel
from pytest_compiletime.compilers.warp import modules
from pytest_compiletime.compilers.warp.modules import Variant

_defined_at_import: weakref.WeakSet[Any] = weakref.WeakSet()


class Unit(NamedTuple):
    """Kernels that are built together whatever the order of the tests."""

    described: Kernel
    kernels: list[Any]  # in the order of the source
    key: bytes  # the hashes of its kernels
    is_late: bool  # it is one kernel that has joined the module after its import

    @property
    def options(self) -> dict[str, object]:
        """The options that its kernels' decorators were given. Among several kernels, each says whose it is."""
        options = {}
        for kernel in self.kernels:
            owner = f"{kernel.func.__name__}'s " if len(self.kernels) > 1 else ""
            options.update({owner + name: value for name, value in kernel.options.items()})
        return options


def install(hooks: Hooks) -> None:
    """Note when each kernel and each overload is defined."""
    hooks.observe(f"{modules.MODULE}.register_kernel", _note_kernel)
    hooks.observe(f"{modules.CONTEXT}:Kernel._add_normalized_overload", after=_note_overload)


def units_of(module: Any, variant: Variant) -> list[Unit]:
    """Return the units of a module that has been hashed."""
    kernels = modules.kernels_of(module, variant.block_dim)
    is_unique = modules.stable_name(module) != module.name
    fixed = {}
    units = []
    for key, kernel in kernels.items():
        if kernel in _defined_at_import and not is_unique:
            fixed[key] = kernel
        else:
            units.append(Unit(_describe_kernel(kernel, key, variant), [kernel], key, is_late=True))
    if fixed:
        units.insert(0, _module_unit(module, fixed, variant))
    return units


def describe_whole(module: Any, variant: Variant) -> Kernel:
    """Describe a build that is not one unit. It is marked as a helper, since its units stand for it."""
    return Kernel(f"{modules.stable_name(module)}[build]", f"({variant.text})", internal=True)


def _module_unit(module: Any, kernels: dict[bytes, Any], variant: Variant) -> Unit:
    in_order = sorted(kernels.values(), key=_place)
    key = b"".join(sorted(kernels))
    described = Kernel(
        in_order[0].func,
        f"({variant.text})",
        name=module.name,
        source=key.hex(),
        variant=str(variant.arch or ""),
        internal=modules.is_warps_own(module.name),
    )
    return Unit(described, in_order, key, is_late=False)


def _describe_kernel(kernel: Any, key: bytes, variant: Variant) -> Kernel:
    arguments = [_type_text(kind) for kind in kernel.adj.arg_types.values()]
    function = kernel.func
    if function.__code__.co_filename == "<string>":  # `wp.map` generates these, and names only their modules
        function = f"{modules.stable_name(kernel.module)}.{function.__name__}"
    return Kernel(
        function,
        f"({', '.join([*arguments, variant.text])})",
        source=key.hex(),
        variant=str(variant.arch or ""),
        internal=modules.is_warps_own(kernel.func.__module__),
    )


def _type_text(kind: Any) -> str:
    """Spell a type, such as `vec3f[:, :]` for an array of vectors."""
    types = sys.modules["warp._src.types"]
    if not hasattr(kind, "ndim") or not hasattr(kind, "dtype"):
        return str(types.type_repr(kind))
    axes = ", ".join(":" * kind.ndim) if isinstance(kind.ndim, int) else "..."
    text = f"{_type_text(kind.dtype)}[{axes}]"
    container = types.concrete_array_type(kind).__name__
    if container != "array":
        text = f"{container} {text}"
    return text


def _place(kernel: Any) -> tuple[str, int, str]:
    code = kernel.func.__code__
    return code.co_filename, code.co_firstlineno, kernel.sig


def _note_kernel(module: Any, kernel: Any) -> None:
    if _is_being_imported(getattr(kernel.func, "__globals__", None)):
        _defined_at_import.add(kernel)


def _note_overload(overload: Any, *args: Any, **kwargs: Any) -> None:
    if overload.hash is None:  # every launch of a generic kernel comes here, but only a new overload has no hash
        _note_kernel(overload.module, overload)


def _is_being_imported(namespace: object) -> bool:
    """Say whether the Python module with these globals is running its top level."""
    frame = sys._getframe().f_back
    while frame is not None:
        if frame.f_globals is namespace and frame.f_code.co_name == "<module>":
            return True
        frame = frame.f_back
    return False
