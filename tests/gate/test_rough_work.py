"""The gate on compilers whose work varies a little from run to run, such as JAX and torch.compile."""

import random

import pytest
from generated import MAIN, baseline_text, blamed, kernel, read_back, run

from pytest_compiletime.gate import pipeline
from pytest_compiletime.gate.snapshot import take_snapshot
from pytest_compiletime.model import notes
from pytest_compiletime.model.events import Event, EventKind
from pytest_compiletime.model.spans import Cost
from pytest_compiletime.model.verdicts import Policy
from pytest_compiletime.report.facts import sentences

A, B, C = "t.py::a", "t.py::b", "t.py::c"
GUARD = Event(EventKind.RECOMPILE, "n is no longer 1")
LIMIT = Event(EventKind.FALLBACK, "it reached the limit")
MORE_WORK = [("lib.f", "more-work")]


def traced(name="lib.f", test=A, work=1.0, *, size=1.0, clock=None, threads=False, counted=True, **fields):
    """Return a compilation of one second. `work` scales its allocations and, unless `clock` does, its time."""
    seconds = work if clock is None else clock
    python, native = (1_000, round(3_000_000 * work)) if threads else (round(4_000_000 * work), 1_000)
    cost = Cost(1, seconds, seconds, seconds, 0.0, python, round(10_000 * size), native, python)
    if not counted:
        cost = cost._replace(native_allocations=None, rough_work=None)
    return kernel(name, test, compiler="jax", **fields)._replace(costs={"codegen": cost}, seconds=seconds)


def edited(work, **fields):
    return traced(work=work, source="edited", **fields)


def gate(base, new, *fresh, policy=Policy()):  # noqa: B008
    evidence = pipeline.Live([take_snapshot(each) for each in fresh])
    return pipeline.compare(read_back(baseline_text(base)), new, policy, MAIN, evidence)


def statuses(result):
    return [finding.status for finding in result.findings]


def test_allocations_decide_and_not_the_number_of_operations():
    assert gate(run(traced()), run(edited(1.03, size=1.9))).findings == []
    result = gate(run(traced()), run(edited(8.0)))
    assert blamed(result) == MORE_WORK
    assert result.net_seconds == pytest.approx(7.0, rel=0.01)


@pytest.mark.parametrize("seed", range(20))
def test_noise_within_the_margins_fails_no_threshold_and_adds_up_to_nothing(seed):
    chance = random.Random(seed)
    names = [f"lib.f{number}" for number in range(30)]
    base = run(*(traced(name, threads=True) for name in names))
    noisy = [traced(name, work=chance.uniform(0.9, 1.14), threads=True, source=str(chance.random())) for name in names]
    result = gate(base, run(*noisy), policy=Policy(threshold=0.01, min_delta=0.001, net_threshold=0.0))
    assert (result.verdict, result.net_seconds) == ("pass", 0)


def test_an_unchanged_input_has_a_wider_margin_and_more_so_in_another_order():
    base = run(traced(), traced("lib.g", B))
    assert gate(base, run(traced(work=1.2), traced("lib.g", B))).findings == []
    assert blamed(gate(base, run(traced(work=1.3), traced("lib.g", B)))) == MORE_WORK
    assert gate(base, run(traced("lib.g", B), traced(work=1.8, clock=1.0))).findings == []
    assert blamed(gate(base, run(traced("lib.g", B), traced(work=2.2)))) == MORE_WORK


@pytest.mark.parametrize(("in_order", "verdict"), [(1.2, "regressed"), (1.0, "pass")])
def test_a_fresh_run_settles_a_small_change_in_another_order(in_order, verdict):
    base, new = (
        run(traced(), traced("lib.g", B), traced("lib.h", C)),
        run(traced("lib.g", B), edited(1.2), traced("lib.h", C)),
    )
    assert statuses(gate(base, new)) == ["inconclusive"]
    assert gate(base, new, run(edited(in_order), filters="-k a")).verdict == verdict


