"""The net threshold, the patterns to ignore, the basis, and gains."""

import pytest
from generated import blamed, build, compare, kernel, run

from pytest_compiletime.model.runs import Limits
from pytest_compiletime.report import commands
from pytest_compiletime.report.facts import sentences

A, B = "t.py::a", "t.py::b"


def suite(small=1.0, large=1.0, slow=1.0, **rest):
    return run(kernel("lib.small", A, 0.2, work=small), kernel("lib.large", B, 9.8, work=large, slow=slow), **rest)


@pytest.mark.parametrize(
    ("small", "large", "net_seconds", "status"),
    [(2, 1, 0.2, "tolerated"), (3, 1, 0.4, "regressed"), (3, 0.5, -4.5, "tolerated"), (2, 1.02, 0.396, "regressed")],
)
def test_regressions_are_tolerated_within_the_net_threshold(small, large, net_seconds, status):
    result = compare(suite(), suite(small, large), net_threshold=0.03)
    assert result.net_seconds == pytest.approx(net_seconds)
    assert blamed(result, status) == [("lib.small", "more-work")]
    assert result.failed == (status == "regressed")
    assert result.verdict == ("regressed" if result.failed else "pass")
    assert compare(suite(), suite(small, large)).failed


def test_a_budget_fails_whatever_the_policy():
    new = suite(limits={A: Limits(max_compilations=0)})
    assert compare(suite(), new, net_threshold=0.5, ignore=["*"], basis=("time",)).failed


def test_a_suspect_is_measured_again_only_if_it_could_pass_the_net_threshold():
    slow = suite(slow=2.5)
    assert compare(suite(), slow, net_threshold=0.03).suspects
    assert blamed(compare(suite(), slow, net_threshold=2.0), "notice") == [("lib.large", "slower")]
    confirmed = compare(suite(), slow, [slow] * 3, net_threshold=0.03)
    assert confirmed.failed
    assert confirmed.net_seconds == pytest.approx(14.7)


def test_deleting_a_test_does_not_pay_for_a_regression():
    assert compare(suite(), run(kernel("lib.small", A, 0.2, work=2)), net_threshold=0.03).failed


def test_work_that_the_order_has_moved_is_no_part_of_the_net_change():
    base = run(build("scene", A, work=3), build("scene", B))
    narrowed = run(build("scene", B, work=3), filters="-k b")
    assert compare(base, narrowed, [base]).net_seconds == pytest.approx(0)


@pytest.mark.parametrize("pattern", ["lib.large", "large", "lib.l*"])
def test_an_ignored_kernel_is_tolerated_and_stays_out_of_the_totals(pattern):
    result = compare(suite(), suite(large=2), ignore=[pattern])
    assert result.verdict == "pass"
    assert blamed(result, "tolerated") == [("lib.large", "more-work")]
    assert result.net_seconds == 0
    assert compare(suite(), suite(small=2, large=0.5), ignore=[pattern], net_threshold=0.03).failed
    assert compare(suite(), suite(slow=3), ignore=[pattern]).findings == []


def test_a_new_callee_that_is_ignored_is_not_charged_to_its_caller():
    caller = kernel("lib.f")
    result = compare(run(caller), run(caller, kernel("lib.debug", parent=caller)), ignore=["debug"])
    assert [(each.name, each.status) for each in result.findings] == [("lib.debug", "tolerated")]


def test_only_the_evidence_in_the_basis_fails_a_run():
    more = run(kernel("f"), kernel("f", signature="(int8)"))
    assert blamed(compare(run(kernel("f")), more, basis=("work",)), "tolerated") == [("f", "new-signature")]
    assert compare(run(kernel("f")), more, basis=("count",)).failed
    assert blamed(compare(suite(), suite(large=2), basis=("count",)), "tolerated") == [("lib.large", "more-work")]
    assert compare(suite(), suite(slow=5), basis=("count", "work")).findings == []


def test_dropped_signatures_are_a_gain():
    eager = [kernel("lib.f", None, signature=f"({each})", origin="lib") for each in ("f8", "f4", "i8", "i4")]
    result = compare(run(*eager, tests=[A]), run(kernel("lib.f", A, signature="(f8)")))
    [finding] = result.findings
    assert (finding.status, finding.basis, finding.cause) == ("improved", "count", "dropped")
    assert result.net_seconds == pytest.approx(-0.6)
    assert finding.change == pytest.approx(-0.75)
    assert sentences(finding.details)[0].startswith("from 4 signatures to 1; gone: (f4), (i8)")
    assert commands.offered(result)[0][0] == "accept"
    assert commands.offered(result._replace(stale=()))[0][0] == "accept"


