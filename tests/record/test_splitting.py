"""Compilations that hold several functions, on a toy compiler."""

import pytest

from pytest_compiletime.api import Kernel, Part
from pytest_compiletime.model import outlines
from pytest_compiletime.record.hooks import CompilerHooks
from pytest_compiletime.record.recorder import recorder

RATE = 2


def first():
    return RATE


def second():
    return 0


def build(after):
    """Record a compilation of size 100, and call `after(hooks)` at its end."""
    hooks = CompilerHooks("toy")
    generate = hooks.observed(lambda: sum(range(200_000)), lambda: hooks.begin_pass("codegen", "all", 100))
    whole = Kernel(first, name="whole")
    hooks.observed(generate, lambda: hooks.begin_compilation(whole), lambda result: after(hooks))()
    assert recorder.problems == []


def test_a_unit_has_its_own_name_and_the_outline_of_all_its_functions(heard):
    build(lambda hooks: hooks.set_functions([first, second, first]))
    assert heard["whole"].line == first.__code__.co_firstlineno
    outline = outlines.from_text(heard["whole"].outline)
    assert len(outline.marks) == 4
    assert outline.reads == {"RATE": "2"}


def test_parts_share_the_measured_time_and_are_gated_at_the_rate_of_the_whole(heard):
    later = []
    build(lambda hooks: later.append(hooks.split_compilation([Part(Kernel("a"), 10), Part(Kernel("b"), 30)])))
    later[0](Part(Kernel("c"), 50))
    assert {name: span.counted for name, span in heard.items()} == {"a": True, "b": True, "whole": False, "c": True}

    whole, a, b, c = (heard[name].costs["codegen"] for name in ("whole", "a", "b", "c"))
    assert [a.input_size, b.input_size, c.input_size] == [10, 30, 50]
    assert b.seconds == pytest.approx(3 * a.seconds, abs=1e-6)
    assert whole.seconds == pytest.approx(0, abs=1e-6)
    assert c.seconds == 0
    assert a.busy_seconds == pytest.approx(0.1 * whole.busy_seconds, abs=1e-6)
    assert c.busy_seconds == pytest.approx(0.5 * whole.busy_seconds, abs=1e-6)


def test_splitting_needs_a_compilation():
    with pytest.raises(ValueError, match="needs an open compilation of toy"):
        CompilerHooks("toy").split_compilation([])
