"""Which member of the baseline each compilation is compared with."""

import random

import pytest
from generated import blamed, compare, kernel, run

from pytest_compiletime.model.verdicts import Basis
from pytest_compiletime.report.facts import sentences

A, B, NEW = "t.py::a", "t.py::b", "t.py::new"


def test_a_renamed_kernel_is_charged_only_the_difference():
    base = run(kernel("f", source="x"))
    assert compare(base, run(kernel("g", B, source="x"))).findings == []
    assert compare(base, run(kernel("g", A, source="y", work=1.05))).findings == []
    [finding] = compare(base, run(kernel("g", A, source="y", work=2))).findings
    assert finding.added_seconds == pytest.approx(0.2)
    assert "was f(float64)" in sentences(finding.details)


@pytest.mark.parametrize(("option", "work"), [("fastmath", 1.03), ("debuginfo", 1.2)])
def test_options_from_another_first_caller_are_no_finding(option, work):
    other = kernel("callee", inherited=option, work=work, native=1.1)
    base = run(kernel("callee", native=1), kernel("numba.helper"))
    new = run(other, kernel("numba.helper", parent=other, inherited=option), kernel("numba.helper"))
    result = compare(base, new, min_delta=0.06)
    assert result.findings == []
    assert result.verdict == "pass"


def test_a_helper_that_only_other_options_needed_is_no_gain():
    other = kernel("callee", inherited="debuginfo")
    base = run(other, kernel("numba.helper", parent=other, inherited="debuginfo"))
    assert compare(base, run(kernel("callee"))).findings == []


def test_with_other_options_an_unedited_callee_is_compared_by_time_and_an_edited_one_not_at_all():
    def callee(**fields):
        return run(kernel("callee", inherited="debuginfo", **fields))

    base = run(kernel("callee"))
    assert compare(base, callee(), basis=(Basis.COUNT, Basis.WORK)).compared_share == 0
    assert blamed(compare(base, callee(work=3)), "inconclusive") == [("callee", "slower")]
    assert compare(base, callee(work=3), samples=[base]).verdict == "pass"
    assert compare(base, callee(source="edited")).compared_share == 0


def test_a_callee_that_grows_is_caught_though_its_caller_gains_fastmath():
    grown = kernel("callee", inherited="fastmath", work=3, source="edited")
    assert blamed(compare(run(kernel("callee")), run(grown))) == [("callee", "more-work")]


def test_one_source_with_two_sets_of_options_is_told_apart_by_its_native_work():
    def side(*amounts):
        return run(*(kernel("wave", native=each) for each in amounts))

    assert compare(side(1, 2), side(2, 1)).findings == []
    assert blamed(compare(side(1, 2), side(2.6, 1))) == [("wave", "more-work")]


def test_later_attempts_do_not_count():
    assert compare(run(kernel("f")), run(kernel("f"), kernel("f", counted=False))).findings == []


def test_members_of_one_kernel_are_matched_one_by_one():
    base = run(kernel("lambda", A, 0.1, source="x"), kernel("lambda", B, 1.0, source="y"))
    assert compare(base, run(kernel("lambda", A, 1.0, source="y"), tests=[A], filters="-k a")).findings == []
    grown = run(kernel("lambda", A, 0.1, source="z", work=3), kernel("lambda", B, 1.0, source="y"))
    assert [f.added_seconds for f in compare(base, grown).findings] == pytest.approx([0.2])


class Suite:
    """A random suite whose kernels are cached per process, per test file or not at all."""

    def __init__(self, rng):
        self.kernels = [
            (
                f"k{rng.randrange(8)}",
                f"code{i}",
                rng.uniform(0.05, 1),
                rng.choice(["process", "process", "file", "call"]),
            )
            for i in range(12)
        ]
        self.tests = {f"t{i % 3}.py::t{i}": rng.sample(self.kernels, 3) for i in range(10)}

    def run(self, rng, workers=1, keep=1.0, grow=None):
        tests = [test for test in self.tests if rng.random() < keep] or list(self.tests)
        rng.shuffle(tests)
        spans, have = [], set()
        for test in tests:
            process = rng.randrange(workers)
            for name, code, seconds, scope in self.tests[test]:
                key = process, code, {"process": "", "file": test[:2], "call": test}[scope]
                if key not in have:
                    have.add(key)
                    work = rng.uniform(0.995, 1.005) * (1.5 if code == grow else 1)
                    edited = f"{code}, edited" if code == grow else code
                    spans.append(kernel(name, test, seconds, work=work, source=edited, process=process))
        return run(*spans, tests=tests, filters="-k some" if keep < 1 else "")


@pytest.mark.parametrize("seed", range(60))
def test_order_selection_and_workers_never_make_a_finding_nor_hide_one(seed):
    rng = random.Random(seed)
    suite = Suite(rng)
    base = suite.run(rng, rng.choice([1, 2, 5]))
    for _ in range(5):
        result = compare(base, suite.run(rng, rng.choice([1, 2, 5]), rng.choice([1, 0.5])), threshold=0.02)
        assert result.verdict == "pass"
        assert result.findings == []
    name, code, *_ = rng.choice(suite.tests["t0.py::t0"])
    assert blamed(compare(base, suite.run(rng, rng.choice([1, 2]), grow=code))) == [(name, "more-work")]


def test_a_new_signature_of_a_known_function_is_no_new_name_for_one_that_has_gone():
    result = compare(
        run(kernel("lib.f"), kernel("lib.gone")), run(kernel("lib.f"), kernel("lib.f", signature="(int8)"))
    )
    assert blamed(result) == [("lib.f", "new-signature")]
    assert blamed(result, "improved") == [("lib.gone", "dropped")]
