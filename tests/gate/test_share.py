"""A pass is a claim about the baseline's cost, so all that was not compared is accounted for."""

import pytest
from generated import blamed, build, compare, kernel, run

from pytest_compiletime.model.runs import Outcome
from pytest_compiletime.model.spans import Interference
from pytest_compiletime.report import wording
from pytest_compiletime.report.facts import sentences

A, B = "a.py::a", "b.py::b"
BASE = run(kernel("f", A, 0.3), kernel("g", B, 0.7))
ONLY_F = kernel("f", A, 0.3)


@pytest.mark.parametrize(
    ("new", "reason"),
    [
        (run(ONLY_F, outcomes={B: "skipped"}), "70% not compared: tests were skipped, such as b.py::b"),
        (run(ONLY_F, outcomes={B: "failed"}), "70% not compared: tests failed, such as b.py::b"),
        (run(ONLY_F, not_collected={"b.py": Outcome.SKIPPED}), "70% not compared: tests were skipped"),
        (run(ONLY_F, not_collected={"moved/b.py": Outcome.FAILED}), "70% not compared: tests failed"),
        (run(ONLY_F, outcomes={B: "crashed"}, status="partial"), "70% not compared: records lost"),
        (run(ONLY_F, status="interrupted"), "70% not compared: records lost"),
        (run(ONLY_F, tests=[A, B], problems=["the disk is full"]), "70% not compared: records lost"),
        (run(ONLY_F, kernel("g", B, 0.1, failed=True), outcomes={B: "failed"}), "70% not compared: tests failed"),
        (run(ONLY_F, kernel("g", B, cache="disk")), "70% not compared: only one side loaded"),
    ],
)
def test_too_little_compared_is_inconclusive_with_the_reason(new, reason):
    result = compare(BASE, new)
    assert result.verdict == "inconclusive"
    assert result.compared_share == pytest.approx(0.3)
    assert reason in " ".join(sentences(result.reasons))
    assert wording.reasons(result)[-2][0].startswith("only 30% of the baseline's compile time was compared")
    assert result.findings == []
    assert result.vanished == []


@pytest.mark.parametrize("new", [run(ONLY_F), run(ONLY_F, filters="-k a"), run(ONLY_F, paths=["a.py"])])
def test_what_was_deleted_or_left_out_does_not_count(new):
    result = compare(BASE, new)
    assert result.verdict == "pass"
    assert result.compared_share == 1
    assert result.findings == []
    assert result.net_seconds == 0


def test_a_deleted_test_may_take_its_compiler_with_it():
    assert compare(run(ONLY_F, kernel("g", B, compiler="jax")), run(ONLY_F)).verdict == "pass"


def test_a_small_gap_is_a_note():
    result = compare(run(ONLY_F, kernel("g", B, 0.02)), run(ONLY_F, outcomes={B: "skipped"}))
    assert result.verdict == "pass"
    [note] = sentences(result.notes)
    assert note.startswith("6% not compared: tests were skipped, such as b.py::b; have it run, or leave it out with")


def test_the_reasons_come_by_share_and_add_up():
    base = run(ONLY_F, kernel("g", B, 0.2), kernel("h", "c.py::c", 0.5, compiler="jax"))
    new = run(ONLY_F, tests=[A, "c.py::c"], outcomes={B: "skipped"}, environment={"disabled": {"jax": "NO_JIT"}})
    assert [each.partition(";")[0] for each in sentences(compare(base, new).reasons)[-2:]] == [
        "50% not compared: JIT disabled by NO_JIT",
        "20% not compared: tests were skipped, such as b.py::b",
    ]


def test_a_skipped_test_costs_nothing_if_another_compiles_its_kernel():
    result = compare(BASE, run(ONLY_F, kernel("g", A, 0.7), outcomes={B: "skipped"}))
    assert result.verdict == "pass"
    assert result.compared_share == 1


def test_a_slowdown_of_everything_under_coverage_is_no_pass():
    def builds(work, interference):
        return run(*(build("scene", test, work=work)._replace(interference=interference) for test in (A, B)))

    result = compare(builds(1, Interference.NONE), builds(10, Interference.TRACER))
    assert result.verdict == "inconclusive"
    assert result.compared_share == 0
    traced = compare(run(kernel("f")), run(kernel("f", interference=Interference.TRACER)))
    assert traced.compared_share == pytest.approx(0.4)  # its native phases


