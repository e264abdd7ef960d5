"""Names pytest's tests and test files so that they are the same in every checkout and with any number of workers."""

from __future__ import annotations

import os

import pytest

from pytest_compiletime.record.identity import printable
from pytest_compiletime.record.paths import Paths
from pytest_compiletime.record.private import hidden


def node_name(node: pytest.Item | pytest.Collector, paths: Paths) -> str:
    """Return the name under which a test or a test file is recorded."""
    file, separator, rest = node.nodeid.partition("::")
    path = str(node.path)
    # pytest names a file outside the rootdir after the argument that led to it, which may leave nothing.
    if not file or paths.file(path) != path.replace(os.sep, "/"):
        file = paths.file(path)
    # With --dist=loadgroup, xdist appends the name of the group.
    if getattr(node.config.option, "loadgroup", False) and node.get_closest_marker("xdist_group"):
        rest = rest.rpartition("@")[0] or rest
    function, bracket, parameters = rest.partition("[")
    return printable(file + separator + function + bracket + hidden(parameters))
