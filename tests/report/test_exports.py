"""The trace, and the formats of other benchmark trackers."""

import csv
import json
import subprocess
import sys
from collections import defaultdict

import pytest
from browsing import HOSTILE
from generated import build, compare, kernel, run, ungated
from programs import cli

from pytest_compiletime.baselines.stored import as_run
from pytest_compiletime.gate.snapshot import take_snapshot
from pytest_compiletime.report import formats

TRACKERS = ("pytest-benchmark", "bencher", "bencher-v1", "github-action-benchmark")
T = 1.8e9


def exported(name, of, comparison=None):
    return json.loads(formats.render(name, of, comparison or ungated(of)))


def names(name, of):
    document = exported(name, of)
    if name.startswith("bencher"):
        return list(document)
    return [row["name"] for row in (document["benchmarks"] if name == "pytest-benchmark" else document)]


def tracks(trace):
    """{(process, thread): [(depth, name)]}. Fails where two slices overlap without nesting."""
    labels = {(e["pid"], e.get("tid")): e["args"]["name"] for e in trace["traceEvents"] if e["ph"] == "M"}
    found, ends = defaultdict(list), defaultdict(list)
    for event in sorted((e for e in trace["traceEvents"] if e["ph"] == "X"), key=lambda e: e["ts"]):
        key = labels[event["pid"], None], labels[event["pid"], event["tid"]]
        ends[key] = [end for end in ends[key] if end > event["ts"]]
        assert all(event["ts"] + event["dur"] <= end for end in ends[key])
        found[key].append((len(ends[key]), event["name"]))
        ends[key].append(event["ts"] + event["dur"])
    return found


def test_the_trace_has_a_track_for_each_worker_process_and_thread():
    scene = build("scene", seconds=1.0)._replace(worker="gw0")
    outer = kernel("lib.outer", seconds=0.5, start=T + 0.1, worker="gw0")
    spans = [
        scene,
        outer,
        kernel("lib.inner", start=T + 0.2, parent=outer, worker="gw0"),
        kernel("lib.threaded", start=T + 0.2, thread="pool", worker="gw0"),
        kernel("lib.child", start=T + 0.2, process=2, worker="gw0"),
        kernel("lib.other", start=T + 0.2, process=3, worker="gw1"),
    ]
    assert tracks(exported("trace", run(*spans))) == {
        ("gw0, process 1", "MainThread"): [(0, "scene"), (1, "lib.outer"), (2, "lib.inner")],
        ("gw0, process 1", "pool"): [(0, "lib.threaded")],
        ("gw0, process 2", "MainThread"): [(0, "lib.child")],
        ("gw1, process 3", "MainThread"): [(0, "lib.other")],
    }


def test_threads_of_one_name_are_not_drawn_inside_each_other():
    first, second = kernel("a", seconds=1.0), kernel("b", seconds=0.5, start=T + 0.1)
    spans = [first, second, kernel("b2", start=T + 0.2, parent=second), kernel("c", seconds=1.0, start=T + 0.9)]
    assert tracks(exported("trace", run(*spans))) == {
        ("main, process 1", "MainThread"): [(0, "a")],
        ("main, process 1", "MainThread (2)"): [(0, "b"), (1, "b2"), (0, "c")],
    }


def test_rounding_does_not_break_the_nesting():
    spans, step = [], 0.0100007
    for i in range(200):
        spans.append(outer := kernel("outer", seconds=step, start=T + i * step))
        spans.append(kernel("inner", seconds=step / 2, start=outer.start + step / 2, parent=outer))
    assert list(tracks(exported("trace", run(*spans))).values()) == [[(0, "outer"), (1, "inner")] * 200]


def test_a_slice_carries_its_phases_work_and_finding():
    new = run(kernel("lib.f", work=2), build("scene", work=2)._replace(start=T + 1))
    trace = exported("trace", new, compare(run(kernel("lib.f"), build("scene")), new))
    f, scene = [event for event in trace["traceEvents"] if event["ph"] == "X"]
    assert f["ts"] == 0
    assert f["dur"] == 400_000
    assert f["cat"] == "numba"
    assert scene["ts"] == 1_000_000
    assert scene["cat"] == "build"
    assert f["args"]["phases_ms"] == {"frontend": 40, "typing": 80, "lowering": 120, "optimize": 100, "codegen": 60}
    assert f["args"]["allocations"] == new.compilations[0].allocations
    assert f["args"]["finding"] == scene["args"]["finding"] == "regressed: more-work"


