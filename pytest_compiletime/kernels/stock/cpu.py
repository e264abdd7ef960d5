"""Puts the cache under numba's `@njit`, `@vectorize` and `@guvectorize`."""

from __future__ import annotations

import copy
import functools
import inspect
import itertools
import os
import sys
from typing import Any
from weakref import WeakKeyDictionary

import llvmlite.binding as llvm
from numba.core import bytecode, compiler, config, entrypoints

from pytest_compiletime.api import Function
from pytest_compiletime.compilers.precompiling import PrecompileHooks
from pytest_compiletime.kernels.errors import Opaque
from pytest_compiletime.kernels.fingerprint import toolchain
from pytest_compiletime.kernels.fingerprint.walk import Fingerprint
from pytest_compiletime.kernels.frontend import numba_state
from pytest_compiletime.kernels.stock import callees, entries, keys

_WRAPPERS = "numba.np.ufunc.wrappers"
_OF_THE_CPU = ("Python", "numba", "llvmlite", "numpy", "compiler")  # the last words of the toolchain's parts
# The starts of the settings that change no code. Every other one is part of the key.
_NOT_FOR_CODE = ("CACHE_", "CUDA_", "THREADING_", "NUMBA_NUM_THREADS", "NUMBA_DEFAULT_NUM_THREADS", "COLOR_", "GDB_")
_UNRESOLVED = ".numba.unresolved$"

_loaded: WeakKeyDictionary[Any, tuple[Any, ...]] = WeakKeyDictionary()  # by library, in the form of numba's own cache
_kept: set[str] = set()  # the symbols of the functions that the folder has


def install(hooks: PrecompileHooks) -> None:
    """Hook the function through which all dispatchers compile, and those that build a ufunc's loops."""
    _number_functions_at_random()
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=_number_functions_at_random)
    entries.watch_warnings(hooks)
    note_overload = hooks.uncounted(keys.note_overload)
    hooks.observe("numba.core.typing.templates:_OverloadFunctionTemplate._get_impl", after=note_overload)
    hooks.replace("numba.core.compiler:compile_extra", functools.partial(_through_folder, hooks))
    if not hooks.loading:
        return
    hooks.replace("numba.core.compiler:CompileResult._reduce", _reducing_loaded)
    hooks.replace(f"{_WRAPPERS}:build_ufunc_wrapper", functools.partial(_with_kept_ufunc_loop, hooks))
    hooks.replace(f"{_WRAPPERS}:build_gufunc_wrapper", functools.partial(_with_kept_gufunc_loop, hooks))


def _number_functions_at_random() -> None:
    """A function's number is part of its symbols. Two with one symbol, from different runs, would be linked as one."""
    bytecode.FunctionIdentity._unique_ids = itertools.count(10**17 + int.from_bytes(os.urandom(7)))  # 18 digits


def _through_folder(hooks: PrecompileHooks, original: Function) -> Function:
    @functools.wraps(original)
    def compile_extra(typingctx: Any, targetctx: Any, func: Any, *args: Any, **kwargs: Any) -> Any:
        compile = functools.partial(original, typingctx, targetctx, func, *args, **kwargs)
        span = hooks.open_span
        is_dispatched = span is not None and span.subject is func and getattr(span, "targetoptions", None) is not None
        if not is_dispatched or args:
            return compile()
        if numba_state.is_toolchain(numba_state.home(func)) and not keys.is_numbas_own(func):
            return compile()  # a helper, which its caller's entry contains
        if kwargs["return_type"] is not None:
            keys.declared.setdefault(func, []).append((tuple(kwargs["args"]), kwargs["return_type"]))
        entry = _Function(targetctx, func, kwargs, compile)
        return entries.load_or_compile(hooks, entry, entry.compile)

    return compile_extra