def test_what_must_be_compared_follows_the_basis():
    base, new = run(kernel("f"), environment={"counter": False}), run(kernel("f"))
    assert compare(base, new).compared_share == 1
    assert compare(base, new, basis=("count", "work")).compared_share == pytest.approx(0.4)
    assert compare(base, run(kernel("f"), environment={"python": "3.13.0"}), basis=("count",)).verdict == "pass"


def test_an_ignored_kernel_need_not_be_compared():
    assert compare(BASE, run(ONLY_F, outcomes={B: "skipped"}), ignore=["g"]).compared_share == 1


def test_signatures_that_a_test_draws_at_random_are_listed_and_not_gated():
    def drawn(*dtypes, work=1.0):
        spans = [kernel("lib.f", A, signature=f"({each})", work=work, source=str(work)) for each in dtypes]
        return run(*spans, drawing=[A])

    result = compare(drawn("f4", "f8", "i1"), drawn("f4", "u2", "u4", "i8"))
    assert result.verdict == "pass"
    assert result.findings == []
    assert result.compared_share == 1
    assert "Hypothesis test, so not gated: lib.f(u2)" in " ".join(sentences(result.notes))
    assert blamed(compare(drawn("f4", "f8"), drawn("f4", "u2", work=2))) == [("lib.f", "more-work")]


@pytest.mark.parametrize(
    "new",
    [
        run(ONLY_F, not_collected={"renamed.py": Outcome.SKIPPED}, left_out=[]),
        run(ONLY_F, outcomes={"renamed.py::renamed": "skipped"}, left_out=[]),
        run(ONLY_F, outcomes={"moved/b.py::b": "skipped"}, paths=["a.py", "moved"], left_out=[]),
    ],
)
def test_a_test_that_moves_and_skips_at_once_is_not_taken_for_deleted(new):
    assert compare(BASE, new).compared_share == pytest.approx(0.3)


def test_a_file_that_is_skipped_on_both_sides_does_not_stand_for_a_deleted_one():
    skipped = {"gpu/b.py": Outcome.SKIPPED}
    assert compare(run(*BASE.compilations, not_collected=skipped), run(ONLY_F, not_collected=skipped)).verdict == "pass"


def test_what_an_optional_import_compiles_is_missed_when_its_tests_skip():
    at_import = kernel("heavy.f", None, 0.7, origin="heavy", collector="b.py")
    base = run(ONLY_F, at_import, tests=[A, B], modules=["lib", "heavy"])
    assert compare(base, run(ONLY_F, outcomes={B: "skipped"})).compared_share == pytest.approx(0.3)
    assert compare(base, run(ONLY_F, tests=[A, B])).unreached == ["heavy.f"]
    assert compare(base, run(ONLY_F, tests=[A, B], removed=["heavy.f"])).compared_share == 1
    assert compare(base, run(ONLY_F)).compared_share == 1  # the file that imported it is deleted


def test_a_test_that_builds_and_then_skips_on_both_sides_is_compared():
    def side(work):
        return run(ONLY_F, build("scene", B, work=work), outcomes={B: "skipped"})

    assert compare(side(1), side(1)).compared_share == 1
    assert blamed(compare(side(1), side(2), [side(2)])) == [("scene", "more-work")]


def test_random_inputs_do_not_hide_an_edit():
    def drawn(name, **fields):
        return run(ONLY_F, kernel(name, B, 0.7, **fields), drawing=[B])

    closure = "lib.make.<locals>.g"
    assert blamed(compare(drawn(closure), drawn(closure, work=3, source="edited"))) == [(closure, "more-work")]
    unedited = compare(drawn(closure), drawn(closure, work=3))
    assert unedited.verdict == "pass"
    assert closure in " ".join(sentences(unedited.notes))

    assert compare(drawn("lib.g"), drawn("lib.g", signature="(int8)")).verdict == "pass"
    edited = compare(drawn("lib.g"), drawn("lib.g", signature="(int8)", source="edited"))
    assert edited.verdict == "inconclusive"
    assert "70% not compared: a Hypothesis test drew none of its signatures again" in sentences(edited.reasons)[-1]
