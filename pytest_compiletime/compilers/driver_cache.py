"""Tells whether NVIDIA's driver keeps a cache here, from which NVRTC and nvJitLink may take their results."""

from __future__ import annotations

import ctypes
import functools
import os


def is_on() -> bool:
    """Say whether there is a real driver, and its cache has not been switched off."""
    return _has_driver() and os.environ.get("CUDA_CACHE_DISABLE") != "1"


@functools.cache
def _has_driver() -> bool:
    # Loading the library does not start the driver, so a later fork still works.
    try:
        library = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    return not hasattr(library, "PyInit__stub")  # the stand-in of a dry run has no cache
