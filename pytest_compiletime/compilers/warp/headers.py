"""Has Warp's compilers precompile its headers before the first build that needs them.

Each does that inside its first build, where it takes many times as long as a small kernel. So an empty source with the
same headers and options is built first, as `startup`. The real build then finds the headers ready, as later ones do.
"""

from __future__ import annotations

import contextlib
import os
import re
import sys
import threading
from typing import Any

from pytest_compiletime.api import Function, Hooks
from pytest_compiletime.compilers.warp import modules

# Clang precompiles only this header, and NVRTC all that comes before the first line of code.
_CPU_HEADER = '#include "builtin.h"\n'
_DIRECTIVES = re.compile(r"(?:[ \t]*(?:#(?:.*\\\n)*.*|//.*)?\n)*")
# These differ from module to module, and have no effect on the headers.
_LINK_INPUTS = ("ltoirs", "fatbins")


class Headers:
    """Remembers for which options the headers have been precompiled."""

    def __init__(self, hooks: Hooks) -> None:
        self._hooks = hooks
        self._ready: set[tuple[int, str, str]] = set()

    def before_cpu_builds(self, build: Function) -> Function:
        """Return a `before` callback for the function that builds CPU code."""

        def prepare(output: str, source: str, **options: Any) -> None:
            start, header, _ = _read(source).partition(_CPU_HEADER)
            if header and self._is_first(header, options):
                self._build_empty(source, output, start + header, lambda path, to: build(to, path, **options))

        return prepare

    def before_cuda_builds(self, build: Function) -> Function:
        """Return a `before` callback for the function that builds CUDA code."""

        def prepare(source: str, arch: int, output: str, **options: Any) -> None:
            directives = _leading_directives(_read(source))
            if options.get("llvm_cuda") or options.get("compile_time_trace"):
                return
            settings = {name: value for name, value in options.items() if name not in _LINK_INPUTS}
            settings["output"] = (arch, os.path.splitext(output)[1], bool(options.get("ltoirs")))
            if self._is_first(directives, settings):
                # A name of its own keeps the driver's cache from answering in NVRTC's place.
                text = f"{directives}__device__ int empty_{os.urandom(8).hex()};\n"
                self._build_empty(source, output, text, lambda path, to: build(path, arch, to, **options))

        return prepare

    def _is_first(self, header: str, options: dict[str, Any]) -> bool:
        """Say whether this thread has yet to precompile a header. Warp keeps the result apart for each thread."""
        is_debug_log = modules.config().log_level <= sys.modules["warp"].LOG_DEBUG  # it would show our build
        if is_debug_log or not options.get("use_precompiled_headers"):
            return False
        key = (threading.get_ident(), header, repr(sorted(options.items())))
        is_first = key not in self._ready
        self._ready.add(key)
        return is_first

    def _build_empty(self, real_source: str, real_output: str, text: str, build: Function) -> None:
        """Build a text beside the real source, and leave nothing there."""
        source = os.path.join(os.path.dirname(real_source), "headers" + os.path.splitext(real_source)[1])
        output = source + os.path.splitext(real_output)[1]

        def begin(*args: Any) -> None:
            self._hooks.begin_pass("startup", f"precompile the headers of {os.path.splitext(source)[1]} files")

        with contextlib.suppress(Exception):  # the real build has the same error, and reports it
            with open(source, "w", encoding="utf-8") as file:
                file.write(text)
            self._hooks.observed(build, begin)(source, output)
        for path in (source, output):
            with contextlib.suppress(OSError):
                os.remove(path)


def _read(path: str) -> str:
    with open(path, encoding="utf-8") as file:
        return file.read()


def _leading_directives(source: str) -> str:
    """Return the directives that a source begins with, without an `#if` that they leave open."""
    found = _DIRECTIVES.match(source)
    lines = found[0].splitlines(keepends=True) if found else []
    depth = end = 0
    for number, line in enumerate(lines, 1):
        directive = line.replace(" ", "")
        if directive.startswith("#if"):
            depth += 1
        elif directive.startswith("#endif"):
            depth -= 1
        if depth == 0 and directive.startswith("#"):
            end = number
    return "".join(lines[:end])