def test_a_function_that_is_gone_is_one_gain_with_its_helpers():
    gone = kernel("lib.gone", B)
    base = run(kernel("f"), gone, kernel("numba.sort", B, parent=gone))
    result = compare(base, run(kernel("f"), tests=[A, B], removed=["lib.gone"]))
    assert blamed(result, "improved") == [("lib.gone", "dropped")]
    assert result.net_seconds == pytest.approx(-0.4)
    assert result.net_change == pytest.approx(-2 / 3)


def test_fewer_recompilations_are_a_gain():
    result = compare(run(*(kernel("f") for _ in range(4))), run(kernel("f")))
    assert sentences(result.findings[0].details) == ["compiled 3 times less than in the baseline"]
    assert result.net_change == pytest.approx(-0.75)


@pytest.mark.parametrize("policy", [{"net_threshold": 0.03}, {"basis": ("count", "time")}])
def test_a_tolerated_change_in_work_does_not_hide_a_slowdown(policy):
    slow = run(kernel("lib.small", A, 0.2, work=1.5, slow=9), kernel("lib.large", B, 9.8))
    assert ("lib.small", "slower") in blamed(compare(suite(), slow, [slow] * 3, **policy))


@pytest.mark.parametrize(
    ("basis", "work", "helper", "causes"),
    [
        ("work", 2, 1.1, ["more-work"]),
        ("count", 2, 0.9, ["new-kernel"]),
        ("work", 1.08, 0.07, []),
        ("count", 1.07, 0.08, []),
    ],
)
def test_the_basis_judges_its_own_part_of_a_mixed_finding(basis, work, helper, causes):
    caller = kernel("lib.f", seconds=1, work=work)
    result = compare(
        run(kernel("lib.f", seconds=1)), run(caller, kernel("numba.sort", A, helper, parent=caller)), basis=(basis,)
    )
    assert [cause for _, cause in blamed(result)] == causes
    assert len(result.findings) == 1


def test_neither_an_ignored_callee_nor_a_build_that_was_cut_short_pays_for_a_regression():
    caller = kernel("lib.f", seconds=1)
    grown = kernel("lib.f", seconds=1, work=1.1)
    limits = {"threshold": 0.05, "net_threshold": 0.03}
    assert compare(
        run(caller, kernel("lib.debug", seconds=2, parent=caller)), run(grown), ignore=["debug"], **limits
    ).failed
    cut_short = run(grown, build("scene", B, 0.1, work=0.01), outcomes={B: "skipped"})
    assert compare(run(caller, build("scene", B, 0.1)), cut_short, **limits).failed


def test_the_helpers_of_an_ignored_kernel_are_ignored_too():
    def side(work):
        caller = kernel("lib.debug", B)
        return run(kernel("lib.f"), caller, kernel("numba.sort", B, 2, work=work, parent=caller))

    assert compare(side(1), side(2), ignore=["debug"]).findings == []
    assert compare(side(1), run(kernel("lib.f"), outcomes={B: "skipped"}), ignore=["debug"]).compared_share == 1


def test_a_pattern_that_matches_nothing_gets_a_note():
    [note] = sentences(compare(suite(), suite(), ignore=["small", "small,large"]).notes)
    assert note.startswith("nothing is named like 'small,large'")


def test_the_kernels_of_new_tests_are_part_of_the_suite_that_the_net_threshold_is_a_share_of():
    new = run(kernel("lib.f", A, 1, work=1.2), kernel("lib.new", B, 9))
    result = compare(run(kernel("lib.f", A, 1)), new, net_threshold=0.03)
    assert result.net_change == pytest.approx(0.02)
    assert commands.offered(result._replace(stale=())) == [("accept", 'compiletime accept --reason "new tests"')]


def test_a_suite_that_passes_beyond_the_net_threshold_says_what_was_not_gated():
    at_import = [kernel(f"lib.k{number}", None, origin="lib") for number in range(12)]
    result = compare(
        run(*at_import, tests=[A]), run(*at_import, kernel("lib.added", None), tests=[A]), net_threshold=0.03
    )
    assert result.verdict == "pass"
    assert sentences(result.notes)[0].startswith("past the net threshold, but not gated: lib.added (about +200 ms)")
    assert compare(run(*at_import, tests=[A]), run(*at_import, tests=[A]), net_threshold=0.03).notes == []


def test_a_test_that_stopped_early_gives_no_gain():
    def gate(*spans, **fields):
        base = run(
            kernel("lib.f", A, 9), kernel("lib.f", B, 2, signature="(int8)"), kernel("lib.g", B), build("scene", B)
        )
        return compare(base, run(kernel("lib.f", A, 9), *spans, tests=[A, B], **fields))

    assert len(gate(build("scene", B, work=0.1), removed=["lib.g"]).findings) == 3
    result = gate(build("scene", B, work=0.1), removed=["lib.g"], stopped=[B])
    assert (result.findings, result.net_seconds, result.vanished) == ([], 0, [])
