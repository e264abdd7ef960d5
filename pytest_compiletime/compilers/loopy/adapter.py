"""The adapter for loopy. Preprocessing, scheduling, generating code and compiling it as C are each a cached step."""

from __future__ import annotations

import functools
import re
import sys
from typing import Any

from pytest_compiletime.api import Function
from pytest_compiletime.compilers.texts import tokens
from pytest_compiletime.record import identity
from pytest_compiletime.record.hooks import CompilerHooks
from pytest_compiletime.record.identity import Identity
from pytest_compiletime.record.recorder import recorder
from pytest_compiletime.record.stack import OpenSpan

_CACHE_VARIABLE = "COMPILETIME_LOOPY_CACHE"
_DICT = "pytools.persistent_dict:WriteOncePersistentDict"
_CODE_CACHE = "loopy-code-gen-cache"
# A kernel out of a cache has lost what it had worked out about itself, so its later steps are more work. Marking it
# as an inherited option keeps those steps from being compared with ones that did not follow a load.
_AFTER_LOAD = "an earlier step from the cache"
# The phase and the pass that follow a miss, by the start of the cache's name.
_PASS_AFTER_MISS = {
    "loopy-memoize-cache-preprocess_program": ("frontend", "preprocess"),
    _CODE_CACHE: ("codegen", "generate code"),
}
_WORD = re.compile(r"\w+")

_before_preprocessing: dict[tuple[str, str, str], Identity] = {}  # by the description of a preprocessed kernel
_came_from_cache: dict[Identity, bool] = {}


def install(hooks: CompilerHooks) -> None:
    """Make loopy's caches cold now, and hook the rest once loopy has been imported."""
    hooks.replace("pytools.persistent_dict:_PersistentDictBase.__init__", functools.partial(_in_cold_folder, hooks))
    imported_before_us = hasattr(sys.modules.get("loopy"), "generate_code_v2")
    if imported_before_us and hooks.cold_folder(_CACHE_VARIABLE):
        for cache in sys.modules["loopy.tools"].caches:
            cache.__init__(cache.identifier, cache.key_builder, safe_sync=False)
    hooks.when_imported("loopy", functools.partial(_hook_steps, hooks))


def _in_cold_folder(hooks: CompilerHooks, original: Function) -> Function:
    """Move only loopy's caches. Setting XDG_CACHE_HOME would move every other program's as well."""

    @functools.wraps(original)
    def init(
        self: Any, identifier: str, key_builder: Any = None, container_dir: Any = None, *args: Any, **kwargs: Any
    ) -> Any:
        if container_dir is None and str(identifier).startswith("loopy-"):
            container_dir = hooks.cold_folder(_CACHE_VARIABLE)
        return original(self, identifier, key_builder, container_dir, *args, **kwargs)

    return init


def _hook_steps(hooks: CompilerHooks) -> None:
    def preprocess(t_unit: Any, *args: Any, **kwargs: Any) -> None:
        if not _is_preprocessed(t_unit):
            _begin_step(hooks, t_unit, "frontend", "preprocess", cached=True)

    def preprocessed(result: Any, *args: Any, **kwargs: Any) -> None:
        span = hooks.open_span
        if span is not None:
            _before_preprocessing[hooks.unmeasured(_describe)(result)] = span.identify()
            _came_from_cache[span.identify()] = span.inherited == _AFTER_LOAD

    def schedule(kernel: Any, table: Any) -> None:
        _begin_step(hooks, kernel, "optimize", "schedule")

    def generate_code(t_unit: Any) -> None:
        _begin_step(hooks, t_unit, "codegen", "generate code", cached=True)

    def compile_c(compiled: Any, kernel: Any, program: Any, names: Any, code: str, *args: Any, **kwargs: Any) -> None:
        _begin_step(hooks, kernel, "link", "C compiler", size=tokens(code))

    hooks.observe("loopy.preprocess:preprocess_program", preprocess, preprocessed)
    hooks.observe("loopy.schedule:_get_one_linearized_kernel_inner", schedule)
    hooks.observe("loopy.codegen:generate_code_v2", generate_code)
    hooks.observe("loopy.target.c.c_execution:CompiledCKernel.__init__", compile_c, elsewhere="processes")
    _pass_in_step(hooks, "loopy.type_inference:infer_unknown_types", None, "infer types")
    _pass_in_step(hooks, "loopy.check:pre_codegen_checks", "validate", "checks before codegen")
    _pass_in_step(hooks, "loopy.check:check_implemented_domains", "validate", "check domains")
    _pass_in_step(hooks, f"{_DICT}.fetch", "cache", "load")
    _pass_in_step(hooks, f"{_DICT}.store", "cache", "save")
    hooks.replace(f"{_DICT}.fetch", functools.partial(_noting_cache_state, hooks))
    hooks.count_native("_isl", "frontend", "optimize", "codegen", "validate")
    hooks.watch_logger("loopy")


