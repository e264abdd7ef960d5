"""The adapter for GT4Py: programs of `gt4py.next`, and stencils of `gt4py.cartesian`.

A program is parsed where it is defined, lowered where it is called and built in a worker: each is a record.
"""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from pytest_compiletime.api import Kernel
from pytest_compiletime.compilers.texts import generated_tokens, shown
from pytest_compiletime.record import identity
from pytest_compiletime.record.hooks import CompilerHooks
from pytest_compiletime.record.identity import Identity

_CACHE = "COMPILETIME_GT4PY_CACHE"
_NEXT = "gt4py.next"
_WORKFLOW = f"{_NEXT}.otf.recipes:OTFCompileWorkflow.__call__"
_GTFN = f"{_NEXT}.program_processors.codegens.gtfn"
_BUILD = f"{_NEXT}.otf.compilation.build_systems"
_CARTESIAN = "gt4py.cartesian"


def install(hooks: CompilerHooks) -> None:
    """Hook both of GT4Py's front ends, and move their caches once they are imported."""
    _hook_next(hooks)
    _hook_cartesian(hooks)
    hooks.when_imported(f"{_NEXT}.config", functools.partial(_cold_next, hooks))
    hooks.when_imported(f"{_CARTESIAN}.config", functools.partial(_cold_cartesian, hooks))


def _hook_next(hooks: CompilerHooks) -> None:
    def record(target: str, phase: str, name: str, identify: Callable[..., Identity | None]) -> None:
        def before(*args: Any, **kwargs: Any) -> None:
            who = hooks.unmeasured(identify)(*args, **kwargs)
            if who is not None:
                hooks.begin_identified(who)
                hooks.begin_pass(phase, name)

        hooks.observe(target, before)

    def cache_state(result: Any, workflow: Any, *args: Any, **kwargs: Any) -> str | None:
        if not hasattr(workflow.compilation, "builder_factory"):  # DaCe builds it, and has a record of its own
            return None
        return "miss" if hooks.ran("link") else "disk"

    # Never wrap a function that a workflow holds: GT4Py hashes all that its closure reaches, and would not finish.
    record(f"{_NEXT}.otf.workflow:StepSequence.__call__", "frontend", "parse", _parsed)
    record(f"{_NEXT}.backend:Transforms.__call__", "lowering", "to GTIR", _lowered)
    hooks.first_use(f"{_NEXT}.ffront.foast_to_past:ItirShim.__gt_gtir__", "lower an operator for all its variants")
    hooks.cache(_WORKFLOW, cache_state)  # first, so that it runs inside the compilation
    record(_WORKFLOW, "cache", "look up and load", _built)
    hooks.phase(f"{_GTFN}.gtfn_module:GTFNTranslationStep.__call__", "codegen", "C++")
    hooks.phase(f"{_GTFN}.gtfn_module:GTFNTranslationStep._preprocess_program", "optimize", "transform GTIR")
    hooks.phase(f"{_GTFN}.itir_to_gtfn_ir:GTFN_lowering.apply", "lowering", "to GTFN")
    hooks.phase(f"{_NEXT}.otf.binding.nanobind:BindingCodeGenerator.apply", "codegen", "bindings")
    for project in ("compiledb:CompiledbProject", "cmake:CMakeProject"):
        hooks.phase(f"{_BUILD}.{project}.build", "link", "C++ compiler", _project, elsewhere="processes")
    hooks.phase(f"{_BUILD}.compiledb:_cc_create_compiledb", "startup", "configure CMake", elsewhere="processes")
    hooks.first_use("filelock:BaseFileLock.acquire", "wait for another build")


def _hook_cartesian(hooks: CompilerHooks) -> None:
    backend = f"{_CARTESIAN}.backend.base"
    hooks.compilation(f"{_CARTESIAN}.stencil_builder:StencilBuilder.build", _stencil, "codegen")
    hooks.phase(f"{_CARTESIAN}.frontend.gtscript_frontend:GTScriptFrontend.generate", "frontend", "parse")
    hooks.phase(f"{_CARTESIAN}.gtc.passes.oir_pipeline:DefaultPipeline.run", "optimize", "transform OIR")
    hooks.phase(f"{backend}:BaseBackend.load", "cache", "load")
    hooks.cache(f"{backend}:BaseBackend.load", lambda found, backend: "miss" if found is None else "disk")
    extension = f"{backend}:BasePyExtBackend.build_extension_module"
    hooks.phase(extension, "link", "C++ compiler", _extension, elsewhere="processes")


