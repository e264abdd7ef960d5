"""GT4Py: its adapter."""

from pytest_compiletime.api import Adapter

ADAPTER = Adapter(
    "gt4py",
    "gt4py",
    f"{__name__}.adapter:install",
    cache_variables=["COMPILETIME_GT4PY_CACHE"],
    distributions=["gt4py", "gridtools-cpp", "nanobind"],
    tested="1.1",
    settings={
        "GT4PY_DEBUG": "0",
        "GT4PY_CMAKE_BUILD_TYPE": "release",
        "GT4PY_COMPILE_OPT_LEVEL": "3",
        "GT4PY_EXTRA_COMPILE_OPT_FLAGS": "",
    },
    flag_lists=["GT4PY_EXTRA_COMPILE_OPT_FLAGS"],
)
