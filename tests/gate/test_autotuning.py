"""The autotuning rule, on made-up runs."""

import random

import pytest
from generated import MAIN, baseline_text, blamed, build, compare, kernel, read_back, run

from pytest_compiletime.baselines.amendment import Amending
from pytest_compiletime.baselines.save import as_saved
from pytest_compiletime.commands.bisect.target import Ends, Target
from pytest_compiletime.commands.merge import join_shards
from pytest_compiletime.gate import pipeline, take_snapshot
from pytest_compiletime.model import notes
from pytest_compiletime.model.runs import Limits
from pytest_compiletime.model.snapshots import Acceptance
from pytest_compiletime.model.spans import TUNING_SIGNATURE
from pytest_compiletime.model.verdicts import Basis, Policy
from pytest_compiletime.report import causes
from pytest_compiletime.store import baseline_files, setup_names

MORE = [("lib.k", "autotune")]
NOTE = Acceptance("2026-02-01T00:00:00+00:00", None, "why", [])


def tuned(values, key="[n]", name="lib.k", workers=1, cached=False, repeats=False, **fields):
    """Return a run in which each test launches a kernel with its `values` of the key. A session takes 0.25 s."""
    sessions, known = [], set()
    for position, (test, own) in enumerate(values.items()):
        process = position % workers
        for value in own:
            if repeats or (process, value) not in known:
                note = notes.to_text([notes.Tuned(key, str(value), 0.25, cached, "key=[...]")])
                span = build(name, f"t.py::{test}", seconds=0.0)
                sessions.append(span._replace(signature=TUNING_SIGNATURE, notes=note, process=process))
            known.add((process, value))
    tests = [f"t.py::{test}" for test in values]
    compiled = kernel(name, tests[0], compiler="triton", source="the same")
    return run(compiled, tests=tests, **fields)._replace(tunings=sessions)


def gated(base, new):
    return pipeline.compare(base, new, Policy(), MAIN)


def accepted(base, new, names=None):
    """Return the baseline that `accept` leaves in a file."""
    text = baseline_text(base)
    amending = Amending(read_back(text), new, gated(read_back(text), new), gated_here=True)
    snapshot = (amending.only(names, NOTE) if names else amending.everything(NOTE)).snapshot
    return read_back(baseline_files.to_text({setup_names.name_of(base): snapshot}, text, "b.json"))


def test_a_key_that_turns_one_session_into_fifty_fails_and_is_named():
    comparison = compare(tuned({"a": [64]}, "[D]"), tuned({"a": range(50)}), net_threshold=0.5)
    [told] = causes.tell(comparison.findings)
    assert (comparison.failed, comparison.net_seconds, told.change) == (True, 0, "+12.25 s of autotuning on a GPU")
    assert told.what == ["from 1 autotuning session to 50: its key changed from [D] to [n]"]
    assert told.lines == [("lib.py:3", "key=[...]", "+12.25 s")]


@pytest.mark.parametrize(
    ("before", "after", "key", "fails"),
    [
        *[(1, 5, "[m]", False), (1, 6, "[m]", True), (100, 110, "[m]", False), (100, 112, "[m]", True)],
        *[(10, 20, "[n]", False), (10, 21, "[n]", True)],
    ],
)
def test_it_needs_a_second_and_under_the_same_key_more_than_twice_the_sessions(before, after, key, fails):
    assert compare(tuned({"a": range(before)}), tuned({"a": range(after)}, key)).failed == fails


@pytest.mark.parametrize(("cached", "fails"), [(False, True), (True, False)])
def test_an_autotuner_that_is_made_for_each_launch_tunes_again_unless_its_results_are_on_disk(cached, fails):
    values = {"a": [1] * 20}
    assert compare(tuned(values, cached=cached), tuned(values, cached=cached, repeats=True)).failed == fails


def test_results_that_are_no_longer_kept_on_disk_are_a_lost_cache():
    base, new = tuned({"a": [1]}, cached=True), tuned({"a": [1]})
    assert blamed(compare(base, new)) == blamed(compare(new, base), "improved") == [("lib.k", "cache-lost")]
    assert gated(accepted(base, new), new).findings == []


