"""Kernels that fail to compile. What the compiler tries before it gives up depends on what earlier tests loaded."""

import pytest
from generated import blamed, compare, kernel, run

from pytest_compiletime.model.verdicts import Basis
from pytest_compiletime.report.facts import sentences


def suite(tries_more=False, workers=1, **fields):
    fields = {"failed": True, "work": 1.4 if tries_more else 1, **fields}
    spans = [kernel("lib.fill", **fields)]
    if tries_more:
        spans.append(kernel("numba.ones", parent=spans[0], failed=True))
        spans.append(kernel("numba.empty", parent=spans[1]))
    return run(*spans, kernel("lib.other"), workers=workers)


@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.parametrize("more_in_baseline", [False, True])
def test_what_was_tried_is_neither_a_cost_nor_a_gain(workers, more_in_baseline):
    result = compare(suite(more_in_baseline, workers), suite(not more_in_baseline))
    assert result.verdict == "pass"
    assert blamed(result) == blamed(result, "improved") == []
    assert result.compared_share == 1


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({}, {"source": "edited"}),
        ({"failed": False}, {"failed": False}),
        ({"failed": False}, {}),
        ({"source": ""}, {"source": ""}),
        ({"variant": "sm_90"}, {"variant": "sm_90"}),
    ],
    ids=["edited", "compiles", "used to compile", "source unknown", "fails for one variant"],
)
def test_any_other_kernel_pays_for_what_it_pulls_in(before, after):
    assert blamed(compare(suite(**before), suite(tries_more=True, **after))) == [("lib.fill", "new-kernel")]


def test_failing_more_often_is_a_regression():
    twice = run(kernel("lib.fill", failed=True), kernel("lib.fill", failed=True), kernel("lib.other"))
    assert blamed(compare(suite(), twice)) == [("lib.fill", "recompiled")]


def test_failing_much_more_slowly_is_a_suspect():
    assert blamed(compare(suite(), suite(work=4)), "inconclusive") == [("lib.fill", "slower")]


def test_without_time_in_the_basis_it_counts_as_not_compared():
    result = compare(suite(), suite(), basis=(Basis.COUNT, Basis.WORK))
    assert result.verdict == "inconclusive"
    assert result.compared_share == pytest.approx(0.5)
    assert "that fails to compile, such as lib.fill" in " ".join(sentences(result.reasons))
