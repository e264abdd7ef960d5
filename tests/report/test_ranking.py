"""Which advice is given, and that its savings add up, on made-up profiles."""

import random

import pytest
from generated import kernel, run
from profiles import function, helper, noted, place

from pytest_compiletime.compilers import registry
from pytest_compiletime.model import notes
from pytest_compiletime.report.advice import kinds as advice
from pytest_compiletime.report.advice import ranking, text
from pytest_compiletime.report.advice.kinds import Difference

LINES = ["def f(a):", "b = np.sort(a)", "return b"]


def advise(profile):
    return ranking.advise(profile, registry.cache_advice())


def text_of(profile):
    return " ".join(" ".join(line.text for line in text.lines(advise(profile), [], 1)).split())


@pytest.mark.parametrize(
    ("one", "other", "kinds"),
    [
        ("int64", "float64", [Difference.INT_OR_FLOAT]),
        ("float64[:, ::1]", "float64[::1, :]", [Difference.LAYOUT]),
        ("readonly float64[::1]", "float64[::1]", [Difference.READ_ONLY]),
        ("omitted(default=1e-06)", "float64", [Difference.OMITTED]),
        ("omitted(default=None)", "none", [Difference.OMITTED]),
        ("omitted(default=1)", "float64", [Difference.INT_OR_FLOAT]),
        ("Literal[int](1)", "Literal[int](2)", [Difference.LITERAL]),
        ("~float32[]", "float32[]", [Difference.WEAK_TYPE]),
        ("int64[::1]", "float64[::1]", None),
        ("float32", "float64", None),
        ("float64[::1]", "float64[:, ::1]", None),
        ("omitted(default=None)", "float64", None),
    ],
)
def test_only_signatures_that_a_caller_can_avoid_are_needless(one, other, kinds):
    advised = advise(run(kernel("lib.f", signature=f"(bool, {one})"), kernel("lib.f", signature=f"(bool, {other})")))
    found = [each.change.arguments for each in advised.less_work]
    assert found == ([] if kinds is None else [[("argument 2", [one, other], kinds)]])


def test_all_lines_with_one_construct_are_one_piece_of_advice():
    f, g = function("lib.f", LINES), function("lib.g", ["", *LINES])
    first = helper("sort", 2.0, f, place(LINES, LINES[1], "np.sort"))
    second = helper("sort_int", 0.1, g, place(["", *LINES], LINES[1], "np.sort"))
    [piece] = advise(run(f, first, g, second)).less_work
    assert piece.change == advice.CostlyConstruct("np.sort", 2)
    assert [line.line for line in piece.lines] == [4, 5]
    assert piece.seconds == pytest.approx(2.1)


def test_the_helpers_that_a_called_signature_needs_too_are_no_saving():
    first = function("lib.f", LINES, 0.2, notes.Declared(), signature="(int8)")
    second = function("lib.f", LINES, 0.2, notes.Declared(), signature="(int16)")
    call = noted(kernel("lib.f", compiler=None, signature="(int16)"), notes.Called())
    [piece] = advise(run(first, kernel("numba.shared", seconds=2.0, parent=first), second, call)).less_work
    assert piece.change.uncalled == ["(int8)"]
    assert piece.seconds == pytest.approx(0.2)


def test_workers_and_cleared_caches_are_no_rebuilds():
    workers = run(kernel("lib.f", process=1), kernel("lib.f", process=2))
    cleared = run(kernel("lib.f"), kernel("lib.f", after_clear=True))
    assert "Nothing worth changing" in text_of(workers)
    assert "Nothing worth changing" in text_of(cleared)
    assert "lib.f is built 2 times" in text_of(run(kernel("lib.f"), kernel("lib.f")))


def test_a_cache_is_advised_only_for_what_is_slow_and_can_be_cached():
    spans = [
        kernel("lib.slow", seconds=2.0),
        kernel("lib.quick", seconds=0.1),
        kernel("lib.cached", seconds=2.0, cache="miss"),
        kernel("lib.make.<locals>.closure", seconds=2.0),
        kernel("lib.apply", seconds=2.0, signature="(lib.quick, float64)"),
    ]
    [piece] = advise(run(*spans)).later_work
    assert piece.change == advice.Uncached("lib.slow", "numba", "add cache=True to its decorator")


@pytest.mark.parametrize("seed", range(40))
def test_savings_are_in_order_and_never_add_up_to_more_than_the_run(seed):
    rng = random.Random(seed)
    spans = []
    for number in range(20):
        parent = rng.choice([None, *spans])
        if parent is not None and rng.random() < 0.4:
            spans.append(helper(f"h{number}", rng.random(), parent, place(LINES, LINES[1], rng.choice("ab"))))
        else:
            signature = rng.choice(["(int64)", "(float64)", "(bool)"])
            spans.append(
                function(rng.choice(["lib.f", "lib.g"]), LINES, rng.random(), signature=signature, parent=parent)
            )
    advised = advise(run(*spans))
    savings = [each.seconds for each in advised.less_work]
    assert savings == sorted(savings, reverse=True)
    assert 0 < sum(savings) <= advised.seconds - spans[0].seconds + 1e-9


@pytest.mark.parametrize(
    ("name", "compiler", "cure"),
    [
        ("lib.make.<locals>.f", "jax", "define it once"),
        ("lib.f", "numba", "keep what jit returns"),
        ("lib.f", "jax", "Nothing worth changing"),
    ],
)
def test_only_a_function_inside_another_is_made_anew(name, compiler, cure):
    assert cure in text_of(run(*(kernel(name, seconds=0.1, compiler=compiler) for _ in range(2))))


def test_signatures_with_no_differing_argument_get_no_advice():
    arguments = notes.Arguments((("x", "float32[3]"),))
    spans = [kernel("lib.f", seconds=0.1, compiler="jax", signature=signature) for signature in ("(#1)", "(#2)")]
    assert not advise(run(*(noted(span, arguments) for span in spans))).less_work
