"""Saves time in a process that lives for seconds."""

import atexit
import gc

import pytest

gc.set_threshold(100_000)  # that saves a quarter of a run that imports a compiler
atexit.register(gc.freeze)


@pytest.hookimpl(trylast=True)
def pytest_addoption(parser):
    """Have a failed gate look for its lines only in the tests that ask for that."""
    parser.addini("compile_timing_explain", "", default="0")
