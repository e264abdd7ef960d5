"""Builds and phases that overlap, in asyncio tasks and generators."""

import asyncio
import random

import pytest
from installed import needs_counter
from spans import allocate, compiling, spent

from pytest_compiletime.record import blocks, guards
from pytest_compiletime.record.identity import Identity
from pytest_compiletime.record.patching import targets
from pytest_compiletime.record.recorder import recorder


def build(name):
    return blocks.Block(Identity(name), is_phase=False, owner="test")


def phase(name):
    return blocks.Block(Identity(name), is_phase=True, owner="test")


def together(*coroutines):
    async def main():
        await asyncio.gather(*coroutines)

    asyncio.run(main())


def suspended_in(block):
    """Return a generator that is suspended inside a block."""

    def generator():
        with block:
            yield

    started = generator()
    next(started)
    return started


@pytest.fixture(autouse=True)
def nothing_is_left():
    step = targets.find(guards.TASK_STEP)  # fails if Python has moved it
    yield
    assert recorder.levels == []
    assert targets.find(guards.TASK_STEP) is step


@pytest.mark.parametrize("seed", range(10))
def test_each_task_pays_for_its_own_steps(heard, advance, seed):
    chance = random.Random(seed)
    expected = {}

    async def steps(name, phase_name):
        for _ in range(chance.randrange(1, 5)):
            seconds = chance.randrange(1, 100)
            advance(seconds)
            expected[name][phase_name] = expected[name].get(phase_name, 0) + seconds
            if chance.random() < 0.7:
                await asyncio.sleep(0)

    async def task(name):
        expected[name] = {}
        with build(name):
            await steps(name, "other")
            with phase("typing"):
                await steps(name, "typing")
                with compiling("kernel"):
                    advance(1000)
            await steps(name, "other")

    together(*map(task, "abcd"))
    assert {name: spent(heard[name]) for name in "abcd"} == expected
    assert recorder.problems == []


@needs_counter
def test_allocations_follow_the_task(heard):
    async def task(name, number, steps):
        with build(name):
            for _ in range(steps):
                allocate(number)
                await asyncio.sleep(0)

    together(task("small", 10_000, 2), task("large", 20_000, 5))
    assert heard["small"].allocations == pytest.approx(20_000, rel=0.02)
    assert heard["large"].allocations == pytest.approx(100_000, rel=0.02)


def test_a_task_with_no_build_works_for_the_one_around_the_loop(heard, advance):
    async def marked():
        with build("inner"):
            advance(1)
            await asyncio.sleep(0)
            advance(2)

    async def unmarked():
        advance(4)

    with build("outer"):
        together(marked(), unmarked())
    assert spent(heard["inner"]) == {"other": 3}
    assert spent(heard["outer"]) == {"other": 4}


def test_a_phase_does_not_join_another_tasks_build(heard, advance):
    async def task(name, seconds):
        with phase(name):
            await asyncio.sleep(0)
            advance(seconds)

    together(task("typing", 1), task("lowering", 2))
    assert spent(heard["typing"]) == {"typing": 1}
    assert spent(heard["lowering"]) == {"lowering": 2}


def test_the_first_generator_to_end_leaves_the_other_open(heard, advance):
    first, second = suspended_in(build("first")), suspended_in(build("second"))
    advance(1)
    list(first)
    advance(2)
    list(second)
    assert spent(heard["first"]) == {"other": 1}
    assert spent(heard["second"]) == {"other": 2}


def test_a_phase_that_outlasts_its_build_becomes_one(heard, advance):
    with build("scene"):
        late = suspended_in(phase("typing"))
    advance(2)
    list(late)
    assert spent(heard["typing"]) == {"typing": 2}


def test_a_build_that_ends_inside_a_hooked_call_waits_for_it(heard, advance):
    early = suspended_in(build("early"))
    advance(1)
    with compiling("kernel"):
        list(early)
        advance(2)
    advance(4)
    assert spent(heard["early"]) == {"other": 1}
    assert spent(heard["kernel"]) == {"other": 2}


def test_a_build_goes_on_after_the_hooked_call_that_began_it(heard, advance):
    with compiling("kernel"):
        late = suspended_in(build("late"))
    advance(2)
    list(late)
    assert spent(heard["late"]) == {"other": 2}


def test_a_block_that_is_left_open_can_be_ended(heard, advance):
    leaked = suspended_in(build("leaked"))
    advance(1)
    blocks.end_all("test")
    advance(2)
    list(leaked)
    assert spent(heard["leaked"]) == {"other": 1}


def test_an_error_marks_only_its_own_build(heard):
    other = suspended_in(build("other"))
    with pytest.raises(KeyError), build("broken"):
        raise KeyError
    list(other)
    assert heard["broken"].failed
    assert not heard["other"].failed