def test_the_users_limits_patterns_markers_and_basis_excuse_it():
    base, many = tuned({"a": [0]}), {"a": range(50)}
    assert blamed(compare(base, tuned(many), ignore=["lib.*"]), "tolerated") == MORE
    assert blamed(compare(base, tuned(many), basis=[Basis.WORK]), "tolerated") == MORE
    assert compare(base, tuned(many), min_delta=13).findings == []
    for marker in (Limits(ignore=["lib.k"]), Limits(threshold=50)):
        assert compare(base, tuned(many, limits={"t.py::a": marker})).findings == []


def test_a_renamed_function_is_judged_and_accepted():
    base, new = tuned({"a": [0]}), tuned({"a": range(50)}, name="lib.other")
    assert blamed(compare(base, new)) == [("lib.other", "autotune")]
    assert [each[:4] for each in accepted(base, new).tunings] == [("lib.other", "t.py::a", "[n]", 50)]


@pytest.mark.parametrize("names", [None, ["lib.k"]])
@pytest.mark.parametrize(("before", "after"), [(1, 50), (50, 1)])
def test_accept_takes_more_sessions_and_keeps_a_gain(before, after, names):
    base, new = tuned({"a": range(before)}), tuned({"a": range(after)})
    amended = accepted(base, new, names)
    assert gated(amended, new).findings == []
    assert gated(amended, base).failed == (after < before)


def test_new_tests_and_random_inputs_are_not_gated_and_accept_adds_the_sessions_of_new_tests():
    base, new = tuned({"a": [0]}), tuned({"a": [0], "new": range(50)})
    assert compare(base, new).findings == []
    assert compare(base, tuned({"a": range(50)}, drawing=["t.py::a"])).findings == []
    assert gated(accepted(base, new), new).findings == []


def test_a_baseline_without_sessions_does_not_take_those_of_only_some_tests(tmp_path):
    whole = tuned({"a": [0], "b": range(50)})
    old, part = whole._replace(tunings=()), tuned({"a": [0]}, filters="-k a")
    saved = as_saved(part, {"setup": take_snapshot(old)}, tmp_path).snapshot
    for base in (take_snapshot(old), saved, accepted(old, part, ["lib.k"])):
        assert gated(base, whole).findings == []


def test_shards_keep_their_sessions():
    joined = join_shards([tuned({"a": range(30)}), tuned({"b": range(20, 50)})])
    assert sum(each.sessions for each in take_snapshot(joined).tunings) == 50


def test_bisect_tells_the_commits_that_tune_more():
    good, bad = tuned({"a": [0]}), tuned({"a": range(50)})
    ends = Ends(good, bad, Policy())
    target = Target(ends, ends.findings_for(None))
    assert [target.growth(target.measure(each, target.tests)) for each in (good, bad)] == [(0, False), (12.25, True)]


@pytest.mark.parametrize("seed", range(50))
def test_no_order_selection_or_number_of_workers_makes_a_finding(seed, tmp_path):
    rng = random.Random(seed)
    suite = {f"t{number}": rng.choices(range(60), k=rng.choice([1, 2, 40])) for number in range(6)}
    repeats = rng.random() < 0.3

    def some_run(size):
        chosen = {test: suite[test] for test in rng.sample(list(suite), size)}
        filters = "" if size == len(suite) else f"-k {' or '.join(chosen)}"
        return tuned(chosen, workers=rng.randint(1, 4), repeats=repeats, filters=filters)

    whole = [take_snapshot(some_run(len(suite))) for _ in range(2)]
    assert len({sum(each.sessions for each in side.tunings) for side in whole}) == 1
    base = read_back(baseline_text(some_run(rng.randint(1, 6))))
    saved_again = as_saved(some_run(rng.randint(1, 6)), {"setup": base}, tmp_path).snapshot
    for baseline in (base, saved_again):
        assert blamed(gated(baseline, some_run(rng.randint(1, 6)))) == []
        assert blamed(gated(baseline, some_run(len(suite)))) == []