def test_a_few_tests_alone_fail_only_on_a_large_change():
    base = run(traced("lib.g", B), traced("lib.h", C), traced())
    assert gate(base, run(edited(1.3, clock=1.0), filters="-k a", deselected=2)).findings == []
    assert blamed(gate(base, run(edited(1.5), filters="-k a", deselected=2))) == MORE_WORK


@pytest.mark.parametrize(("again", "status"), [(1.2, "regressed"), (1.05, "notice")])
def test_growth_in_threads_that_is_near_their_margin_is_measured_again(again, status):
    base, new = run(traced(threads=True)), run(edited(1.2, threads=True))
    assert statuses(gate(base, new)) == ["inconclusive"]
    assert statuses(gate(base, new, run(edited(again, threads=True)))) == [status]


@pytest.mark.parametrize(("clock_again", "status"), [(1.9, "regressed"), (1.02, "notice")])
def test_an_estimate_that_the_clock_contradicts_is_measured_again(clock_again, status):
    base, new = run(traced()), run(edited(2.0, clock=1.0))
    assert statuses(gate(base, new)) == ["inconclusive"]
    assert statuses(gate(base, new, run(edited(2.0, clock=clock_again)))) == [status]


def test_a_faster_machine_does_not_contradict_an_estimate():
    assert blamed(gate(run(traced(pace=2e-4)), run(edited(2.0, clock=1.0, pace=1e-4)))) == MORE_WORK


@pytest.mark.parametrize(
    ("clock", "again", "status"), [(0.9, 0.9, "notice"), (1.6, 1.1, "notice"), (1.6, 1.6, "regressed")]
)
def test_an_upgrade_fails_only_if_it_is_slower_twice(clock, again, status):
    def upgraded(seconds):
        return run(traced(work=1.6, clock=seconds), environment={"versions": {"jax": "0.9"}})

    base = run(traced(), environment={"versions": {"jax": "0.8"}})
    assert statuses(gate(base, upgraded(clock), upgraded(again))) == [status]


def test_another_cpu_is_still_compared_by_allocations():
    base = run(traced(threads=True, target="cpu one", variant="a"))
    assert gate(base, run(edited(1.0, size=2, threads=True, target="cpu other", variant="b"))).findings == []
    assert blamed(gate(base, run(edited(2.0, threads=True, target="cpu other", variant="b")))) == MORE_WORK


def test_an_old_baseline_gates_by_operations_and_says_to_save_again():
    base = run(traced(counted=False))
    result = gate(base, run(edited(2.0, size=2.0)))
    assert blamed(result) == MORE_WORK
    assert "only the number of operations for jax" in " ".join(sentences(result.notes))
    folded = run(edited(1.0, size=2.0))
    assert gate(base, folded, folded).verdict == "pass"


def test_an_old_baseline_still_has_a_kernel_that_is_now_named_better():
    old = traced("lib.wrapper", counted=False)
    new = traced("lib.forward", source="its own", notes=notes.to_text([notes.FormerId(old.kernel_id)]))
    result = gate(run(old), run(new))
    assert (result.verdict, result.findings, result.compared, list(result.vanished)) == ("pass", [], 1, [])


def test_kernels_that_an_old_baseline_took_for_one_are_no_gain():
    old = [traced(counted=False, variant=variant) for variant in "ab"]
    former = notes.to_text([notes.FormerId(old[0].kernel_id)])
    new = [traced(variant=variant, signature=f"(solver={variant})", notes=former) for variant in "ab"]
    result = gate(run(*old), run(*new))
    assert (result.verdict, result.findings, result.net_seconds) == ("pass", [], 0)


def test_an_old_baseline_that_took_recompilations_for_cache_hits_still_passes():
    base = run(traced(counted=False), traced(work=0.3, counted=False, cache="disk", events=(GUARD,)))
    assert gate(base, run(traced(), traced(work=0.3, events=(GUARD,)))).verdict == "pass"


