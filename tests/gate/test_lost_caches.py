"""The cache rule, on made-up runs."""

import random

import pytest
from generated import MAIN, baseline_text, blamed, compare, kernel, read_back, run

from pytest_compiletime.baselines.amendment import Amending
from pytest_compiletime.baselines.save import with_small_diff
from pytest_compiletime.commands.bisect.target import Ends, Target
from pytest_compiletime.gate import pipeline, take_snapshot
from pytest_compiletime.model import notes
from pytest_compiletime.model.events import Event, EventKind
from pytest_compiletime.model.runs import Limits
from pytest_compiletime.model.snapshots import Acceptance
from pytest_compiletime.model.verdicts import Basis, Policy
from pytest_compiletime.report import causes

LOST = [("lib.f", "cache-lost")]
NOTE = Acceptance("2026-02-01T00:00:00+00:00", None, "why", [])


def cached(name="lib.f", seconds=1.0, phases=("whole",), **fields):
    return kernel(name, seconds=seconds, cache="miss", notes=notes.to_text([notes.Cached(phases)]), **fields)


def plain(name="lib.f", seconds=1.0, **fields):
    return kernel(name, seconds=seconds, **fields)


def unknown(name="lib.f", seconds=1.0, **fields):
    return kernel(name, seconds=seconds, cache="miss", **fields)


def refused(name="lib.f", seconds=1.0, **fields):
    event = Event(EventKind.NOT_CACHED, "it has a callback", "lib.py", 7, "callback()", "take it out")
    return kernel(name, seconds=seconds, cache="miss", events=(event,), **fields)


def lost_seconds(comparison):
    return {each.name: pytest.approx(each.added_seconds) for each in comparison.findings if each.cause == "cache-lost"}


@pytest.mark.parametrize(
    ("before", "after", "status"),
    [
        *[(cached, plain, "regressed"), (cached, refused, "regressed")],
        *[(plain, cached, "improved"), (refused, cached, "improved")],
        *[(cached, cached, None), (plain, refused, None), (refused, plain, None)],
        *[(unknown, plain, None), (unknown, refused, None), (cached, unknown, None), (unknown, cached, None)],
    ],
)
def test_it_takes_evidence_on_both_sides(before, after, status):
    base = read_back(baseline_text(run(before())))
    comparison = pipeline.compare(base, run(after()), Policy(net_threshold=0.5), MAIN)
    assert [(each.cause, each.status) for each in comparison.findings] == [("cache-lost", status)] * bool(status)
    assert (comparison.failed, comparison.net_seconds) == (status == "regressed", 0)


def test_it_is_told_with_its_reason_its_line_and_its_cure():
    [told] = causes.tell(compare(run(cached()), run(refused())).findings)
    assert (told.change, told.what, told.help) == (
        "+1.00 s in every process after the first",
        ["it has a callback"],
        "take it out",
    )
    assert told.lines == [("lib.py:7", "callback()", "+1.00 s")]


def test_the_loss_has_the_callees_and_helpers_that_have_no_cache_of_their_own():
    def side(make):
        other = plain("lib.other", test="t.py::b")
        shared = plain("lib.shared", 0.4, parent=other)
        caller = make(needs=shared.kernel_id)
        callee, loaded = plain("lib.callee", 0.2, parent=caller), cached("lib.loaded", parent=caller)
        helpers = plain("numba.a", 0.03, parent=callee), plain("numba.b", 5, parent=loaded)
        return run(other, shared, caller, callee, loaded, *helpers)

    assert lost_seconds(compare(side(cached), side(plain))) == {"lib.f": 1.63}


def test_a_cache_of_some_phases_loses_only_those_and_within_the_users_limits():
    base, new = run(cached(phases=("codegen",))), run(refused())
    assert lost_seconds(compare(base, new)) == {"lib.f": 0.15}
    assert blamed(compare(base, new, threshold=0.2)) == []  # a second process took 0.85 s before
    assert blamed(compare(base, new, min_delta=0.2)) == []
    assert blamed(compare(base, run(refused(), limits={"t.py::a": Limits(threshold=0.2)}))) == []


def test_a_slow_machine_does_not_make_a_small_loss_large():
    assert blamed(compare(run(cached(seconds=0.09)), run(plain(seconds=0.09, slow=1.3)))) == []


