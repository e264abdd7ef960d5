"""The shortcuts that keep large runs fast change no answer."""

import random

import pytest
from generated import MAIN, build, kernel, run

from pytest_compiletime.gate import pipeline
from pytest_compiletime.gate.compact import compacted
from pytest_compiletime.gate.match.members import MemberIndex, closest
from pytest_compiletime.gate.snapshot import take_snapshot
from pytest_compiletime.model.snapshots import Member, PhaseCost
from pytest_compiletime.model.verdicts import Policy


def test_a_compact_baseline_gates_the_same():
    uncounted = kernel("h")
    uncounted = uncounted._replace(costs={p: c._replace(allocations=None) for p, c in uncounted.costs.items()})
    base = take_snapshot(run(kernel("f"), kernel("g"), uncounted, build("scene")))
    new = run(kernel("f", work=2), kernel("g", slow=3), uncounted, build("scene", work=2))
    assert compacted(base).entries == {key: entry._replace(occurrences=()) for key, entry in base.entries.items()}
    assert pipeline.compare(compacted(base), new, Policy(), MAIN) == pipeline.compare(base, new, Policy(), MAIN)


@pytest.mark.parametrize("seed", range(5))
def test_the_index_of_members_picks_what_a_full_search_would(seed):
    chance = random.Random(seed)

    def member():
        phases = {"typing": PhaseCost(chance.random(), 0.1, 0.0, chance.randrange(100, 160), False)}
        return Member(phases, 1.0, test=chance.choice("abc"), inherited=chance.choice(["", "", "fastmath"]))

    for size in range(1, 40):
        members = [member() for _ in range(size)]
        index = MemberIndex(members)
        for now in (member() for _ in range(10)):
            assert index.closest(now) is closest(now, members)
