"""Gating a run that cannot be measured again."""

import pytest
from generated import MAIN, blamed, build, compare, kernel, run

from pytest_compiletime.commands import merge
from pytest_compiletime.gate import pipeline
from pytest_compiletime.gate.snapshot import take_snapshot
from pytest_compiletime.model.verdicts import Policy
from pytest_compiletime.report import terminal
from pytest_compiletime.report.facts import sentence

A, B = "t.py::a", "t.py::b"


def suite(slow=1.0, first=1.0, **fields):
    return run(*(kernel(f"f{i}", slow=slow * (first if i == 0 else 1), **fields) for i in range(6)))


@pytest.mark.parametrize(("fresh", "verdict"), [(1.0, "pass"), (2.5, "regressed")])
def test_a_stored_run_keeps_what_was_proved_against_the_same_baseline(fresh, verdict):
    base, new = suite(), suite(first=2.5)
    earlier = compare(base, new, [suite(first=fresh)] * 3)
    assert pipeline.compare_stored(take_snapshot(base), new, Policy(), MAIN, [earlier]).verdict == verdict
    other = pipeline.compare_stored(take_snapshot(suite()), new, Policy(), MAIN, [earlier])
    assert other.verdict == "inconclusive"
    assert "cannot be measured again" in sentence(other.reasons[0])


def test_a_build_that_its_shard_confirmed_fails_the_joined_run():
    base = run(build("scene", A), build("scene", B))
    parts = [run(build("scene", A), paths=[A]), run(build("scene", B, work=3), paths=[B])]
    earlier = [compare(base, shard, [shard]) for shard in parts]
    whole = merge.join_shards(parts)
    assert pipeline.compare_stored(take_snapshot(base), whole, Policy(), MAIN).verdict == "inconclusive"
    result = pipeline.compare_stored(take_snapshot(base), whole, Policy(), MAIN, earlier)
    assert blamed(result) == [("scene", "more-work")]
    assert "no kernel, 2 builds compared" in " ".join(line.text for line in terminal.verdict(result, 1))
