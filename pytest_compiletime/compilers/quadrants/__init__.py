"""Quadrants: its adapter."""

from pytest_compiletime.api import Adapter

ADAPTER = Adapter(
    "quadrants",
    "quadrants",
    f"{__name__}.adapter:install",
    cache_variables=["QD_OFFLINE_CACHE_FILE_PATH"],
    distributions=["quadrants"],
    tested="1.3",
    settings={
        "QD_DEBUG": "0",
        "QD_CHECK_OUT_OF_BOUND": "0",
        "QD_ADVANCED_OPTIMIZATION": "1",
        "QD_CFG_OPTIMIZATION": "1",
        "QD_KERNEL_COVERAGE": "0",
    },
)
