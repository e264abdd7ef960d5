"""Which kernel an added cost is charged to."""

import json

import pytest
from generated import blamed, compare, kernel, run

from pytest_compiletime.model.spans import Cost
from pytest_compiletime.report.facts import sentences


def test_what_a_kernel_pulls_in_is_charged_to_it():
    f = kernel("f")
    callee = kernel("g", parent=f)
    result = compare(run(kernel("f")), run(f, callee, kernel("numba.sort", parent=callee, seconds=1.0)))
    assert blamed(result) == [("f", "new-kernel")]
    assert result.findings[0].added_seconds == pytest.approx(1.2)
    assert "pulls in g, and 1 of the compiler's own helpers" in sentences(result.findings[0].details)


def test_one_helper_in_place_of_another_costs_the_difference():
    f = kernel("f")
    assert compare(run(f, kernel("numba.sum", parent=f)), run(f, kernel("numba.mean", parent=f))).findings == []


def test_a_larger_callee_is_one_finding_with_its_callers():
    base = run(kernel("top", calls=("mid",)), kernel("mid", calls=("leaf",)), kernel("leaf"))
    new = run(kernel("top", calls=("mid",), size=2), kernel("mid", calls=("leaf",), size=2), kernel("leaf", work=3))
    result = compare(base, new)
    assert blamed(result) == [("leaf", "more-work")]
    assert result.findings[0].added_seconds == pytest.approx(0.4 + 2 * 0.08)


def starting(name, imports):
    span = kernel(name)
    total = sum(imports.values())
    return span._replace(
        costs={**span.costs, "startup": Cost(1, total, total, total, 0.0, round(total * 1e6), None)},
        pass_names=json.dumps([["startup", f"import {module}"] for module in imports]),
        pass_figures=json.dumps([[1, *[round(seconds * 1e6)] * 3, None] for seconds in imports.values()]),
    )


def test_startup_is_gated_apart_from_the_kernel_that_pays_it():
    base = run(starting("f", {"numba.np": 0.3}), kernel("g"))
    assert compare(base, run(starting("g", {"numba.np": 0.3, "numba.linalg": 0.4}), kernel("f"))).findings == []
    for imports in ({"numba.np": 0.6}, {"numba.np": 0.3, "heavy": 0.4}):
        [finding] = compare(base, run(starting("f", imports), kernel("g"))).findings
        assert finding.scope == "startup"
        assert finding.status == "regressed"


def test_a_kernels_link_is_part_of_its_finding_and_no_caller():
    def side(work):
        return run(kernel("f", work=work), kernel("f", signature="(float64) link", size=work))

    [finding] = compare(side(1), side(2)).findings
    assert finding.added_seconds == pytest.approx(0.28)
    assert sentences(finding.details) == ["source unchanged"]


def test_the_helpers_of_a_kernel_that_was_loaded_are_no_gain():
    top = kernel("lib.top")
    result = compare(run(top, kernel("numba.helper", parent=top)), run(kernel("lib.top", cache="disk")))
    assert result.net_seconds == 0
