"""The terminal's whole text, for each kind of verdict. After a change, set UPDATE_SNAPSHOTS=1 and read the diff."""

import os
from pathlib import Path

import pytest
from generated import compare, kernel, run
from profiles import function, helper, outline, place

from pytest_compiletime.baselines import outputs
from pytest_compiletime.gate.snapshot import take_snapshot
from pytest_compiletime.model import constructs, facts, notes
from pytest_compiletime.model.events import Event, EventKind
from pytest_compiletime.model.resources import Resources
from pytest_compiletime.model.runs import Limits
from pytest_compiletime.model.spans import TUNING_SIGNATURE
from pytest_compiletime.model.verdicts import Cause, Verdict
from pytest_compiletime.report import commands, summary, terminal, wording
from pytest_compiletime.report.profile import blame

SNAPSHOTS = Path(__file__).with_name("snapshots")
A, B = "tests/test_lib.py::test_smooth", "tests/test_lib.py::test_blur"
OLD = ["def smooth(a):", "out = np.empty_like(a)", "return out"]
SLICE = "out[0, :] = a[0, :]  # the first row has no neighbour above it, so it stays as it is"
LONG = "out[1:-1, 1:-1] = weights[0] * a[:-2, 1:-1] + weights[1] * a[2:, 1:-1] + weights[2] * a[1:-1, :-2] + weights[3]"
OTHER = kernel("lib.blur", B, 9.0)
NO_ROOM = "records were lost (No space left on device); make room there, or set TMPDIR"
GUARD = Event(EventKind.RECOMPILE, "rate is no longer 0.1", cure="pass rate as a tensor")


def smooth(**fields):
    return kernel("lib.smooth", A, **{"seconds": 0.4} | fields)


def gated(before, after, other=OTHER, samples=0, run_fields=(), **limits):
    """Return a run and its verdict, with the lines that a line profile would add."""
    base, new = run(*before, other, commit="a1b2c3d4"), run(*after, other, **dict(run_fields))
    comparison = compare(base, new, [new] * samples, **limits)
    return new, comparison._replace(findings=blame.with_lines(comparison.findings, new, take_snapshot(base)))


def with_line(source, construct, seconds=2.8):
    lines = [*OLD[:2], source, OLD[2]]
    edited = function("lib.smooth", lines, 0.2, test=A)
    pulled_in = helper("assign", seconds, edited, place(lines, source, construct))._replace(test=A)
    return gated([function("lib.smooth", OLD, 0.14, test=A)], [edited, pulled_in])


def called_with(dtype, line, source):
    site = notes.AskedAt(notes.Place("app.py", line, source))
    return function("lib.smooth", OLD, 0.4, site, notes.Arguments((("k", dtype),)), signature=f"({dtype})", test=A)


def at_import(*dtypes):
    return [kernel(f"lib.f{number}", None, 0.06, signature=f"({each})") for number in range(9) for each in dtypes]


def frame(*events, **fields):
    return smooth(compiler="torch", events=events, **fields)


def spilling(spill_bytes, registers):
    return smooth(notes=notes.to_text([notes.Uses(Resources(registers, spill_bytes, 0, 1024))]))


def tuning(key, sessions):
    mark = smooth(compiler=None, signature=TUNING_SIGNATURE)
    tuned = [
        notes.Tuned(key, str(value), 0.25, False, f"@triton.autotune(CONFIGS, key={key})") for value in range(sessions)
    ]
    return run(smooth())._replace(tunings=[mark._replace(notes=notes.to_text([note])) for note in tuned])


def with_reasons(*reasons, share=0.58):
    new, comparison = gated([smooth()], [], run_fields={"outcomes": {A: "skipped"}})
    failed = comparison._replace(failed=True, notes=(), compared_share=share)
    return new, failed._replace(verdict=Verdict.INCONCLUSIVE, reasons=reasons)


