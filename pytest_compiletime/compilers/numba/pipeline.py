"""Hooks numba's pipeline, of which numba, numba-cuda and numba-cuda-mlir each carry their own copy."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any, TypeGuard

from pytest_compiletime.compilers.numba import cache, names, needs, options
from pytest_compiletime.record import identity, meters
from pytest_compiletime.record.hooks import CompilerHooks
from pytest_compiletime.record.recorder import recorder
from pytest_compiletime.record.stack import OpenSpan

# Any other pass of numba's is part of the frontend.
_TYPING_PASSES = ("nopython_type_inference", "partial_type_inference", "mlir_type_inference", "annotate_types")
_LOWERING_PASSES = (
    *("strip_phis", "inline_overloads", "nopython_rewrites", "dead_code_elimination", "ir_legalization"),
    *("nopython_supported_feature_validation", "pre_parfor_pass", "parfor_pass", "parfor_fusion_pass"),
    *("parfor_prelowering_pass", "dump_parfor_diagnostics", "native_lowering", "native_parfor_lowering"),
    *("nopython_backend", "object_mode_back_end", "create_library", "cuda_native_lowering", "cuda_backend"),
    "mlir_backend",
)
_PHASE_OF_PASS = dict.fromkeys(_TYPING_PASSES, "typing") | dict.fromkeys(_LOWERING_PASSES, "lowering")
# The flags that a callee takes over from its first caller, each with the option that asks for it.
_INHERITABLE_FLAGS = {"fastmath": "fastmath", "debuginfo": "debug"}
# numba times its own passes and locks. A faked clock (freezegun's) allocates, which is not the kernel's work.
_CLOCK_READERS = (
    "compiler_machinery:SimpleTimer.__enter__",
    "compiler_machinery:SimpleTimer.__exit__",
    "event:TimingListener.on_start",
    "event:TimingListener.on_end",
)
# At DEBUG level these log for every instruction.
_LOGGERS = ("byteflow", "interpreter", "ssa", "typeinfer")
_given_options = meters.uncounted(options.given)


class PipelineSpan(OpenSpan):
    """A compilation that one of numba's pipelines may carry out."""

    claimed = False  # a pipeline has started in it
    signature_is_text = False  # it was asked for as in `"int64(int64)"`
    own_options: frozenset[str] | None = None  # those that were asked for, where others can be inherited
    targetoptions: Mapping[str, Any] | None = None  # as its dispatcher keeps them


def install(hooks: CompilerHooks, core: str, typing: str, context_class: str) -> None:
    """Hook one copy of the pipeline, given its `core` and `typing` packages and the target of its context class."""
    compiler = hooks.compiler
    hooks.observe(f"{core}.compiler:CompilerBase.compile_extra", functools.partial(_begin_pipeline, compiler))
    hooks.observe(f"{core}.compiler:CompilerBase.compile_ir", functools.partial(_begin_pipeline_from_ir, compiler))
    hooks.observe(f"{core}.compiler_machinery:PassManager._runPass", _begin_pass)
    hooks.span(f"{context_class}._compile_subroutine_no_cache", functools.partial(_subroutine, compiler))
    hooks.observe(f"{core}.base:BaseContext.compile_subroutine", functools.partial(_ask_for_subroutine, compiler))

    hooks.phase(f"{core}.base:BaseContext.refresh", "startup", "load registries")
    hooks.phase(f"{typing}.context:BaseContext.refresh", "startup", "load registries")
    hooks.observe(f"{typing}.templates:_OverloadFunctionTemplate._build_impl", _begin_choosing_overload)
    hooks.first_use(f"{typing}.templates:FunctionTemplate.get_source_code_info", "read source")
    hooks.first_use(f"{core}.base:OverloadSelector._find", "choose implementation")
    hooks.first_use(f"{core}.config:_EnvReloader.update", "read environment")  # its work is the environment's size
    hooks.cache_fill(f"{core}.targetconfig:TargetConfig.__eq__")
    with hooks.optional():
        for reader in _CLOCK_READERS:
            hooks.cache_fill(f"{core}.{reader}")
    for logger in _LOGGERS:
        hooks.watch_logger(f"{core}.{logger}")
    cache.install(hooks, core)


def span_for(compiler: str, function: Any, signature: Any, suffix: str = "") -> PipelineSpan:
    """Return a span for compiling a function. Its name is worked out only if it turns out to be needed."""
    return PipelineSpan(compiler, functools.partial(names.identify, function, signature, suffix), function)


