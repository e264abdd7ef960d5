"""Reads a JSON report, or the recorded spans, by the last part of each kernel's name."""

import pickle


def by_name(report, name):
    return [each for each in report["compilations"] if each["kernel"].rpartition(".")[2] == name]


def regressions(result):
    findings = [each for each in result.report["findings"] if each["status"] == "regressed"]
    return {(each["name"].rpartition(".")[2], each["cause"]) for each in findings}


# A conftest that keeps the spans as they were recorded, and reverses the tests on request.
KEEP_SPANS = """
import os, pickle

from pytest_compiletime.record.recorder import recorder

spans = []

def pytest_collection_modifyitems(items):
    recorder.listen(spans.append)
    if "REVERSE" in os.environ:
        items.reverse()

def pytest_sessionfinish():
    recorder.forget(spans.append)
    with open("spans.pickle", "wb") as file:
        pickle.dump(spans, file)
"""


def record(project, *args, **variables):
    """Runs a project that has KEEP_SPANS, and returns its spans by the last part of their names."""
    result = project.command(["pytest", "--compile-timing", *args], **variables)
    assert result.ret == 0
    assert " WARNING " not in result.text
    spans = pickle.loads((project.path / "spans.pickle").read_bytes())
    return {span.kernel.rpartition(".")[2]: span for span in spans}
