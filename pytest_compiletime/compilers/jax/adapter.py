"""The adapter for JAX. Tracing, lowering and XLA are each a step, which JAX caches separately.

Its public listeners give a bare name and no signature, so they cannot tell two kernels of one function apart.
Allocations are its work, though only roughly: dozens of caches make Python's follow the order of the tests, and XLA
makes one more MLIR context whenever its threads fall behind. The sizes, which count operations, explain a change.
"""

from __future__ import annotations

import functools
import os
import sys
import threading
from collections.abc import Mapping
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary, ref

import pytest_compiletime
from pytest_compiletime.api import Function
from pytest_compiletime.compilers.jax import cache, equinox, internals, names, placement
from pytest_compiletime.model import outlines
from pytest_compiletime.record import cpus, identity, native
from pytest_compiletime.record.hooks import CompilerHooks
from pytest_compiletime.record.identity import Identity
from pytest_compiletime.record.recorder import recorder
from pytest_compiletime.record.stack import Need, OpenSpan
from pytest_compiletime.record.wrappers import unmeasured

COMPILER = "jax"
# XLA takes about as long over an empty module as over 40 operations, and over each as LLVM over 10 instructions.
_MODULE_SIZE = 400
_OPERATION_SIZE = 10

_OPTIONS = ("static_argnames", "donate_argnums", "keep_unused")


class _Kernel(NamedTuple):
    """What tracing finds out, and each later step needs too."""

    who: Identity
    inputs: Mapping[str, Any] = {}
    options: Mapping[str, object] = {}
    callback: tuple[str | None, int | None] | None = None  # the place of a host callback, once lowering has met one

    def step(self, hooks: CompilerHooks, phase: str) -> OpenSpan:
        """Return the span of a step that comes after tracing."""
        span = hooks.new_span(self.who, phase, last=phase == "codegen")
        span.inputs, span.options = self.inputs, self.options
        return span


_traced: WeakKeyDictionary[Any, _Kernel] = WeakKeyDictionary()  # by jaxpr
_needs: WeakKeyDictionary[Any, Need] = WeakKeyDictionary()  # likewise
_lowered: WeakKeyDictionary[Any, _Kernel] = WeakKeyDictionary()  # by module


class _PerThread(threading.local):
    """What one hook leaves for a later one, whose arguments do not lead back to the user's function."""

    jaxpr: ref[Any] | None = None  # the one that is about to be lowered, before its dead code is removed
    placements: placement.Placements = ()  # of its arguments
    last_lowered: tuple[str, _Kernel] | None = None  # a module's name, and its kernel


_thread = _PerThread()


def install(hooks: CompilerHooks) -> None:
    """Hook JAX's three steps, and its cache."""
    # Or our wrappers would count as the user's code, and show in the module's source locations.
    for module in ("source_info_util", "traceback_util"):
        sys.modules[f"jax._src.{module}"].register_exclusion(os.path.dirname(pytest_compiletime.__file__))

    hooks.count_roughly("libjax_common")
    if hooks.profiling_lines:
        from pytest_compiletime.compilers.jax import lines

        lines.install(hooks)
    internals.observe_tracing(hooks, functools.partial(_trace, hooks), _trace_done)
    hooks.observe(internals.prepare_lowering(), _remember)
    hooks.observe(internals.LOWER, functools.partial(_lower, hooks), _lower_done)
    hooks.observe("jax._src.compiler:compile_or_get_cached", functools.partial(_compile, hooks))
    hooks.phase(internals.run_xla(), "codegen", "xla", _module_size, elsewhere="threads")
    hooks.cache_clear("jax._src.api:clear_caches")
    cache.install(hooks)
    for target in internals.one_time_costs():
        hooks.setup(target)
    with hooks.optional():
        hooks.phase("jax._src.xla_bridge:_init_backend", "startup", "start the back end")
        hooks.observe("jax._src.pjit:_resolve_and_lower", _remember_arguments)
        hooks.replace(internals.LOWER_FUNCTION, functools.partial(_noting_function, hooks))


