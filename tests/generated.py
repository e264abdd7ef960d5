"""Made-up runs, for testing the gate and the store without a compiler or a clock."""

import itertools
import json
import uuid

from pytest_compiletime import gate
from pytest_compiletime.gate import pipeline
from pytest_compiletime.gate.snapshot import take_snapshot
from pytest_compiletime.model import runs
from pytest_compiletime.model.references import Reference
from pytest_compiletime.model.runs import Code, Environment, Outcome, Run, RunInfo, RunStatus, Selection
from pytest_compiletime.model.spans import Cost, Interference, Span
from pytest_compiletime.model.verdicts import FailOn, Policy
from pytest_compiletime.record.identity import digest
from pytest_compiletime.store import baseline_files, setup_names

ENVIRONMENT = Environment("3.11.7", "Linux x86_64", "Some CPU", 2, True, versions={"numba": "0.68.1"})
SHARES = {"frontend": 0.1, "typing": 0.2, "lowering": 0.3, "optimize": 0.25, "codegen": 0.15}
NATIVE = ("optimize", "codegen")
PACE = 0.0002
MAIN = Reference.parse("main")
_ids = itertools.count(1)


def kernel(
    name, test="t.py::a", seconds=0.2, *, work=1.0, size=None, native=None, slow=1.0, sleep=0.0, parent=None, **fields
):
    """Return one compilation. `work` and `size` scale its work and its time together; `slow` scales the time alone.

    With `native`, its native allocations are counted, and that scales them and their phases' time.
    """
    costs = {}
    for phase, share in SHARES.items():
        factor = size if size is not None and phase in NATIVE else work
        busy = seconds * share * factor * slow
        blocked = sleep if phase == "typing" else 0.0
        amount = round(seconds * share * factor * (50_000 if phase in NATIVE else 2_000_000))
        allocations, input_size = (100, amount) if phase in NATIVE else (amount, None)
        costs[phase] = Cost(1, busy + blocked, busy, busy, blocked, allocations, input_size)
        if native is not None and phase in NATIVE:
            busy *= native
            costs[phase] = Cost(1, busy, busy, busy, 0.0, allocations, input_size, round(amount * 10 * native))
    signature = fields.pop("signature", "(float64)")
    compiler = fields.pop("compiler", "numba")
    span = Span(
        id=next(_ids),
        parent_id=parent and parent.id,
        compiler=compiler,
        kernel_id=digest(compiler, name, signature),
        kernel=name,
        signature=signature,
        file="lib.py",
        line=3,
        internal=name.startswith("numba."),
        source=digest(name),
        variant="",
        cache="off",
        failed=False,
        calls=(),
        inherited="",
        interference=Interference.NONE,
        origin=None,
        start=1.8e9,
        seconds=sum(cost.seconds for cost in costs.values()),
        pace=PACE,
        readings=30,
        costs=costs,
        pass_names=json.dumps([[phase, f"{phase} pass"] for phase in costs]),
        pass_figures=json.dumps([_pass_figures(cost) for cost in costs.values()]),
        thread="MainThread",
        process=1,
        test=test,
    )
    return span._replace(**fields)


def _pass_figures(cost):
    return [1, round(cost.seconds * 1e6), round(cost.cpu_seconds * 1e6), cost.allocations, cost.input_size]


def build(name, test="t.py::a", seconds=0.5, work=1.0, slow=1.0):
    """Return one build."""
    busy = seconds * work * slow
    cost = Cost(1, busy, busy, busy, 0.0, round(seconds * work * 1_000_000), None)
    return kernel(name, test, compiler=None, signature="", source="")._replace(costs={"other": cost}, seconds=busy)


def run(
    *spans,
    tests=None,
    outcomes=None,
    drawing=(),
    limits=None,
    modules=("lib", "numba"),
    environment=None,
    paths=(".",),
    filters="",
    varies=False,
    deselected=0,
    left_out=None,
    status="complete",
    seconds=10.0,
    stopped=(),
    removed=(),
    withheld=(),
    needed_by=None,
    **info,
):
    """Return a run whose tests have passed, but for those in `outcomes`.

    `stopped` are the tests that ended early. `removed`, `withheld` and `needed_by` go into its Code.
    `environment` and `info` change its Environment and its RunInfo.
    """
    if tests is None:
        tests = dict.fromkeys(span.test for span in spans if span.test)
    outcomes = dict.fromkeys(tests, "passed") | (outcomes or {})
    results = []
    for name, outcome in outcomes.items():
        marker = (limits or {}).get(name)
        results.append(runs.TestResult(name, Outcome(outcome), "main", 1.0, limits=marker, draws=name in drawing))
        if name in stopped:
            results[-1] = results[-1]._replace(stopped_early="an expected failure")
    return Run(
        RunInfo(
            uuid=str(uuid.uuid4()),
            started="2026-01-02T03:04:05+00:00",
            environment=ENVIRONMENT._replace(**(environment or {})),
            seconds=seconds,
            selection=Selection(tuple(paths), filters=filters, varies=varies, deselected=deselected),
            status=RunStatus(status),
            code=Code(removed=tuple(removed), withheld=tuple(withheld), needed_by=needed_by or {}),
            **info,
        ),
        results,
        [span for span in spans if span.compiler],
        [span for span in spans if not span.compiler],
        list(modules),
        left_out,
    )


def compare(base, new, samples=(), fail_on=("regressed", "inconclusive"), **limits):
    """Gate one run against another. `samples` are fresh runs of the suspects."""
    policy = Policy(fail_on=tuple(map(FailOn, fail_on)), **limits)
    fresh_runs = [take_snapshot(sample) for sample in samples]
    return pipeline.compare(take_snapshot(base), new, policy, MAIN, evidence=pipeline.Live(fresh_runs))


def baseline_text(of, accepted=()):
    """Return the text of a baseline file that holds one run."""
    return baseline_files.to_text({setup_names.name_of(of): take_snapshot(of)._replace(accepted=accepted)})


def read_back(text):
    """Return the only setup in a baseline file's text."""
    [snapshot] = baseline_files.from_text(text, "b.json").values()
    return snapshot


def ungated(of):
    """Return the verdict of a run that has no baseline."""
    return gate.without_baseline(of, Policy())


def blamed(comparison, status="regressed"):
    """Return the name and the cause of each finding that has this status."""
    return sorted((finding.name, finding.cause) for finding in comparison.findings if finding.status == status)
