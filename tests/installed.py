"""What this machine has."""

import functools
import importlib.util

import pytest

from pytest_compiletime.record import meters

needs_counter = pytest.mark.skipif(not meters.HAVE_COUNTER, reason="the allocation counter was not built")


def needs(package):
    """`make test` installs the compilers of tests/requirements.txt; the corners of `make matrix` do not."""
    return pytest.mark.skipif(importlib.util.find_spec(package) is None, reason=f"needs {package}")


@functools.cache
def has_device():
    from numba import cuda

    return cuda.is_available()