def test_a_recompilation_is_charged_once_whatever_it_costs():
    for cost in (0.3, 8.0):
        result = gate(run(traced()), run(traced(), traced(work=cost, events=(GUARD,))))
        assert blamed(result) == [("lib.f", "recompiled")]
        assert result.net_seconds == pytest.approx(cost)


def test_dynamic_shapes_in_place_of_a_recompilation_are_no_regression():
    result = gate(run(traced(), traced(work=8.0, events=(GUARD,))), run(traced(work=8.0)))
    assert result.verdict == "pass"
    assert result.net_seconds < 0


def test_a_fallback_is_never_a_gain():
    base = run(traced(), *(traced(events=(GUARD,)) for _ in range(7)))
    result = gate(base, run(traced(), traced(work=0.01, events=(GUARD, LIMIT))))
    assert blamed(result) == [("lib.f", "fallback")]
    assert (result.net_seconds, list(result.stale)) == (0, [])


def test_two_fresh_runs_confirm_only_a_slowdown_far_beyond_the_margin():
    for slow, verdict in ((5.0, "regressed"), (2.5, "inconclusive")):
        slower = run(kernel("lib.f", slow=slow))
        assert gate(run(kernel("lib.f")), slower, slower, slower).verdict == verdict


def test_a_kernel_is_not_blamed_for_the_caches_that_an_edited_one_no_longer_fills():
    base = run(traced("lib.g", B), traced())
    result = gate(base, run(traced("lib.g", B, 0.3, source="edited"), traced(work=1.6, clock=1.2)))
    assert result.verdict == "pass"


@pytest.mark.parametrize(("workers", "verdict"), [(1, "regressed"), (2, "pass")])
def test_a_graph_that_two_functions_no_longer_share_is_one_more_compilation(workers, verdict):
    base = run(traced("lib.g", B), traced(work=0.2, cache="disk"))
    new = run(traced("lib.g", B, source="edited"), traced(cache="miss"), workers=workers)
    assert gate(base, new).verdict == verdict
    assert gate(new._replace(info=base.info), base._replace(info=new.info)).verdict == "pass"


def test_two_graph_breaks_on_one_line_are_two():
    item, printing = (Event(EventKind.GRAPH_BREAK, why, "lib.py", 4, "print(y.item())") for why in ("item", "print"))
    parts = traced(events=(item,)), traced(signature="(after a graph break)", events=(printing,))
    assert gate(run(*parts), run(*parts[::-1])).findings == []
    assert blamed(gate(run(parts[0], parts[1]._replace(events=())), run(*parts))) == [("lib.f", "graph-break")]


def test_growth_within_the_margin_is_a_notice_if_the_clock_shows_it_too():
    base = run(traced(threads=True))
    assert statuses(gate(base, run(edited(1.1, clock=1.2, threads=True)))) == ["notice"]
    assert statuses(gate(base, run(edited(1.1, threads=True)))) == []
    assert statuses(gate(base, run(traced(work=1.1, clock=1.2, threads=True)))) == []


def test_a_small_kernel_that_now_comes_first_is_not_charged_for_warming_up():
    base = run(traced("lib.g", B), traced(work=0.06))
    assert gate(base, run(edited(0.1), filters="-k a", deselected=1)).verdict == "pass"
    assert blamed(gate(base, run(traced("lib.g", B), edited(0.1)))) == MORE_WORK


def test_a_slow_reading_in_the_baseline_does_not_thin_growth_out():
    fast_machine = {"pace": 8e-6}
    result = gate(run(traced(clock=4.0, **fast_machine)), run(edited(1.2, clock=4.8, **fast_machine)))
    assert blamed(result) == MORE_WORK
    assert result.findings[0].change == pytest.approx(0.2, abs=0.01)
