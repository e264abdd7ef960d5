"""One baseline holds several setups, and says when it has gone stale."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from desk import Desk
from generated import blamed, kernel, run
from programs import cli

from pytest_compiletime.gate.snapshot import take_snapshot
from pytest_compiletime.model.runs import Clocks
from pytest_compiletime.model.spans import Interference
from pytest_compiletime.model.verdicts import FailOn
from pytest_compiletime.report import formats, terminal
from pytest_compiletime.report.facts import sentences
from pytest_compiletime.store import baseline_files

A, B = "t.py::a", "t.py::b"
# Each is a change to the environment, a change to the kernels, and how the setup's name ends.
OTHER_SETUPS = {
    "python": ({"python": "3.13.1"}, {}, "3.13, Linux x86_64, sm_90"),
    "coverage": ({}, {"interference": Interference.TRACER}, "coverage"),
    "another GPU": ({}, {"target": "sm_80"}, "sm_80"),
    "asked for a GPU": ({"arch": "sm_80"}, {"target": "sm_80"}, "sm_80"),
    "forked": ({"forked": True}, {}, "forked"),
    "settings": ({"settings": {"numba": {"NUMBA_BOUNDSCHECK": "1"}}}, {}, "NUMBA_BOUNDSCHECK=1"),
    "system": ({"system": "Darwin arm64"}, {}, "Darwin arm64, sm_90"),
    "clocks": ({"clocks": Clocks.CPU}, {}, "no scheduler clock"),
}


def suite(work=1.0, environment=None, **fields):
    return run(
        kernel("lib.f", work=work, **{"target": "sm_90"} | fields), environment={"settings": {}} | (environment or {})
    )


def notes(comparison):
    return " ".join(sentences(comparison.notes))


@pytest.mark.parametrize("baseline", ["b.json", "main"])
@pytest.mark.parametrize("other", OTHER_SETUPS)
def test_each_setup_keeps_its_own_figures_and_reasons(project, baseline, other):
    environment, fields, name = OTHER_SETUPS[other]
    desk = Desk(project.path, baseline)
    desk.save(suite())
    borrowed = notes(desk.gate(suite(3, environment, **fields)))
    assert f"{name}), so the nearest stood in (Python 3.11, Linux x86_64, sm_90)" in borrowed
    assert f"--compile-timing-save={baseline}" in borrowed

    assert desk.save(suite(3, environment, **fields)).other_setups == ["Python 3.11, Linux x86_64, sm_90"]
    assert blamed(desk.gate(suite(3.9, environment, **fields))) == [("lib.f", "more-work")]
    desk.accept()
    desk.save(suite())
    desk.save(suite(3.9, environment, **fields))
    assert desk.reasons() == {"worth it"}
    assert blamed(desk.gate(suite(1.3))) == [("lib.f", "more-work")]
    own = desk.gate(suite(3.9, environment, **fields))
    assert (own.verdict, own.findings) == ("pass", [])
    assert "nearest" not in notes(own)


def test_another_cpu_or_compiler_version_is_the_same_setup(project):
    desk = Desk(project.path)
    desk.save(suite(target="znver4+1"))
    desk.save(suite(environment={"cpu": "Another", "python": "3.11.9", "versions": {"numba": "9"}}, target="skylake+2"))
    assert len(desk.setups()) == 1


def test_one_test_with_a_tracer_of_its_own_makes_no_new_setup(project):
    desk = Desk(project.path)
    odd = kernel("lib.odd", B, interference=Interference.TRACEMALLOC)
    desk.save(run(kernel("lib.f"), kernel("lib.g"), odd))
    assert "nearest" not in notes(desk.gate(run(odd, filters="-k b", left_out=[A])))


def test_the_nearest_setup_is_the_one_that_loses_least(project):
    desk = Desk(project.path)
    desk.save(suite(environment={"python": "3.14.0"}, interference=Interference.TRACER))
    desk.save(suite(environment={"python": "3.12.0"}, interference=Interference.TRACER))
    assert "stood in (Python 3.12," in notes(desk.gate(suite(interference=Interference.TRACER)))
    desk.save(suite())
    assert "stood in (Python 3.11," in notes(desk.gate(suite(interference=Interference.TRACER)))


def test_setups_that_save_at_the_same_time_are_all_kept(tmp_path):
    def save(minor):
        snapshot = take_snapshot(suite(environment={"python": f"3.{minor}.0"}))
        baseline_files.write(tmp_path / "b.json", {str(minor): snapshot})

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(save, range(16)))
    assert len(baseline_files.read(tmp_path / "b.json")) == 16


def test_a_setup_can_be_listed_and_removed_and_leaves_its_reasons(project):
    desk = Desk(project.path)
    old, new = "Python 3.11, Linux x86_64, sm_90", "Python 3.12, Linux x86_64, sm_90"
    desk.save(suite())
    desk.gate(suite(2))
    desk.accept()
    desk.save(suite(environment={"python": "3.12.0"}))
    assert [line.split(maxsplit=3)[1:] for line in cli("setups", "b.json").stdout.splitlines()] == [
        ["kernels", "tests", "setup"],
        ["1", "1", old],
        ["1", "1", new],
    ]
    assert f"choose from: {old}; {new}" in cli("setups", "b.json", "--remove", "3.11").stderr
    assert cli("setups", "b.json", "--remove", old).ret == 0
    assert list(desk.setups()) == [new]
    assert "the only setup" in cli("setups", "b.json", "--remove", new).stderr
    desk.save(suite())
    assert desk.reasons() == {"worth it"}


def test_two_files_are_compared_in_every_setup(project):
    for name, work in (("a.json", 1), ("b.json", 2)):
        Desk(project.path, name).save(suite())
        Desk(project.path, name).save(suite(work, {"python": "3.12.0"}))
    done = cli("compare", "a.json", "b.json")
    assert done.ret == 1
    assert "this is about the setup Python 3.12" in done.stdout


def test_comparing_a_run_with_itself_says_so(project):
    desk = Desk(project.path)
    desk.save(suite())
    desk.gate(suite(2))
    for base, new, is_itself in (("1", "1", True), ("b.json", "1", True), ("1", "2", False)):
        assert ("a run with itself" in cli("compare", base, new).stdout) == is_itself
    desk.accept()
    assert "a run with itself" not in cli("compare", "b.json", "1").stdout


def kernels(*work):
    return [kernel(f"lib.k{n}", f"t.py::k{n}", work=each) for n, each in enumerate(work)]


@pytest.mark.parametrize(
    ("new", "why"),
    [
        (run(*kernels(*[1] * 10)), None),
        (run(*kernels(0.1, *[1] * 9)), None),
        (run(*kernels(0.3, 0.3, *[1] * 8)), "14% faster"),
        (run(*kernels(*[0.91] * 9, 0.5)), "13% faster"),
        (run(*kernels(*[1] * 11)), None),
        (run(*kernels(*[1] * 12)), "no figures for 17%"),
        (run(*kernels(*[1] * 5)), None),
        (run(*kernels(0.1), paths=["t.py::k0"], left_out=[]), None),
    ],
)
def test_a_stale_baseline_is_said_to_be_and_one_accept_refreshes_it(project, new, why):
    desk = Desk(project.path)
    desk.save(run(*kernels(*[1] * 10)))
    assert not desk.gate(new).failed
    verdict = desk.gate(new, fail_on=(FailOn.STALE,))
    assert (verdict.verdict, verdict.failed) == ("pass", why is not None)
    assert json.loads(formats.render("json", new, verdict))["stale"] == verdict.failed
    if why is not None:
        text = " ".join(line.text.strip() for line in terminal.verdict(verdict))
        assert text.startswith("FAILED compile time: the baseline b.json is stale")
        assert 'accept:   compiletime accept --reason "..."' in text
        assert all(why in each for each in (text, cli("show").text, formats.render("html", new, verdict)))
        assert desk.accept().ret == 0
        assert not desk.gate(new, fail_on=(FailOn.STALE,)).failed


def test_closures_that_only_new_tests_compile_make_a_baseline_stale(project):
    desk = Desk(project.path)
    desk.save(run(kernel("lib.<lambda>", A)))
    more = run(kernel("lib.<lambda>", A), kernel("lib.<lambda>", B, source="another"))
    assert desk.gate(more).stale
    desk.accept()
    assert not desk.gate(more).stale