def _pass_in_step(hooks: CompilerHooks, target: str, phase: str | None, name: str) -> None:
    """Record each call as a pass, but only inside one of loopy's own steps: other packages use these too."""

    def before(*args: Any, **kwargs: Any) -> None:
        if hooks.compiling:
            hooks.begin_pass(phase, name)

    hooks.observe(target, before)


def _begin_step(
    hooks: CompilerHooks, program: Any, phase: str, name: str, cached: bool = False, size: int | None = None
) -> None:
    """Begin a step, or a pass if it runs inside another step. A `cached` one starts as a look into its cache."""
    if not hooks.compiling:
        who = hooks.unmeasured(_identify)(program)
        span = OpenSpan.of(hooks.compiler, who)
        span.mark_as_step(phase, last=phase == "link")
        span.tentative = phase in ("frontend", "optimize")
        if phase != "frontend" and _came_from_cache.get(who):
            span.inherited = _AFTER_LOAD
        recorder.open(span)
    if cached and sys.modules["loopy"].CACHING_ENABLED:
        hooks.begin_pass("cache", "load")
    else:
        _begin_real_work(hooks, phase, name, size)


def _begin_real_work(hooks: CompilerHooks, phase: str, name: str, size: int | None = None) -> None:
    if hooks.open_span is not None:
        hooks.open_span.tentative = False
    hooks.begin_pass(phase, name, size)


def _noting_cache_state(hooks: CompilerHooks, original: Function) -> Function:
    """Wrap a cache's `fetch`. It reports a miss by raising, which an `after` callback would not see."""

    @functools.wraps(original)
    def fetch(cache: Any, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        span = hooks.open_span
        if span is None:
            return original(cache, *args, **kwargs)
        name = str(getattr(cache, "identifier", ""))
        hits_before = _memory_hits(cache)
        try:
            found = original(cache, *args, **kwargs)
        except KeyError:
            for prefix, next_pass in _PASS_AFTER_MISS.items():
                if name.startswith(prefix) and recorder.in_phase("cache"):
                    span.cache = "miss"
                    _begin_real_work(hooks, *next_pass)  # it ends along with the step that asked
            raise
        if not name.startswith(_CODE_CACHE):
            span.inherited = _AFTER_LOAD
        elif _memory_hits(cache) > hits_before:
            span.cache = "memory"
        else:
            span.cache = "disk"
        return found

    return fetch


def _memory_hits(cache: Any) -> int:
    cache_info = getattr(getattr(cache, "_fetch", None), "cache_info", None)
    if cache_info is None:
        return 0
    return int(cache_info().hits)


def _is_preprocessed(program: Any) -> bool:
    return bool(program.state >= sys.modules["loopy.kernel"].KernelState.PREPROCESSED)


def _identify(program: Any) -> Identity:
    description = _describe(program)
    if description in _before_preprocessing and _is_preprocessed(program):
        return _before_preprocessing[description]
    name, signature, source = description
    # Callees and rules count only here, since a scheduled kernel has no callees and preprocessing expands the rules.
    rest = []
    for kernel in _subkernels(getattr(program, "callables_table", {})):
        rest += _expressions(kernel)
        rest += map(str, kernel.substitutions.values())
    file, line = identity.call_site(("loopy", "pytools"))
    return Identity(name, signature, file, line, source=identity.digest(source, sorted(rest)))


def _describe(program: Any) -> tuple[str, str, str]:
    """Return a name, a signature and a digest, from nothing that type inference or scheduling changes."""
    table = getattr(program, "callables_table", None)
    kernels = [program] if table is None else _subkernels(table)
    entry_points = [kernel for kernel in kernels if kernel.name in getattr(program, "entrypoints", ())]
    kernels = sorted(entry_points or kernels, key=lambda kernel: kernel.name)

    inputs = []
    source = []
    for kernel in kernels:
        for argument in kernel.args:
            if argument.is_input and hasattr(argument, "shape"):
                inputs.append(f"{argument.name}: {getattr(argument.dtype, 'numpy_dtype', 'auto')}")
        domains = sorted(sorted(_WORD.findall(str(domain))) for domain in kernel.domains)
        tags = sorted((name, sorted(map(str, iname.tags))) for name, iname in kernel.inames.items())
        source.append((type(kernel.target).__name__, domains, tags, _expressions(kernel)))
    name = "+".join(kernel.name for kernel in kernels)
    return identity.stable(name), identity.stable(f"({', '.join(inputs)})"), identity.digest(source)


def _subkernels(callables_table: Any) -> list[Any]:
    return [each.subkernel for each in callables_table.values() if hasattr(each, "subkernel")]


def _expressions(kernel: Any) -> list[str]:
    return sorted(str(getattr(instruction, "expression", "")) for instruction in kernel.instructions)
