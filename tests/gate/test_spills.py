"""The spill rule, on made-up runs."""

import json
import random

import pytest
from generated import MAIN, baseline_text, blamed, compare, kernel, read_back, run

from pytest_compiletime.baselines.amendment import Amending
from pytest_compiletime.baselines.save import with_small_diff
from pytest_compiletime.gate import pipeline, take_snapshot
from pytest_compiletime.model import notes
from pytest_compiletime.model.resources import Resources
from pytest_compiletime.model.snapshots import Acceptance
from pytest_compiletime.model.verdicts import Policy
from pytest_compiletime.report import causes, wording
from pytest_compiletime.report.facts import sentence
from pytest_compiletime.store.decoding import from_json, to_json
from pytest_compiletime.store.format2 import comparison as stored

STRICT = ("regressed", "inconclusive", "spill")


def gpu(spill=0, name="lib.f", registers=32, spills=(), **fields):
    uses = notes.Uses(Resources(registers, spill, 0, 1024, spills))
    return kernel(name, compiler="triton", target="sm_90", notes=notes.to_text([uses]), **fields)


def without_cubin(name="lib.f"):
    return gpu(name=name)._replace(notes="")


@pytest.mark.parametrize(
    ("before", "after", "status"),
    [
        *[(0, 0, None), (8, 72, None), (400, 600, None), (600, 400, None)],
        *[(0, 8, "notice"), (8, 80, "notice"), (400, 608, "notice")],
        *[(8, 0, "improved"), (608, 400, "improved")],
    ],
)
def test_a_first_spill_or_a_much_larger_one_is_a_notice(before, after, status):
    comparison = compare(run(gpu(before)), run(gpu(after)))
    assert [(each.cause, each.status) for each in comparison.findings] == [("spill", status)] * bool(status)
    assert (comparison.verdict, comparison.failed) == ("pass", False)


@pytest.mark.parametrize("fail_on", [STRICT, ("spill",)])
def test_it_fails_on_request_and_names_the_function(fail_on):
    comparison = compare(run(gpu()), run(gpu(96, registers=255)), fail_on=fail_on, net_threshold=0.5)
    [finding] = comparison.findings
    assert (comparison.verdict, comparison.failed) == ("regressed", True)
    assert (finding.name, causes.tell([finding])[0].place) == ("lib.f", "lib.py:3")
    assert causes.accounting(finding) == [
        "starts to spill: 96 bytes of local memory a thread",
        "registers 32 -> 255, spilled bytes 0 -> 96",
    ]


def test_an_ignored_kernel_may_spill():
    comparison = compare(run(gpu()), run(gpu(96)), fail_on=STRICT, ignore=["lib.*"])
    assert (comparison.failed, blamed(comparison, "tolerated")) == (False, [("lib.f", "spill")])


def test_the_order_of_two_builds_of_one_function_makes_no_spill():
    assert compare(run(gpu(), gpu(96)), run(gpu(96), gpu()), fail_on=STRICT).findings == []


def test_any_finding_shows_the_change_of_resources():
    [finding] = compare(run(gpu()), run(gpu(registers=64, work=2))).findings
    assert "registers 32 -> 64" in causes.accounting(finding)


def test_a_kernel_that_spills_does_not_hide_another_of_its_module():
    before, after = gpu(400, spills=(("a", 400),)), gpu(400, spills=(("a", 400), ("b", 16)))
    [finding] = pipeline.compare(read_back(baseline_text(run(before))), run(after), Policy(), MAIN).findings
    assert causes.tell([finding])[0].what[0].startswith("b starts to spill")


@pytest.mark.parametrize(
    ("before", "after", "why"),
    [
        (without_cubin(), gpu(96), "the baseline has no resources for lib.f"),
        (gpu(), without_cubin(), "this run has no cubin for lib.f"),
        (without_cubin(), without_cubin(), "no kernel that was compared has a cubin"),
    ],
)
def test_a_run_that_cannot_judge_spills_fails_only_if_it_was_asked_to(before, after, why):
    lenient, strict = compare(run(before), run(after)), compare(run(before), run(after), fail_on=("spill",))
    assert (lenient.verdict, lenient.findings) == ("pass", [])
    assert (strict.verdict, strict.failed) == ("inconclusive", True)
    assert why in wording.reasons(strict)[0][0]


def test_a_gpu_function_with_no_cubin_is_named():
    both = run(gpu(), without_cubin("lib.g"))
    comparison = compare(both, both, fail_on=STRICT)
    assert "not judged for spills, since they have no cubin: lib.g" in wording.remarks(comparison)


def test_a_function_with_one_signature_is_judged_when_its_constant_changes():
    comparison = compare(run(gpu(signature="(N=64)")), run(gpu(96, signature="(N=4096)")), fail_on=STRICT)
    assert blamed(comparison) == [("lib.f", "spill")]


@pytest.mark.parametrize("seed", range(40))
def test_of_an_autotuners_candidates_just_those_of_both_sides_are_judged(seed):
    draw = random.Random(seed)
    before, after = ({size: draw.choice([0, 0, 800]) for size in draw.sample(range(8), 5)} for _ in range(2))

    def tuned(spills):
        return run(*(gpu(spill, signature=f"(*fp32, N={size})") for size, spill in spills.items()))

    base = read_back(baseline_text(tuned(before)))
    comparison = pipeline.compare(base, tuned(after), Policy(), MAIN)
    found = {each.signature for each in comparison.findings if each.cause == "spill" and each.status != "improved"}
    assert found == {f"(*fp32, N={size})" for size in before.keys() & after.keys() if after[size] > before[size]}


@pytest.mark.parametrize("fail_on", [("regressed",), STRICT])
@pytest.mark.parametrize("names", [[], ["lib.f"]])
def test_accept_takes_a_spill(fail_on, names):
    base, new = run(gpu()), run(gpu(96))
    amending = Amending(take_snapshot(base), new, compare(base, new, fail_on=fail_on), gated_here=True)
    note = Acceptance("2026-01-03T00:00:00+00:00", None, "needed", ())
    amended, taken = amending.only(names, note) if names else amending.everything(note)
    assert ([each.cause for each in taken.findings], taken.left) == (["spill"], [])
    assert pipeline.compare(amended, new, Policy(), MAIN).findings == []


def test_saving_gives_an_older_baseline_resources_and_then_leaves_it_alone():
    old, new = (read_back(baseline_text(run(each))) for each in (without_cubin(), gpu()))
    assert with_small_diff(old, take_snapshot(run(gpu()))).entries.popitem()[1].members[0].resources
    assert with_small_diff(new, take_snapshot(run(gpu(slow=1.1)))).entries == new.entries
    assert "resources" not in baseline_text(run(without_cubin()))


def test_a_stored_verdict_has_no_value_that_an_earlier_release_would_refuse():
    text = to_json(stored.to_stored(compare(run(gpu()), run(gpu(96)), fail_on=STRICT), sentence))
    assert json.dumps("spill") not in text
    loaded = stored.from_stored(from_json(text, stored.StoredComparison))
    assert (blamed(loaded), loaded.policy.fail_on) == ([("lib.f", "spill")], STRICT)
