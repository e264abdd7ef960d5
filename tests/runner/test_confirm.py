"""Which tests are run again to decide a suspect, and which fresh runs count."""

from types import SimpleNamespace

import pytest
from generated import MAIN, blamed, compare, kernel, run

from pytest_compiletime.gate.snapshot import take_snapshot
from pytest_compiletime.model.verdicts import Policy
from pytest_compiletime.report.facts import sentences
from pytest_compiletime.runner import suspects as confirm

A, B = "t.py::a", "t.py::b"


def suite(slow=1.0, work=1.0, **info):
    return run(kernel("f", A, slow=slow), kernel("g", B, work=work), **info)


def gate(first, *fresh_runs):
    """Gate a run whose fresh runs turn out like these. Return the verdict, and how many of them were started."""
    waiting = list(fresh_runs)
    command = SimpleNamespace(run=lambda *args, **options: SimpleNamespace(run=waiting.pop(0)))
    remeasuring = confirm.Remeasuring(command, 3600, progress=lambda line: None)
    _, result = confirm.gate_and_confirm(
        take_snapshot(suite()), MAIN, run=first, policy=Policy(), remeasuring=remeasuring
    )
    return result, len(fresh_runs) - len(waiting)


def test_suspects_are_repeated_in_the_baselines_order_within_the_time():
    tests = [f"t.py::t{i}" for i in range(8)]
    spans = [kernel(f"f{i}", test) for i, test in enumerate(tests) if i != 1]
    base = run(*spans, tests=tests)
    new = run(*(kernel("f5", tests[5], slow=2) if span.kernel == "f5" else span for span in spans), tests=tests[::-1])
    suspects = compare(base, new).suspects
    assert confirm.tests_to_repeat(take_snapshot(base), new, suspects, 60) == [tests[i] for i in (0, 2, 3, 4, 5)]
    assert confirm.tests_to_repeat(take_snapshot(base), new, suspects, 0) == [tests[0], tests[5]]


@pytest.mark.parametrize(("again", "verdict", "started"), [(1, "pass", 1), (3, "regressed", 3)])
def test_fresh_runs_decide_a_suspect(again, verdict, started):
    result, number = gate(suite(slow=3), *[suite(slow=again)] * 3)
    assert result.verdict == verdict
    assert number == started


def test_a_notice_costs_no_fresh_run():
    result, started = gate(suite(slow=1.5), suite())
    assert blamed(result, "notice") == [("f", "slower")]
    assert result.verdict == "pass"
    assert started == 0


def test_a_run_that_is_red_already_measures_nothing_again():
    result, started = gate(suite(slow=3, work=2), suite())
    assert blamed(result) == [("g", "more-work")]
    assert blamed(result, "inconclusive") == [("f", "slower")]
    assert started == 0


@pytest.mark.parametrize(
    ("fresh", "words"),
    [
        (suite(outcomes={A: "failed"}), "t.py::a failed when it was run a second time"),
        (suite(status="partial"), "cut short"),
        (suite(problems=("a hook is missing",)), "a hook is missing"),
        (run(kernel("f", A, work=0.05)), "the suite's own cache is warm"),
    ],
)
def test_a_fresh_run_that_failed_or_was_not_cold_clears_nothing(fresh, words):
    result, _ = gate(suite(slow=3), *[fresh] * 3)
    assert result.verdict == "inconclusive"
    assert words in " ".join(sentences(result.reasons))