def test_the_trace_of_a_baseline_says_that_its_order_is_made_up():
    outer = kernel("lib.f")
    kept = as_run(take_snapshot(run(outer, kernel("lib.g", parent=outer))))
    [((process, _), slices)] = tracks(exported("trace", kept)).items()
    assert "not the real order" in process
    assert slices == [(0, "lib.f"), (0, "lib.g")]


def test_a_real_run_nests_in_the_trace_and_exports_in_every_format(project):
    project.write(
        test_it="""
        import numba

        @numba.njit
        def inner(x):
            return x + 1

        @numba.njit
        def outer(x):
            return inner(x)

        def test_it(compile_timer):
            with compile_timer.build("scene"), compile_timer.phase("lowering"):
                outer(1)
        """
    )
    assert project.pytest("--compile-timing-report=run.trace.json").ret == 0
    [slices] = tracks(json.loads((project.path / "run.trace.json").read_text())).values()
    assert slices == [(0, "scene"), (1, "test_it.outer"), (2, "test_it.inner")]
    for name in TRACKERS:
        done = cli("export", "--format", name)
        assert json.loads(done.stdout)
        assert "test_it.inner(int64) [numba]" in done.stdout


def test_pytest_benchmark_compares_two_exports(tmp_path):
    for file, work in (("old", 1), ("new", 2)):
        of = run(kernel("lib.f", work=work), kernel(HOSTILE), kernel("lib.instant", seconds=0), build("scene"))
        (tmp_path / f"{file}.json").write_text(json.dumps(exported("pytest-benchmark", of)))
    command = [sys.executable, "-X", "utf8", "-m", "pytest_benchmark", "compare", "old.json", "new.json"]
    done = subprocess.run(
        [*command, "--group-by=name", "--csv=table"], cwd=tmp_path, capture_output=True, encoding="utf-8", check=True
    )
    lines = done.stdout.splitlines()
    [new] = [line for line in lines if line.startswith("lib.f(float64) [numba] (new)")]
    assert "400.0000 (2.00)" in new
    assert "内核" in done.stdout
    assert "\x1b" not in done.stdout
    assert not any(line.startswith("::") for line in lines)
    with open(tmp_path / "table.csv", encoding="utf-8") as table:
        means = [float(row["mean"]) for row in csv.DictReader(table) if row["name"].startswith("lib.f(")]
    assert sorted(means) == pytest.approx([0.2, 0.4])


def test_time_and_work_are_in_each_tools_units():
    of = run(kernel("lib.f"), kernel("lib.g"), build("scene"))
    bencher = {name: {k: v["value"] for k, v in each.items()} for name, each in exported("bencher", of).items()}
    assert bencher["lib.f(float64) [numba]"] == {"latency": 2e8, "allocations": 240_000, "input-size": 1500}
    assert bencher["all kernels"] == {"latency": 4e8, "allocations": 480_000, "input-size": 3000}
    assert bencher["phase typing"] == {"latency": 8e7, "allocations": 160_000}
    assert bencher["phase optimize"] == {"latency": 1e8, "input-size": 5000}
    assert bencher["t.py::a > scene [build]"] == bencher["all builds"] == {"latency": 5e8, "allocations": 500_000}
    assert [row for row in exported("github-action-benchmark", of) if row["name"].startswith("lib.f")] == [
        {"name": f"lib.f(float64) [numba]: {measure}", "unit": unit, "value": value, "extra": "lib.py:3"}
        for measure, unit, value in [
            ("time", "ms", 200),
            ("allocations", "allocations", 240_000),
            ("input size", "input size", 1500),
        ]
    ]
    [row] = [row for row in exported("pytest-benchmark", of)["benchmarks"] if row["name"].startswith("lib.f")]
    assert row["extra_info"]["allocations"] == 240_000
    assert row["extra_info"]["input_size"] == 1500


def test_the_export_of_work_alone_has_the_same_rows_without_time():
    of = run(kernel("lib.f"), build("scene"))
    work = exported("github-action-benchmark-work", of)
    assert work == [row for row in exported("github-action-benchmark", of) if row["unit"] != "ms"]
    assert {row["unit"] for row in work} == {"allocations", "input size"}


