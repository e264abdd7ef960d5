"""Lets a test go on past its failed assertions once it has launched, so that it reaches its later kernels."""

from __future__ import annotations

import functools
import inspect
import re
import sys
import traceback as tracebacks
from types import TracebackType
from typing import Any

from pytest_compiletime.api import Function
from pytest_compiletime.compilers.device import compile_errors, tally
from pytest_compiletime.record.patching import targets

# The names of functions that check something, such as a suite's own `assert_close` and `pytest.raises`.
CHECK = re.compile(r"_*assert.*|fail|raises|warns|deprecated_call")

failures: list[type[BaseException]] = [AssertionError]  # the plugin adds pytest's own


class Muted:
    """Swallows a failed assertion after a launch, unless it has to do with compiling."""

    def __enter__(self) -> None:
        self._earlier_failure = compile_errors.test.launches_at_failure
        self._earlier_reads = tally.read(tally.Counter.MADE_UP_READS)

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> bool:
        if error is None or isinstance(error, tuple(failures)):  # what a check has read steers no later kernel
            tally.write(tally.Counter.MADE_UP_READS, self._earlier_reads)
        if error is None:  # a check that holds, such as `pytest.raises`, has expected any compile error inside it
            compile_errors.test.launches_at_failure = self._earlier_failure
        if error is None or not isinstance(error, tuple(failures)):
            return False
        if not tally.launched():
            if not tally.is_refusal(error):
                compile_errors.mark(error)  # a launch in the test's clean-up must not excuse it
            return False
        if compile_errors.is_compiling() or compile_errors.explains(error) or not _is_checks_own(traceback):
            return False
        tally.count_wait()  # an assertion may be all that ends a loop
        return True


def _is_checks_own(traceback: TracebackType | None) -> bool:
    """Say whether a failure is that of the muted check, and not of code under test that the check has called."""
    _, *called = [frame for frame, _ in tracebacks.walk_tb(traceback)]
    for frame in called:
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        if CHECK.fullmatch(frame.f_code.co_name) or package in ("_pytest", "unittest"):
            return True
    return not called


def mute_all_of(owner_name: str) -> None:
    """Mute each `assert...` function of a module, or of a class that is written `module:Class`."""
    is_class = ":" in owner_name
    owner = targets.find(owner_name) if is_class else sys.modules[owner_name]
    for name, function in list(vars(owner).items()):
        if name.startswith("assert") and inspect.isfunction(function):
            targets.Patch(owner, name, function, _muted(function)).apply()


def _muted(function: Function) -> Function:
    @functools.wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        with Muted():
            return function(*args, **kwargs)
        return None

    return wrapper
