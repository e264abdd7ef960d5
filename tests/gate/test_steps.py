"""Compilers that cache each step separately, so that any test may pay for any step."""

import itertools

from generated import blamed, compare, kernel, run
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_compiletime.model.runs import Limits
from pytest_compiletime.report import causes
from pytest_compiletime.report.facts import sentences

STEPS = ("frontend", "lowering", "codegen")


def steps(taken, test="t.py::a", name="f", **fields):
    span = kernel(name, test, 1.0, compiler="jax", stepwise=True, **fields)
    return span._replace(costs={phase: span.costs[phase] for phase in taken})


def suite(order, work=1.0):
    """Each test needs the first few steps, and pays for those that its process has not taken yet."""
    spans, done = [], {}
    for test, (needs, process) in order:
        if left := STEPS[done.get(process, 0) : needs]:
            spans.append(steps(left, test, process=process, work=work))
            done[process] = needs
    return run(*spans, tests=[test for test, _ in order])


@st.composite
def schedules(draw):
    needs = draw(st.lists(st.integers(1, 3), min_size=1, max_size=4))
    orders = []
    for _ in range(2):
        tests = [(f"t.py::{i}", (each, draw(st.integers(1, 2)))) for i, each in enumerate(needs)]
        orders.append(draw(st.permutations(tests)))
    return *orders, draw(st.integers(1, len(needs)))


@settings(derandomize=True, deadline=None, database=None)
@given(schedules())
def test_no_order_worker_or_selection_is_a_finding_but_more_work_is(schedule):
    before, after, selected = schedule
    same = compare(suite(before), suite(after[:selected]))
    assert same.verdict == "pass"
    assert same.findings == []
    assert blamed(compare(suite(before), suite(after[:selected], work=1.5))) == [("f", "more-work")]


def test_a_further_step_is_charged_unless_only_a_new_test_takes_it():
    base = run(steps(STEPS[:1]))
    assert blamed(compare(base, run(steps(STEPS)))) == [("f", "more-work")]
    tests = ["t.py::a", "t.py::new"]
    for spans in ([steps(STEPS[:1]), steps(STEPS[1:], "t.py::new")], [steps(STEPS, "t.py::new")]):
        assert compare(base, run(*spans, tests=tests)).findings == []


def test_a_step_that_is_taken_again_is_a_recompilation():
    for again in itertools.accumulate([step] for step in STEPS[::-1]):
        assert blamed(compare(run(steps(STEPS)), run(steps(STEPS), steps(again)))) == [("f", "recompiled")]


def eager(size, test="t.py::small", **fields):
    return kernel("jax.numpy.add", test, 0.03, signature=f"(f32[{size}])", compiler="jax", internal=True, **fields)


def test_eager_operations_on_new_shapes_are_weighed_together_against_their_compiler():
    base = [kernel("f", seconds=2.0, compiler="jax"), eager(1)]
    assert compare(run(*base), run(*base, eager(2), eager(3))).findings == []
    many = [eager(size, ("t.py::a", "t.py::small")[size % 2]) for size in range(2, 12)]
    comparison = compare(run(*base), run(*base, *many))
    assert set(blamed(comparison)) == {("jax.numpy.add", "new-signature")}
    assert len(causes.grouped(comparison.findings)) == 1
    assert compare(run(*base), run(*base, *many, limits={"t.py::a": Limits(ignore=["*"])})).findings == []


def test_an_eager_operation_on_another_shape_is_judged_no_harder_than_an_added_one():
    def suite_with(*operations):
        return run(kernel("f", seconds=2.0, compiler="jax"), *operations)

    base = suite_with(eager(0))
    assert compare(base, suite_with(eager(7, work=3.0))).findings == []
    assert compare(base, suite_with(eager(7, work=30.0))).failed
    assert blamed(compare(base, suite_with(eager(0, work=3.0)))) == [("jax.numpy.add", "more-work")]


def test_one_slow_eager_operation_is_no_suspect_but_many_are():
    def suite_with(slow):
        return run(*(eager(size, slow=3.0 if size < slow else 1.0) for size in range(40)))

    assert compare(suite_with(0), suite_with(1)).findings == []
    assert blamed(compare(suite_with(0), suite_with(40)), "inconclusive") == [("all kernels", "slower")]


def test_kernels_that_share_a_cache_entry_may_swap_places():
    def suite_with(first, second, cache="cold", **fields):
        spans = kernel(first, cache="miss", **fields), kernel(second, seconds=0.001, cache="disk")
        return run(*spans, environment={"cache": cache})

    assert compare(suite_with("f", "g"), suite_with("g", "f")).verdict == "pass"
    assert blamed(compare(suite_with("f", "g"), suite_with("g", "f", work=2))) == [("g", "more-work")]
    # A kept cache could have held either, so nothing says that they are twins.
    assert compare(suite_with("f", "g", "keep"), suite_with("g", "f", "keep")).verdict == "inconclusive"


def variant(test, size):
    """One function and signature, with the same allocations, and native work that follows what it closes over."""
    return kernel("step", f"t.py::{test}", size=size)


def test_members_that_differ_only_in_native_work_are_kept_apart():
    base = run(variant("small", 1), variant("medium", 2), variant("large", 60))
    assert compare(base, run(variant("large", 60), filters="-k large")).findings == []
    grown = run(variant("small", 1), variant("medium", 2), variant("large", 600))
    assert blamed(compare(base, grown)) == [("step", "more-work")]


def test_a_new_tests_own_member_is_not_charged_to_an_old_one():
    base = run(variant("old", 1))
    assert compare(base, run(variant("new", 9), variant("old", 1))).findings == []
    assert compare(base, run(variant("new", 9), filters="-k new")).findings == []
    # But where the old test found it compiled already, it is the old member that has grown.
    first = run(variant("new", 9), tests=["t.py::new", "t.py::old"])
    assert blamed(compare(base, first)) == [("step", "more-work")]


def test_a_recompilation_after_a_clear_must_repeat_in_the_baselines_order():
    tests = ["t.py::a", "t.py::b", "t.py::clear"]
    base = run(steps(STEPS), tests=tests)
    twice = steps(STEPS), steps(STEPS, "t.py::b", after_clear=True)
    shuffled = run(*twice, tests=["t.py::a", "t.py::clear", "t.py::b"])
    assert blamed(compare(base, shuffled), "inconclusive") == [("f", "recompiled")]
    assert compare(base, shuffled, [base]).verdict == "pass"
    in_order = run(*twice, tests=tests)
    for comparison in (compare(base, in_order), compare(base, shuffled, [in_order])):
        assert blamed(comparison) == [("f", "recompiled")]
        assert "the suite had cleared the compiler's caches" in sentences(comparison.findings[0].details)
