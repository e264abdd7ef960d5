"""The rules on work, counts, totals and budgets."""

import pytest
from generated import blamed, build, compare, kernel, run

from pytest_compiletime import gate
from pytest_compiletime.model.runs import Limits
from pytest_compiletime.model.spans import Cost
from pytest_compiletime.model.verdicts import Policy
from pytest_compiletime.report.facts import sentences

A, B, NEW = "t.py::a", "t.py::b", "t.py::new"


def test_more_work_names_the_kernel_and_estimates_from_the_baseline():
    result = compare(run(kernel("f"), kernel("g")), run(kernel("f", work=1.5, slow=0.9), kernel("g")))
    [finding] = result.findings
    assert result.verdict == "regressed"
    assert result.failed
    assert result.compared == 2
    assert result.kernels == 2
    assert finding.name == "f"
    assert finding.basis == "work"
    assert finding.cause == "more-work"
    assert finding.phase == "lowering"
    assert (finding.baseline_seconds, finding.seconds, finding.estimated_seconds) == pytest.approx((0.2, 0.27, 0.3))


@pytest.mark.parametrize(
    ("seconds", "work", "verdict"),
    [(1.0, 1.09, "pass"), (1.0, 1.11, "regressed"), (0.03, 1.6, "pass"), (0.03, 1.7, "regressed")],
)
def test_a_regression_exceeds_both_the_threshold_and_the_minimum(seconds, work, verdict):
    assert compare(run(kernel("f", A, seconds)), run(kernel("f", A, seconds, work=work))).verdict == verdict


def test_less_work_is_an_improvement_and_passes():
    result = compare(run(kernel("f")), run(kernel("f", work=0.5)))
    assert result.verdict == "pass"
    assert blamed(result, "improved") == [("f", "more-work")]


def test_a_new_signature_says_which_argument_differs():
    old, new = "(int64, float64[:, ::1])", "(int64, float64[::1, :])"
    result = compare(run(kernel("f", signature=old)), run(kernel("f", signature=old), kernel("f", signature=new)))
    assert blamed(result) == [("f", "new-signature")]
    assert sentences(result.findings[0].details) == [
        "new signature: argument 2 is float64[::1, :], was float64[:, ::1] (from 1 signature to 2)"
    ]


def test_a_new_signature_is_weighed_against_the_whole_function():
    many = [kernel("f", signature=f"(int{i})") for i in range(12)]
    assert compare(run(*many), run(*many, kernel("f"))).verdict == "pass"


def test_a_deselected_signature_does_not_hide_a_new_one():
    base = run(kernel("f", A, signature="(int8)"), kernel("f", B, signature="(int16)"))
    new = run(kernel("f", A, signature="(int8)"), kernel("f", A, signature="(int32)"), filters="-k a")
    assert blamed(compare(base, new)) == [("f", "new-signature")]


@pytest.mark.parametrize("processes", [1, 4])
def test_a_kernel_rebuilt_in_one_test_is_recompiled(processes):
    base = run(*(kernel("f", process=p) for p in range(processes)))
    assert blamed(compare(base, run(kernel("f"), kernel("f")))) == [("f", "recompiled")]


def test_a_new_kernel_is_weighed_against_its_test_or_the_import():
    base = [kernel("big", A, 5.0), kernel("small", B, 0.1)]
    assert compare(run(*base), run(*base, kernel("extra", A))).verdict == "pass"
    assert blamed(compare(run(*base), run(*base, kernel("extra", B)))) == [("extra", "new-kernel")]
    eager = kernel("eager", None, origin="lib", collector="t_new.py")
    assert blamed(compare(run(*base), run(*base, eager))) == [("eager", "new-kernel")]


def test_thinly_spread_work_trips_the_suite_or_the_phase():
    base = run(*(kernel(f"f{i}", seconds=0.05) for i in range(30)))
    [suite] = compare(base, run(*(kernel(f"f{i}", seconds=0.05, work=1.15) for i in range(30)))).findings
    assert suite.scope == "suite"
    assert suite.change == pytest.approx(0.15, abs=0.002)
    phases = compare(base, run(*(kernel(f"f{i}", seconds=0.05, size=1.15) for i in range(30)))).findings
    assert sorted((f.scope, f.name) for f in phases) == [("phase", "codegen"), ("phase", "optimize")]


def test_builds_are_gated_on_their_own_cost_and_may_move_between_tests():
    base = run(build("scene", A), tests=[A, B])
    assert compare(base, run(build("scene", B), tests=[B, A])).verdict == "pass"
    [finding] = compare(run(build("scene", A)), run(build("scene", A, work=1.5))).findings
    assert finding.scope == "build"
    assert finding.name == "scene"
    assert finding.status == "regressed"


def test_a_few_allocations_do_not_multiply_a_native_call():
    def scene(allocations):
        return run(build("scene")._replace(costs={"other": Cost(1, 2.0, 2.0, 2.0, 0.0, allocations, None)}))

    assert compare(scene(100), scene(200)).verdict == "pass"


def test_a_lost_cache_hit():
    base = run(kernel("f", cache="miss"), kernel("f", B, 0.01, cache="disk", process=2))
    new = run(kernel("f", cache="miss"), kernel("f", B, cache="miss", process=2))
    assert blamed(compare(base, new)) == [("f", "cache-miss")]


def test_markers_amend_the_policy():
    base, grown = run(kernel("lib.f")), kernel("lib.f", work=1.3)
    for limits in (Limits(threshold=0.5), Limits(ignore=["*"]), Limits(ignore=["f"])):
        assert compare(base, run(grown, limits={A: limits})).verdict == "pass"
    assert compare(base, run(grown, limits={A: Limits(ignore=["g"])})).verdict == "regressed"


def test_budgets_need_no_baseline_and_leave_helpers_out():
    spans = kernel("f"), kernel("numba.helper"), kernel("g", cache="disk")

    def findings(**limits):
        return gate.without_baseline(run(*spans, limits={A: Limits(**limits)}), Policy()).findings

    assert findings(max_compilations=1, max_seconds=0.7) == []
    assert [(f.cause, f.basis) for f in findings(max_compilations=0, max_seconds=0.5)] == [
        ("budget", "count"),
        ("budget", "time"),
    ]


@pytest.mark.parametrize(("kernels", "phases"), [(1, []), (2, ["frontend", "lowering", "typing"]), (4, ["lowering"])])
def test_phases_that_have_each_grown_past_the_threshold_reach_the_minimum_together(kernels, phases):
    def suite(**change):
        return run(*(kernel(f"f{n}", seconds=0.14, **change) for n in range(kernels)))

    assert [name for name, _ in blamed(compare(suite(), suite(work=1.15, size=1)))] == phases
