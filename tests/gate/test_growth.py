"""The gate's cost grows in step with the run. Lines of Python are counted, so no clock is involved."""

import sys

import pytest
from generated import compare, kernel, run


def members_of_one_kernel(size):
    before = [kernel("lib.f", f"t.py::t{i}", source=f"source {i}") for i in range(size)]
    return before, before


def a_new_signature_each(size):
    before = [kernel(f"lib.f{i}", f"t.py::t{i}") for i in range(size)]
    added = [kernel(f"lib.f{i}", f"t.py::t{i}", signature="(int8)") for i in range(size)]
    return before, before + added


def more_work_each(size):
    before = [kernel(f"lib.f{i}", f"t.py::t{i}") for i in range(size)]
    after = [kernel(f"lib.f{i}", f"t.py::t{i}", work=3) for i in range(size)]
    return before, after


def lines_to_compare(before, after):
    base, new = run(*before), run(*after)
    lines = 0

    def count(frame, event, argument):
        nonlocal lines
        lines += event == "line"
        return count

    earlier_tracer = sys.gettrace()
    sys.settrace(count)
    try:
        compare(base, new)
    finally:
        sys.settrace(earlier_tracer)
    return lines


@pytest.mark.parametrize("shape", [members_of_one_kernel, a_new_signature_each, more_work_each])
def test_four_times_the_compilations_cost_about_four_times_as_much(shape):
    small = lines_to_compare(*shape(50))
    large = lines_to_compare(*shape(200))
    assert 3.5 < large / small < 4.2