class _Function(entries.Entry):
    """One signature of a function."""

    def __init__(self, context: Any, function: Any, request: dict[str, Any], compile: Function) -> None:
        super().__init__(f"{function.__module__}.{function.__qualname__}{request['args']}", request["args"])
        self._context, self._function, self._request = context, function, request
        self._compile = compile
        self._flags = _spelt(request["flags"])  # with those that it takes over from its caller
        self._dispatchers: list[object] = []
        self._callees: list[callees.Built] | None = None

    def compile(self) -> Any:
        result = self._compile()
        if result.library is not None:
            callees.note_compiled(self._function, result, self._flags)
        return result

    def fingerprint(self) -> Fingerprint:
        request, flags = self._request, self._request["flags"]
        config.reload_config()
        entrypoints.init_all()  # other packages register their extensions here
        if request.get("pipeline_class", compiler.Compiler) is not compiler.Compiler:
            raise Opaque("its own pipeline")
        if flags.enable_pyobject or flags.debuginfo or getattr(config, "JIT_COVERAGE", False):
            raise Opaque("object mode, debugging or coverage")
        parts = {name: text for name, text in toolchain.versions().items() if name.endswith(_OF_THE_CPU)}
        parts["the target"] = " ".join(self._context.codegen().magic_tuple())
        parts["the flags"] = self._flags
        for name, value in vars(config).items():
            if name.isupper() and not name.startswith(_NOT_FOR_CODE) and isinstance(value, int | str | tuple | None):
                parts[f"numba's setting {name}"] = repr(value)
        signature = tuple(request["args"]), request["return_type"]
        found = keys.of_function(self._function, signature, request["locals"], parts, positions=False)
        if any("set_num_threads" in text for text in found.parts.values()):  # it is compiled with the limit
            found.parts["numba's setting NUM_THREADS"] = str(config.NUMBA_NUM_THREADS)
        self._dispatchers = found.dispatchers
        return found

    def reduce(self, result: Any) -> Any:
        library = result.library
        if result.objectmode or result.lifted:
            raise Opaque("object mode")
        if inspect.isgeneratorfunction(self._function):
            raise Opaque("its `yield`")
        if library.has_dynamic_globals:
            raise Opaque("an address that it holds, as of a C function or of an array that is not contiguous")
        if any(each.name.startswith(_UNRESOLVED) for each in library._final_module.global_variables):
            raise Opaque("functions that call each other in a circle")
        description = copy.copy(result.fndesc)  # numba empties the one that it stores
        description.global_dict = None
        reduced = result._replace(fndesc=description, type_annotation="")._reduce()
        _kept.add(description.mangled_name)
        own = callees.built[library]
        return reduced, _added_symbols(library), own.options, list(callees.among(own, self._dispatchers))

    def why_unusable(self, stored: Any) -> str | None:
        (*_, preparations, _), symbols, _, needed = stored
        self._context.refresh()
        self._callees = callees.ask_for(needed, self._request["flags"])
        if self._callees is None:
            return "a callee has taken over other options from its first caller, as after a new order of the tests"
        for prepare in preparations:
            prepare()
        return _why_unlinkable(symbols)

    def rebuild(self, stored: Any) -> Any:
        reduced, _, options, _ = stored
        context = compiler._make_subtarget(self._context, self._request["flags"])  # a ufunc's loop is built with it
        result = compiler.CompileResult._rebuild(context, *reduced)
        getattr(result.library, "_reload_init", set()).update(result.reload_init)  # for its callers' entries
        self._context.insert_user_function(result.entry_point, result.fndesc, [result.library])
        _loaded[result.library] = reduced
        _kept.add(result.fndesc.mangled_name)
        arguments = tuple(result.signature.args)
        callees.built[result.library] = callees.Built(self._function, arguments, options, self._callees or ())
        return _inspectable(result, self._compile)

    def code(self, stored: Any) -> str:
        return _ir_of(stored[0][0])


def _spelt(flags: Any) -> str:
    """numba's own summary has the set of `fastmath` in an order that differs between processes."""
    values = flags.values() | {"fastmath": sorted(getattr(flags.fastmath, "flags", ()))}
    return repr(sorted(values.items()))


def _added_symbols(library: Any) -> list[str]:
    """Return the functions that a library takes from this process. numba adds some only when it first needs them."""
    wanted = [each.name for each in library._final_module.functions if each.is_declaration]
    return list(filter(llvm.address_of_symbol, wanted))


