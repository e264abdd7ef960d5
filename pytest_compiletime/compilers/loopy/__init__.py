"""loopy: its adapter."""

from pytest_compiletime.api import Adapter

ADAPTER = Adapter(
    "loopy",
    "pytools.persistent_dict",  # loopy opens its caches while it is imported, so we must be there first
    f"{__name__}.adapter:install",
    cache_variables=["COMPILETIME_LOOPY_CACHE"],
    distributions=["loopy", "islpy*", "pymbolic", "pytools"],
    tested="2025.2",
    settings={"LOOPY_NO_CACHE": "0"},
)
