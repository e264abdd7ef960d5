"""A toy compiler and a suite for it, for the tests in which a real compiler would only add seconds."""

import pytest

EXACT = "--compile-timing-min-delta=0"  # so that the size of a toy kernel does not decide
GATED = "--compile-timing-baseline=main"
SAVE = "--compile-timing-save=main"
XDIST = ("-p", "xdist", "-n", "2")
both_ways = pytest.mark.parametrize("workers", [(), XDIST], ids=["alone", "xdist"])

TOY = """
from pytest_compiletime.record.identity import Identity
from pytest_compiletime.record.recorder import recorder
from pytest_compiletime.record.stack import OpenSpan

def build(name, size=1000, cache="off"):
    # Its work is a native phase's size, which needs no allocation counter.
    with recorder.span(OpenSpan("toy", lambda: Identity(name, "(int)", __file__, 1))) as span:
        span.cache = cache
        with recorder.phase("codegen", size=size):
            sum(range(500_000))
"""


def write_suite(project, size=1000, mark="", more=""):
    project.write(
        toy=TOY,
        test_lib=f"import pytest\nfrom toy import build\n{mark}\ndef test_a(): build('lib.a', {size})\n"
        f"def test_b(): build('lib.b')\n{more}",
    )


def blamed(result):
    return [(each["name"], each["cause"]) for each in result.report["findings"] if each["status"] == "regressed"]


def section(result):
    """Our part of the terminal summary."""
    start = next(i for i, line in enumerate(result.outlines) if "= compile time =" in line)
    return result.outlines[start + 1 : -1]
