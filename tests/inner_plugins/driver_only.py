"""Loads the stand-in device without the rest of a dry run, so that tests can assert on what the driver was given."""

from pytest_compiletime.compilers import dry_run, registry
from pytest_compiletime.compilers.device import tally
from pytest_compiletime.model.arch import Arch

dry_run._mute = lambda owner: None
dry_run.start(Arch(9, 0), "tally", [adapter.module for adapter in registry.adapters()])


def pytest_runtest_setup():
    tally.clear()
