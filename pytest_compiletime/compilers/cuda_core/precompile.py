"""cuda.core in a precompiled run: its program cache is switched on for C++.

Its own `cache=` refuses templates and include paths, so an entry here has the mangled names, and its key the headers.
"""

from __future__ import annotations

import functools
import hashlib
import os
import re
import sys
from typing import Any

from pytest_compiletime.api import Function, PrecompileHooks
from pytest_compiletime.compilers.cuda_core import BACKEND, CACHE_VARIABLE, headers, programs

_UTILITIES = "cuda.core.utils"
_COMPUTED_INCLUDE = re.compile(r"^[ \t]*#[ \t]*include[ \t]+\w", re.MULTILINE)
# With these, a compile reads or writes files that no key holds.
_UNCACHED_OPTIONS = ("pre_include", "pch", "use_pch", "pch_dir", "debug")


def install(hooks: PrecompileHooks) -> None:
    """Hook the call of the compiler, if this version has a cache."""
    if hooks.loading and hooks.keeps(CACHE_VARIABLE):
        with hooks.optional():
            hooks.replace(BACKEND, functools.partial(_cached, hooks))
            hooks.cache(BACKEND, functools.partial(_state, hooks))


def _cached(hooks: PrecompileHooks, original: Function) -> Function:
    @functools.wraps(original)
    def compile(program: Any, target_type: Any, name_expressions: Any, logs: Any) -> Any:
        __tracebackhide__ = True
        source = programs.sources.get(program)
        key = None
        if source is not None and logs is None:  # a hit would write no log
            key = hooks.unmeasured(_key)(source, target_type, name_expressions)
        if source is None or key is None:
            return original(program, target_type, name_expressions, logs)
        with hooks.observed_block(functools.partial(hooks.begin_pass, "cache", "load")):
            entry = _cache().get(key)
        if entry is not None:
            return _object_code(entry, source, target_type, sorted(name_expressions))
        result = original(program, target_type, name_expressions, logs)
        mangled = [result.symbol_mapping[name] for name in sorted(name_expressions)]
        _cache()[key] = b" ".join(mangled) + b"\n" + result.code
        return result

    return compile


def _state(hooks: PrecompileHooks, *args: Any) -> str | None:
    if not hooks.ran("cache"):
        return None
    return "miss" if hooks.ran("codegen", "lowering", "link") else "disk"


def _key(source: programs.Source, target_type: Any, names: Any) -> bytes | None:
    """Return a key that stands for all that goes into a program, or None if none can."""
    code, language, options = source
    if language != "c++" or not isinstance(code, str) or not isinstance(names, list | tuple):
        return None
    if any(getattr(options, name, None) for name in _UNCACHED_OPTIONS) or os.sep in str(getattr(options, "name", "")):
        return None
    own_texts = [code, *(text for _, text in headers.users_own(code, options))]
    if any(map(_COMPUTED_INCLUDE.search, own_texts)) or not all(isinstance(name, str) for name in names):
        return None
    included = list(headers.reached(code, headers.search_path(options)))
    try:
        key: bytes = sys.modules[_UTILITIES].make_program_cache_key(
            code=code,
            code_type=language,
            options=options or sys.modules["cuda.core"].ProgramOptions(),
            target_type=target_type,
            name_expressions=names,
            extra_digest=hashlib.sha256(ascii(included).encode()).digest(),
        )
    except Exception:  # as for an option that writes a file. The compile itself reports one that is wrong.
        return None
    return key


def _object_code(entry: bytes, source: programs.Source, target_type: Any, names: list[str]) -> Any:
    mangled, _, code = entry.partition(b"\n")
    core = sys.modules["cuda.core"]
    load = getattr(core.ObjectCode, f"from_{getattr(target_type, 'value', target_type).lower()}")
    name = (source.options or core.ProgramOptions).name
    return load(code, name=name, symbol_mapping=dict(zip(names, mangled.split(), strict=True)))


@functools.cache
def _cache() -> Any:
    return sys.modules[_UTILITIES].FileStreamProgramCache()  # the adapter leads it into the folder