def test_work_that_was_not_counted_is_left_out():
    span = kernel("lib.f")
    span = span._replace(costs={phase: cost._replace(allocations=None) for phase, cost in span.costs.items()})
    assert set(exported("bencher", run(span))["all kernels"]) == {"latency", "input-size"}
    assert "allocations" not in {row["unit"] for row in exported("github-action-benchmark", run(span))}


@pytest.mark.parametrize("name", TRACKERS)
def test_order_workers_and_repeats_move_nothing(name):
    alone = run(kernel("lib.f"), kernel("lib.g"))
    spread = run(
        kernel("lib.g", "t.py::b"),
        kernel("lib.f", "t.py::c"),
        kernel("lib.f", "t.py::d", process=2, worker="gw1"),
        kernel("lib.f", "t.py::e", seconds=0.01, cache="disk", process=3, worker="gw2"),
        kernel("lib.g", "t.py::b", work=3, counted=False),
    )
    assert exported(name, spread._replace(info=alone.info)) == exported(name, alone)


@pytest.mark.parametrize("name", TRACKERS)
def test_names_are_unique_short_and_do_not_depend_on_each_other(name):
    awkward = ["a\n", "a\\n", "a|", "a\\x7c", "核" * 2000 + "1", "核" * 2000 + "2", "\udc80", "all kernels", HOSTILE]
    spans = [*map(kernel, awkward), kernel("a\n", compiler="cupy"), kernel("a\n", signature="(int8)"), build(HOSTILE)]
    together = names(name, run(*spans))
    assert len(set(together)) == len(together)
    assert set(together) == {each for span in spans for each in names(name, run(span))}
    own = [each for each in together if ("[" in each or "#" in each) and not each.endswith(("allocations", "size"))]
    assert len(own) == len(spans)
    assert max(len(each.encode()) for each in together) <= 1024


@pytest.mark.parametrize("name", ["trace", *TRACKERS])
def test_hostile_names_stay_text(name):
    span = kernel(HOSTILE, HOSTILE, signature=HOSTILE, file=HOSTILE, thread=HOSTILE, worker=HOSTILE)
    text = json.dumps(exported(name, run(span, build(HOSTILE, HOSTILE))), ensure_ascii=False).replace("\\\\", "")
    assert "内核 ядро" in text
    assert [each for each in ("\\n", "\\u001b", "##[") if each in text] == []
    assert name != "github-action-benchmark" or not {"`", "|"} & set(text)


def test_a_run_that_compiled_nothing_exports():
    assert exported("trace", run())["traceEvents"] == exported("pytest-benchmark", run())["benchmarks"] == []
    assert exported("bencher", run()) == {"all kernels": {"latency": {"value": 0}}}
    assert exported("github-action-benchmark", run()) == [{"name": "all kernels: time", "unit": "ms", "value": 0}]


def test_the_input_size_is_exported_where_code_generation_is_python():
    span = kernel("lib.f")
    in_python = span.costs["codegen"]._replace(input_size=None)
    span = span._replace(costs={**span.costs, "codegen": in_python})
    assert span.input_size == 2500
    assert exported("bencher", run(span))["lib.f(float64) [numba]"]["input-size"] == {"value": 2500}
    [row] = [row for row in exported("pytest-benchmark", run(span))["benchmarks"] if row["name"].startswith("lib.f")]
    assert row["extra_info"]["input_size"] == 2500


def test_native_work_is_exported_for_each_target():
    of = run(kernel("a", native=1, target="sm_90"), kernel("b", native=3, target="znver4+1a2b"))
    assert exported("bencher", of)["all kernels"]["native-allocations-sm_90"] == {"value": 40_000}
    rows = {row["name"]: row["value"] for row in exported("github-action-benchmark-work", of)}
    assert rows["b(float64) [numba]: native allocations znver4 1a2b"] == 120_000


def test_version_1_of_benchers_format_has_the_same_measures_in_one_variant():
    of = run(kernel("lib.f"), build("scene"))
    old, new = exported("bencher", of), exported("bencher-v1", of)
    assert new == {name: [{"measures": measures}] for name, measures in old.items()}
    [variant] = new["lib.f(float64) [numba]"]
    assert set(variant["measures"]) == {"latency", "allocations", "input-size"}
    assert all(metrics["value"] > 0 for metrics in variant["measures"].values())
