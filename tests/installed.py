"""What this machine has."""

import functools
import importlib.util
import platform

import pytest

from pytest_compiletime.record import meters, native

needs_counter = pytest.mark.skipif(not meters.HAVE_COUNTER, reason="the allocation counter was not built")
needs_native_counter = pytest.mark.skipif(
    not native.HAVE_COUNTER or platform.libc_ver()[0] != "glibc" or platform.machine() not in ("x86_64", "aarch64"),
    reason="native allocations are not counted here",
)
HAVE_CUDA = importlib.util.find_spec("numba_cuda") is not None  # it has no wheel for a free-threaded Python
needs_cuda = pytest.mark.skipif(not HAVE_CUDA, reason="needs the extra cuda12 or cuda13")


def needs(package):
    """`make test` installs the compilers of tests/requirements.txt; the corners of `make matrix` do not."""
    return pytest.mark.skipif(importlib.util.find_spec(package) is None, reason=f"needs {package}")


@functools.cache
def has_device():
    from numba import cuda

    return cuda.is_available()
