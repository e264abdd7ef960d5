"""What pyproject.toml cannot say: the C extensions and the .pth file."""

import os
import sys
from glob import glob

from setuptools import Distribution, Extension, setup


class WithData(Distribution):
    has_data = Distribution.has_data_files  # the name that an editable install asks by


ON_LINUX = sys.platform == "linux"
# An install from source goes on without an extension that fails to build. A wheel for other people must not.
OPTIONAL = os.environ.get("COMPILETIME_REQUIRE_EXTENSIONS") != "1"
# Before glibc 2.34, these were not part of the C library itself.
SYSTEM_LIBRARIES = ["dl", "pthread"] if ON_LINUX else []

ALLOCATION_COUNTERS = [
    Extension("pytest_compiletime.record._counter", ["pytest_compiletime/record/_counter.c"], optional=OPTIONAL),
    Extension(
        "pytest_compiletime.record._native",
        ["pytest_compiletime/record/_native.c"],
        libraries=SYSTEM_LIBRARIES,
        optional=OPTIONAL,
    ),
]
CUBIN_SOURCE, CUBIN_HEADER = "pytest_compiletime/record/cubin.c", "pytest_compiletime/record/cubin.h"
CUBIN_READER = Extension(
    "pytest_compiletime.record._cubin",
    ["pytest_compiletime/record/_cubin.c", CUBIN_SOURCE],
    depends=[CUBIN_HEADER],
    optional=OPTIONAL,
)
DRY_RUN = [
    Extension(
        "pytest_compiletime.compilers.device._stub",
        [*sorted(glob("pytest_compiletime/compilers/device/stub/*.c")), CUBIN_SOURCE],
        depends=["pytest_compiletime/compilers/device/stub/stub.h", CUBIN_HEADER],
        libraries=SYSTEM_LIBRARIES,
        extra_compile_args=["-fvisibility=hidden"],
        # It takes the driver's name. Its calls of its own functions must not go to a real driver's.
        extra_link_args=["-Wl,-soname,libcuda.so.1", "-Wl,-Bsymbolic"],
        optional=OPTIONAL,
    ),
    Extension(
        "pytest_compiletime.compilers.device._alias",
        ["pytest_compiletime/compilers/device/_alias.c"],
        libraries=SYSTEM_LIBRARIES,
        extra_link_args=["-Wl,-soname,libcuda.so"],
        optional=OPTIONAL,
    ),
    Extension(
        "pytest_compiletime.compilers.cupy._relay", ["pytest_compiletime/compilers/cupy/_relay.c"], optional=OPTIONAL
    ),
    Extension(
        "pytest_compiletime.compilers.cute._runtime",
        ["pytest_compiletime/compilers/cute/_runtime.c"],
        libraries=SYSTEM_LIBRARIES,
        optional=OPTIONAL,
    ),
]

setup(
    distclass=WithData,
    ext_modules=[*ALLOCATION_COUNTERS, CUBIN_READER] + (DRY_RUN if ON_LINUX else []),
    # From a wheel's data folder, this is the way to site-packages, in an editable install too.
    data_files=[("../purelib", ["pytest_compiletime.pth"])],
)