@unmeasured
def _identify(call: internals.Call) -> Identity:
    who = names.of_call(call)
    return equinox.with_arguments(who, call) if equinox.is_filtered(call) else who


def _trace(hooks: CompilerHooks, call: internals.Call) -> None:
    caller = hooks.open_span
    who = names.known_as_jaxs_own(call) if caller is not None else None
    who = who or _identify(call)
    # Most of jax.numpy is jitted, and is traced for its first caller only.
    if who.internal and caller is not None:
        recorder.enter(None, "trace JAX's own functions", counted=False, timed=False)
        return
    if who.internal and not sys.modules["jax._src.core"].trace_state_clean():
        return
    span = hooks.new_span(who, "frontend")
    span.subject = call.function
    if caller is not None:
        caller.calls.add(who.kernel)
        span.unfinished = False  # a nested function is only traced
    recorder.open(span)
    recorder.enter("frontend", "trace", size=0, timed=not who.internal)


def _trace_done(jaxpr: Any, call: internals.Call) -> None:
    span = recorder.current
    if span is None or span.subject is not call.function:
        return
    span.subject = None
    span.tentative = jaxpr in _traced  # a new jit of an old function finds the old jaxpr
    if span.tentative:
        return
    kernel = _traced[jaxpr] = _describe_traced(span.identify(), jaxpr, call)
    who = kernel.who
    if span.parent is not None and span.parent.compiler == COMPILER and names.is_librarys_closure(who):
        who = who._replace(internal=True)
    span.identify = lambda: who
    span.inputs, span.options = kernel.inputs, kernel.options
    _note_needs(span, jaxpr)
    recorder.add_size(_count_equations(jaxpr.jaxpr, with_callees=False))


@unmeasured
def _note_needs(span: OpenSpan, jaxpr: Any) -> None:
    """Note the jitted functions that a jaxpr calls. JAX traces each for its first caller only."""
    span.meets = _needs[jaxpr] = Need()
    for equation in names.equations(jaxpr.jaxpr, with_callees=False):
        callee = equation.params.get("jaxpr")
        if callee is not None and callee in _needs:
            span.needs.add(_needs[callee])


@unmeasured
def _describe_traced(who: Identity, jaxpr: Any, call: internals.Call) -> _Kernel:
    if who.internal:
        return _Kernel(names.of_jaxpr(who.kernel, jaxpr))
    options = {}
    if not equinox.is_filtered(call):  # it sets options of its own
        options = {name: getattr(call.info, name) for name in _OPTIONS if getattr(call.info, name)}
    if call.info.compiler_options_kvs:
        options["compiler_options"] = dict(call.info.compiler_options_kvs)
    primitives = names.primitives_of(jaxpr)
    return _Kernel(identity.with_variant(who, primitives), {outlines.OPERATIONS: len(primitives)}, options)


def _remember(*args: Any, **kwargs: Any) -> None:
    """Note the whole jaxpr. JAX lowers a copy without its dead code, and only if it has not done so before."""
    _thread.jaxpr = ref(internals.whole_jaxpr(args, kwargs))


def _remember_arguments(args: Any, *others: Any, **kwargs: Any) -> None:
    _thread.placements = placement.of_arguments(args)


def _lower(hooks: CompilerHooks, name: str, jaxpr: Any, **kwargs: Any) -> None:
    whole = _thread.jaxpr() if _thread.jaxpr else None
    _thread.jaxpr = None
    if whole is None or whole.jaxpr.debug_info.func_src_info != jaxpr.jaxpr.debug_info.func_src_info:
        whole = jaxpr
    kernel = _traced.get(whole) or _Kernel(unmeasured(names.of_jaxpr)(name, whole))
    size = _count_equations(jaxpr.jaxpr, with_callees=True)
    recorder.open(kernel.step(hooks, "lowering"))
    placements, _thread.placements = _thread.placements, ()
    if not kernel.who.internal:
        unmeasured(placement.note)(hooks, whole, placements)
    recorder.enter("lowering", "jaxpr to StableHLO", size)


