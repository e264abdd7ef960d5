"""The rules for first calls and imports, on made-up runs."""

import random

import pytest
from generated import MAIN, baseline_text, blamed, compare, kernel, read_back, run

from pytest_compiletime.baselines.amendment import Amending
from pytest_compiletime.baselines.save import with_small_diff
from pytest_compiletime.gate import first_calls, pipeline, take_snapshot
from pytest_compiletime.model.runs import Limits
from pytest_compiletime.model.snapshots import Acceptance
from pytest_compiletime.model.verdicts import Policy
from pytest_compiletime.report import causes, remedies, wording

NET = {"net_threshold": 0.03}
FIRST_CALL = [("lib.total", "first-call")]


def needing(name, *needs, **fields):
    return kernel(name, needs=" ".join(sorted(each.kernel_id for each in needs)), **fields)


def suite(sorts=False, helper_seconds=1.0, **total):
    """`rare` compiles a helper, which `total` may need too. The rest of the suite is large."""
    helper = needing("numba.sort", seconds=helper_seconds)
    rare = needing("lib.rare", helper)
    edit = {"source": "edited"} if sorts else {}
    own = needing("lib.total", *([helper] if sorts else []), test="t.py::b", **({"seconds": 0.1} | edit | total))
    return [rare, helper._replace(parent_id=rare.id), own, needing("lib.other", test="t.py::c", seconds=100)]


def accepted(base, new, names=(), **limits):
    """Return the verdict of a run once it has been accepted into a baseline file."""
    amending = Amending(read_back(baseline_text(base)), new, compare(base, new, **limits), gated_here=True)
    note = Acceptance("2026-02-02T00:00:00+00:00", None, "why", ())
    amendment = amending.only(names, note) if names else amending.everything(note)
    return pipeline.compare(amendment.snapshot, new, Policy(**limits), MAIN)


def test_a_first_call_has_what_another_function_has_compiled():
    calls = {call.entry.name: call for call in first_calls(take_snapshot(run(*suite(sorts=True))))}
    assert calls.keys() == {"lib.rare", "lib.total", "lib.other"}
    assert calls["lib.total"][1:] == pytest.approx((1.1, 0.1, 1))


def test_a_helper_that_two_callees_need_counts_once():
    helper = needing("numba.sort", seconds=1.0)
    left, right = needing("lib.left", helper), needing("lib.right", helper)
    [slowest, *_] = first_calls(take_snapshot(run(needing("lib.top", left, right), left, right, helper)))
    assert (slowest.entry.name, slowest.seconds) == ("lib.top", pytest.approx(1.6))


def test_a_shared_helper_fails_the_first_call_and_adds_nothing_to_the_suite():
    comparison = compare(run(*suite()), run(*suite(sorts=True)), **NET)
    assert blamed(comparison) == FIRST_CALL
    assert comparison.net_seconds == 0
    [told] = causes.tell(comparison.findings)
    assert (told.title, told.change) == ("first call of lib.total", "100 ms -> 1.10 s")
    assert wording.headline(comparison) == "FAILED compile time: users would wait longer than with main"


@pytest.mark.parametrize(
    ("own", "helper", "without_net", "with_net"),
    [
        (0.1, 0.51, "regressed", "regressed"),
        (0.1, 0.49, "regressed", "tolerated"),
        (1.0, 0.9, "regressed", "tolerated"),
        (1.0, 0.09, None, None),
        (0.05, 0.019, None, None),
    ],
)
def test_the_net_threshold_excuses_all_but_a_long_wait(own, helper, without_net, with_net):
    base, new = (run(*suite(sorts, helper, seconds=own)) for sorts in (False, True))
    for limits, status in (({}, without_net), (NET, with_net)):
        assert [each.status for each in compare(base, new, **limits).findings] == ([status] if status else [])


def test_a_function_that_doubles_by_its_own_work_has_one_finding():
    base, new = run(*suite(seconds=0.6)), run(*suite(seconds=0.6, work=2.5, source="edited"))
    assert [(each.name, each.cause) for each in compare(base, new).findings] == [("lib.total", "more-work")]
    assert [(each.name, each.cause) for each in compare(base, new, **NET).findings] == FIRST_CALL


def test_a_finding_of_its_own_says_what_the_first_call_has_become():
    [finding] = compare(run(*suite()), run(*suite(sorts=True, work=2.0))).findings
    assert finding.cause == "more-work"
    assert "its first call in a fresh process: 100 ms -> 1.20 s" in causes.accounting(finding)


