"""Cost by line for numba's pipeline, of which numba and numba-cuda each carry a copy.

Typing and lowering are measured on each line. The frontend works on whole functions, so its time is shared by each
line's statements. Native time is shared by each line's instructions, with those of the libraries that it links.
"""

from __future__ import annotations

import functools
import operator
from typing import Any
from weakref import WeakKeyDictionary

from pytest_compiletime.api import Function
from pytest_compiletime.compilers.numba import constructs, names
from pytest_compiletime.compilers.numba.pipeline import instructions
from pytest_compiletime.model import constructs as construct_names
from pytest_compiletime.model import notes
from pytest_compiletime.model.notes import Place
from pytest_compiletime.record import decorators, identity, lines
from pytest_compiletime.record.hooks import CompilerHooks
from pytest_compiletime.record.recorder import recorder

# The flags by which people make several kernels of one function on purpose.
_OPTIONS = ("fastmath", "auto_parallel", "boundscheck", "error_model", "release_gil", "debuginfo", "force_pyobject")
_NATIVE = ("optimize", "link", "codegen", "validate")
_LOWERING_AND_NATIVE = ("lowering", *_NATIVE)

_own_size: WeakKeyDictionary[Any, int] = WeakKeyDictionary()  # IR instructions, by code library
_instruction_counters: list[str] = []  # the compilers that have asked to count; they share one llvmlite


def install(hooks: CompilerHooks, core: str, lowering: str, library_class: str) -> None:
    """Hook one copy of the pipeline, given its `core` package, its lowering module and its code library's class."""
    typeinfer = f"{core}.typeinfer"
    hooks.observe(f"{core}.compiler:CompilerBase.compile_extra", _note_arguments)
    hooks.observe(f"{typeinfer}:CallConstraint.resolve", _type_call)
    hooks.observe(f"{typeinfer}:GetAttrConstraint.__call__", _type_attribute)
    hooks.observe(f"{typeinfer}:SetItemConstraint.__call__", _type_assignment)
    hooks.observe(f"{typeinfer}:StaticSetItemConstraint.__call__", _type_assignment)
    hooks.observe(f"{lowering}:Lower.lower_inst", _lower)
    hooks.observe(f"{lowering}:BaseLower.create_cpython_wrapper", functools.partial(_wrap, construct_names.BOXING))
    hooks.observe(f"{lowering}:BaseLower.create_cfunc_wrapper", functools.partial(_wrap, construct_names.C_WRAPPER))
    hooks.observe(f"{library_class}.add_ir_module", _note_size)
    hooks.observe(f"{library_class}.add_linking_library", _weigh_library)
    with hooks.optional():
        hooks.observe(f"{core}.inline_closurecall:InlineWorker.inline_function", hooks.unmeasured(_note_inlined))
    if not _instruction_counters:
        hooks.replace("llvmlite.ir.builder:IRBuilder._insert", _weighing_each)
    _instruction_counters.append(hooks.compiler)


def install_loops(hooks: CompilerHooks) -> None:
    """Hook parallel loops and the loops of ufuncs, which only numba itself has."""

    def lower_loop(lowerer: Any, instruction: Any) -> None:
        if type(instruction).__name__ == "Parfor":
            _begin(instruction.loc, lambda: "a parallel loop")

    hooks.observe("numba.parfors.parfor_lowering:ParforLower.lower_inst", lower_loop)
    for builder in ("build_ufunc_wrapper", "build_gufunc_wrapper"):
        hooks.observe(f"numba.np.ufunc.wrappers:{builder}", functools.partial(_wrap, construct_names.UFUNC_LOOP))


