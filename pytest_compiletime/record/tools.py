"""Times NVRTC, nvcc and ninja where no adapter does, so that a run can say what it has not recorded.

Nearly every child process loads this, so it imports the recorder only once a tool starts.
"""

from __future__ import annotations

import contextlib
import functools
import os
import re
from collections.abc import Callable
from typing import Any

from pytest_compiletime.record.patching import targets
from pytest_compiletime.record.patching.imports import when_imported
from pytest_compiletime.record.patching.targets import Function

PROGRAMS = ("nvcc", "ninja")
NVRTC_FUNCTIONS = (
    "cuda.bindings.nvrtc:nvrtcCompileProgram",
    "cupy_backends.cuda.libs.nvrtc:compileProgram",
    "torch.cuda._utils:_nvrtc_compile",
)
_SHELLS = ("sh", "bash", "zsh", "cmd")
_LAUNCHERS = ("ccache", "sccache", "env", "exec", "nice", "time")
_QUESTIONS = frozenset(("--version", "-V", "--help", "-h", "--list-gpu-arch", "--list-gpu-code"))
_STOP = "_compiletime_stop"  # the attribute in which a `Popen` of a tool keeps what ends its timing

_preparations: list[Callable[[], None]] = []


def watch(prepare: Callable[[], None] | None = None) -> None:
    """Time the tools from now on. `prepare` is called before each, for a process that does not record yet."""
    if prepare is not None:
        _preparations.append(prepare)
    _install()


def tool_of(command: object) -> str | None:
    """Return the tool that a command compiles with. The command is a list of words, or a line for a shell."""
    if isinstance(command, str | bytes | os.PathLike):
        command = ["sh", command]
    if not isinstance(command, list | tuple) or not command:
        return None
    words = [os.fsdecode(word) for word in command]
    parts = [words]
    if _name(words[0]) in _SHELLS:
        parts = [re.findall(r"""(?:"[^"]*"|'[^']*'|\S)+""", part) for part in re.split(r"[;&|()\n]", words[-1])]
    for part in parts:
        names = [_name(word) for word in part if not re.match(r"\w+=", word)]
        program = next((name for name in names if name not in _LAUNCHERS), None)
        if program in PROGRAMS and _QUESTIONS.isdisjoint(part):
            return program
    return None


def _name(word: str) -> str:
    return os.path.basename(word.strip("\"'")).removesuffix(".exe")


@functools.cache
def _install() -> None:
    when_imported("subprocess", _wrap_popen)
    for target in NVRTC_FUNCTIONS:
        when_imported(targets.module_of(target), functools.partial(_wrap_nvrtc, target))
    system = _timed(os.system, tool_of)
    for module in ("os", os.name):  # pickle looks the function up in the second
        targets.replace_value(f"{module}:system", lambda original: system)


def _wrap_nvrtc(target: str) -> None:
    with contextlib.suppress(AttributeError):  # not every version has its function
        targets.replace_value(target, lambda original: _timed(original, lambda *args, **kwargs: "NVRTC"))


def _wrap_popen() -> None:
    targets.replace_value("subprocess:Popen.__init__", _starting)
    targets.replace_value("subprocess:Popen.wait", _stopping)
    targets.replace_value("subprocess:Popen.poll", _stopping)


def _timed(original: Function, find_tool: Function) -> Function:
    @functools.wraps(original)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        stop = _start(find_tool, *args, **kwargs)
        try:
            return original(*args, **kwargs)
        finally:
            if stop is not None:
                stop()

    return wrapper


def _starting(original: Function) -> Function:
    @functools.wraps(original)
    def wrapper(process: object, *args: Any, **kwargs: Any) -> None:
        __tracebackhide__ = True
        stop = _start(tool_of, args[0] if args else kwargs.get("args"))
        original(process, *args, **kwargs)
        if stop is not None:
            vars(process)[_STOP] = stop

    return wrapper


def _stopping(original: Function) -> Function:
    @functools.wraps(original)
    def wrapper(process: object, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        status = original(process, *args, **kwargs)
        if status is not None and (stop := vars(process).pop(_STOP, None)):
            stop()
        return status

    return wrapper


def _start(find_tool: Function, /, *args: Any, **kwargs: Any) -> Callable[[], None] | None:
    """Begin to time a call, if it starts a tool outside any span. Return what ends that."""
    try:
        tool = find_tool(*args, **kwargs)
    except TypeError:  # the call is wrong, and the original will say so
        return None
    if tool is None:
        return None
    from pytest_compiletime.record.recorder import recorder

    try:
        for prepare in _preparations:
            prepare()
    except Exception as error:
        recorder.report_failure(f"the timing of {tool}", error)
    return recorder.begin_unrecorded(tool)