def _why_unlinkable(symbols: list[str]) -> str | None:
    """Name a symbol that this process lacks. LLVM would end the process for it."""
    missing = next(itertools.filterfalse(llvm.address_of_symbol, symbols), None)
    return missing and f"it needs {missing}, which numba has not set up yet"


def _ir_of(serialized_library: Any) -> str:
    _, _, (_, bitcode) = serialized_library
    return str(llvm.parse_bitcode(bitcode))


def _reducing_loaded(original: Function) -> Function:
    """Let `cache=True` save a result that we have loaded. numba can serialize only what it has compiled."""
    return functools.wraps(original)(lambda result: _loaded.get(result.library) or original(result))


def _inspectable(result: Any, compile: Function) -> Any:
    """Return a loaded result that compiles after all when it is asked for what only a compilation leaves behind."""
    compiled = functools.cache(compile)

    class Annotation:
        def __getattr__(self, name: str) -> Any:
            return getattr(compiled().type_annotation, name)

        def __str__(self) -> str:
            return str(compiled().type_annotation)

    class Metadata(dict[str, Any]):
        def __missing__(self, name: str) -> Any:
            return compiled().metadata[name]

        def get(self, name: str, default: Any = None) -> Any:
            return super().get(name, compiled().metadata.get(name, default))

    def of_symbol(method: str, symbol: str, /, *args: Any, **kwargs: Any) -> Any:
        # The function has another symbol in the new library.
        return getattr(compiled().library, method)(compiled().fndesc.mangled_name, *args, **kwargs)

    library = result.library
    library.get_llvm_str = lambda: compiled().library.get_llvm_str()
    library.get_asm_str = lambda: compiled().library.get_asm_str()
    library.get_function_cfg = functools.partial(of_symbol, "get_function_cfg")
    library.get_disasm_cfg = functools.partial(of_symbol, "get_disasm_cfg")
    return result._replace(type_annotation=Annotation(), metadata=Metadata())


def _with_kept_ufunc_loop(hooks: PrecompileHooks, original: Function) -> Function:
    @functools.wraps(original)
    def build(library: Any, context: Any, fname: str, signature: Any, objmode: bool, cres: Any) -> Any:
        def compile() -> Any:
            info = original(library, context, fname, signature, objmode, cres)
            info.library.enable_object_caching()
            return info

        return _loop(hooks, cres, f"ufunc {signature}", compile)

    return build


def _with_kept_gufunc_loop(hooks: PrecompileHooks, original: Function) -> Function:
    @functools.wraps(original)
    def build(py_func: Any, cres: Any, sin: Any, sout: Any, cache: bool, is_parfors: bool) -> Any:
        # numba's own cache would hold a loop under another run's symbols.
        compile = functools.partial(original, py_func, cres, sin, sout, False, is_parfors)
        return _loop(hooks, cres, f"gufunc {sin} {sout}", compile)

    return build


def _loop(hooks: PrecompileHooks, kernel: Any, layout: str, compile: Function) -> Any:
    if kernel.fndesc.mangled_name not in _kept:
        return compile()
    return entries.load_or_compile(hooks, _Loop(kernel, layout), compile)


class _Loop(entries.Entry):
    """The loop that a ufunc runs around one signature of its kernel. It optimises that kernel once more."""

    def __init__(self, kernel: Any, layout: str) -> None:
        super().__init__(f"{kernel.fndesc.mangled_name} {layout}", ())
        self._kernel = kernel

    def fingerprint(self) -> Fingerprint:
        # No other code in any run has the kernel's symbol. One from numba's own cache has another context.
        return Fingerprint({"the kernel": self.name, "numba's runtime": str(self._kernel.target_context.enable_nrt)})

    def reduce(self, result: Any) -> Any:
        return result.library.serialize_using_object_code(), result.name, _added_symbols(result.library)

    def why_unusable(self, stored: Any) -> str | None:
        return _why_unlinkable(stored[2])

    def rebuild(self, stored: Any) -> Any:
        serialized, name, _ = stored
        library = self._kernel.target_context.codegen().unserialize_library(serialized)
        return sys.modules[_WRAPPERS]._wrapper_info(library=library, env=self._kernel.environment, name=name)

    def code(self, stored: Any) -> str:
        return _ir_of(stored[0])
