"""numba on the CPU, and the pipeline that numba-cuda and numba-cuda-mlir each carry a copy of."""

import importlib
import os

from pytest_compiletime.api import Adapter

COMMON_SETTINGS = {"NUMBA_BOUNDSCHECK": "0", "NUMBA_OPT": "3", "NUMBA_JIT_COVERAGE": "0"}
_CONFIG_FILE = ".numba_config.yaml"  # numba looks for it in the current folder


def read_config() -> dict[str, str]:
    """Return the variables that numba's config file sets."""
    if not os.path.isfile(_CONFIG_FILE):
        return {}
    try:
        with open(_CONFIG_FILE, encoding="utf-8") as file:
            entries = importlib.import_module("yaml").safe_load(file)
        return {f"NUMBA_{key.upper()}": str(value) for key, value in entries.items() if value is not None}
    except Exception:  # without PyYAML numba ignores the file too, and it has its own error for a broken one
        return {}


ADAPTER = Adapter(
    "numba",
    "numba",
    f"{__name__}.adapter:install",
    entrance="numba.core.compiler:CompilerBase.compile_extra",
    cache_variables=["NUMBA_CACHE_DIR"],
    precompile="pytest_compiletime.kernels.stock.cpu:install",  # its own cache goes stale across files
    cache_overrides=["NUMBA_CACHE_LOCATOR_CLASSES"],  # a locator of the user's own would ignore the folder
    cache_advice="add cache=True to its decorator",
    distributions=["numba", "llvmlite", "numpy", "scipy", "cffi"],  # numba imports the last two if they are installed
    oldest="0.61",
    tested="0.68",
    self_check=f"{__name__}.self_check:compile_kernel",
    settings={
        **COMMON_SETTINGS,
        "NUMBA_DEBUGINFO": "0",
        "NUMBA_ENABLE_PROFILING": "0",
        "NUMBA_EXTEND_VARIABLE_LIFETIMES": "0",
        "NUMBA_LOOP_VECTORIZE": "1",
        "NUMBA_SLP_VECTORIZE": "0",
        "NUMBA_LLVM_REFPRUNE_PASS": "1",
        "NUMBA_LLVM_REFPRUNE_FLAGS": "all",
        "NUMBA_LLVM_PASS_TIMINGS": "0",
        "NUMBA_DISABLE_TYPEINFER_FAIL_CACHE": "0",
        "NUMBA_DEBUG_JIT": "0",
        "NUMBA_DEBUG_NRT": "0",
    },
    read_config=read_config,
    jit_switch="NUMBA_DISABLE_JIT",
    jit_switch_value="numba.core.config:DISABLE_JIT",
    compile_checks={},
    requirement="numba",
    cpu_use=r"\bnjit\b|\b(numba|nb)\.jit\b|from numba import [^\n]*\bjit\b",
)
