"""The rule of `compiletime ab`, which measures both sides in turns."""

import random

import pytest
from generated import MAIN, kernel, run

from pytest_compiletime.gate import pipeline
from pytest_compiletime.gate.rules import interleaved
from pytest_compiletime.gate.rules.limits import limits_for
from pytest_compiletime.gate.snapshot import take_snapshot
from pytest_compiletime.model.spans import Interference
from pytest_compiletime.model.verdicts import Policy
from pytest_compiletime.report.facts import sentences

LIMITS = limits_for(Policy(), [])


@pytest.mark.parametrize(("freedom", "value"), [(1, 63.657), (2, 9.925), (3, 5.841), (10, 3.169), (61, 2.659)])
def test_students_quantiles(freedom, value):
    assert interleaved.student_quantile(0.995, freedom) == pytest.approx(value, abs=0.002)


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("slow", [1.0, 1.25])
def test_interleaved_rounds_see_less_than_the_margin(seed, slow):
    rng = random.Random(seed)

    def side(first):
        spans = (kernel(f"f{i}", slow=rng.lognormvariate(0, 0.04) * (first if i == 0 else 1)) for i in range(5))
        return take_snapshot(run(*spans))

    ratio, findings = interleaved.judge_rounds(
        [interleaved.Round(side(1), side(slow)) for _ in range(12)], None, LIMITS
    )
    assert ratio.low < (4 + slow) / 5 < ratio.high
    assert [(f.name, f.status) for f in findings] == [("f0", "regressed")] * (slow > 1)


def rounds_until_clear(rng, slow, noise):
    """Return how many rounds one kernel takes, and whether it is then convicted."""
    rounds = []
    while True:
        sides = [take_snapshot(run(kernel("f", slow=each))) for each in (1, slow * rng.lognormvariate(0, noise))]
        rounds.append(interleaved.Round(*sides))
        ratio, findings = interleaved.judge_rounds(rounds, None, LIMITS)
        statuses = {finding.status for finding in findings}
        if ratio is not None and ("regressed" in statuses or not statuses):
            return len(rounds), bool(statuses)


@pytest.mark.parametrize(("slow", "convicted"), [(1.0, 0), (1.2, 100)])
def test_a_few_rounds_settle_a_fifth_more_time(slow, convicted):
    rng = random.Random(0)
    trials = [rounds_until_clear(rng, slow, noise=0.04) for _ in range(100)]
    assert sum(guilty for _, guilty in trials) == convicted
    assert sum(rounds <= 5 for rounds, _ in trials) >= 95


def test_a_change_right_at_the_limit_is_settled_too():
    assert rounds_until_clear(random.Random(0), 1.1, noise=0.04)[0] < 20


@pytest.mark.parametrize(
    ("slow", "interference", "statuses"),
    [
        (1.15, Interference.PROFILER, ["regressed"]),
        (1.0, Interference.PROFILER, []),  # the calls were cheap
        (1.15, Interference.NONE, ["inconclusive"] * 2),  # nothing counted calls
    ],
)
def test_more_python_calls_prove_what_two_rounds_of_time_cannot(slow, interference, statuses):
    def both(**head):
        sides = kernel("f", interference=interference), kernel("f", interference=interference, **head)
        return interleaved.Round(*(take_snapshot(run(each)) for each in sides))

    _, findings = interleaved.judge_rounds([both(slow=slow)] * 2, both(work=2, size=1), LIMITS)
    assert [finding.status for finding in findings] == statuses
    if statuses == ["regressed"]:
        assert "Python calls: 240,000 -> 480,000 (2.00x)" in sentences(findings[0].details)


@pytest.mark.parametrize(("other", "culprit"), [(1.0, "f"), (1.17, "all kernels")])
def test_a_slower_suite_is_put_down_to_the_kernel_that_accounts_for_it(other, culprit):
    def side(f, g):
        return take_snapshot(run(kernel("f", seconds=1, slow=f), kernel("g", seconds=0.5, slow=g)))

    # The two kernels' noise cancels in the suite, so only the suite is proven.
    swings = (0.1, -0.1, 0.1, -0.1, 0.1, -0.1)
    rounds = [interleaved.Round(side(1, 1), side(1.2 + swing, other - 2 * swing)) for swing in swings]
    _, findings = interleaved.judge_rounds(rounds, None, LIMITS)
    assert [finding.name for finding in findings if finding.status == "regressed"] == [culprit]


@pytest.mark.parametrize(("slow", "net_seconds", "verdict"), [(1.0, 0.04, "pass"), (1.8, 2.44, "regressed")])
def test_a_tolerated_kernel_counts_once_and_does_not_hide_a_slower_suite(slow, net_seconds, verdict):
    def side(slow, work):
        return run(kernel("f", work=work), *(kernel(f"small{i}", seconds=0.01, slow=slow) for i in range(300)))

    base, head, policy = take_snapshot(side(1, 1)), side(slow, 1.2), Policy(net_threshold=0.03)
    _, findings = interleaved.judge_rounds(
        [interleaved.Round(base, take_snapshot(head))] * 6, None, limits_for(policy, [])
    )
    result = pipeline.compare(base, head, policy, MAIN, evidence=pipeline.Paired(findings))
    assert result.net_seconds == pytest.approx(net_seconds)
    assert result.verdict == verdict
