"""Reads the environment variables that change a compiler's work, and those that switch its JIT off.

Kernels that were compiled with different settings cannot be compared. So a manifest lists a variable only if it changes
what compiling costs. It lists none that names a path, and none that picks the target, which each span records itself.
"""

import operator
import os
import re
import sys
from collections import ChainMap
from collections.abc import Mapping

from pytest_compiletime.api import Adapter
from pytest_compiletime.compilers import numba_cuda, registry
from pytest_compiletime.model.runs import Environment
from pytest_compiletime.record.environment import describe
from pytest_compiletime.record.identity import printable
from pytest_compiletime.record.recorder import recorder

_OFF, _ON, _UNSET = "0", "1", ""
_SPELLINGS = {
    **dict.fromkeys(("false", "f", "no", "n", "off"), _OFF),
    **dict.fromkeys(("true", "t", "yes", "y", "on"), _ON),
}
_NAMES_A_PATH = re.compile(r"[/\\]|_(dir|directory|path|file|to|from)=")


def environment() -> Environment:
    """Return the machine, the compilers' versions and their settings, as this process has them now."""
    found = describe(registry.distributions())
    return found._replace(simulator=is_simulated(), settings=changed(), disabled=disabled())


def changed() -> dict[str, dict[str, str]]:
    """Return, by compiler, the variables that are not at their default. Each value has one spelling.

    No compiler is asked, so the answer does not depend on which of them the selected tests import.
    """
    found: dict[str, dict[str, str]] = {}
    for adapter in registry.adapters():
        variables = _variables(adapter)
        for name, default in adapter.settings.items():
            spell = _flags_without_paths if name in adapter.flag_lists else _spelling
            value = spell(variables.get(name, _UNSET))
            if value not in (_UNSET, spell(default)):
                found.setdefault(adapter.compiler, {})[name] = printable(value)
    return found


def disabled() -> dict[str, str]:
    """Return, by compiler, the variable that has switched its JIT off."""
    found = {}
    for adapter in registry.adapters():
        if adapter.jit_switch is None:
            continue
        value = _spelling(_variables(adapter).get(adapter.jit_switch, _UNSET))
        if value not in (_UNSET, _OFF) or _is_assigned(adapter.jit_switch_value):
            found[adapter.compiler] = adapter.jit_switch
    return found


def is_simulated() -> bool:
    """Say whether the CUDA simulator is on, which is what numba-cuda's JIT switch does."""
    return numba_cuda.ADAPTER.compiler in disabled()


def _variables(adapter: Adapter) -> Mapping[str, str]:
    """Return the environment, on top of what the compiler's config file sets."""
    if adapter.read_config is None:
        return os.environ
    try:
        configured = {name: str(value) for name, value in registry.load(adapter.read_config)().items()}
    except Exception as error:
        recorder.report_failure(f"the {adapter.compiler} adapter", error)
        return os.environ
    return ChainMap(os.environ, configured)


def _spelling(text: str) -> str:
    text = text.strip().lower()
    return _SPELLINGS.get(text, text)


def _flags_without_paths(text: str) -> str:
    flags = set()
    for flag in re.split(r"\s+(?=-)", text.strip()):
        if flag.startswith("-") and not _NAMES_A_PATH.search(flag):
            flags.add(flag)
    return " ".join(sorted(flags))


def _is_assigned(target: str | None) -> bool:
    """Say whether a target's value is true, without importing its module."""
    if target is None:
        return False
    module, _, attribute = target.partition(":")
    try:
        return bool(operator.attrgetter(attribute)(sys.modules[module]))
    except (KeyError, AttributeError):
        return False
