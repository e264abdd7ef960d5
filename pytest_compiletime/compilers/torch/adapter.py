"""The adapter for torch.compile: Dynamo, AOTAutograd and Inductor, as phases of one kernel for each frame.

PyTorch fills dozens of caches as it goes, so allocations follow the order of the tests. Every phase's work is the
number of tensor operations in its graph, which is also the same for static and for dynamic shapes.
"""

from __future__ import annotations

import functools
import sys
from collections import OrderedDict
from typing import Any, NamedTuple

from pytest_compiletime.api import Function, Hooks, Kernel
from pytest_compiletime.compilers.torch import ENTRANCE, frames, graphs, guards, inductor

_DYNAMO = "torch._dynamo"
_LAZY_BACKWARD = "torch._functorch._aot_autograd.runtime_wrappers:_AutogradBackwardCompiler.get_or_compile"
_BACKWARD = " backward"
# A backward pass is compiled at its first use, or never. This many of the latest frames are remembered for that.
_FRAMES_KEPT = 4096
# What only the first compilation of a process pays for.
_FIRST_USE = (
    f"{_DYNAMO}.trace_rules:get_torch_obj_rule_map",
    f"{_DYNAMO}.trace_rules:get_tensor_method",
    f"{_DYNAMO}.backends.registry:_lazy_import",
    f"{_DYNAMO}.variables.torch:TorchInGraphFunctionVariable._get_handlers",
)


class _Frame(NamedTuple):
    """What the hooks of a frame leave for each other, and for its backward pass."""

    kernel: Kernel
    inputs: dict[str, Any]
    breaks: set[tuple[str, int]]  # Dynamo starts again after a break, and meets it again
    full_graph: bool


_frames: OrderedDict[Any, _Frame] = OrderedDict()  # by Dynamo's id of the compilation


def install(hooks: Hooks) -> None:
    """Hook Dynamo's compilation of a frame, the lazy backward pass, and the stages inside both."""
    hooks.when_imported(f"{_DYNAMO}.trace_rules", _skip_our_wrappers)

    def bound(callback: Function) -> Function:
        return functools.partial(callback, hooks)

    hooks.observe(ENTRANCE, bound(_begin_frame))
    hooks.observe(_LAZY_BACKWARD, bound(_begin_backward))
    # A compiled function can call `backward`, and Dynamo would then trace our callbacks.
    hooks.replace(_LAZY_BACKWARD, sys.modules["torch"]._disable_dynamo)
    hooks.observe(f"{_DYNAMO}.output_graph:OutputGraph.call_user_compiler", bound(_begin_backend))
    hooks.phase(f"{_DYNAMO}.guards:CheckFunctionManager.__init__", "frontend", "guards")
    hooks.observe(f"{_DYNAMO}.guards:get_and_maybe_log_recompilation_reasons", after=bound(_note_recompile))
    hooks.observe(f"{_DYNAMO}.cache_size:exceeds_recompile_limit", after=bound(_note_limit))
    hooks.observe(f"{_DYNAMO}.symbolic_convert:InstructionTranslatorBase.log_graph_break", bound(_note_break))
    hooks.cache_clear(f"{_DYNAMO}:reset_code_caches")
    # A frame holds its function's globals, which must not live longer than they do in Dynamo.
    hooks.observe(f"{_DYNAMO}:reset_code_caches", _frames.clear)
    for target in _FIRST_USE:
        hooks.setup(target, once=True)
    inductor.install(hooks)


def _skip_our_wrappers() -> None:
    """Keep Dynamo from compiling the recorder's functions, when one runs inside a compiled function."""
    sys.modules[f"{_DYNAMO}.trace_rules"].add("pytest_compiletime.record")


