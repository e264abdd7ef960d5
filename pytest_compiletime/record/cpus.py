"""Spells the CPUs that compilers generate code for. Two are equal when native code generation is alike."""

from __future__ import annotations

import contextlib
import functools
import os
import platform
from collections.abc import Iterable

from pytest_compiletime.record import identity
from pytest_compiletime.record.meters import Real

# Of the digest of a CPU's features. That is enough to tell a few dozen kinds of machine apart.
_FEATURE_DIGITS = 6

# The first processor's entry in /proc/cpuinfo is shorter than this.
_CPUINFO_BYTES = 8192
# The features that code generators use. The rest of the list changes with the kernel and the hypervisor.
_INSTRUCTION_SETS = ("sse", "ssse", "avx", "amx", "fma", "f16c", "bmi", "asimd", "sve", "sme", "bf16", "i8mm")


def cpu(name: str, features: Iterable[str]) -> str:
    """Return a CPU's name with a digest of the features that code may use, such as `znver4+1a2b3c`."""
    return f"{name}+{identity.digest(sorted(features))[:_FEATURE_DIGITS]}"


@functools.cache
def host_cpu() -> str:
    """Return this machine's CPU in the form of `cpu`, for a compiler that does not say what it has detected."""
    fields = _cpuinfo()
    name = fields.get("model name") or fields.get("CPU part") or platform.machine()
    flags = (fields.get("flags") or fields.get("Features") or "").split()
    features = [flag for flag in flags if flag.startswith(_INSTRUCTION_SETS)]
    # A virtual machine may give several generations one name, and they are tuned for differently.
    generation = f"{fields.get('cpu family')}.{fields.get('model')}"
    return cpu(name, [generation, *features])


def _cpuinfo() -> dict[str, str]:
    """Return what Linux says of the first processor, by way of no function that a test could have faked."""
    text = ""
    with contextlib.suppress(OSError):
        file = Real.open("/proc/cpuinfo", os.O_RDONLY)
        try:
            text = Real.read(file, _CPUINFO_BYTES).decode(errors="replace")
        finally:
            Real.close(file)
    fields: dict[str, str] = {}
    for line in text.splitlines():
        name, _, value = line.partition(":")
        fields.setdefault(name.strip(), value.strip())
    return fields
