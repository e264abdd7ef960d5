"""A pytest plugin that stands where pytest-xdist would, and hands the controller parcels from the file $PARCELS."""

import os
from types import SimpleNamespace

import pytest

from pytest_compiletime.plugin.worker import XDIST_KEY


def pytest_configure(config):
    config.pluginmanager.register(object(), "dsession")


def pytest_collection():
    return True


def pytest_runtestloop(session):
    config = session.config
    with open(os.environ["PARCELS"], encoding="utf-8") as file:
        node = SimpleNamespace(workeroutput={XDIST_KEY: next(file)})
        for line in file:
            test, _, parcel = line.rstrip().partition("\t")
            report = pytest.TestReport(test, (test, 0, test), {}, "passed", None, "call", **{XDIST_KEY: parcel})
            config.hook.pytest_runtest_logreport(report=report)
            session.testscollected += 1
    config.pluginmanager.get_plugin("compiletime-controller").pytest_testnodedown(node)
    return True
