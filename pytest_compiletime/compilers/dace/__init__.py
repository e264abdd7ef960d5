"""DaCe: its adapter."""

from pytest_compiletime.api import Adapter

ADAPTER = Adapter(
    "dace",
    "dace",
    f"{__name__}.adapter:install",
    cache_variables=["COMPILETIME_DACE_CACHE"],
    distributions=["dace", "sympy"],
    tested="2.0",
    settings={
        "DACE_compiler_build_type": "release",
        "DACE_optimizer_automatic_simplification": "1",
        "DACE_optimizer_autooptimize": "0",
    },
)
