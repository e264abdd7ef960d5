"""The adapter for torch.compile: Dynamo, AOTAutograd and Inductor, as phases of one kernel for each frame.

Allocations are its work, though only roughly, since PyTorch fills dozens of caches as it goes. The sizes, which count
the tensor operations in a graph, explain a change.
"""

from __future__ import annotations

import contextlib
import functools
import sys
import weakref
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass, field
from types import CodeType
from typing import Any

from pytest_compiletime.api import Function, Hooks, Kernel
from pytest_compiletime.compilers.torch import ENTRANCE, frames, graphs, guards, inductor

_DYNAMO = "torch._dynamo"
_LAZY_BACKWARD = "torch._functorch._aot_autograd.runtime_wrappers:AutogradLazyBackwardCompileInfo.__init__"
_TRANSLATOR = f"{_DYNAMO}.symbolic_convert"
# A backward pass is compiled at its first use, or never. This many of the latest frames are remembered for that.
_FRAMES_KEPT = 4096
_INNER_BACKEND = ("_torchdynamo_orig_backend", "_torchdynamo_orig_callable")  # the second before 2.9
# What only the first compilation of a process pays for.
_FIRST_USE = (
    f"{_DYNAMO}.trace_rules:get_torch_obj_rule_map",
    f"{_DYNAMO}.trace_rules:get_tensor_method",
    f"{_DYNAMO}.backends.registry:_lazy_import",
    f"{_DYNAMO}.variables.torch:TorchInGraphFunctionVariable._get_handlers",
)


@dataclass
class _Frame:
    """What the hooks of a frame leave for each other, and for its backward pass."""

    kernel: Kernel
    parameters: Sequence[str]  # that the `args` of a decorator's wrapper stand for
    full_graph: bool
    options: dict[str, Any]
    inputs: dict[str, Any] = field(default_factory=dict)
    breaks: set[tuple[str, int]] = field(default_factory=set)  # Dynamo starts again after a break, and meets it again
    backward: weakref.ref[Any] | None = None  # its graph
    is_recompiled: bool = False

    @property
    def code(self) -> CodeType | None:
        """The code of its function, unless that is known only by name."""
        return getattr(self.kernel.function, "__code__", None)


_frames: OrderedDict[Any, _Frame] = OrderedDict()  # by Dynamo's id of the compilation


def install(hooks: Hooks) -> None:
    """Hook Dynamo's compilation of a frame, the lazy backward pass, and the stages inside both."""
    hooks.when_imported(f"{_DYNAMO}.trace_rules", _skip_our_wrappers)

    def bound(callback: Function) -> Function:
        return functools.partial(callback, hooks)

    hooks.count_roughly("libtorch_python", "libtorch_cpu", "libc10")
    hooks.observe(ENTRANCE, bound(_begin_frame))
    hooks.observe(f"{_DYNAMO}.output_graph:OutputGraph.call_user_compiler", bound(_begin_backend))
    hooks.observe(_LAZY_BACKWARD, _remember_backward)
    hooks.replace(f"{_DYNAMO}.callback:CompilationCallbackHandler.install_callbacks", bound(_recording_backward))
    hooks.observe(f"{_DYNAMO}.guards:get_and_maybe_log_recompilation_reasons", after=bound(_note_recompile))
    hooks.observe(f"{_DYNAMO}.cache_size:exceeds_recompile_limit", after=bound(_note_limit))
    hooks.when_imported(_TRANSLATOR, bound(_watch_breaks))
    hooks.cache_clear(f"{_DYNAMO}:reset_code_caches")
    # A frame holds its function's globals, which must not live longer than they do in Dynamo.
    hooks.observe(f"{_DYNAMO}:reset_code_caches", _frames.clear)
    inductor.install(hooks, _is_recompiling)
    with hooks.optional():
        hooks.phase(f"{_DYNAMO}.guards:CheckFunctionManager.__init__", "frontend", "guards")
        hooks.replace("torch._subclasses.fake_tensor:FakeTensorMode._dispatch_impl", bound(_uncounted_if_static))
        hooks.first_use(f"{_DYNAMO}.funcname_cache:_add_file", "index a source file")
        for target in _FIRST_USE:
            hooks.setup(target, once=True)


def _skip_our_wrappers() -> None:
    """Keep Dynamo from compiling the recorder's functions, when one runs inside a compiled function."""
    sys.modules[f"{_DYNAMO}.trace_rules"].add("pytest_compiletime.record")


