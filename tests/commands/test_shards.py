"""Joining the runs of several CI jobs."""

import random

import pytest
from generated import compare, kernel, run

from pytest_compiletime.commands import merge


@pytest.mark.parametrize("seed", range(10))
def test_shards_of_a_splitting_plugin_tell_a_deleted_test_from_a_lost_shard(seed):
    tests = [f"t.py::t{i}" for i in range(9)]
    base = run(*(kernel(test, test) for test in tests))
    random.Random(seed).shuffle(tests)
    tests.pop()
    parts = [
        run(*(kernel(test, test) for test in tests[i::3]), varies=True, deselected=8 - len(tests[i::3]))
        for i in range(3)
    ]
    assert merge.why_not_shards(parts) is None
    assert merge.why_not_shards([*parts, base]) == "they ran some of the same tests"
    assert compare(base, merge.join_shards(parts)).verdict == "pass"
    assert compare(base, merge.join_shards(parts[1:])).verdict == "inconclusive"
