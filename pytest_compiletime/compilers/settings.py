"""Reads the environment variables that change a compiler's work, and those that switch its JIT off.

Kernels that were compiled with different settings cannot be compared. So a variable is listed only if it changes what
compiling costs. None that names a path is, and nor is one that picks the target, which each span records for itself.
"""

import importlib
import operator
import os
import re
import sys
from collections.abc import Mapping
from typing import NamedTuple

from pytest_compiletime.record.identity import printable

_OFF, _ON, _UNSET = "0", "1", ""
_SPELLINGS = {
    **dict.fromkeys(("false", "f", "no", "n", "off"), _OFF),
    **dict.fromkeys(("true", "t", "yes", "y", "on"), _ON),
}

_NUMBA_CONFIG_FILE = ".numba_config.yaml"  # numba looks for it in the current folder

_ANY_NUMBA = {"NUMBA_BOUNDSCHECK": _OFF, "NUMBA_OPT": "3", "NUMBA_JIT_COVERAGE": _OFF}
_NUMBA_FOR_CUDA = {
    **_ANY_NUMBA,
    "NUMBA_CUDA_DEBUGINFO": _OFF,
    "NUMBA_CUDA_ENABLE_NRT": _OFF,
    "NUMBA_CUDA_NRT_STATS": _OFF,
}
# By compiler, each variable with its default.
_DEFAULTS: Mapping[str, Mapping[str, str]] = {
    "numba": {
        **_ANY_NUMBA,
        "NUMBA_DEBUGINFO": _OFF,
        "NUMBA_ENABLE_PROFILING": _OFF,
        "NUMBA_EXTEND_VARIABLE_LIFETIMES": _OFF,
        "NUMBA_LOOP_VECTORIZE": _ON,
        "NUMBA_SLP_VECTORIZE": _OFF,
        "NUMBA_LLVM_REFPRUNE_PASS": _ON,
        "NUMBA_LLVM_REFPRUNE_FLAGS": "all",
        "NUMBA_LLVM_PASS_TIMINGS": _OFF,
        "NUMBA_DISABLE_TYPEINFER_FAIL_CACHE": _OFF,
        "NUMBA_DEBUG_JIT": _OFF,
        "NUMBA_DEBUG_NRT": _OFF,
    },
    "numba-cuda": _NUMBA_FOR_CUDA,
    "numba-cuda-mlir": {**_NUMBA_FOR_CUDA, "NUMBA_CUDA_MLIR_DISABLE_LTO_OPT": _OFF},
    "cupy": {"CUPY_CUDA_COMPILE_WITH_DEBUG": _OFF, "CUPY_COMPILE_WITH_PTX": _OFF, "CUPY_NVRTC_USE_PCH": _OFF},
    "triton": {
        "TRITON_DEBUG": _OFF,
        "TRITON_DISABLE_LINE_INFO": _OFF,
        "TRITON_ENABLE_ASAN": _OFF,
        "TRITON_INSTRUMENTATION_MODE": _UNSET,
        "TRITON_F32_DEFAULT": _UNSET,
        "DISABLE_LLVM_OPT": _OFF,
        "DISABLE_PTXAS_OPT": _OFF,
        "PTXAS_OPTIONS": _UNSET,
    },
    "jax": {
        "XLA_FLAGS": _UNSET,
        "JAX_ENABLE_X64": _OFF,
        "JAX_DISABLE_MOST_OPTIMIZATIONS": _OFF,
        "JAX_OPTIMIZATION_LEVEL": "unknown",
        "JAX_ENABLE_CHECKS": _OFF,
        "JAX_CHECK_TRACER_LEAKS": _OFF,
        "JAX_DEBUG_KEY_REUSE": _OFF,
        "JAX_DEFAULT_PRNG_IMPL": "threefry2x32",
        "JAX_THREEFRY_PARTITIONABLE": _ON,
        "JAX_USE_SHARDY_PARTITIONER": _ON,
    },
    "torch": {
        "TORCHINDUCTOR_MAX_AUTOTUNE": _OFF,
        "TORCHINDUCTOR_FREEZING": _OFF,
        "TORCHINDUCTOR_CPP_WRAPPER": _OFF,
        "TORCH_COMPILE_DEBUG": _OFF,
        "TORCHDYNAMO_CAPTURE_SCALAR_OUTPUTS": _OFF,
    },
    "quadrants": {
        "QD_DEBUG": _OFF,
        "QD_CHECK_OUT_OF_BOUND": _OFF,
        "QD_ADVANCED_OPTIMIZATION": _ON,
        "QD_CFG_OPTIMIZATION": _ON,
        "QD_KERNEL_COVERAGE": _OFF,
    },
    "loopy": {"LOOPY_NO_CACHE": _OFF},
    "dace": {
        "DACE_compiler_build_type": "release",
        "DACE_optimizer_automatic_simplification": _ON,
        "DACE_optimizer_autooptimize": _OFF,
    },
    "gt4py": {
        "GT4PY_DEBUG": _OFF,
        "GT4PY_CMAKE_BUILD_TYPE": "release",
        "GT4PY_COMPILE_OPT_LEVEL": "3",
        "GT4PY_EXTRA_COMPILE_OPT_FLAGS": _UNSET,
    },
}
# These hold a command line's flags, of which some may name a path.
_LISTS_OF_FLAGS = ("XLA_FLAGS", "PTXAS_OPTIONS", "GT4PY_EXTRA_COMPILE_OPT_FLAGS")
_NAMES_A_PATH = re.compile(r"[/\\]|_(dir|directory|path|file|to|from)=")


