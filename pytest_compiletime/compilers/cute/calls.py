"""Records each `cute.compile`, and each direct call of a `@cute.jit` function up to its launch."""

from __future__ import annotations

import contextlib
import functools
import inspect
import threading
import weakref
from collections.abc import Iterator, Mapping, Sequence
from types import FunctionType
from typing import Any

from cutlass.base_dsl.dsl_lock import dsl_lock

from pytest_compiletime.api import Function, Hooks, Kernel
from pytest_compiletime.compilers.cute import signatures

_COMPILE = "cutlass.base_dsl.compiler:CompileCallable"
_LAUNCHES = (
    "cutlass.base_dsl.jit_executor:JitCompiledFunction.run_compiled_program",
    "cutlass.cutlass_dsl.tvm_ffi_provider:TVMFFIJitCompiledFunctionBase.run_compiled_program",
)
_as_written: weakref.WeakKeyDictionary[FunctionType, FunctionType] = weakref.WeakKeyDictionary()


def install(hooks: Hooks) -> None:
    """Hook the entry points."""
    calls = _Calls(hooks)
    hooks.replace(f"{_COMPILE}._compile", calls.compile)
    hooks.replace(f"{_COMPILE}.compile_to", calls.compile_to)
    hooks.replace("cutlass.base_dsl.dsl:BaseDSL._call_jit_target", calls.call)
    for launch in _LAUNCHES:
        hooks.replace(launch, calls.launch)


class _Calls(threading.local):
    """One thread's compilation in progress, and the wrappers that begin and end it."""

    def __init__(self, hooks: Hooks) -> None:
        self.hooks = hooks
        self.record: contextlib.ExitStack | None = None
        self.traced: dict[FunctionType, None] = {}  # in the order of their first calls

    def compile(self, original: Function) -> Function:
        @functools.wraps(original)
        def wrapper(compiler: Any, /, func: Any, *args: Any, **kwargs: Any) -> Any:
            __tracebackhide__ = True
            with self._recorded(func, args, kwargs, compiler), self._in_pass("frontend", "trace"):
                return original(compiler, func, *args, **kwargs)

        return wrapper

    def compile_to(self, original: Function) -> Function:
        @functools.wraps(original)
        def wrapper(compiler: Any, /, target: Any, func: Any, *args: Any, **kwargs: Any) -> Any:
            __tracebackhide__ = True
            with self._recorded(func, args, kwargs, compiler), self._in_pass("codegen", "stages"):
                return original(compiler, target, func, *args, **kwargs)

        return wrapper

    def call(self, original: Function) -> Function:
        @functools.wraps(original)
        def wrapper(func: FunctionType, executor: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
            __tracebackhide__ = True
            if self.record is not None:  # it is inlined into the function that is being traced
                self.traced[func] = None
                return original(func, executor, args, kwargs)
            if executor != "_func":  # a kernel, which only a `@cute.jit` function can launch
                return original(func, executor, args, kwargs)
            with self._recorded(func, args, kwargs, None), self._in_pass("frontend", "trace"):
                return original(func, executor, args, kwargs)

        return wrapper

    def launch(self, original: Function) -> Function:
        @functools.wraps(original)
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            __tracebackhide__ = True
            if self.record is not None:  # a direct call has compiled, and goes on to run
                self.record.close()
            return original(*args, **kwargs)

        return wrapper

    def _in_pass(self, phase: str, name: str) -> contextlib.AbstractContextManager[None]:
        return self.hooks.observed_block(lambda: self.hooks.begin_pass(phase, name))

    @contextlib.contextmanager
    def _recorded(self, func: Any, args: Sequence[Any], kwargs: Mapping[str, Any], compiler: Any) -> Iterator[None]:
        if self.record is not None:
            yield
            return
        begin = functools.partial(self._begin, func, args, kwargs, compiler)
        # The lock comes first, so that threads do not count their waits for each other.
        with dsl_lock, contextlib.ExitStack() as self.record:
            self.record.callback(self._forget)
            self.record.enter_context(self.hooks.observed_block(begin))
            self.record.callback(self.hooks.observed(lambda: None, self.hooks.unmeasured(self._name_functions)))
            yield

    def _begin(self, func: Any, args: Sequence[Any], kwargs: Mapping[str, Any], compiler: Any) -> None:
        if callable(func) and not inspect.isroutine(func):
            func = func.__call__
        if inspect.ismethod(func):
            args = (func.__self__, *args)
            func = func.__func__
        func = inspect.unwrap(func)
        if not hasattr(func, "_decorator_kind"):  # CuTe tells the user that it has no decorator
            return
        self.traced[func] = None
        dsl = getattr(func, "_dsl_object", None) or func._dsl_cls._get_dsl()
        arguments = signatures.Speller(self.hooks).arguments(func, args, kwargs)
        details = signatures.Speller(self.hooks, in_full=True).arguments(func, args, kwargs)
        signature = ", ".join([*arguments.values(), *signatures.options(compiler, kwargs)])
        is_internal = str(func.__module__).startswith("cutlass.")
        self.hooks.begin_compilation(
            Kernel(_written(func), f"({signature})", source=str(details), variant=dsl.envar.arch, internal=is_internal)
        )
        self.hooks.name_arguments(arguments)

    def _name_functions(self) -> None:
        users = [each for each in self.traced if not str(each.__module__).startswith("cutlass.")]
        self.hooks.set_functions([_written(each) for each in users], as_source=True)

    def _forget(self) -> None:
        self.record = None
        self.traced.clear()


def _written(function: FunctionType) -> FunctionType:
    """Return a function as the user wrote it. CuTe replaces its code when it first traces it."""
    if function not in _as_written:
        code = getattr(function, "_original_code", function.__code__)
        copy = FunctionType(code, function.__globals__, function.__name__, function.__defaults__, function.__closure__)
        copy.__qualname__ = function.__qualname__
        _as_written[function] = copy
    return _as_written[function]