def request(
    compiler: str, function: Any, signature: Any, given: Mapping[str, Any] | None = None, *, inherits: bool = False
) -> OpenSpan | None:
    """Return a tentative span for a request to compile, most of which find that there is nothing to do.

    Returns None if the open span is already for this request. `given` has the options of the function's own decorator.
    With `inherits`, it takes others from its first caller.
    """
    caller = recorder.current
    if caller is not None:
        if _waits_for(caller, function):
            return None
        if not names.is_internal(function):
            caller.calls.add(identity.function_name(function))
    span = span_for(compiler, function, signature)
    span.tentative = True
    span.signature_is_text = isinstance(signature, str)
    span.meets = needs.ask(compiler, function, signature)
    if caller is None or caller.compiler is None:
        needs.join_declared(span)
    span.targetoptions = given
    if given is not None and inherits:
        span.own_options = frozenset(given)
    return span


def instructions(module: Any) -> int:
    """Return the size of an llvmlite IR module."""
    return sum(len(block.instructions) for function in module.functions for block in function.blocks)


def _waits_for(span: OpenSpan | None, function: Any) -> TypeGuard[PipelineSpan]:
    """Say whether a span has asked for this function, and no pipeline has started in it yet."""
    return isinstance(span, PipelineSpan) and span.subject is function and not span.claimed


def _begin_pipeline(compiler: str, pipeline: Any, function: Any) -> None:
    """Claim the span that asked for this function, or open one if the pipeline was started some other way."""
    span = recorder.current
    if span is not None and span.compiler is None:
        span = None  # a build
    if not _waits_for(span, function):
        if span is not None and names.is_generated(function):
            recorder.enter("frontend", "pipeline")
            return
        span = span_for(compiler, function, pipeline.state.args)
        recorder.open(span)
    if span.signature_is_text:  # numba has parsed it by now, which is too slow to do twice
        span.identify = functools.partial(names.identify, function, pipeline.state.args)
    if span.own_options is not None:
        span.inherited = _inherited_flags(pipeline.state.flags, span.own_options)
    if span.targetoptions is not None:
        span.options = _given_options(span.targetoptions)
    _claim(span)


def _begin_pipeline_from_ir(compiler: str, pipeline: Any, func_ir: Any, *args: Any, **kwargs: Any) -> None:
    span = recorder.current
    if span is None or span.compiler is None:
        _begin_pipeline(compiler, pipeline, func_ir.func_id.func)
    else:
        _claim(span)  # IR that a compilation made for itself, such as a parallel loop, is part of that compilation


def _claim(span: OpenSpan) -> None:
    if isinstance(span, PipelineSpan):
        span.claimed = True
    span.tentative = False
    recorder.enter("frontend", "pipeline")


def _inherited_flags(flags: Any, own_options: frozenset[str]) -> str:
    inherited = []
    for flag, option in _INHERITABLE_FLAGS.items():
        if getattr(flags, flag) and option not in own_options:
            inherited.append(flag)
    return ",".join(inherited)


def _subroutine(
    compiler: str, context: Any, builder: Any, impl: Any, sig: Any, *args: Any, **kwargs: Any
) -> OpenSpan | None:
    if names.is_generated(impl):
        return None
    span = span_for(compiler, impl, sig)
    span.own_options = frozenset()
    span.meets = needs.ask(compiler, impl.__code__, sig)
    return span


def _ask_for_subroutine(
    compiler: str, context: Any, builder: Any, impl: Any, sig: Any, *args: Any, **kwargs: Any
) -> None:
    # numba keeps a subroutine by its code, since the function is made anew for each use.
    needs.ask(compiler, impl.__code__, sig)


def _begin_pass(manager: Any, index: int, compiler_pass: Any, state: Any) -> None:
    name = compiler_pass.name()
    phase = _PHASE_OF_PASS.get(name)
    if phase is None:
        is_numbas = type(compiler_pass).__module__.startswith(names.PACKAGES)
        phase = "frontend" if is_numbas else "other"
    recorder.enter(phase, name)


def _begin_choosing_overload(template: Any, *args: Any, **kwargs: Any) -> None:
    # This is never work, since the next caller gets it for free. But a user's own overload can be slow.
    recorder.enter(None, "choose overload", counted=False, timed=not names.is_internal(template._overload_func))
