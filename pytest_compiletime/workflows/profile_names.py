"""Names the functions of a profile so that two checkouts or environments agree on them."""

from __future__ import annotations

import functools
import os
import re
import sys
import sysconfig
from typing import NamedTuple

Key = tuple[str, int, str]  # a function's file, line and name, as pstats has them
STANDARD_LIBRARY = "standard library"

_NATIVE_FILE = "~"
_STANDARD_FOLDER = os.path.normpath(sysconfig.get_path("stdlib")) + os.sep
_INSTALLED = re.compile(r".*[/\\](?:site|dist)-packages[/\\]")
_ENDING = re.compile(r"\.py$|(\.[\w-]+)?\.(so|pyd)$")
_NATIVE_MODULE = re.compile(r"<built-in method (\w+)\.|<method '\w+' of '(\w+)\.")


class _Module(NamedTuple):
    package: str
    name: str


def package_of(key: Key) -> str:
    """Return the top-level package of a function, or STANDARD_LIBRARY."""
    file, _, function = key
    if file != _NATIVE_FILE:
        return _module_of(file).package
    match = _NATIVE_MODULE.match(function)
    if match is None:
        return STANDARD_LIBRARY
    module = match[1] or match[2]
    return STANDARD_LIBRARY if module in sys.stdlib_module_names else module


def name_of(key: Key) -> str:
    """Return a function's name, with its module."""
    file, _, function = key
    if file == _NATIVE_FILE:
        return re.sub(" at 0x[0-9a-f]+", "", function)
    return f"{_module_of(file).name}.{function}"


@functools.cache
def _module_of(file: str) -> _Module:
    installed = _INSTALLED.match(file)
    if installed is not None:
        module = re.sub(r"[/\\]", ".", _ENDING.sub("", file[installed.end() :]))
        # numba-cuda's files lie in numba_cuda/numba/cuda, and are imported as numba.cuda.
        return _Module(module.partition(".")[0], module.removesuffix(".__init__").removeprefix("numba_cuda."))

    base_name = _ENDING.sub("", os.path.basename(file))
    if file.startswith((_STANDARD_FOLDER, "<")):
        return _Module(STANDARD_LIBRARY, base_name.removeprefix("<frozen ").removesuffix(">"))

    # The project's own files go by their top package and their base name, which every checkout shares.
    folder, package = os.path.dirname(file), base_name
    while os.path.exists(os.path.join(folder, "__init__.py")) and folder != os.path.dirname(folder):
        folder, package = os.path.split(folder)
    return _Module(package, base_name if package == base_name else f"{package}.{base_name}")
