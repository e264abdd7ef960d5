"""A build is not charged for the compilations that it waits for."""

import pytest
from generated import build, kernel

from pytest_compiletime.model import overlap


def test_a_build_finds_a_compilation_that_began_long_before_it():
    waiting = build("scene")._replace(start=10.0, seconds=2.0)
    waiting = waiting._replace(costs={"other": waiting.costs["other"]._replace(seconds=2.0)})
    others = [kernel("f", thread="pool")._replace(start=at, seconds=n) for at, n in ((0, 11), (1, 1), (13, 1))]
    assert overlap.without_waiting([waiting, *others])[0].self_seconds == pytest.approx(1.0)