def _begin_frame(hooks: Hooks, code: Any, globals: Any, locals: Any, *args: Any, **kwargs: Any) -> None:
    _builtins, _closure, _backend, full_graph, *_ = args
    kernel = hooks.unmeasured(frames.describe)(code, globals, locals)
    _frames[kwargs["compile_id"]] = _Frame(kernel, {}, set(), full_graph)
    if len(_frames) > _FRAMES_KEPT:
        _frames.popitem(last=False)
    hooks.begin_compilation(kernel)
    hooks.begin_pass("frontend", "Dynamo", graphs.EMPTY_SIZE)


def _open_frame() -> _Frame | None:
    return _frames.get(sys.modules["torch._guards"].CompileContext.current_compile_id())


def _begin_backend(hooks: Hooks, output: Any, graph_module: Any, *args: Any, **kwargs: Any) -> None:
    """Note what Dynamo has traced, and begin the back end. For Inductor, that starts with AOTAutograd."""
    frame = _open_frame()
    if frame is None or not hooks.compiling:
        return
    operations = hooks.unmeasured(graphs.operations)(graph_module)
    hooks.add_size(graphs.size(operations) - graphs.EMPTY_SIZE)
    frame.inputs["the number of operations that it traces"] = len(operations)
    for code in output.tracing_context.traced_code:
        if not graphs.is_torchs(code.co_filename) and not frames.is_resumed(code) and code is not output.root_tx.f_code:
            frame.inputs[code.co_qualname] = code
    _begin_lowering(hooks, frame, operations)


def _begin_backward(hooks: Hooks, compiler: Any, *args: Any, **kwargs: Any) -> None:
    """Begin a backward pass if it is still to be compiled. This runs at every call of one."""
    if compiler.compiled_bw is not None or compiler.lazy_backward_info is None:
        return
    lazy = compiler.lazy_backward_info
    forward = _frames.get(getattr(lazy.saved_compile_context, "compile_id", None))
    if forward is None:  # AOTAutograd was used without Dynamo
        return
    hooks.begin_compilation(Kernel(forward.kernel.function, forward.kernel.signature + _BACKWARD))
    _begin_lowering(hooks, forward, hooks.unmeasured(graphs.operations)(lazy.bw_module))


def _begin_lowering(hooks: Hooks, frame: _Frame, operations: list[Any]) -> None:
    for name, value in frame.inputs.items():
        hooks.add_input(name, value)
    if hooks.profiling_lines:
        hooks.unmeasured(graphs.weigh_lines)(hooks, operations)
    hooks.begin_pass("lowering", "AOTAutograd and the back end", graphs.size(operations))


def _note_recompile(hooks: Hooks, reasons: Any, *args: Any, **kwargs: Any) -> None:
    if reasons and not kwargs.get("skip_logging"):
        reason, cure = guards.explain(reasons[0], hooks.hide_private)
        hooks.add_event("recompile", reason, cure=cure)


def _note_limit(hooks: Hooks, result: tuple[bool, str], *args: Any, **kwargs: Any) -> None:
    exceeded, setting = result
    config, frame = sys.modules[f"{_DYNAMO}.config"], _open_frame()
    raises_instead = config.fail_on_recompile_limit_hit or (frame is not None and frame.full_graph)
    if exceeded and not raises_instead:
        hooks.add_event("fallback", f"it reached the {setting} of {getattr(config, setting)}")


def _note_break(hooks: Hooks, translator: Any, code_options: Any, reason: str, exc: Any) -> None:
    stack = getattr(exc, "real_stack", None) or sys.modules["torch._guards"].TracingContext.extract_stack()
    places = [(each.filename, each.lineno) for each in stack if not graphs.is_torchs(each.filename)]
    file, line = places[-1] if places else (code_options["co_filename"], code_options["co_firstlineno"])
    frame = _open_frame()
    # A user can do nothing about a break in one of PyTorch's own frames, such as an optimizer's.
    if frame is not None and (file, line) not in frame.breaks and not graphs.is_torchs(file):
        frame.breaks.add((file, line))
        why = getattr(exc, "gb_type", None) or str(exc).strip().partition("\n")[0]
        hooks.add_event("graph-break", why, file=file, line=line)
