"""Reads what numba holds: dispatchers, types and settings.

A cache hit runs through here, so nothing of numba's is imported. An object of numba's can exist only if its module
does.
"""

from __future__ import annotations

import functools
import inspect
import os
import sys
from dataclasses import fields
from types import FunctionType
from typing import Any

from pytest_compiletime.kernels.job import Options

# What these define is covered by the toolchain's versions.
_TOOLCHAIN = frozenset(
    {"numba", "numba_cuda", "llvmlite", "numpy", "builtins", "math", "cmath", "operator", "_operator"}
    | {"random", "_random", "heapq", "_heapq"}
)
# The settings that change generated code, and their defaults.
SETTINGS = {
    "OPT": 3,
    "BOUNDSCHECK": None,
    "CUDA_DEBUGINFO_DEFAULT": 0,
    "CUDA_ENABLE_NRT": False,
    "DEBUG_JIT": 0,
    "DISABLE_JIT": 0,
    "ENABLE_CUDASIM": 0,
    "EXTEND_VARIABLE_LIFETIMES": 0,
    "FORCE_CUDA_CC": None,
}
_VARIABLES = {name: f"NUMBA_{name.removesuffix('_DEFAULT')}" for name in SETTINGS}
_NOT_FOR_CODE = frozenset(["lineinfo", "link", "extensions", "lto", "cache"])
# numba types whose name says all there is to say, once their members are described too.
_NAMED_TYPES = frozenset(
    {"Integer", "Float", "Complex", "Boolean", "NoneType", "Bfloat16", "NPDatetime", "NPTimedelta", "RawPointer"}
    | {"CharSeq", "UnicodeCharSeq", "UnicodeType", "Record", "Array", "NestedArray", "CPointer", "VectorType"}
    | {"Tuple", "UniTuple", "NamedTuple", "NamedUniTuple", "EnumMember", "IntEnumMember"}
    | {"List", "Set", "ListType", "DictType", "Optional", "StarArgTuple", "StarArgUniTuple", "NumberClass", "DType"}
    | {"IntegerLiteral", "StringLiteral", "BooleanLiteral", "SliceType", "RangeType", "NumPyRandomGeneratorType"}
)


def is_toolchain(module: object) -> bool:
    """Say whether a module's name is one of those that the toolchain's versions cover."""
    return isinstance(module, str) and module.partition(".")[0] in _TOOLCHAIN


def home(value: Any) -> object:
    """Return the name of the module that defines a value. ``functools.wraps`` cannot fool this."""
    if not isinstance(value, FunctionType) and is_a(value, "Intrinsic"):
        value = value._defn
    if isinstance(value, FunctionType):
        return value.__globals__.get("__name__")
    return getattr(value, "__module__", None) or type(value).__module__


_CLASSES = {
    "CUDADispatcher": [("numba.cuda.dispatcher", "CUDADispatcher")],
    "Dispatcher": [("numba.cuda.dispatcher", "CUDADispatcher"), ("numba.core.dispatcher", "Dispatcher")],
    "Intrinsic": [("numba.cuda.extending", "_Intrinsic"), ("numba.core.extending", "_Intrinsic")],
    "Type": [("numba.cuda.types", "Type"), ("numba.core.types", "Type")],
    "Literal": [("numba.cuda.types", "Literal"), ("numba.core.types", "Literal")],
    "Signature": [("numba.cuda.typing.templates", "Signature"), ("numba.core.typing.templates", "Signature")],
    "Extern": [("numba.cuda.compiler", "ExternFunction")],
    "Linkable": [("numba.cuda.cudadrv.linkable_code", "LinkableCode")],
}


def is_a(value: object, kind: str) -> bool:
    """Say whether a value is one of numba's or numba-cuda's objects of this kind, which is a key of `_CLASSES`."""
    return _derives_from(type(value), kind)


def is_type_class(kind: type) -> bool:
    """Say whether a class is a kind of numba type."""
    return _derives_from(kind, "Type")


def _derives_from(cls: type, kind: str) -> bool:
    # The first `issubclass` of each pair would ask all of numba's abstract classes, for longer than a cache hit takes.
    return any(getattr(sys.modules.get(module), name, None) in cls.__mro__ for module, name in _CLASSES[kind])