ELSEWHERE = kernel("app.edge", "other/test_app.py::test_edge", signature="(int8, int8)", file="app.py")
SORT = kernel("numba.sort", B, 1.2, needs="")
FLOAT = called_with("float64", 4, "smooth(a, 2.0)")
DRY = {"environment": {"dry_run": True, "arch": "sm_90"}, "outcomes": {A: "compiled-only", B: "compiled-only"}}
PASSES = {
    "a pass": gated([smooth()], [smooth(work=1.02)]),
    "a pass with a gain": gated([smooth(seconds=0.8)], [smooth(seconds=0.8, work=0.4, source="edited")]),
    "a pass with a tolerated regression": gated([smooth()], [smooth(work=1.4, source="edited")], net_threshold=0.03),
    "a pass with a notice": gated([spilling(0, 32)], [spilling(96, 255)]),
    "a pass with much to say": gated(
        [smooth(), kernel("lib.edge", A, 3.0)],
        [smooth(work=2), kernel("lib.edge", A, 3.0, work=0.2), kernel("lib.new", "tests/test_new.py::test_it", 2.0)],
        run_fields={"needed_by": {kernel("lib.new").kernel_id: ""}},
        ignore=["lib.smooth"],
    ),
    "a pass of a dry run": (run(smooth(), OTHER, **DRY), compare(*[run(smooth(), OTHER, **DRY) for _ in "ab"])),
}
FAILURES = {
    "a slow construct": with_line(SLICE, constructs.SLICE_ASSIGNMENT),
    "a long line": with_line(LONG, "np.sort"),
    "more work with no line profile": gated([smooth()], [smooth(work=3, source="edited")]),
    "a constant": gated([smooth(outline=outline(OLD, N="4"))], [smooth(work=3, outline=outline(OLD, N="64"))]),
    "an upgrade": gated(
        [smooth(), OTHER],
        [smooth(work=1.5), kernel("lib.blur", B, 9.0, work=1.3)],
        other=kernel("lib.tiny", B, 0.01),
        run_fields={"environment": {"versions": {"numba": "0.69.0"}}},
    ),
    "many small changes": gated(
        [kernel(f"lib.f{number}", A, 0.05) for number in range(20)],
        [kernel(f"lib.f{number}", A, 0.05, work=1.2 + number / 200) for number in range(20)],
        other=kernel("lib.tiny", B, 0.01),
    ),
    "a new signature": gated([FLOAT], [FLOAT, called_with("int64", 9, "smooth(a, 2)")]),
    "signatures at import": gated(at_import("float64"), at_import("float64", "float32", "int64")),
    "a new function": gated([smooth()], [smooth(), kernel("lib.spread", A, 0.5)]),
    "a recompilation": gated([smooth()], [smooth(), smooth(), smooth()]),
    "a failed guard": gated([frame()], [frame(), frame(GUARD)]),
    "a lost cache hit": gated([smooth(), smooth(cache="memory", seconds=0.001)], [smooth(), smooth(cache="miss")]),
    "the same work, slower": gated([smooth()], [smooth(slow=4)], samples=3),
    "a budget": gated([smooth()], [smooth()], run_fields={"limits": {A: Limits(max_compilations=0)}}),
    "a graph break": gated(
        [frame()], [frame(Event(EventKind.GRAPH_BREAK, "a call of print", "lib.py", 7, "print(x)"), work=0.3)]
    ),
    "a fallback": gated([frame()], [frame(), frame(Event(EventKind.FALLBACK, "it reached the recompile_limit of 8"))]),
    "a first call": gated(
        [smooth(needs=""), SORT], [smooth(needs=SORT.kernel_id, source="edited"), SORT], net_threshold=0.03
    ),
    "a move to the import": gated([smooth(needs="")], [smooth(needs="", origin="lib")._replace(test=None)]),
    "a lost disk cache": gated([smooth(cache="miss", notes=notes.to_text([notes.Cached(("whole",))]))], [smooth()]),
    "more autotuning": (tuning("[D]", 1), compare(tuning("[D]", 1), tuning("[n]", 50))),
    "a spill": gated([spilling(0, 32)], [spilling(96, 255)], fail_on=["spill"]),
    "a stale baseline": gated([smooth(seconds=4)], [smooth(seconds=4, work=0.1)], fail_on=["stale"]),
    "a new test": gated([smooth()], [smooth(), kernel("lib.new", "tests/test_new.py::test_it")], fail_on=["new-test"]),
}
INCONCLUSIVE = {
    **{f"not compared: {cause}": with_reasons(facts.Gap(cause, 0.42, "EXAMPLE")) for cause in facts.GapCause},
    "too little compared": gated([smooth(seconds=6)], [], run_fields={"outcomes": {A: "skipped"}}),
    "nothing in common": (run(ELSEWHERE), compare(run(smooth()), run(ELSEWHERE, paths=["other"]))),
    "a run that was cut short": gated([smooth()], [smooth()], run_fields={"status": "interrupted"}),
    "a cache on one side": gated([smooth()], [smooth(cache="disk")]),
    "a silent compiler": gated([smooth(compiler="jax")], [], run_fields={"tests": [A, B]}),
    "a fault of the recorder": gated([smooth()], [smooth()], run_fields={"problems": [NO_ROOM]}),
    "the simulator": gated([smooth()], [smooth()], run_fields={"environment": {"simulator": True}}),
    "unknown needs": with_reasons(facts.NeedsUnknown(["lib.new"], ["id"], [A])),
    "an unconfirmed slowdown": gated([smooth()], [smooth(slow=4)]),
    "spills that cannot be judged": gated([smooth()], [spilling(0, 32)], fail_on=["spill"]),
}


