"""Loads the stand-in driver, and calls it for the libraries that cannot reach it by themselves."""

from __future__ import annotations

import ctypes
import functools

from pytest_compiletime.compilers.device import _stub, specs, tally
from pytest_compiletime.model.arch import Arch
from pytest_compiletime.model.errors import UserError


def load(arch: Arch, tally_path: str) -> None:
    """Become this process's driver, with one device of this architecture."""
    if not _stub.is_the_driver():
        raise UserError(
            "--compile-timing-dry-run: NVIDIA's driver was loaded before the stand-in could take its place. "
            "Find the plugin or the `filterwarnings` entry whose import starts CUDA, and leave it out of a dry run"
        )
    attributes = dict(specs.attributes(arch).values())
    _stub.describe(specs.NAME, specs.DRIVER_VERSION, specs.MEMORY_BYTES, specs.ELAPSED_MILLISECONDS, attributes)
    tally.share(tally_path)


def call(name: str, *arguments: int) -> int:
    """Call a function of the driver with integers and addresses, and return its status, which is 0 for success."""
    return int(getattr(_library(), name)(*map(ctypes.c_size_t, arguments)))


@functools.cache
def _library() -> ctypes.CDLL:
    return ctypes.CDLL(_stub.__file__)
