"""The adapter for cuTile: its passes in Python, then `tileiras`, and its disk cache."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import math
import os
import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pytest_compiletime.api import Function, Hooks, Kernel
from pytest_compiletime.compilers import machine_code
from pytest_compiletime.compilers.cutile import COMPILE, ENTRANCE, arguments
from pytest_compiletime.compilers.texts import cuda_target

# Starting `tileiras` on an empty kernel takes as long as making this many instructions.
_FIXED_SIZE = 600
# Each remembers its answer, so only a process's first compilation pays for it.
_SETUP = ("_find_compiler_bin", "_get_max_supported_bytecode_version", "_get_compiler_version_string")


def install(hooks: Hooks) -> None:
    """Hook the compiler, which cuTile imports only for its first kernel."""

    def bound(callback: Function) -> Function:
        return functools.partial(callback, hooks)

    def hook_entrance() -> None:
        lock = getattr(sys.modules[COMPILE], "_compiler_lock", None)
        hooks.observe(ENTRANCE, bound(_begin), bound(_note_result), lock=lock)

    hooks.when_imported(COMPILE, hook_entrance)
    hooks.phase(f"{COMPILE}:_IrKeeper.get_final_ir", "frontend", "IR from Python")
    hooks.phase(f"{COMPILE}:_transform_ir", "optimize", "IR passes")
    hooks.phase(f"{COMPILE}:_get_bytecode", "lowering", "write bytecode")
    hooks.phase(
        f"{COMPILE}:compile_cubin",
        "codegen",
        "tileiras",
        _fixed_size,
        elsewhere="processes",
        after=bound(_add_instructions),
    )
    hooks.phase(f"{COMPILE}:cache_lookup", "cache", "load")
    hooks.cache(f"{COMPILE}:cache_lookup", bound(_cache_state))
    hooks.phase(f"{COMPILE}:cache_store", "cache", "save")
    hooks.phase(f"{COMPILE}:evict_lru", "cache", "save")
    hooks.first_use("cuda.tile._passes.ast2hir:get_function_hir", "parse")  # once for all of a function's signatures
    for name in _SETUP:
        hooks.setup(f"{COMPILE}:{name}", once=True)
    if hooks.profiling_lines:
        with hooks.optional():
            hooks.observe(f"{COMPILE}:generate_bytecode_for_kernel", hooks.unmeasured(bound(_weigh_lines)))


def _begin(
    hooks: Hooks,
    ann_func: Any,
    signatures: Sequence[Any],
    sm_arch: str | None = None,
    compiler_options: Any = None,
    *args: Any,
    **kwargs: Any,
) -> None:
    function = getattr(ann_func, "pyfunc", ann_func)
    if not inspect.isfunction(function) or not isinstance(signatures, Sequence):
        return
    hints = _given_hints(compiler_options)
    listed = [arguments.by_name(function, each) for each in signatures]
    shown_hints = [f"{name}={value}" for name, value in hints.items()]
    text = " ".join(f"({', '.join([*each.values(), *shown_hints])})" for each in listed)
    # cuTile also compiles again for what it finds of an array's alignment and strides.
    assumptions = [each.parameters for each in signatures]
    hooks.begin_compilation(Kernel(function, text, variant=f"{sm_arch} {assumptions}"))
    hooks.set_target(cuda_target(sm_arch))
    for name, value in hints.items():
        hooks.add_option(name, value)
    if len(listed) == 1:
        hooks.name_arguments(listed[0])


def _given_hints(options: Any) -> dict[str, object]:
    """Return the options of `ct.kernel` that differ from their defaults."""
    if options is None:
        return {}
    changed = [field.name for field in dataclasses.fields(options) if getattr(options, field.name) != field.default]
    return {name: getattr(options, name) for name in changed}


def _fixed_size(*args: Any, **kwargs: Any) -> int:
    return _FIXED_SIZE


def _add_instructions(hooks: Hooks, cubin_file: Path, *args: Any, **kwargs: Any) -> None:
    hooks.add_size(machine_code.instructions(Path(cubin_file).read_bytes()))


def _cache_state(hooks: Hooks, cubin: bytes | None, *args: Any, **kwargs: Any) -> str:
    hooks.set_cached("codegen")
    return "miss" if cubin is None else "disk"


def _note_result(hooks: Hooks, result: Any, *args: Any, **kwargs: Any) -> None:
    if result.cubin is not None:
        hooks.set_resources(result.cubin)


def _weigh_lines(hooks: Hooks, body: Any, *args: Any, **kwargs: Any) -> None:
    """Weigh each of the user's lines with the elements that it computes, also in cuTile's own functions."""
    own_folder = os.path.dirname(str(sys.modules["cuda.tile"].__file__)) + os.sep
    weights: Counter[tuple[str, int]] = Counter()
    for operation in body.traverse():
        place = operation.loc
        while place is not None and (place.filename or own_folder).startswith(own_folder):
            place = place.call_site
        if place is not None:
            shapes = [getattr(result.try_get_type(), "shape", ()) for result in operation.result_vars]
            weights[place.filename, place.line] += 1 + sum(map(_elements, shapes))
    for (file, line), weight in weights.items():
        hooks.weigh_line(file, line, weight)


def _elements(shape: Sequence[object]) -> int:
    return math.prod(size for size in shape if isinstance(size, int))
