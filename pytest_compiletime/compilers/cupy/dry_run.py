"""CuPy in a dry run. It launches through the stand-in driver, but its calls of the runtime must be redirected.

CuPy's compiled modules call each other through addresses that each copies from the other when it is imported.
"""

from __future__ import annotations

import functools
import re
from typing import Any

import cupy
from cupy_backends.cuda.api import runtime as real_runtime

from pytest_compiletime.api import DeviceHooks, Function
from pytest_compiletime.compilers.cupy import _relay, cache, libraries, results, runtime
from pytest_compiletime.compilers.device import driver, tally
from pytest_compiletime.model.arch import Arch
from pytest_compiletime.record.patching import targets
from pytest_compiletime.record.patching.imports import namespaces, when_imported

_NEED_NO_DEVICE = ("check_status", "runtimeGetVersion", "_getCUDAMajorVersion")
# Cython adds this parameter, and after it those that have defaults.
_SIGNATURE = re.compile(r"(?P<result>[^(]+)\((?P<parameters>.*?)(?:,? ?int __pyx_skip_dispatch.*|void)?\)")
_OWN_TYPE = re.compile(r"__pyx_t_\w+runtime_")  # how Cython prefixes the names of the module's own types
_KINDS = {"int": "i", "cudaMemcpyKind": "i", "MemoryKind": "i", "unsigned int": "u", "float": "f"}
_KINDS |= dict.fromkeys(("intptr_t", "size_t", "uintmax_t"), "p")
_MOST_PARAMETERS = 8
# These hold kernels that come compiled. Each asks for the current stream just before it launches one.
_PRECOMPILED = ("cupy.cuda.cub", "cupy.random._generator_api")
_STREAM_MODULES = ("cupy.cuda.stream", "cupy_backends.cuda.stream")


def install(hooks: DeviceHooks) -> None:
    """Redirect CuPy's runtime and libraries. Raise an error if this CuPy is not laid out as we know it."""
    ours = runtime.functions(Arch.parse(hooks.arch))
    changes = _redirect_exports(ours)
    rewritten = 0
    for names in namespaces("cupy").values():
        rewritten += _relay.rewrite(names.get("__file__") or "", changes)
    if not rewritten:
        raise LookupError("its modules do not import the runtime's functions by address")
    for module in _PRECOMPILED:
        when_imported(module, functools.partial(_count_launches_of, module))
    libraries.install()
    results.install()
    cache.wrap_saving(_only_if_linked)
    cupy.cuda.set_allocator(_allocate_zeros)


def _redirect_exports(ours: dict[str, Function]) -> dict[int, int]:
    """Replace the runtime's functions for Python and for later imports. Return the new address for each old one."""
    changes = {}
    replacements = {}
    for name, capsule in real_runtime.__pyx_capi__.items():
        signature, address = _relay.read_capsule(capsule)
        kinds = _kinds(signature)
        if kinds is None and name in ours:
            raise LookupError(f"its {name} has the signature {signature}")
        if kinds is None or name in _NEED_NO_DEVICE:
            continue
        function = ours.get(name) or functools.partial(_refuse, name)
        changes[address] = _relay.make(function, *kinds)
        _relay.write_capsule(capsule, changes[address])
        if hasattr(real_runtime, name):
            replacements[id(getattr(real_runtime, name))] = function
    for names in namespaces("cupy").values():
        for name, value in list(names.items()):
            names[name] = replacements.get(id(value), value)
    return changes


def _kinds(signature: str) -> tuple[str, str] | None:
    """Return the kinds of a C function's parameters and of its result, or None if the relay cannot stand for it."""
    match = _SIGNATURE.fullmatch(signature)
    if match is None:  # a variable
        return None
    kinds = ""
    for c_type in (match["result"].strip(), *filter(None, match["parameters"].split(", "))):
        is_object = c_type.startswith(("PyObject *", "struct __pyx_obj_"))
        kinds += "O" if is_object else _KINDS.get(_OWN_TYPE.sub("", c_type), "?")
    if "?" in kinds or "f" in kinds[1:]:
        return None
    return kinds[1:][:_MOST_PARAMETERS], kinds[0]


def _refuse(name: str, *args: Any, **kwargs: Any) -> None:
    raise tally.refusal(f"cupy.cuda.runtime.{name}")


def _only_if_linked(save: Function) -> Function:
    """Keep out of CuPy's cache what the stand-in has not really linked. A real GPU would load it from there."""

    @functools.wraps(save)
    def wrapper(*args: Any, **kwargs: Any) -> None:
        if not tally.read(tally.Counter.UNLINKED):
            save(*args, **kwargs)

    return wrapper


def _count_launches_of(module: str) -> None:
    def current_stream() -> int:
        tally.count_launch()
        return 0

    counting = _relay.make(current_stream, "", "p")
    changes = {}
    for stream_module in _STREAM_MODULES:
        capsule = targets.find(f"{stream_module}:__pyx_capi__").get("get_current_stream_ptr")
        if capsule is not None:
            changes[_relay.read_capsule(capsule)[1]] = counting
    _relay.rewrite(targets.find(f"{module}:__file__"), changes)


def _allocate_zeros(size: int) -> Any:
    """Allocate from CuPy's pool, and clear what an earlier test has left there, on which the next might branch."""
    memory = cupy.get_default_memory_pool().malloc(size)
    driver.call("cuMemsetD8_v2", memory.ptr, 0, size)
    return memory
