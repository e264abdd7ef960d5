"""The fixtures of the recorder's tests."""

import gc

import pytest

from pytest_compiletime.record.meters import Real
from pytest_compiletime.record.recorder import recorder


@pytest.fixture
def heard(monkeypatch):
    """Finished spans, by name. The collector runs only where a test asks."""
    spans = {}

    def listener(span):
        spans[span.kernel] = span

    monkeypatch.setattr(recorder, "problems", [])
    monkeypatch.setattr(recorder, "_failed_places", set())
    recorder.listen(listener)
    gc.disable()
    yield spans
    gc.enable()
    recorder.forget(listener)


@pytest.fixture
def advance(monkeypatch):
    """Stops the clocks, and gives the function that moves them on by whole seconds."""
    now = [Real.wall()]
    monkeypatch.setattr(Real, "wall", lambda: now[0])
    monkeypatch.setattr(Real, "cpu", lambda: now[0])

    def by(seconds):
        now[0] += seconds * 10**9

    return by
