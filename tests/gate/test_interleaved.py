"""The rule of `compiletime ab`, which measures both sides in turns."""

import random

import pytest
from generated import kernel, run

from pytest_compiletime.gate.rules import interleaved, student
from pytest_compiletime.gate.snapshot import take_snapshot
from pytest_compiletime.model.verdicts import Policy


@pytest.mark.parametrize(("freedom", "value"), [(1, 63.657), (2, 9.925), (3, 5.841), (10, 3.169), (61, 2.659)])
def test_students_quantiles(freedom, value):
    assert student.quantile(0.995, freedom) == pytest.approx(value, abs=0.002)


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("slow", [1.0, 1.25])
def test_interleaved_rounds_see_less_than_the_margin(seed, slow):
    rng = random.Random(seed)

    def side(first):
        spans = (kernel(f"f{i}", slow=rng.lognormvariate(0, 0.04) * (first if i == 0 else 1)) for i in range(5))
        return take_snapshot(run(*spans))

    ratio, findings = interleaved.check([interleaved.Round(side(1), side(slow)) for _ in range(12)], Policy())
    assert ratio.low < (4 + slow) / 5 < ratio.high
    assert [(f.name, f.status) for f in findings] == [("f0", "regressed")] * (slow > 1)
