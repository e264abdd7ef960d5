"""When the gate must not say that a run has passed."""

import pytest
from generated import blamed, compare, kernel, run

from pytest_compiletime.model.spans import Interference
from pytest_compiletime.report.facts import sentences

A, B, NEW = "t.py::a", "t.py::b", "t.py::new"


def test_what_only_a_new_test_or_file_reaches_is_listed_and_passes():
    in_new_file = kernel("h", None, origin="t_new", collector="t_new.py", file="t_new.py")
    new = run(kernel("f"), kernel("f", NEW), kernel("f", NEW, signature="(int8)"), kernel("g", NEW), in_new_file)
    result = compare(run(kernel("f")), new)
    assert result.verdict == "pass"
    assert not result.failed
    assert result.new_tests == [NEW]
    assert sorted(result.appeared) == ["f(int8)", "g(float64)", "h(float64)"]
    assert compare(run(kernel("f")), new, fail_on=["new-test"]).failed


@pytest.mark.parametrize(
    ("new", "reason"),
    [
        (run(kernel("g", NEW, work=2, line=40), tests=[NEW]), "no compilation in common"),
        (run(kernel("f"), status="interrupted"), "cut short"),
        (run(kernel("f"), status="partial"), "missing"),
        (run(kernel("f", cache="disk")), "a cache load says nothing about a build"),
        (run(kernel("f"), environment={"simulator": True}), "simulator"),
        (run(kernel("f"), problems=["a hook is missing"]), "a hook is missing"),
    ],
)
def test_it_never_passes_blind(new, reason):
    result = compare(run(kernel("f")), new)
    assert result.verdict == "inconclusive"
    assert result.failed
    assert reason in " ".join(sentences(result.reasons))
    assert not compare(run(kernel("f")), new, fail_on=["regressed"]).failed


def test_a_compiler_that_fell_silent_is_inconclusive():
    result = compare(run(kernel("f"), kernel("g", compiler="numba-cuda")), run(kernel("f")))
    assert sentences(result.reasons)[0].startswith("numba-cuda compiled nothing, though it did in the baseline")
    assert result.compared_share == pytest.approx(0.5)


@pytest.mark.parametrize(
    ("fields", "environment"),
    [({"interference": Interference.TRACER}, {}), ({}, {"python": "3.12.1"}), ({}, {"forked": True})],
)
def test_work_under_other_conditions_is_not_compared_but_counts_are(fields, environment):
    bent = kernel("f", work=2, size=1, **fields)
    result = compare(run(kernel("f")), run(bent, environment=environment))
    assert blamed(result) == []
    assert "could not be compared" in " ".join(sentences(result.notes))
    assert blamed(compare(run(kernel("f")), run(bent, bent, environment=environment))) == [("f", "recompiled")]
