"""The rule on time, and how fresh runs decide its suspects."""

import pytest
from generated import PACE, blamed, build, compare, kernel, run

from pytest_compiletime.model.runs import Clocks
from pytest_compiletime.model.spans import Interference
from pytest_compiletime.report import commands, terminal
from pytest_compiletime.report.facts import sentences

A, B = "t.py::a", "t.py::b"


def suite(slow=1.0, first=1.0, **fields):
    return run(*(kernel(f"f{i}", slow=slow * (first if i == 0 else 1), **fields) for i in range(6)))


@pytest.mark.parametrize(
    ("fresh", "verdict"),
    [
        ([], "inconclusive"),
        ([2.5], "inconclusive"),
        ([2.5, 2.5], "inconclusive"),
        ([2.5, 2.5, 1.6], "regressed"),
        ([2.5, 2.5, 1.1], "pass"),  # the host was slow three times in a row
        ([1.95, 1.95], "inconclusive"),
        ([1.95, 1.95, 1.95], "regressed"),
        ([1.1], "pass"),
        ([2.7, 1.1], "pass"),
        ([2.7, 1.6], "inconclusive"),
        ([2.7, 1.6, 1.2], "pass"),
        ([0.1, 0.1, 0.1], "inconclusive"),  # far faster than the baseline, so something was cached
    ],
)
def test_a_suspect_is_decided_by_fresh_processes(fresh, verdict):
    result = compare(suite(), suite(first=2.5), [suite(first=each) for each in fresh])
    assert result.verdict == verdict
    assert [(f.name, f.basis, f.cause) for f in result.findings] == [("f0", "time", "slower")] * (verdict != "pass")


def test_a_sample_without_the_suspect_says_nothing():
    assert compare(suite(), suite(first=2.5), [run(kernel("f3"))] * 3).verdict == "inconclusive"


def test_a_slow_machine_is_no_finding_and_a_fast_one_hides_none():
    assert compare(suite(), suite(slow=2, pace=2 * PACE)).findings == []
    fast = suite(slow=0.5, first=2.6, pace=PACE / 2)
    [finding] = compare(suite(), fast, [fast] * 3).findings
    assert finding.status == "regressed"
    assert finding.change == pytest.approx(1.6)
    assert "allows for the machine running at 200% of the baseline's speed" in sentences(finding.details)


def test_waiting_for_a_cpu_is_no_finding_but_sleeping_is():
    waiting = kernel("f")
    waiting = waiting._replace(costs={phase: cost._replace(seconds=5.0) for phase, cost in waiting.costs.items()})
    assert compare(run(kernel("f")), run(waiting)).findings == []
    asleep = run(kernel("f", sleep=0.3))
    [finding] = compare(run(kernel("f")), asleep, [asleep] * 3).findings
    assert finding.status == "regressed"
    assert finding.phase == "typing"


def test_a_slowdown_of_every_kernel_is_caught_and_printed_once():
    slow = suite(slow=2.5)
    result = compare(suite(), slow, [slow] * 3)
    assert len(blamed(result)) == 6
    text = "\n".join(line.text for line in terminal.verdict(result))
    assert text.count("help:") == 1
    assert "and 5 others" in text
    less = suite(slow=1.7)
    assert [(f.name, f.status) for f in compare(suite(), less, [less] * 3).findings] == [("all kernels", "regressed")]


def test_time_that_work_explains_is_not_blamed_twice():
    assert blamed(compare(run(kernel("f")), run(kernel("f", work=1.08, slow=1.2)))) == []
    assert [f.basis for f in compare(run(kernel("f")), run(kernel("f", work=2, slow=2))).findings] == ["work"]


@pytest.mark.parametrize(
    ("slow", "kernels", "cpu", "statuses"),
    [
        (1.2, 1, "Some CPU", []),
        (1.4, 1, "Some CPU", ["notice"]),
        (1.8, 10, "Some CPU", ["notice"]),
        (2.1, 10, "Some CPU", ["inconclusive"]),
        (2.1, 10, "Other", ["notice"]),
        (2.5, 10, "Other", ["inconclusive"]),
        (2.5, 50, "Some CPU", ["notice"]),
        (2.5, 500, "Some CPU", []),
    ],
)
def test_one_kernel_must_be_about_twice_as_slow_and_matter_to_the_suite(slow, kernels, cpu, statuses):
    rest = [kernel(f"k{i}") for i in range(kernels - 1)]
    result = compare(run(kernel("f"), *rest), run(kernel("f", slow=slow), *rest, environment={"cpu": cpu}))
    assert [finding.status for finding in result.findings] == statuses


def test_a_notice_changes_no_verdict_and_offers_the_command_that_settles_it():
    base = run(kernel("f", A), kernel("g", B), commit="a1b2c3d4e5")
    result = compare(base, run(kernel("f", A, slow=1.5), kernel("g", B)), fail_on=["regressed", "inconclusive"])
    assert result.verdict == "pass"
    assert not result.failed
    assert not result.suspects
    assert blamed(result, "notice") == [("f", "slower")]
    assert commands.offered(result) == [("measure", "compiletime ab --base a1b2c3d -- t.py::a")]


def test_a_suspect_that_shrinks_in_fresh_runs_becomes_a_notice():
    [finding] = compare(suite(), suite(first=2.5), [suite(first=1.5)]).findings
    assert finding.status == "notice"
    assert finding.change == pytest.approx(0.5)


def test_a_tracer_that_slows_all_is_no_finding_but_one_kernel_stands_out():
    traced = {"interference": Interference.TRACER, "work": 2, "size": 1}
    assert compare(suite(), suite(slow=1.5, **traced)).findings == []
    assert blamed(compare(suite(), suite(slow=1.5, first=3, **traced)), "inconclusive") == [("f0", "slower")]


def test_a_sleep_that_one_system_cannot_see_is_no_slowdown():
    base = run(kernel("f"), environment={"clocks": Clocks.CPU})
    result = compare(base, run(kernel("f", sleep=1.0)))
    assert result.verdict == "pass"
    assert result.findings == []
    assert compare(base, run(kernel("f", slow=3))).suspects


def test_a_coarse_clock_compares_work_and_counts_but_no_time():
    base = run(kernel("f", pace=1e-9), environment={"clocks": Clocks.WALL})
    result = compare(base, run(kernel("f", slow=3)))
    assert result.verdict == "pass"
    assert "the CPU clock of the baseline is too coarse" in " ".join(sentences(result.notes))
    assert blamed(compare(base, run(kernel("f"), kernel("f", signature="(int8)")))) == [("f", "new-signature")]


def test_a_fresh_run_that_found_the_suites_own_cache_warm_clears_nothing():
    base = run(build("scene", A), tests=[A, B])
    narrowed = run(build("scene", A, work=10), filters="-k a")
    assert compare(base, narrowed, [run(build("scene", A, work=0.01))]).verdict == "inconclusive"
    assert compare(base, narrowed, [run(build("scene", A))]).verdict == "pass"


def test_an_upgrade_is_named():
    slow = run(kernel("f", slow=3), environment={"versions": {"numba": "0.69.0"}})
    [finding] = compare(run(kernel("f")), slow, [slow] * 3).findings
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

    result = compare(side(1), side(1.6), [run(kernel("big", A, 1.0, slow=1.7))] * 3)
    assert result.verdict == "inconclusive"
    assert blamed(result, "inconclusive") == [("all kernels", "slower")]


def test_a_few_odd_readings_of_the_pace_convict_nothing():
    base, new = run(kernel("f", pace=3 * PACE, readings=2)), run(kernel("f", readings=2))
    assert compare(base, new, [new] * 3).findings == []
