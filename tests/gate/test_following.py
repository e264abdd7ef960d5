"""Tests and functions are followed through ordinary changes, so that none of those hides a regression."""

import dataclasses
import random

import pytest
from generated import blamed, build, compare, kernel, run

from pytest_compiletime.baselines import save
from pytest_compiletime.gate.snapshot import take_snapshot
from pytest_compiletime.report.facts import sentences

OLD, OTHER = "tests/test_a.py::test_total", "tests/test_b.py::test_other"
NEW_IDS = [
    "tests/unit/test_a.py::test_total",
    "test_a.py::test_total",
    "tests/test_a.py::TestSums::test_total",
    "tests/test_a.py::test_total[0.5]",
    "tests/test_sums.py::test_total",
    "tests/test_a.py::test_sum",
    "tests/unit/test_sums.py::TestSums::test_sum[a::b]",
]


@pytest.mark.parametrize("test", NEW_IDS)
def test_a_test_with_another_id_is_still_gated(test):
    base = run(kernel("lib.f", OLD), build("scene", OLD))
    same = compare(base, run(kernel("lib.f", test), build("scene", test)), fail_on=["new-test"])
    assert not same.failed
    assert same.findings == []
    assert sentences(same.notes) == [f"followed 1 moved or renamed test, such as {OLD} -> {test}"]
    grown = run(
        kernel("lib.f", test),
        kernel("lib.f", test, signature="(int8)"),
        kernel("lib.median", test, line=9),
        build("scene", test, work=2),
    )
    expected = [("lib.f", "new-signature"), ("lib.median", "new-kernel"), ("scene", "more-work")]
    assert blamed(compare(base, grown)) == expected


def test_a_test_that_gains_parameters_may_compile_more_in_its_new_cases():
    new = run(kernel("lib.f", f"{OLD}[f4]", signature="(float32)"), kernel("lib.f", f"{OLD}[f8]"))
    result = compare(run(kernel("lib.f", OLD)), new)
    assert result.findings == []
    assert result.new_tests == [f"{OLD}[f4]"]


@pytest.mark.parametrize(("saved_with", "verdict"), [("", "pass"), ("-k other", "inconclusive")])
def test_a_test_may_be_renamed_and_left_out_at_once(saved_with, verdict):
    # While a test is skipped, a deleted one does not excuse the kernels that are missing.
    other, tests = kernel("lib.g", OTHER, line=9), [OTHER, "tests/test_b.py::test_gpu"]
    base = run(kernel("lib.f", OLD), other, tests=[OLD, *tests], filters=saved_with)
    left_out = ["tests/test_a.py::test_sum"]
    new = run(other, tests=tests, outcomes={tests[1]: "skipped"}, filters="-k other", left_out=left_out)
    assert compare(base, new).verdict == verdict


def test_a_namesake_of_a_test_that_was_left_out_is_a_new_test():
    base = run(kernel("lib.f", "a/test_x.py::test_it"), kernel("lib.g", "b/test_y.py::test_g", line=9))
    new = run(kernel("lib.h", "b/test_x.py::test_it", 2, line=20), kernel("lib.g", "b/test_y.py::test_g"), paths=["b"])
    result = compare(base, new)
    assert result.findings == []
    assert result.new_tests == ["b/test_x.py::test_it"]


def test_a_namesake_of_a_deleted_test_that_compiles_something_else_is_a_new_test():
    base = run(kernel("fft.f", "test_fft.py::test_basic"), kernel("lib.g", OTHER))
    new = run(kernel("solve.lu", "test_solve.py::test_basic", 2, file="solve.py"), kernel("lib.g", OTHER))
    assert compare(base, new).findings == []


def test_a_renamed_file_is_followed_when_it_is_given_as_a_path():
    test = "tests/test_sums.py::test_total"
    new = run(kernel("lib.f", test), kernel("lib.f", test, signature="(int8)"), paths=["tests/test_sums.py"])
    assert blamed(compare(run(kernel("lib.f", OLD)), new)) == [("lib.f", "new-signature")]


