"""What the tests of a dry run share."""

import sys

import pytest

DRY = "--compile-timing-dry-run"
needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="the stand-in driver is for Linux")


def outcomes(result):
    """Each test's outcome by its name, with what stopped it early if anything did."""
    found = {}
    for test in result.report["tests"]:
        stopped = test["stopped_early"]
        found[test["test"].rpartition("::")[2]] = f"stopped: {stopped}" if stopped else test["outcome"]
    return found


def kernels(result):
    """The names of the user's kernels that were compiled, without their modules."""
    return {each["kernel"].rpartition(".")[2] for each in result.report["compilations"]}