def _noting_function(hooks: CompilerHooks, lower_fun: Function) -> Function:
    """Have the function behind a custom primitive count as part of each kernel that it is traced for."""

    @functools.wraps(lower_fun)
    def make_rule(fun: Any, *args: Any, **kwargs: Any) -> Function:
        rule: Function = lower_fun(fun, *args, **kwargs)
        function = names.users_function(fun)
        if function is None:
            return rule
        return hooks.observed(rule, lambda *args, **kwargs: hooks.add_input(function.__qualname__, function.__code__))

    return make_rule


def _lower_done(result: Any, name: str, jaxpr: Any, **kwargs: Any) -> None:
    span = recorder.current
    if span is not None:
        callback = _first_callback(jaxpr.jaxpr) if result.host_callbacks else None
        kernel = _lowered[result.module] = _Kernel(span.identify(), span.inputs, span.options, callback)
        _thread.last_lowered = _name(result.module), kernel


@unmeasured
def _first_callback(jaxpr: Any) -> tuple[str | None, int | None]:
    """Return the file and the line of a host callback in a jaxpr, as far as they can be found."""
    for equation in names.equations(jaxpr):
        if equation.primitive.name.endswith(("callback", "debug_print")):
            for frame in internals.user_frames(equation):
                return frame.file_name, frame.start_line
    return None, None


def _compile(hooks: CompilerHooks, backend: Any, module: Any, *args: Any, **kwargs: Any) -> None:
    kernel = _lowered.get(module) or _identify_copy(module)
    span = kernel.step(hooks, "codegen")
    if backend.platform != "cpu":  # each other back end is a library of its own
        native.count_in(span, "xla_cuda_plugin", "codegen")
    span.target = unmeasured(_target)(backend)
    recorder.open(span)
    if kernel.callback is not None:
        unmeasured(cache.note_callback)(hooks, *kernel.callback)


def _target(backend: Any) -> str:
    """Return the platform with the kind of its first device, or with the model of the CPU."""
    if backend.platform == "cpu":
        return f"cpu {cpus.host_cpu()}"
    return identity.printable(f"{backend.platform} {backend.local_devices()[0].device_kind}")


def _identify_copy(module: Any) -> _Kernel:
    """Identify a copy of a lowered module, such as JAX makes to fill in symbolic shapes."""
    if _thread.last_lowered is not None:
        name, kernel = _thread.last_lowered
        if name == _name(module):
            return kernel
    return _Kernel(Identity(_name(module)))


def _name(module: Any) -> str:
    return identity.stable(module.operation.attributes["sym_name"].value)


@unmeasured
def _count_equations(jaxpr: Any, with_callees: bool) -> int:
    """Return the size of a jaxpr. It is at least 1, since a size of 0 means that none was measured."""
    return 1 + sum(1 for _ in names.equations(jaxpr, with_callees))


@unmeasured
def _module_size(backend: Any, module: Any, *args: Any, **kwargs: Any) -> int:
    """Count a module's operations, with each function once for each call, since XLA inlines them."""
    advance = sys.modules["jaxlib.mlir.ir"].WalkResult.ADVANCE
    bodies: dict[str, list[str | None]] = {}
    body: list[str | None] = []

    def visit(operation: Any) -> Any:
        name = operation.name
        if name == "func.func":  # which comes after its body
            bodies[operation.attributes["sym_name"].value] = body[:]
            body.clear()
        else:
            body.append(operation.attributes["callee"].value if name == "func.call" else None)
        return advance

    @functools.cache
    def inlined(name: str | None) -> int:
        return 1 if name is None else sum(map(inlined, bodies.get(name, ())))

    module.operation.walk(visit)
    return _MODULE_SIZE + _OPERATION_SIZE * inlined("main")