def test_a_helper_that_is_compiled_again_is_charged_to_the_new_kernel_that_needs_it():
    old, new = kernel("lib.f", OLD), kernel("lib.new", OLD, line=9)
    base = run(old, kernel("numba.sort", OLD, parent=old))
    twice = run(new, kernel("numba.sort", OLD, parent=new), old, kernel("numba.sort", OLD, parent=old))
    assert blamed(compare(base, twice)) == [("lib.new", "new-kernel")]


def test_a_vanished_signature_is_paired_with_the_new_one_whichever_test_reaches_it():
    base = run(kernel("lib.f", OLD), kernel("lib.g", OTHER))
    grown = kernel("lib.f", "tests/test_c.py::test_new", signature="(float64, int64)", work=12, source="edited")
    [finding] = compare(base, run(grown, kernel("lib.g", OTHER), tests=[grown.test, OLD, OTHER])).findings
    assert finding.added_seconds == pytest.approx(2.2)


def test_a_new_helper_of_an_old_kernel_is_gated_though_a_new_test_comes_first():
    caller = kernel("lib.f", "t.py::new")
    new = run(caller, kernel("numba.median", "t.py::new", parent=caller), tests=["t.py::new", OLD])
    assert blamed(compare(run(kernel("lib.f", OLD)), new)) == [("lib.f", "new-kernel")]


@dataclasses.dataclass
class Case:
    """One test and the one function that it compiles."""

    number: int
    folder: str = "tests"
    in_class: str = ""
    test_word: str = "test"
    parameters: str = ""
    module: str = "lib"
    function_word: str = "f"
    signature: str = "(float64)"
    seconds: float = 0.1
    work: float = 1.0
    outcome: str = "passed"

    @property
    def test(self):
        return (
            f"{self.folder}/test_{self.number % 3}.py::{self.in_class}{self.test_word}_{self.number}{self.parameters}"
        )

    def spans(self, planted=None):
        edited = self.work != 1 or self.signature != "(float64)"
        fields = {"source": f"{self.number} {edited}", "file": f"{self.module}.py", "line": 10 * self.number}
        name = f"{self.module}.{self.function_word}{self.number}"
        first = kernel(name, self.test, self.seconds, work=self.work, signature=self.signature, **fields)
        yield first
        if planted == "signature":
            yield kernel(name, self.test, self.seconds, signature="(int8)", **fields)
        elif planted == "helper":
            yield kernel("numba.median", self.test, self.seconds, parent=first)
        elif planted == "kernel":
            yield kernel("lib.extra", self.test, self.seconds, line=999)


def changed(rng, case, moved_files):
    """Return a case after some ordinary changes, of which a function gets at most one."""
    changes = {"folder": "tests/unit"} if case.number % 3 in moved_files else {}
    for field, value in {"in_class": "TestIt::", "test_word": "test_that", "parameters": "[1]"}.items():
        if rng.random() < 0.25:
            changes[field] = value
    changes |= rng.choice([{}, {}, {"module": "moved"}, {"function_word": "g"}, {"signature": "(float64, int64)"}])
    changes["outcome"] = rng.choice(["passed"] * 14 + ["skipped", "failed"])
    return dataclasses.replace(case, **changes)


@pytest.mark.parametrize("seed", range(20))
def test_a_planted_regression_never_passes_unless_the_selection_left_it_out(seed):
    rng = random.Random(seed)
    for _ in range(25):
        # The culprit is over a tenth of the suite, since a pass allows for that much to be skipped.
        cases = [Case(0, seconds=0.15), *map(Case, range(1, 10))]
        base = run(*(span for case in cases for span in case.spans()))
        moved_files = rng.sample(range(3), rng.randrange(4))
        cases = [changed(rng, case, moved_files) for case in cases]
        culprit = cases[0]
        narrowed = rng.random() < 0.4
        selected = [case for case in cases if not narrowed or rng.random() < 0.6]
        rng.shuffle(selected)

        def gate(planted, selected=selected, culprit=culprit, cases=cases, base=base):
            spans = []
            for case in selected:
                if case is culprit and planted == "work":
                    case = dataclasses.replace(case, work=3)
                if case.outcome == "passed":
                    spans += case.spans(planted if case is culprit else None)
            outcomes = {case.test: case.outcome for case in selected}
            left_out = [case.test for case in cases if case not in selected]
            filters = "-k x" if left_out else ""
            return compare(base, run(*spans, tests=outcomes, outcomes=outcomes, filters=filters, left_out=left_out))

        assert gate(None).findings == []
        result = gate(rng.choice(["work", "signature", "helper", "kernel"]))
        if culprit not in selected:
            assert result.verdict != "regressed"
        elif culprit.outcome == "passed":
            assert result.verdict == "regressed", culprit
        else:
            assert result.verdict == "inconclusive", culprit