def unwrap(fn: Any) -> tuple[FunctionType, Options] | None:
    """Return the Python function behind a kernel and its decorator's options, or None if it is no kernel."""
    if isinstance(fn, FunctionType):
        return fn, Options()
    if not is_a(fn, "CUDADispatcher"):
        return None
    given = fn.targetoptions
    if given.get("device"):
        raise TypeError(f"{fn.py_func.__qualname__} is a device function: compile a kernel that calls it")
    if given.get("debug"):
        # A debug build is several PTX modules, and reports exceptions through numba-cuda's own launcher.
        raise TypeError(
            f"{fn.py_func.__qualname__} has debug=True, which only numba-cuda's own launch supports: "
            "use lineinfo=True, or compile its .py_func"
        )
    chosen = {option.name: given[option.name] for option in fields(Options) if option.name in given}
    chosen["link"] = tuple(given.get("link") or ())
    return fn.py_func, Options(**chosen)


def callee_options(dispatcher: Any) -> dict[str, object]:
    """Return those options of a device function that can change the code of its callers."""
    options = {name: value for name, value in dispatcher.targetoptions.items() if name not in _NOT_FOR_CODE}
    if not dispatcher._can_compile:
        options["signatures"] = fixed_signatures(dispatcher)
    return options


def fixed_signatures(dispatcher: Any) -> tuple[tuple[tuple[Any, ...], Any, bool], ...]:
    """Return the signatures that a function's decorator was given. There are none if it takes any types.

    Each is the argument types, the return type (None if it was left out), and whether that much is certain.
    """
    built = () if dispatcher._can_compile else dispatcher.overloads.values()
    return tuple((tuple(each.signature.args), *declared_return(each)) for each in built)


def declared_return(built: Any) -> tuple[Any, bool]:
    """Return a compiled function's declared return type, and whether that is certain.

    numba-cuda keeps only the type that came out, so whether it was declared is read from the typed code.
    """
    result, annotation = built.signature.return_type, getattr(built, "type_annotation", None)
    if annotation is None:  # a kernel, which returns nothing
        return result, True
    returns = _returns(annotation)
    if is_a(result, "Literal") or any(returned != result for _, returned in returns):
        return None, True
    return result, any(value != returned for value, returned in returns)


@functools.lru_cache(maxsize=1024)
def _returns(annotation: Any) -> list[tuple[Any, Any]]:
    """For each ``return``, the type of its value and the type that this is converted to."""
    return [
        (annotation.typemap[statement.value.value.name], annotation.typemap[statement.target.name])
        for block in annotation.blocks.values()
        for statement in block.body
        if getattr(getattr(statement, "value", None), "op", None) == "cast"
    ]


def declaration(extern: Any) -> tuple[tuple[object, ...], list[object]]:
    """Return what ``cuda.declare_device`` was told, and the files to link. Only the target context keeps them."""
    context = sys.modules["numba.cuda.descriptor"].cuda_target.target_context
    _, implementation = context._defns[extern].versions[-1]
    [library] = implementation.libs
    convention = type(inspect.signature(implementation).parameters["fndesc"].default.call_conv).__name__
    return (extern.name, extern.sig, convention, library.use_cooperative), list(library._linking_files)


def settings() -> dict[str, str]:
    """Return numba's settings that are not at their default.

    numba reads the environment again at each compile, so both the setting and its variable count.
    """
    config = getattr(sys.modules.get("numba.cuda.core.config"), "__dict__", SETTINGS)
    found = {}
    for name, default in SETTINGS.items():
        value, variable = config.get(name, default), os.environ.get(_VARIABLES[name])
        if variable is not None or value != default:
            found[f"numba's setting {name}"] = f"{value!r}" if variable is None else f"{value!r} ({variable})"
    return found


def header_folders() -> list[str]:
    """Return the folders in which linked C++ finds the user's headers."""
    name = "CUDA_NVRTC_EXTRA_SEARCH_PATHS"
    given = getattr(sys.modules.get("numba.cuda.core.config"), name, None) or os.environ.get(f"NUMBA_{name}")
    return given.split(":") if given else []


def is_imported() -> bool:
    """Say whether numba-cuda has been imported far enough to read a signature."""
    return "numba.cuda.core.sigutils" in sys.modules


def type_members(value: Any) -> tuple[Any, ...] | None:
    """Return the types and classes inside a numba type, or None for a value that is not a type that we know."""
    kind = type(value)
    if not (is_a(value, "Type") and kind.__name__ in _NAMED_TYPES and is_toolchain(kind.__module__)):
        return None
    # The dtype of a tuple only repeats its members, as a union where they differ.
    members = [*getattr(value, "types", [getattr(value, "dtype", None)]), getattr(value, "instance_class", None)]
    members += [vars(value).get(name) for name in ("key_type", "value_type", "type", "instance_type")]
    if kind.__name__ == "Record":
        members += [field.type for field in value.fields.values()]
    return tuple(member for member in members if member is not None)
