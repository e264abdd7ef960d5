"""Graph breaks, fallbacks and failed guards, on made-up runs."""

import pytest
from generated import baseline_text, blamed, compare, kernel, read_back, run

from pytest_compiletime.gate import pipeline
from pytest_compiletime.model.events import Event, EventKind
from pytest_compiletime.model.references import Reference
from pytest_compiletime.model.verdicts import Policy
from pytest_compiletime.report import causes
from pytest_compiletime.report.advice.ranking import advise
from pytest_compiletime.report.summary import summary

FALLBACK = Event(EventKind.FALLBACK, "it reached the recompile_limit of 8")
GUARD = Event(EventKind.RECOMPILE, "rate is no longer 0.1", cure="pass rate as a tensor")


def broken(source="print(x)", line=7):
    return Event(EventKind.GRAPH_BREAK, "a call of print", "lib.py", line, source)


def frame(*events, name="lib.f", **fields):
    return kernel(name, compiler="torch", events=events, **fields)


def test_a_new_graph_break_fails_though_less_is_compiled_and_names_its_line():
    comparison = compare(run(frame()), run(frame(broken(), work=0.3, source="edited")), net_threshold=0.03)
    [finding] = comparison.findings
    assert (finding.status, finding.cause) == ("regressed", "graph-break")
    assert [(line.file, line.line, line.source) for line in finding.lines] == [("lib.py", 7, "print(x)")]
    assert "from 0 graph breaks to 1: a call of print" in causes.accounting(finding)


@pytest.mark.parametrize("now", [broken(), broken(line=70), broken("print(y)")], ids=["same", "moved", "edited"])
def test_a_known_graph_break_passes_through_a_baseline_file(now):
    base = read_back(baseline_text(run(frame(broken()))))
    assert pipeline.compare(base, run(frame(now)), Policy(), Reference.parse("b.json")).findings == []


def test_a_break_in_a_callee_is_reported_once_and_for_the_known_function():
    callee = frame(broken(), name="lib.inner", seconds=0.001)
    assert blamed(compare(run(frame()), run(callee, frame(broken())))) == [("lib.f", "graph-break")]


def test_a_break_that_only_a_new_test_reaches_is_not_gated():
    assert compare(run(frame()), run(frame(), frame(broken(), name="lib.g", test="t.py::new"))).findings == []


def test_a_break_with_the_text_of_a_known_one_is_new_in_any_function():
    base = run(frame(broken()), frame(name="lib.g"))
    [finding] = compare(base, run(frame(broken(), broken(line=9)), frame(name="lib.g"))).findings
    assert [line.line for line in finding.lines] == [9]
    assert blamed(compare(base, run(frame(broken()), frame(broken(line=30), name="lib.g")))) == [
        ("lib.g", "graph-break")
    ]


def test_a_new_test_may_break_a_known_kernel():
    assert compare(run(frame()), run(frame(), frame(broken(), test="t.py::new"))).findings == []


def test_a_tolerated_break_hides_no_regression():
    base = run(frame(name="lib.a"), frame())
    shared = run(frame(broken(), name="lib.a"), frame(broken()))
    assert blamed(compare(base, shared, ignore=["lib.a"])) == [("lib.f", "graph-break")]
    assert blamed(compare(run(frame()), run(frame(broken(), work=3)), basis=["work"])) == [("lib.f", "more-work")]


def test_a_break_that_comes_with_dynamic_shapes_is_only_a_suspect_in_another_order():
    base = run(frame(), frame(GUARD, test="t.py::b"))
    [suspect] = compare(base, run(frame(test="t.py::b"), frame(GUARD, broken()))).findings
    assert (suspect.status, suspect.test) == ("inconclusive", "t.py::a")


@pytest.mark.parametrize("order", ["cba", "dcb", "c", "d"])
def test_which_calls_compile_before_a_known_limit_does_not_matter(order):
    def suite(modes, **options):
        spans = []
        for position, mode in enumerate(modes[:3]):
            events, seconds = ((GUARD, FALLBACK), 0.001) if position == 2 else ((), 0.2)
            spans.append(frame(*events, signature=f"({mode})", test=f"t.py::{mode}", seconds=seconds))
        return run(*spans, tests=[f"t.py::{mode}" for mode in modes], **options)

    assert blamed(compare(suite("abcd"), suite(order, filters="-k x", deselected=1))) == []


def test_an_ignored_function_may_break():
    comparison = compare(run(frame()), run(frame(broken())), ignore=["lib.*"])
    assert blamed(comparison, "tolerated") == [("lib.f", "graph-break")]
    assert comparison.verdict == "pass"


def test_a_fallback_is_a_regression_and_no_gain_until_the_baseline_has_it():
    base = run(*(frame(GUARD) for _ in range(6)))
    new = run(frame(), frame(GUARD), frame(GUARD, FALLBACK, seconds=0.001))
    assert [(each.status, each.cause) for each in compare(base, new).findings] == [("regressed", "fallback")]
    assert compare(new, new).findings == []
    assert "Reached a limit, and ran uncompiled: lib.f" in [line.text for line in summary(new, 0)]


def test_a_recompilation_gives_its_guard_and_is_only_a_suspect_in_another_order():
    base = run(frame(), frame(name="lib.g", test="t.py::b"))
    spans = frame(), frame(GUARD), frame(name="lib.g", test="t.py::b")
    [finding] = compare(base, run(*spans)).findings
    assert finding.status == "regressed"
    assert "it was compiled again because rate is no longer 0.1; pass rate as a tensor" in causes.accounting(finding)
    [suspect] = compare(base, run(*spans, tests=["t.py::b", "t.py::a"])).findings
    assert suspect.status == "inconclusive"


def test_a_cure_saves_the_recompilations_with_their_backward_passes():
    backward = {"signature": "(float64) backward", "seconds": 1.0}
    [piece] = advise(run(frame(), frame(**backward), frame(GUARD), frame(**backward)), caches={}).less_work
    assert (piece.change.times, piece.change.cure) == (1, "pass rate as a tensor")
    assert piece.seconds == pytest.approx(1.2)
