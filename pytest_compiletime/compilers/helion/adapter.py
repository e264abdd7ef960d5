"""The adapter for Helion: binding a kernel to its arguments, and generating code for each configuration.

Allocations are its work, though only roughly, since it traces with PyTorch and sympy, which fill caches as they go.
"""

from __future__ import annotations

import ast
import functools
import weakref
from collections.abc import Mapping, Sequence
from typing import Any

from pytest_compiletime.api import Function, Hooks, Kernel
from pytest_compiletime.compilers.helion import ENTRANCE, generated, signatures

_BOUND = "helion.runtime.kernel:BoundKernel"
_COMPILER = "helion._compiler.kernel_compiler:KernelCompiler"

_bindings: weakref.WeakKeyDictionary[Any, signatures.Binding] = weakref.WeakKeyDictionary()  # by bound kernel


def install(hooks: Hooks) -> None:
    """Hook the two compilations, and the stages of the first."""

    def bound(callback: Function) -> Function:
        return functools.partial(callback, hooks)

    hooks.count_roughly("libtorch_python", "libtorch_cpu", "libc10")
    hooks.observe(ENTRANCE, bound(_begin_binding))
    hooks.phase(f"{_COMPILER}.propagate_types", "typing", "propagate types")
    hooks.phase(f"{_COMPILER}.lower", "lowering", "trace to device IR")
    hooks.observe(f"{_BOUND}.to_code", bound(_begin_generating))
    hooks.cache(f"{_BOUND}.compile_config", lambda *args, **kwargs: None if hooks.ran("codegen") else "memory")
    hooks.observe(f"{_BOUND}.compile_config", bound(_begin_loading), bound(_note_module))
    hooks.cache_clear("helion.runtime.kernel:Kernel.reset")
    if hooks.profiling_lines:
        with hooks.optional():
            hooks.observe("helion._compiler.ast_extension:NodeVisitor.visit", bound(_begin_statement))


def _begin_binding(hooks: Hooks, bound: Any, kernel: Any, args: Sequence[Any], **options: Any) -> None:
    binding = _bindings[bound] = hooks.unmeasured(signatures.binding_of)(kernel, args)
    hooks.begin_compilation(Kernel(kernel.fn, signatures.signature(binding, {}), variant=binding.layouts))
    hooks.name_arguments(binding.arguments)
    hooks.begin_pass("frontend", "bind")


def _begin_generating(hooks: Hooks, bound: Any, config: Any = None, **options: Any) -> None:
    _begin_for_config(hooks, bound, config)
    hooks.begin_pass("codegen", "generate code")


def _begin_loading(hooks: Hooks, bound: Any, config: Any = None, **options: Any) -> None:
    _begin_for_config(hooks, bound, config)
    hooks.begin_pass("cache", "load the generated module")


def _begin_for_config(hooks: Hooks, bound: Any, config: Any) -> None:
    binding = _bindings.get(bound)
    if binding is None:  # it was bound before the run began
        return
    settings = _settings_of(bound, config)
    signature = f"{signatures.signature(binding, settings)} to {bound.settings.backend}"
    variant = f"{binding.layouts} {sorted(settings.items())}"
    hooks.begin_compilation(Kernel(bound.kernel.fn, signature, variant=variant))
    if bound.kernel.configs:
        hooks.add_option("configs", [dict(each) for each in bound.kernel.configs])


def _settings_of(bound: Any, config: Any) -> Mapping[str, object]:
    """Return the configuration that a call means. Helion's own way to find that prints a message."""
    if config is None:
        config = bound._config or next(iter(bound.kernel.configs), None)
    return config if isinstance(config, Mapping) else {}


def _note_module(hooks: Hooks, function: Any, bound: Any, *args: Any, **kwargs: Any) -> None:
    file = getattr(function, "__globals__", {}).get("__file__")
    if file is not None:
        hooks.unmeasured(generated.note)(file, bound.kernel.fn)


def _begin_statement(hooks: Hooks, visitor: Any, node: Any) -> None:
    if isinstance(node, ast.stmt) and (location := getattr(node, "_location", None)):
        hooks.begin_line(location.filename, location.lineno)