UNREACHING = ("xfail", "subtest", "early stop", "silent", "no parameters", "fewer parameters", "withheld")


def suite_run(rng, cases, ways, new_tests=(), planted=None):
    """Return a run in which some tests have not reached their function, each in its own way."""
    spans, outcomes, stopped, withheld = [], {}, [], []
    for case in cases:
        way = ways.get(case.number)
        function = case.test.partition("[")[0]
        if way is None:
            spans += dataclasses.replace(case, work=3 if (case.number, planted) == (0, "work") else 1).spans()
            outcomes[case.test] = "passed"
        elif way in ("xfail", "subtest", "early stop"):
            outcomes[case.test] = "compiled-only" if way == "early stop" else "passed"
            stopped.append(case.test)
        elif way == "silent":
            outcomes[case.test] = "passed"
        elif way == "withheld":
            withheld.append(case.test)
        outcomes[f"{function}[other]"] = "passed"
        if way == "no parameters":
            del outcomes[f"{function}[other]"]
            outcomes[f"{function}[NOTSET]"] = "skipped"

    order = list(outcomes)
    for name in new_tests:
        order.insert(rng.randrange(len(order) + 1), f"tests/test_new.py::{name}")
        spans.append(kernel(f"lib.{name}", f"tests/test_new.py::{name}", 0.3, line=500))
    if planted == "kernel" and 0 not in ways and any(case.number == 0 for case in cases):
        # The first of the culprit's test and the new ones pays for the new kernel that they all need.
        [culprit] = [case.test for case in cases if case.number == 0]
        first = next(test for test in order if test == culprit or "test_new" in test)
        spans.append(kernel("lib.needed", first, 0.3, line=999))
    return run(*spans, tests=order, outcomes=outcomes, stopped=stopped, withheld=withheld)


@pytest.mark.parametrize("seed", range(20))
def test_no_way_of_missing_a_kernel_hides_its_regression_or_loses_it_in_a_save(seed, tmp_path):
    rng = random.Random(seed)
    for _ in range(25):
        cases = [Case(number, parameters="[own]", seconds=0.15 if number == 0 else 0.1) for number in range(10)]
        base = suite_run(rng, cases, {})
        ways = {case.number: rng.choice(UNREACHING) for case in cases if rng.random() < 0.2}
        selected = [case for case in cases if rng.random() < 0.85]
        rng.shuffle(selected)
        left_out = [each.test for each in base.tests if not any(f"_{case.number}[" in each.test for case in selected)]
        new_tests = [f"new_{number}" for number in range(rng.randrange(3))]

        for planted in (None, rng.choice(["work", "kernel"])):
            new = suite_run(rng, selected, ways, new_tests, planted)._replace(deselected=left_out)
            result = compare(base, new)
            assert blamed(result, "improved") == []
            # This is what running the old tests alone would show.
            needs = {span.kernel_id: cases[0].test * (span.kernel == "lib.needed") for span in new.compilations}
            settled = compare(base, new.with_code(needed_by=needs))
            if planted and cases[0] in selected:
                assert result.failed
                assert settled.verdict == ("inconclusive" if 0 in ways else "regressed")
            elif not any(case.number in ways for case in selected):
                assert settled.verdict == "pass"

            saved = save.as_saved(new, {"setup": take_snapshot(base)}, tmp_path).snapshot
            kept = {entry.name for entry in saved.entries.values() if not entry.members[0].dropped}
            assert kept >= {span.kernel for span in base.compilations}
