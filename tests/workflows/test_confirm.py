"""Which tests are run again to decide a suspect."""

from generated import compare, kernel, run

from pytest_compiletime.gate.snapshot import take_snapshot
from pytest_compiletime.workflows import confirm


def test_suspects_are_repeated_in_the_baselines_order_within_the_time():
    tests = [f"t.py::t{i}" for i in range(8)]
    spans = [kernel(f"f{i}", test) for i, test in enumerate(tests) if i != 1]
    base = run(*spans, tests=tests)
    new = run(*(kernel("f5", tests[5], slow=2) if span.kernel == "f5" else span for span in spans), tests=tests[::-1])
    suspects = compare(base, new).suspects
    assert confirm.tests_to_repeat(take_snapshot(base), new, suspects, 60) == [tests[i] for i in (0, 2, 3, 4, 5)]
    assert confirm.tests_to_repeat(take_snapshot(base), new, suspects, 0) == [tests[0], tests[5]]
