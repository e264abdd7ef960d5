"""What pyproject.toml cannot say: the allocation counters, which may fail to build, and the .pth file."""

from setuptools import Distribution, Extension, setup


class WithData(Distribution):
    has_data = Distribution.has_data_files  # the name that an editable install asks by


setup(
    distclass=WithData,
    ext_modules=[
        Extension("pytest_compiletime.record._counter", ["pytest_compiletime/record/_counter.c"], optional=True),
        Extension("pytest_compiletime.record._native", ["pytest_compiletime/record/_native.c"], optional=True),
    ],
    # From a wheel's data folder, this is the way to site-packages, in an editable install too.
    data_files=[("../purelib", ["pytest_compiletime.pth"])],
)