def printed(new, comparison, verbosity=0):
    return [line.text for line in terminal.verdict(comparison, verbosity, caveats=wording.caveats(new))]


def first_run():
    made_anew = [kernel("lib.make.<locals>.norm", A, 0.5) for _ in range(4)]
    needless = [kernel("lib.scale", B, 0.9, signature=f"({dtype})") for dtype in ("float64", "int64")]
    new = run(*made_anew, *needless, kernel("lib.blur", B, 3.0))
    return [line.text for line in summary.first_run(new, outputs.advice_for(new), commands.LAST_RUN)]


@pytest.mark.parametrize("columns", [80, 120])
def test_the_text_is_that_of_its_snapshot(columns, monkeypatch):
    monkeypatch.setenv("COLUMNS", str(columns))
    cases = {name: printed(*case) for name, case in (PASSES | FAILURES | INCONCLUSIVE).items()}
    cases["a slow construct, with -v"] = printed(*FAILURES["a slow construct"], verbosity=1)
    cases["a first run"] = first_run()
    text = "\n".join(f"##### {name}\n" + "".join(f"{line}\n" for line in lines) for name, lines in cases.items())
    path = SNAPSHOTS / f"{columns}.txt"
    if os.environ.get("UPDATE_SNAPSHOTS"):
        path.write_text(text, encoding="utf-8")
    assert text == path.read_text(encoding="utf-8")
    assert [line for line in text.splitlines() if len(line) > columns and "compiletime " not in line] == []


def test_the_snapshots_have_each_cause_of_a_failure():
    causes = {finding.cause for _, comparison in FAILURES.values() for finding in comparison.findings}
    assert causes | {Cause.DROPPED} == set(Cause)
    assert {comparison.verdict for _, comparison in INCONCLUSIVE.values()} == {"inconclusive"}


@pytest.mark.parametrize("name", PASSES)
def test_a_pass_has_at_most_three_lines(name, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    assert PASSES[name][1].verdict == "pass"
    assert len(printed(*PASSES[name])) <= 3


@pytest.mark.parametrize("name", FAILURES)
def test_a_failure_has_one_cause_with_one_help(name):
    new, comparison = FAILURES[name]
    assert comparison.failed
    assert sum(line.startswith("    help: ") for line in printed(new, comparison)) == 1