def _cold_folder(hooks: CompilerHooks) -> str | None:
    folder = hooks.cold_folder(_CACHE)
    if folder is not None:
        os.makedirs(folder, exist_ok=True)  # GT4Py makes only the last level
    return folder


def _cold_next(hooks: CompilerHooks) -> None:
    def move(cache: Any, *args: Any) -> None:
        if cache.path.parent == usual:
            cache.path = config.BUILD_CACHE_DIR / cache.path.name
            cache.path.mkdir(parents=True, exist_ok=True)

    folder = _cold_folder(hooks)
    if folder is not None:
        config: Any = sys.modules[f"{_NEXT}.config"]
        usual = config.BUILD_CACHE_DIR.resolve()
        config.BUILD_CACHE_DIR = Path(folder, ".gt4py_cache")
        # If GT4Py came in before the plugin did, its back ends have the user's folder already.
        hooks.observe("gt4py._core.filecache:FileCache._get_path", move)


def _cold_cartesian(hooks: CompilerHooks) -> None:
    folder = _cold_folder(hooks)
    if folder is not None:
        sys.modules[f"{_CARTESIAN}.config"].cache_settings["root_path"] = folder


def _named(name: str, signature: str, file: str | None, line: int | None, source: str) -> Identity:
    """Name a program after its file. A worker is told the program's name and its file, but not its module."""
    name = name.removeprefix("__field_operator_")
    name = f"{Path(file).stem}.{name}" if file else name
    return Identity(identity.stable(name), identity.stable(signature), file, line, source)


def _of_function(function: Any, signature: str) -> Identity:
    who = identity.of_function(function, "")
    return _named(function.__name__, signature, who.file, who.line, who.source)


def _parsed(steps: Any, inp: Any) -> Identity | None:
    parsing = type(inp).__name__ in ("DSLFieldOperatorDef", "DSLProgramDef")
    return _of_function(inp.definition, "[parse]") if parsing else None


def _lowered(transforms: Any, inp: Any) -> Identity | None:
    if not hasattr(inp.data, "definition"):
        return None
    return _of_function(inp.data.definition, f"{_signature(inp.args)} [lower]")


def _built(workflow: Any, inp: Any) -> Identity:
    program = inp.data
    translation = getattr(workflow.translation, "step", workflow.translation)  # inside its cache
    backend = type(translation).__name__.partition("Translat")[0].lower()
    device = getattr(getattr(translation, "device_type", None), "name", "cpu").lower()
    # A program that is specialised on a value loses its own location, but its parameters keep theirs.
    places = (node.location for node in (program, *program.params))
    file, line = next(((place.filename, place.line) for place in places if place), (None, None))
    signature = f"{_signature(inp.args)} [{backend}:{device}]"
    return _named(str(program.id), signature, file, line, identity.digest(str(program)))


def _signature(args: Any) -> str:
    """Spell the argument types, and then whatever else a variant is specialised on."""
    if not hasattr(args, "argument_descriptor_contexts"):  # values, whose types are not known yet
        return "()"
    static = []
    for context in args.argument_descriptor_contexts.values():
        for name, known in context.items():
            text = _static(known)
            if text:
                static.append(f"{name}={text}")
    types = [*map(str, args.args), *(f"{name}: {kind}" for name, kind in sorted(args.kwargs.items()))]
    return f"({', '.join(types + sorted(static))})"


def _static(known: Any) -> str:
    """Spell what a variant knows about one argument: its value, its domain, or nothing."""
    if known is None:
        return ""
    if isinstance(known, tuple):
        return "/".join(filter(None, map(_static, known)))
    if hasattr(known, "value"):
        return shown(known.value)
    return str(getattr(known, "domain", ""))


def _stencil(builder: Any) -> Kernel:
    given = {**builder.externals, **builder.dtypes}
    constants = ", ".join(sorted(f"{shown(name)}={shown(value)}" for name, value in given.items()))
    # Not `builder.definition`, which begins to parse it.
    return Kernel(builder._definition, f"({constants}) [{builder.backend.name}]")


def _project(project: Any) -> int:
    return _tokens(project.source_files)


def _extension(backend: Any, pyext_sources: Mapping[str, Any], *args: Any, **kwargs: Any) -> int:
    return _tokens(pyext_sources)


def _tokens(files: Mapping[str, Any]) -> int:
    sources = [text for name, text in files.items() if isinstance(text, str) and name != "CMakeLists.txt"]
    return sum(map(generated_tokens, sources))