def _begin(location: Any, name_construct: lines.NameConstruct) -> Place | None:
    """Begin a line, unless it is one of the compiler's own: a helper counts as a whole, on the line that needs it."""
    span = recorder.current
    function: Any = None if span is None else span.subject
    if function is None or names.is_internal(function):
        return None
    if location.filename != function.__code__.co_filename and _is_compilers(location.filename):
        return None
    if location.line == 1 and function.__code__.co_firstlineno != 1:  # numba's place for what it has generated
        return None
    where = lines.place(location.filename, location.line)
    if not where.line:
        return None
    lines.begin(where, name_construct)
    return where


@functools.cache
def _is_compilers(file: str) -> bool:
    """Say whether a file is one that numba has inlined code from, or has made up."""
    path = file.replace("\\", "/")
    is_made_up = path == "unknown location" or path.startswith("<")
    return is_made_up or any(f"-packages/{package}/" in path for package in names.PACKAGES)


def _note_arguments(pipeline: Any, function: Any) -> None:
    span = recorder.current
    parameters = function.__code__.co_varnames
    if span is not None and span.subject is function and not names.is_internal(function):
        lines.add_arguments(span, zip(parameters, map(names.type_text, pipeline.state.args), strict=False))
        flags = pipeline.state.flags
        lines.add(span, notes.Options(str([getattr(flags, name, None) for name in _OPTIONS])))


def _note_inlined(worker: Any, caller: Any, block: Any, position: int, function: Any, *args: Any, **kw: Any) -> None:
    if names.is_internal(function):
        return
    code = function.__code__
    first = lines.place(code.co_filename, code.co_firstlineno)
    last = max(line or 0 for _, _, line in code.co_lines())
    option = decorators.option_places(function).get("inline", first)
    lines.add(recorder.current, notes.Inlined(identity.function_name(function), first.file, first.line, last, option))


def _type_call(constraint: Any, inferer: Any, variables: Any, fnty: Any) -> None:
    def name() -> str:
        return constructs.of_call(fnty, [variables[each.name].type for each in constraint.args])

    _begin(constraint.loc, name)


def _type_attribute(constraint: Any, inferer: Any) -> None:
    _begin(constraint.loc, lambda: f".{constraint.attr}")


def _type_assignment(constraint: Any, inferer: Any) -> None:
    def name() -> str:
        target, value = (inferer.typevars[each.name].type for each in (constraint.target, constraint.value))
        return constructs.of_call(operator.setitem, [target, None, value])

    _begin(constraint.loc, name)


def _lower(lowerer: Any, instruction: Any) -> None:
    where = _begin(instruction.loc, lambda: constructs.of_instruction(instruction, lowerer.fndesc.typemap))
    if where is not None and type(instruction).__name__ != "Del":
        lines.weigh(where, 1)


def _wrap(construct: str, /, *args: Any, **kwargs: Any) -> None:
    lines.begin(Place(construct=construct))


def _weighing_each(insert: Function) -> Function:
    """Return llvmlite's `_insert`, with each instruction weighing on the open line."""

    @functools.wraps(insert)
    def wrapper(builder: Any, instruction: Any) -> Any:
        where = lines.open_place()
        if where is not None:
            lines.weigh(where, 1, _LOWERING_AND_NATIVE)
        return insert(builder, instruction)

    return wrapper


def _note_size(library: Any, module: Any) -> None:
    _own_size[library] = _own_size.get(library, 0) + instructions(module)


def _weigh_library(library: Any, linked: Any) -> None:
    """Weigh the open line with all that it is the first to link into a library."""
    where = lines.open_place(named=True)
    if where is not None:
        added = _with_linked([linked]) - _with_linked(library._linking_libraries)
        # A line that adds nothing is noted too, since it needs the library just as much as the first.
        lines.weigh(where, max(1, sum(_own_size.get(each, 0) for each in added)), _NATIVE)


def _with_linked(libraries: Any) -> set[Any]:
    reached = set(libraries)
    pending = list(reached)
    while pending:
        unseen = set(getattr(pending.pop(), "_linking_libraries", ())) - reached
        reached |= unseen
        pending += unseen
    return reached
