"""The adapter for DaCe. Parsing a program into a graph (an SDFG) is one step, and compiling a graph is another.

What a phase allocates depends on what sympy has cached from earlier kernels, so all work is a size.
"""

from __future__ import annotations

import functools
import os
import sys
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from pytest_compiletime.api import Function, Hooks, Kernel
from pytest_compiletime.compilers.texts import generated_tokens, shown

_CACHE = "COMPILETIME_DACE_CACHE"
_PARSE = "dace.frontend.python.parser:DaceProgram._parse"
_SDFG = "dace.sdfg.sdfg:SDFG"
_BUILD = "dace.codegen.compiler"
# The gate caps the price of a unit of work, and a node or an edge takes far longer than an instruction.
_WORK_PER_ELEMENT = 50

_origins: WeakKeyDictionary[Any, Kernel] = WeakKeyDictionary()  # the program that a graph was parsed from


def install(hooks: Hooks) -> None:
    """Hook DaCe's steps, its build system and its cache folders."""
    elements = hooks.unmeasured(_elements)

    def parsed(sdfg: Any, *args: Any, **kwargs: Any) -> None:
        _origins[sdfg] = _program(*args)
        hooks.add_size(elements(sdfg))

    def cache_state(result: Any, sdfg: Any, *args: Any, **kwargs: Any) -> str | None:
        if sdfg._recompile and not sys.modules["dace"].Config.get_bool("compiler", "use_cache"):
            return None
        return "miss" if hooks.ran("link") else "disk"

    # These two go first, so that they run inside the steps.
    hooks.observe(_PARSE, after=parsed)
    hooks.cache(f"{_SDFG}.compile", cache_state)
    hooks.step(_PARSE, _program, "frontend", size=_not_known_yet)
    hooks.step("dace.transformation.auto.auto_optimize:auto_optimize", _graph, "lowering", size=elements)
    hooks.step(f"{_SDFG}.compile", _graph, "codegen", size=elements, last=True)
    hooks.phase(f"{_SDFG}.simplify", "optimize", "simplify", elements)
    hooks.phase(f"{_SDFG}.validate", "validate", "validate", elements)
    # Library nodes have been expanded by now, so this is the graph that becomes code.
    hooks.phase("dace.codegen.codegen:_get_codegen_targets", "codegen", "choose targets", elements)
    hooks.replace("dace.config:Config.get", functools.partial(_cold_config, hooks))
    _hook_build_system(hooks)


def _hook_build_system(hooks: Hooks) -> None:
    # From version 2 on, programs share their headers and CMake's results, so only the first one pays for those.
    shares_builds = not sys.modules["dace"].__version__.startswith(("0.", "1."))

    def begin_command(command: Any, *args: Any, **kwargs: Any) -> None:
        if str(command).startswith("cmake --build"):
            hooks.begin_pass("link", "C++ compiler")
        else:
            hooks.begin_pass("startup" if shares_builds else "link", "configure CMake")

    hooks.phase(f"{_BUILD}:generate_program_folder", "codegen", "write files")
    hooks.phase(f"{_BUILD}:configure_and_compile", "link", "prepare the build", hooks.unmeasured(_sources))
    # Only the innermost calls are `elsewhere`, or the compiler's time would count twice.
    hooks.observe(f"{_BUILD}:_run_liveoutput", begin_command, elsewhere="processes")
    if shares_builds:
        hooks.phase("dace.codegen.command_db:replay", "link", "C++ compiler", elsewhere="processes")
        hooks.phase("dace.codegen.command_db:capture", "startup", "configure CMake", elsewhere="processes")
        hooks.phase(f"{_BUILD}:prepare_precompiled_header", "startup", "precompile headers", elsewhere="processes")
        hooks.replace(f"{_BUILD}:build_cache_root", functools.partial(_cold_root, hooks))


def _cold_config(hooks: Hooks, get: Function) -> Function:
    """Move the default build folder. DaCe's own variable would overrule a folder that a test chooses."""
    usual = get("default_build_folder")

    @functools.wraps(get)
    def cold_get(*key: str) -> Any:
        __tracebackhide__ = True
        value = get(*key)
        if key == ("default_build_folder",) and value == usual:
            folder = hooks.cold_folder(_CACHE)
            if folder is not None:
                return os.path.join(folder, "programs")
        return value

    return cold_get


def _cold_root(hooks: Hooks, root: Function) -> Function:
    @functools.wraps(root)
    def cold_root(*args: Any, **kwargs: Any) -> Any:
        return hooks.cold_folder(_CACHE) or root(*args, **kwargs)

    return cold_root


def _not_known_yet(*args: Any, **kwargs: Any) -> int:
    """Mark a pass's work as a size, which is added once its result is there."""
    return 0


def _program(program: Any, args: Any, kwargs: Any, *rest: Any, **options: Any) -> Kernel:
    try:
        types, _, constants, _ = program._get_type_annotations(args, kwargs)
    except Exception:  # the user's mistake, which DaCe is about to raise
        types = constants = {}
    parts = [*map(_type, types.values()), *(f"{name}={shown(value)}" for name, value in constants.items())]
    return Kernel(program.f, f"({', '.join(parts)})", internal=str(program.f.__module__).startswith("dace."))


def _graph(sdfg: Any, *args: Any, **kwargs: Any) -> Kernel:
    if sdfg in _origins:
        return _origins[sdfg]
    types = [_type(data) for _, data in sorted(sdfg.arrays.items()) if not data.transient]
    nodes = []
    for node, _ in sdfg.all_nodes_recursive():
        code = getattr(node, "code", None)
        nodes.append(getattr(code, "as_string", type(node).__name__))
    return Kernel(sdfg.name, f"({', '.join(types)})", source=repr(sorted(map(str, nodes))))


def _type(data: Any) -> str:
    name = getattr(getattr(data.dtype, "type", None), "__name__", type(data.dtype).__name__)
    return name if type(data).__name__ == "Scalar" else f"{name}[{', '.join(map(str, data.shape))}]"


def _elements(sdfg: Any, *args: Any, **kwargs: Any) -> int:
    nodes = list(sdfg.all_nodes_recursive())
    edges = list(sdfg.all_edges_recursive())
    return _WORK_PER_ELEMENT * (len(nodes) + len(edges))


def _sources(program_folder: Any, *args: Any, **kwargs: Any) -> int:
    # The list, since the folder may still hold the files of another graph of the same name.
    rows = Path(program_folder, "dace_files.csv").read_text(encoding="utf-8").splitlines()
    files = [Path(program_folder, "src", *row.split(",")) for row in rows]
    return sum(generated_tokens(file.read_text(encoding="utf-8", errors="replace")) for file in files)