@pytest.mark.parametrize(("callee", "name"), [("lib.total", "lib.total"), ("lib._total", "lib.top")])
def test_one_edit_is_one_finding_at_the_nearest_public_function(callee, name):
    def side(sorts):
        rare, helper, _, other = suite()
        inner = needing(callee, *([helper] if sorts else []), source=str(sorts), test="t.py::b")
        top = needing("lib.top", inner, test="t.py::b")
        outer = needing("lib.outer", top, test="t.py::d")
        return run(rare, helper, top, inner._replace(parent_id=top.id), outer, other)

    assert blamed(compare(side(False), side(True), **NET)) == [(name, "first-call")]
    assert not accepted(side(False), side(True), [name], **NET).findings


def test_a_renamed_function_is_still_judged():
    new = [
        span._replace(kernel="lib.sum", kernel_id="new") if span.kernel == "lib.total" else span for span in suite(True)
    ]
    assert blamed(compare(run(*suite()), run(*new), **NET)) == [("lib.sum", "first-call")]


@pytest.mark.parametrize("limits", [{"ignore": ("lib.total",)}, {"basis": ("work",)}])
def test_the_policy_applies_to_a_first_call(limits):
    assert not compare(run(*suite()), run(*suite(sorts=True)), **limits).failed


def test_a_marker_applies_to_a_first_call():
    new = run(*suite(sorts=True), limits={"t.py::b": Limits(threshold=20.0)})
    assert not compare(run(*suite()), new).findings


@pytest.mark.parametrize("names", [(), ("lib.total",)])
def test_accept_takes_a_first_call_and_its_gain(names):
    plain, sorting = run(*suite()), run(*suite(sorts=True))
    assert blamed(compare(sorting, plain), "improved") == FIRST_CALL
    assert not accepted(plain, sorting, names).findings
    assert not accepted(sorting, plain, names).findings


def test_a_baseline_without_needs_gates_as_before_and_says_what_saving_adds():
    old = run(*(span._replace(needs=None) for span in suite()))
    comparison = compare(old, run(*suite(sorts=True)[:-1], at_import("lib.other", test=None, seconds=100)))
    assert (comparison.verdict, comparison.findings) == ("pass", [])
    assert "save the baseline again to gate first calls, imports" in " ".join(wording.remarks(comparison))
    saved = with_small_diff(take_snapshot(old), take_snapshot(run(*suite())))
    assert blamed(pipeline.compare(saved, run(*suite(sorts=True)), Policy(), MAIN)) == FIRST_CALL


# Imports


def at_import(name, *needs, origin="lib", test=None, **fields):
    return needing(name, *needs, origin=origin, test=test, collector=None if test else "t.py", **fields)


def library(*spans, tests=("t.py::a", "t.py::c"), modules=("lib", "lib.more", "numba")):
    return run(*spans, needing("lib.other", test="t.py::c", seconds=100), tests=tests, modules=modules)


@pytest.mark.parametrize("test", [None, "t.py::a"])
@pytest.mark.parametrize("tests", [("t.py::a", "t.py::c"), ("t.py::c", "t.py::a")])
def test_work_that_only_moves_to_an_import_fails(test, tests):
    base = library(needing("lib.f"), needing("lib.g"))
    new = library(at_import("lib.f", test=test), at_import("lib.g", test=test), tests=tests)
    comparison = compare(base, new, **NET)
    assert blamed(comparison) == [("lib", "import")]
    assert comparison.findings[0].added_seconds == pytest.approx(0.4)
    assert not accepted(base, new, ["lib"], **NET).findings
    assert [(each.cause, each.status) for each in compare(new, base).findings] == [("import", "improved")]
    assert not accepted(new, base).findings


@pytest.mark.parametrize(
    ("before", "added", "fails"), [(0, 0.11, True), (0, 0.09, False), (3, 0.29, False), (3, 0.31, True)]
)
def test_an_import_has_both_limits_and_a_minimum(before, added, fails):
    old = [at_import("lib.old", seconds=before)] if before else []
    assert compare(library(*old), library(*old, at_import("lib.f", seconds=added)), **NET).failed is fails


def test_new_kernels_at_import_are_one_cause_with_the_figures_of_the_import():
    comparison = compare(library(), library(at_import("lib.f"), at_import("lib.g")))
    [told] = causes.tell(comparison.findings)
    assert (told.title, told.change, len(told.findings)) == ("importing lib", "0.0 ms -> 400 ms", 3)


