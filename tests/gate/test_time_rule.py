"""The rule on time, and how fresh runs decide its suspects."""

import math

import pytest
from generated import PACE, blamed, build, compare, kernel, run

from pytest_compiletime.model.spans import Interference
from pytest_compiletime.report import terminal
from pytest_compiletime.report.facts import sentences
from pytest_compiletime.store import database, runs

A, B = "t.py::a", "t.py::b"


def suite(slow=1.0, first=1.0, **fields):
    return run(*(kernel(f"f{i}", slow=slow * (first if i == 0 else 1), **fields) for i in range(6)))


@pytest.mark.parametrize(
    ("fresh", "verdict"),
    [
        ([], "inconclusive"),
        ([1.5], "inconclusive"),
        ([1.5, 1.5], "regressed"),
        ([1.3, 1.3], "inconclusive"),
        ([1.3, 1.3, 1.3], "regressed"),
        ([1.1], "pass"),
        ([1.5, 1.1], "inconclusive"),
        ([1.5, 1.1, 1.2], "pass"),
    ],
)
def test_a_suspect_is_decided_by_fresh_processes(fresh, verdict):
    result = compare(suite(), suite(first=1.5), [suite(first=each) for each in fresh])
    assert result.verdict == verdict
    assert [(f.name, f.basis, f.cause) for f in result.findings] == [("f0", "time", "slower")] * (verdict != "pass")


def test_a_sample_without_the_suspect_says_nothing():
    assert compare(suite(), suite(first=1.5), [run(kernel("f3"))] * 3).verdict == "inconclusive"


def test_a_slow_machine_is_no_finding_and_a_fast_one_hides_none():
    assert compare(suite(), suite(slow=2, pace=2 * PACE)).findings == []
    fast = suite(slow=0.5, first=1.6, pace=PACE / 2)
    [finding] = compare(suite(), fast, [fast] * 2).findings
    assert finding.status == "regressed"
    assert finding.change == pytest.approx(0.6)
    assert "allows for the machine running at 200% of the baseline's speed" in sentences(finding.details)


def test_waiting_for_a_cpu_is_no_finding_but_sleeping_is():
    waiting = kernel("f")
    waiting = waiting._replace(costs={phase: cost._replace(seconds=5.0) for phase, cost in waiting.costs.items()})
    assert compare(run(kernel("f")), run(waiting)).findings == []
    asleep = run(kernel("f", sleep=0.1))
    [finding] = compare(run(kernel("f")), asleep, [asleep] * 2).findings
    assert finding.status == "regressed"
    assert finding.phase == "typing"


def test_a_slowdown_of_every_kernel_is_caught_and_printed_once():
    slow = suite(slow=1.5)
    result = compare(suite(), slow, [slow] * 2)
    assert len(blamed(result)) == 6
    text = "\n".join(line.text for line in terminal.verdict(result))
    assert text.count("measured;") == 1
    assert "likewise 5 more" in text
    small = suite(slow=1.5, seconds=0.03)
    assert blamed(compare(suite(seconds=0.03), small, [small] * 2)) == [("all kernels", "slower")]


def test_time_that_work_explains_is_not_blamed_twice():
    assert blamed(compare(run(kernel("f")), run(kernel("f", work=1.08, slow=1.2)))) == []
    assert [f.basis for f in compare(run(kernel("f")), run(kernel("f", work=2, slow=2))).findings] == ["work"]


def test_the_margin_widens_on_other_hardware_and_with_many_kernels():
    def suspects(slow, kernels=1, **environment):
        rest = [kernel(f"k{i}") for i in range(kernels - 1)]
        return len(
            compare(run(kernel("f"), *rest), run(kernel("f", slow=slow), *rest, environment=environment)).findings
        )

    assert suspects(1.4) == 1
    assert suspects(1.4, cpu="Other") == 0
    assert suspects(1.6, cpu="Other") == 1
    assert compare(run(kernel("f", readings=2)), run(kernel("f", slow=1.4))).findings == []
    assert suspects(1.26, 10) == 1
    assert suspects(1.26, 1000) == 0


def test_a_tracer_that_slows_all_is_no_finding_but_one_kernel_stands_out():
    traced = {"interference": Interference.TRACER, "work": 2, "size": 1}
    assert compare(suite(), suite(slow=1.5, **traced)).findings == []
    assert blamed(compare(suite(), suite(slow=1.5, first=2, **traced)), "inconclusive") == [("f0", "slower")]


@pytest.mark.parametrize(("spread", "verdict"), [(0.02, "inconclusive"), (0.3, "pass")])
def test_history_teaches_a_kernels_noise(tmp_path, spread, verdict):
    with database.writing(tmp_path / "t.db") as db:
        for i in range(8):
            runs.add(db, run(kernel("f", slow=math.exp(spread * (i % 3 - 1)))))
        result = compare(
            run(kernel("f")), run(kernel("f", slow=1.4)), history=lambda ids: runs.recent_times(db, ids, "Some CPU")
        )
    assert result.verdict == verdict


def test_an_upgrade_is_named():
    slow = run(kernel("f", slow=3), environment={"versions": {"numba": "0.69.0"}})
    [finding] = compare(run(kernel("f")), slow, [slow] * 2).findings
    assert "versions changed: numba 0.68.1 -> 0.69.0" in sentences(finding.details)


def test_work_that_moved_between_builds_with_their_order_is_refuted():
    base = run(build("scene", A, work=2), build("scene", B))
    turned = run(build("scene", B, work=2), build("scene", A))
    assert compare(base, turned).verdict == "inconclusive"
    assert compare(base, turned, [base]).findings == []
    grown = run(build("scene", A, work=2), build("scene", B, work=2))
    assert blamed(compare(base, turned, [grown])) == [("scene", "more-work")]


def test_one_kernel_measured_again_does_not_convict_the_suite():
    def side(slow):
        return run(kernel("big", A, 1.0, slow=slow), kernel("b", B, slow=slow), kernel("c", B, slow=slow))

    result = compare(side(1), side(1.24), [run(kernel("big", A, 1.0, slow=1.27))] * 3)
    assert result.verdict == "inconclusive"
    assert blamed(result, "inconclusive") == [("all kernels", "slower")]


def test_a_few_odd_readings_of_the_pace_convict_nothing():
    base, new = run(kernel("f", pace=3 * PACE, readings=2)), run(kernel("f", readings=2))
    assert compare(base, new, [new] * 3).findings == []