def test_small_losses_with_one_reason_add_up_and_are_one_cause():
    base = run(cached("lib.f", 0.06), cached("lib.g", 0.06))
    assert blamed(compare(base, run(plain("lib.f", 0.06), refused("lib.g", 0.06)))) == []
    comparison = compare(base, run(plain("lib.f", 0.06), plain("lib.g", 0.06)))
    assert [told.title for told in causes.tell(comparison.findings)] == ["lib.f and 1 other"]


@pytest.mark.parametrize(("name", "fails"), [("lib._inner", False), ("lib.inner", True)])
def test_a_private_function_needs_no_cache_beside_that_of_its_caller(name, fails):
    outer = cached("lib.outer")
    assert compare(run(outer, cached(name, parent=outer)), run(outer, plain(name, parent=outer))).failed == fails


def test_patterns_markers_and_the_basis_excuse_it():
    base = run(cached())
    assert blamed(compare(base, run(plain()), ignore=["lib.*"]), "tolerated") == LOST
    assert blamed(compare(base, run(plain()), basis=[Basis.WORK]), "tolerated") == LOST
    assert compare(base, run(plain(), limits={"t.py::a": Limits(ignore=["lib.f"])})).findings == []


def test_a_renamed_or_edited_kernel_is_judged():
    base = run(cached())
    assert blamed(compare(base, run(plain(source="edited")))) == LOST
    assert blamed(compare(base, run(plain("lib.g", source="edited")))) == [("lib.g", "cache-lost")]


def test_a_switch_for_all_kernels_counts_only_if_it_is_off_in_the_whole_suite():
    on = [cached(name, test=f"t.py::{name}", phases=("codegen",)) for name in ("lib.f", "lib.g")]
    off = [plain(name, test=f"t.py::{name}") for name in ("lib.f", "lib.g")]
    assert len(blamed(compare(run(*on), run(*off)))) == 2
    assert compare(run(*on), run(off[0], on[1])).findings == []
    assert compare(run(*on), run(off[0], filters="-k f")).findings == []


@pytest.mark.parametrize("names", [None, ["lib.f"]])
@pytest.mark.parametrize(("before", "after"), [(cached, plain), (cached, refused), (plain, cached)])
def test_accept_takes_a_loss_and_keeps_a_gain(before, after, names):
    base, new = take_snapshot(run(before())), run(after())
    amending = Amending(base, new, pipeline.compare(base, new, Policy(), MAIN), gated_here=True)
    amended = (amending.only(names, NOTE) if names else amending.everything(NOTE)).snapshot
    assert pipeline.compare(amended, new, Policy(), MAIN).findings == []
    assert pipeline.compare(amended, run(before()), Policy(), MAIN).failed == (after is cached)


def test_a_stored_verdict_does_not_give_the_finding_twice():
    def rough(span):
        return span._replace(costs={phase: cost._replace(rough_work=10**5) for phase, cost in span.costs.items()})

    base, new = take_snapshot(run(rough(cached()))), run(rough(refused()))
    earlier = pipeline.compare(base, new, Policy(), MAIN)
    assert blamed(pipeline.compare_stored(base, new, Policy(), MAIN, [earlier])) == LOST


def test_a_save_adds_what_an_older_baseline_lacks():
    saved = with_small_diff(take_snapshot(run(unknown())), take_snapshot(run(cached())))
    assert blamed(pipeline.compare(saved, run(plain()), Policy(), MAIN)) == LOST


def test_bisect_tells_the_commits_that_have_lost_it():
    ends = Ends(run(cached()), run(plain()), Policy())
    target = Target(ends, ends.findings_for(None))
    growth = [target.growth(target.measure(run(make()), target.tests)) for make in (cached, plain)]
    assert growth == [(0, False), (pytest.approx(1.0), True)]


@pytest.mark.parametrize("seed", range(50))
def test_no_order_or_selection_of_unchanged_code_loses_a_cache(seed):
    """The tests compile a few functions, each in any way."""
    rng = random.Random(seed)
    ways = [cached, plain, unknown, refused]
    spans = [rng.choice(ways)(f"lib.f{rng.randrange(4)}", test=f"t.py::t{n}", process=n) for n in range(10)]
    base = read_back(baseline_text(run(*spans)))
    chosen = rng.sample(spans, rng.randint(1, len(spans)))
    assert blamed(pipeline.compare(base, run(*chosen, filters="-k some"), Policy(), MAIN)) == []