def test_an_import_pays_for_the_helpers_that_a_test_had_compiled():
    helper = needing("numba.sort", seconds=1.0)
    rare, small = needing("lib.rare", helper), at_import("lib.f", helper, seconds=0.01)
    base = library(rare, helper._replace(parent_id=rare.id))
    new = library(small, helper._replace(parent_id=small.id, origin="lib", test=None), rare)
    [finding] = compare(base, new, **NET).findings
    assert (finding.name, finding.added_seconds) == ("lib", pytest.approx(1.01))


@pytest.mark.parametrize("origin", ["t", "tests.conftest", "test_more", "<run_path>"])
def test_nobody_waits_for_the_import_of_a_test_file(origin):
    assert not compare(library(needing("lib.f")), library(at_import("lib.f", origin=origin))).findings


@pytest.mark.parametrize(
    ("origin", "test"),
    [
        ("lib.blur", "examples/blur.py"),
        ("lib.blur", "tests/blur.py::a"),
        ("lib.blur", "lib/blur.py::lib.blur.f"),
        ("lib.t_test", "t.py::a"),
    ],
)
def test_a_module_that_is_only_named_like_a_test_file_is_gated(origin, test):
    sides = {"tests": (test, "t.py::c"), "modules": ("lib", origin, "numba")}
    base, new = library(needing("lib.f", test=test), **sides), library(at_import("lib.f", origin=origin), **sides)
    assert blamed(compare(base, new, **NET)) == [(origin, "import")]


def test_a_function_takes_its_import_along_to_another_module():
    moved = at_import("lib.more.f", origin="lib.more", source="same")
    assert not compare(library(at_import("lib.f", source="same")), library(moved)).findings


def test_the_order_of_the_tests_decides_whether_a_late_import_finds_a_function_compiled():
    late = at_import("lib.f", origin="lib.more", test="t.py::c")
    assert not compare(library(needing("lib.f")), library(late, tests=("t.py::c", "t.py::a"))).findings


@pytest.mark.parametrize("seed", range(40))
def test_no_order_changes_a_first_call_or_makes_a_finding(seed):
    chance = random.Random(seed)
    kernels = []
    for number in range(12):
        name = f"{chance.choice(['lib.f', 'lib._f', 'numba.h'])}{number}"
        needs = chance.sample(kernels, min(len(kernels), chance.randrange(3)))
        kernels.append(needing(name, *needs, seconds=chance.uniform(0.05, 2)))
    by_id = {span.kernel_id: span for span in kernels}
    called = [span for span in kernels if span.kernel.startswith("lib.f")] or [needing("lib.f")]
    edited = chance.choice(kernels).kernel

    def shuffled(source):
        spans = {}

        def compile_(span, test, parent):
            if span.kernel_id not in spans:
                edit = {"source": source} if span.kernel == edited else {}
                spans[span.kernel_id] = span._replace(test=test, parent_id=parent, **edit)
                for key in span.needs.split():
                    compile_(by_id[key], test, span.id)

        order = chance.sample(called, len(called))
        for span in order:
            compile_(span, f"t.py::{span.kernel}", None)
        return run(*spans.values(), tests=[f"t.py::{span.kernel}" for span in order])

    base, new = shuffled("before"), shuffled("an edit that costs nothing")
    assert not compare(base, new).findings
    figures = [{call.entry.name: call.seconds for call in first_calls(take_snapshot(side))} for side in (base, new)]
    assert figures[0] == pytest.approx(figures[1])


@pytest.mark.parametrize("origin", [None, "lib"])
@pytest.mark.parametrize("edited", [None, "lib.top", "lib._callee"])
def test_a_wait_is_blamed_on_an_upgrade_unless_a_function_of_it_was_edited(origin, edited):
    def spans(work, edited=None):
        helper = needing("numba.sort", seconds=work, internal=True)
        fields = {edited: {"source": "edited"}}
        callee = needing("lib._callee", *([helper] if work > 1 else []), **fields.get("lib._callee", {}))
        top = needing("lib.top", callee, origin=origin, **fields.get("lib.top", {}))
        callee = callee._replace(parent_id=top.id, origin=origin)
        rare = needing("lib.rare", helper, test="t.py::b")
        return [top, callee, rare, helper._replace(parent_id=rare.id, test="t.py::b")]

    upgraded = run(*spans(2, edited), environment={"versions": {"numba": "0.69.0"}})
    comparison = compare(run(*spans(1)), upgraded)
    [wait] = [each for each in comparison.findings if each.cause == ("import" if origin else "first-call")]
    assert wait.name == (origin or "lib.top")
    is_blamed = remedies.for_finding(wait).startswith("the new version is the likely cause")
    assert is_blamed is (edited is None)