class _Switch(NamedTuple):
    """A variable that switches a JIT off, and where the compiler keeps its value, which a suite can also assign."""

    variable: str
    module: str
    attribute: str


_SWITCHES = {
    "numba": _Switch("NUMBA_DISABLE_JIT", "numba.core.config", "DISABLE_JIT"),
    "numba-cuda": _Switch("NUMBA_ENABLE_CUDASIM", "numba.core.config", "ENABLE_CUDASIM"),
    "jax": _Switch("JAX_DISABLE_JIT", "jax", "config.jax_disable_jit"),
    "torch": _Switch("TORCH_COMPILE_DISABLE", "torch._dynamo.config", "disable"),
    "triton": _Switch("TRITON_INTERPRET", "triton", "knobs.runtime.interpret"),
}


def changed() -> dict[str, dict[str, str]]:
    """Return, by compiler, the variables that are not at their default. Each value has one spelling.

    No compiler is asked, so the answer does not depend on which of them the selected tests import.
    """
    variables = _variables()
    found: dict[str, dict[str, str]] = {}
    for compiler, defaults in _DEFAULTS.items():
        for name, default in defaults.items():
            value = _value_of(name, variables)
            if value not in (_UNSET, default):
                found.setdefault(compiler, {})[name] = printable(value)
    return found


def disabled() -> dict[str, str]:
    """Return, by compiler, the variable that has switched its JIT off."""
    variables = _variables()
    found = {}
    for compiler, switch in _SWITCHES.items():
        if _value_of(switch.variable, variables) not in (_UNSET, _OFF) or _is_assigned(switch):
            found[compiler] = switch.variable
    return found


def _variables() -> dict[str, str]:
    """Return the environment, on top of what numba's config file sets."""
    return _numba_config_file() | dict(os.environ)


def _numba_config_file() -> dict[str, str]:
    if not os.path.isfile(_NUMBA_CONFIG_FILE):
        return {}
    try:
        with open(_NUMBA_CONFIG_FILE, encoding="utf-8") as file:
            entries = importlib.import_module("yaml").safe_load(file)
        return {f"NUMBA_{key.upper()}": str(value) for key, value in entries.items() if value is not None}
    except Exception:  # without PyYAML numba ignores the file too, and it has its own error for a broken one
        return {}


def _value_of(name: str, variables: Mapping[str, str]) -> str:
    text = variables.get(name, _UNSET).strip()
    if name in _LISTS_OF_FLAGS:
        return _flags_without_paths(text)
    return _SPELLINGS.get(text.lower(), text.lower())


def _flags_without_paths(text: str) -> str:
    flags = set()
    for flag in re.split(r"\s+(?=-)", text):
        if flag.startswith("-") and not _NAMES_A_PATH.search(flag):
            flags.add(flag)
    return " ".join(sorted(flags))


def _is_assigned(switch: _Switch) -> bool:
    try:
        return bool(operator.attrgetter(switch.attribute)(sys.modules[switch.module]))
    except (KeyError, AttributeError):
        return False