def _uncounted_if_static(hooks: Hooks, original: Function) -> Function:
    """Leave out the work of finding an operation's result for fixed shapes, which one frame does for all later ones."""
    uncounted = hooks.uncounted(original)

    @functools.wraps(original)
    def dispatch(mode: Any, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        has_symbols = getattr(mode.shape_env, "var_to_range", None)
        return (original if has_symbols else uncounted)(mode, *args, **kwargs)

    return dispatch


def _watch_breaks(hooks: Hooks) -> None:
    is_method = hasattr(sys.modules[_TRANSLATOR].InstructionTranslatorBase, "log_graph_break")  # since 2.10
    owner = "InstructionTranslatorBase." if is_method else ""
    hooks.observe(f"{_TRANSLATOR}:{owner}log_graph_break", functools.partial(_note_break, hooks))


def _begin_frame(hooks: Hooks, code: Any, globals: Any, locals: Any, *args: Any, **kwargs: Any) -> None:
    _builtins, _closure, backend, full_graph, *_ = args
    kernel, parameters = hooks.unmeasured(frames.describe)(code, globals, locals)
    _frames[kwargs["compile_id"]] = _Frame(kernel, parameters, full_graph, _options(backend, full_graph))
    if len(_frames) > _FRAMES_KEPT:
        _frames.popitem(last=False)
    hooks.begin_compilation(kernel)
    _add_options(hooks, _frames[kwargs["compile_id"]])
    hooks.begin_pass("frontend", "Dynamo", graphs.EMPTY_SIZE)


def _options(backend: Any, full_graph: bool) -> dict[str, Any]:
    """Return what `torch.compile` was given. A mode shows as the settings of Inductor's that it stands for."""
    while inner := next(filter(None, map(getattr(backend, "__dict__", {}).get, _INNER_BACKEND)), None):
        backend = inner
    options = {"fullgraph": True} if full_graph else {}
    if not type(backend).__name__.startswith("_TorchCompile"):
        return options
    given = {"dynamic": backend.dynamic, **vars(backend).get("config", {})}
    if backend.compiler_name != "inductor":
        given["backend"] = backend.compiler_name
    return options | {name: value for name, value in given.items() if value is not None}


def _add_options(hooks: Hooks, frame: _Frame) -> None:
    for name, value in frame.options.items():
        hooks.add_option(name, value)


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
    own_codes = output.root_tx.f_code, frame.code
    for code in output.tracing_context.traced_code:
        if not graphs.is_torchs(code.co_filename) and not frames.is_resumed(code) and code not in own_codes:
            frame.inputs[code.co_qualname] = code
    _begin_lowering(hooks, frame, operations)


def _remember_backward(info: Any, bw_module: Any, *args: Any, **kwargs: Any) -> None:
    frame = _open_frame()
    if frame is not None:
        frame.backward = weakref.ref(bw_module)


def _recording_backward(hooks: Hooks, install_callbacks: Function) -> Function:
    """Record the block in which a backward pass is compiled at its first use.

    PyTorch has public callbacks for that block, but `torch._dynamo.reset()` removes them.
    """
    # A compiled function can call `backward`, and Dynamo would then trace all that these call.
    disabled = sys.modules["torch"]._disable_dynamo

    @functools.wraps(install_callbacks)
    def wrapper(handler: Any, trigger: Any, *args: Any, **kwargs: Any) -> Any:
        block = install_callbacks(handler, trigger, *args, **kwargs)
        if trigger.name != "LAZY_BACKWARD":
            return block
        recorded = contextlib.ExitStack()  # PyTorch enters it at once
        recorded.enter_context(block)
        recorded.enter_context(hooks.observed_block(functools.partial(_begin_backward, hooks)))
        return recorded

    disabled_wrapper: Function = disabled(wrapper)
    return disabled_wrapper


def _begin_backward(hooks: Hooks) -> None:
    forward = _open_frame()
    if forward is None or forward.backward is None:  # AOTAutograd was used without Dynamo
        return
    hooks.begin_compilation(frames.backward_of(forward.kernel))
    _add_options(hooks, forward)
    _begin_lowering(hooks, forward, hooks.unmeasured(graphs.operations)(forward.backward()))


def _begin_lowering(hooks: Hooks, frame: _Frame, operations: list[Any]) -> None:
    for name, value in frame.inputs.items():
        hooks.add_input(name, value)
    if hooks.profiling_lines:
        hooks.unmeasured(graphs.weigh_lines)(hooks, operations)
    hooks.begin_pass("lowering", "AOTAutograd and the back end", graphs.size(operations))


def _note_recompile(hooks: Hooks, reasons: Any, *args: Any, **kwargs: Any) -> None:
    frame = _open_frame()
    if frame is not None and reasons and not kwargs.get("skip_logging"):
        frame.is_recompiled = True
        reason, cure = guards.explain(reasons[0], hooks.hide_private, frame.parameters)
        file, line = guards.line_of(reasons[0], _traced_files(frame))
        hooks.add_event("recompile", reason, file=file, line=line, cure=cure)


def _is_recompiling() -> bool:
    frame = _open_frame()
    return frame is not None and frame.is_recompiled


def _traced_files(frame: _Frame) -> list[str]:
    """Return the file of a frame, and those that its earlier compilations have traced."""
    traced = (code for each in _frames.values() if each.code == frame.code for code in each.inputs.values())
    return [code.co_filename for code in (frame.code, *traced) if isinstance(code, CodeType)]


def _note_limit(hooks: Hooks, result: tuple[bool, str], *args: Any, **kwargs: Any) -> None:
    exceeded, setting = result
    config, frame = sys.modules[f"{_DYNAMO}.config"], _open_frame()
    raises_instead = config.fail_on_recompile_limit_hit or (frame is not None and frame.full_graph)
    if exceeded and not raises_instead:
        hooks.add_event("fallback", f"it reached the {setting} of {getattr(config, setting)}")


def _note_break(hooks: Hooks, *args: Any, **kwargs: Any) -> None:
    """Note a graph break. Before 2.11, Dynamo passes its stack in place of the exception."""
    given = (*args, *kwargs.values())
    code_options = next(each for each in given if isinstance(each, dict))
    reason = next((each for each in given if isinstance(each, str)), "")
    exc = next((each for each in given if isinstance(each, BaseException)), None)
    stack = getattr(exc, "real_stack", None) or kwargs.get("user_stack")
    stack = stack or sys.modules["torch._guards"].TracingContext.extract_stack()
    places = [(each.filename, each.lineno) for each in stack if not graphs.is_torchs(each.filename)]
    file, line = places[-1] if places else (code_options["co_filename"], code_options["co_firstlineno"])
    frame = _open_frame()
    # A user can do nothing about a break in one of PyTorch's own frames, such as an optimizer's.
    if frame is not None and (file, line) not in frame.breaks and not graphs.is_torchs(file):
        frame.breaks.add((file, line))
        why = getattr(exc, "gb_type", None) or str(exc or reason).strip().partition("\n")[0]
        hooks.add_event("graph-break", why, file=file, line=line)
