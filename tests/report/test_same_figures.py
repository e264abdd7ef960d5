"""Every format shows the same figures, and their parts add up, on seeded random runs."""

import json
import random
import sqlite3
from collections import defaultdict
from contextlib import closing
from typing import NamedTuple

import pytest
from generated import build, compare, kernel, run
from histories import query, written
from reading_reports import html_data, html_table, markdown_table, spells, terminal_table

from pytest_compiletime.baselines import finish, stored
from pytest_compiletime.compilers import registry
from pytest_compiletime.model.spans import Cost, Interference
from pytest_compiletime.report import causes, formats, summary
from pytest_compiletime.report.advice import ranking
from pytest_compiletime.store import database, runs

SEEDS = range(30)
EDITS = ("none", "none", "more work", "less work", "new signature", "dropped signature", "new helper", "recompiled")
OTHER_FATES = ("new test", "deleted test", "loaded", "ignored", "traced")


class Side:
    """A made-up run, with the time that each kernel and function should be shown with."""

    def __init__(self, rng):
        self.rng = rng
        self.workers = rng.choice((1, 2, 3))
        self.spans = []
        self.by_kernel = defaultdict(float)
        self.by_function = defaultdict(float)

    def compile(self, name, test, seconds, helpers=0, times=1, **fields):
        """Compile a kernel in one or more workers, each at a speed of its own. The median one is to count."""
        workers = self.rng.sample(range(1, self.workers + 1), self.rng.randint(1, self.workers))
        speeds = sorted(self.rng.uniform(0.9, 1.1) for _ in workers)
        for process, slow in zip(workers, speeds, strict=True):
            counts = slow == speeds[(len(speeds) - 1) // 2]
            where = {"slow": slow, "process": process, "worker": f"gw{process}", "file": f"{name}.py"}
            for _ in range(times):
                span = self.add(kernel(name, test, seconds, **where, **fields), name, counts)
                for number in range(helpers):
                    helper = kernel(f"numba.{name}.{number}", test, 0.04, parent=span, **where)
                    self.add(helper, name, counts)
        if self.rng.random() < 0.3:
            self.spans.append(loaded(kernel(name, test, seconds, process=9, **fields)))

    def load(self, name, test):
        span = loaded(kernel(name, test))
        self.spans.append(span)
        self.by_kernel[span.kernel_id] += 0.003
        self.by_function[name] += 0.003

    def add(self, span, function, counts):
        if counts:
            self.by_kernel[span.kernel_id] += span.seconds
            self.by_function[function] += span.seconds
        waiting = self.rng.choice((1, 1, 4))
        costs = {}
        for phase, cost in span.costs.items():
            cpu_seconds = cost.cpu_seconds + 0.002
            costs[phase] = cost._replace(cpu_seconds=cpu_seconds, seconds=cpu_seconds * waiting)
        for phase in ("startup", "gc", "cache"):
            if self.rng.random() < 0.3:
                costs[phase] = Cost(1, 0.11, 0.11, 0.11, 0.0, 5, None)
        self.spans.append(span._replace(costs=costs, seconds=sum(cost.seconds for cost in costs.values())))
        return span

    @property
    def total(self):
        return sum(self.by_kernel.values())


def loaded(span):
    return span._replace(cache="disk", costs={"cache": Cost(1, 0.005, 0.003, 0.003, 0.0, 40, None)}, seconds=0.005)


def sides(rng):
    old, new = Side(rng), Side(rng)
    for number in range(rng.randint(3, 8)):
        name, test, seconds = f"lib.f{number}", f"t.py::t{number}", rng.uniform(0.05, 1.5)
        edit = rng.choice(EDITS + OTHER_FATES) if number else "none"
        helpers = 0 if edit == "recompiled" else rng.randint(0, 2)
        if edit == "ignored":
            name = f"lib.ignored{number}"
        if edit != "new test":
            old.compile(name, test, seconds, helpers)
        if edit == "dropped signature":
            old.compile(name, test, seconds, signature="(int8)")
        if edit == "new signature":
            new.compile(name, test, seconds, signature="(int8)")
        if edit == "loaded":
            new.load(name, test)
        elif edit != "deleted test":
            work = {"more work": 1.7, "less work": 0.5, "ignored": 2.0}.get(edit, 1.0)
            tools = Interference.TRACER if edit == "traced" else Interference.NONE
            helpers += edit == "new helper"
            times = 3 if edit == "recompiled" else 1
            new.compile(name, test, seconds, helpers, times, work=work, interference=tools)
    if rng.random() < 0.5:
        old.spans.append(build("scene", "t.py::t0"))
        new.spans.append(build("scene", "t.py::t0", work=rng.choice((1, 2))))
    return old, new


class Case(NamedTuple):
    old: Side
    new: Side
    run: object
    comparison: object
    db: object
    reports: dict

    def report(self, name):
        if name not in self.reports:
            self.reports[name] = formats.render(name, self.run, self.comparison)
        return self.reports[name]

    def query(self, sql):
        with closing(sqlite3.connect(self.db)) as connection:
            return connection.execute(sql).fetchall()


@pytest.fixture(scope="module", params=SEEDS)
def case(request, tmp_path_factory):
    rng = random.Random(request.param)
    old, new = sides(rng)
    environment = {"python": "3.12.1"} if rng.random() < 0.2 else {}
    made = run(*new.spans, environment=environment, branch="main", commit="a" * 40, dirty=False)
    comparison = compare(run(*old.spans), made, ignore=("lib.ignored*",))
    db = tmp_path_factory.mktemp("figures") / database.DEFAULT
    finish.store(db, made, comparison)
    if request.param % 2:  # half of the reports are made later, from the database
        made, comparison = stored.load_run(db, None)
    return Case(old, new, made, comparison, db, {})


def test_every_format_has_the_same_total(case):
    total = case.new.total
    lines = list(summary.summary(case.run, 2))
    assert spells(lines[0].text, total)
    assert spells(markdown_table(case.report("md"), "phase")["all kernels"][1], total)
    assert spells(html_table(case.report("html"), "phases")["all kernels"][1], total)
    assert json.loads(case.report("json"))["totals"]["steady_seconds"] == pytest.approx(total)
    assert json.loads(case.report("bencher"))["all kernels"]["latency"]["value"] == pytest.approx(total * 1e9)
    assert case.query("SELECT sum(steady_seconds) FROM kernel_times") == [(pytest.approx(total),)]
    with database.reading(case.db) as connection:
        assert runs.totals(connection, 1).compile_seconds == pytest.approx(total)


def test_what_the_total_leaves_out_makes_up_the_wall_clock(case):
    report = json.loads(case.report("json"))
    totals = report["totals"]
    wall = sum(span.seconds for span in case.new.spans if span.compiler)
    assert totals["seconds"] == pytest.approx(wall)
    assert totals["steady_seconds"] + sum(totals["left_out"].values()) == pytest.approx(wall)
    assert min(totals["left_out"].values()) > -1e-9
    duplicates = sum(each["steady_seconds"] for each in report["compilations"] if each["duplicate"])
    assert totals["left_out"]["duplicates"] == pytest.approx(duplicates)
    for phase in ("startup", "gc"):
        [(in_sql,)] = case.query(f"SELECT total(seconds) FROM phase_times WHERE phase = '{phase}'")
        assert totals["left_out"][phase] == pytest.approx(in_sql)


def test_every_format_has_the_same_phases_and_their_changes_add_up_to_the_net_change(case):
    report = json.loads(case.report("json"))
    parts = report["totals"]["parts"]
    in_sql = dict(case.query("SELECT phase, sum(steady_seconds) FROM kernel_times GROUP BY phase"))
    in_terminal = terminal_table(summary.summary(case.run, 2), "phase")
    in_markdown, in_html = markdown_table(case.report("md"), "phase"), html_table(case.report("html"), "phases")
    assert in_markdown == in_html
    assert in_terminal.keys() == in_sql.keys()
    for phase, seconds in in_sql.items():
        assert parts[phase]["steady_seconds"] == pytest.approx(seconds)
        assert spells(in_terminal[phase][1], seconds)
        assert spells(in_html[phase][0], parts[phase]["baseline_steady_seconds"])
        assert spells(in_html[phase][1], seconds)
        assert spells(in_html[phase][-1], parts[phase]["added_seconds"])
    assert sum(part["added_seconds"] or 0 for part in parts.values()) == pytest.approx(report["net_seconds"], abs=5e-4)


def test_every_format_has_the_same_kernels_functions_and_tests(case):
    by_kernel = dict(case.query("SELECT kernel_id, sum(steady_seconds) FROM kernel_times GROUP BY kernel_id"))
    assert by_kernel == pytest.approx(dict(case.new.by_kernel))

    lines = list(summary.summary(case.run, 2))
    markdown, data = case.report("md"), html_data(case.report("html"))
    in_html = {data["texts"][row[0]]: row[5] for row in data["functions"] if row[5] is not None}
    assert in_html.keys() == case.new.by_function.keys()
    for name, seconds in case.new.by_function.items():
        assert spells(terminal_table(lines, "slowest functions")[name][0], seconds)
        assert spells(markdown_table(markdown, "function")[name][0], seconds)
        assert in_html[name] / 1e6 == pytest.approx(seconds, abs=1e-6)

    report = json.loads(case.report("json"))
    with_builds = case.new.total + sum(each["steady_seconds"] for each in report["builds"])
    assert sum(each["steady_seconds"] for each in report["tests"]) == pytest.approx(with_builds)
    for test in report["tests"]:
        assert spells(terminal_table(lines, "slowest tests")[test["test"]][0], test["steady_seconds"])
        assert spells(markdown_table(markdown, "test")[test["test"]][0], test["steady_seconds"])
    assert sum(row[1] for row in data["tests"]) / 1e6 == pytest.approx(with_builds, abs=1e-4)
    assert sum(row[8] or 0 for row in data["kernels"]) / 1e6 == pytest.approx(with_builds, abs=1e-4)
    assert sum(sum(block[3]) for block in data["blocks"]) / 1e6 == pytest.approx(with_builds, abs=1e-3)


def test_the_dashboard_and_datasette_have_those_figures_too(case, monkeypatch):
    monkeypatch.chdir(case.db.parents[1])
    phases = dict(case.query("SELECT phase, sum(steady_seconds) FROM kernel_times GROUP BY phase"))
    data = written()
    times = {}
    for series in data["series"]:
        if series["time"][0] is not None:
            times[series.get("id") or series["name"]] = series["time"][0] / data["unitsPerSecond"]
    assert data["series"][0]["time"][0] / data["unitsPerSecond"] == pytest.approx(case.new.total, abs=1e-4)
    by_function = defaultdict(float)  # a kernel's trend includes its helpers
    for series in data["series"]:
        if series["scope"] == "kernel":
            by_function[series["name"]] += times[series["id"]]
    for name in {span.kernel for span in case.new.spans if span.compiler and not span.internal}:
        assert by_function[name] == pytest.approx(case.new.by_function[name], abs=3e-4)
    assert {phase: times[phase] for phase in phases} == pytest.approx(phases, abs=1e-4)

    def in_datasette(name, key):
        rows = [row for row in query(name) if row["steady_seconds"] is not None]
        return pytest.approx({key(row): row["steady_seconds"] for row in rows}, abs=1e-4)

    assert in_datasette("suite_trend", lambda row: row["run_id"]) == {1: case.new.total}
    assert in_datasette("phase_trend", lambda row: row["phase"]) == phases
    by_name = {(span.kernel, span.signature): span.kernel_id for span in case.new.spans}
    assert in_datasette("dearest_kernels", lambda row: by_name[row["kernel"], row["signature"]]) == case.new.by_kernel
    report = json.loads(case.report("json"))
    tests = {test["test"]: test["steady_seconds"] for test in report["tests"]}
    for each in report["builds"]:
        tests[each["test"]] -= each["steady_seconds"]
    assert in_datasette("dearest_tests", lambda row: row["test"]) == tests


def test_stored_advice_starts_from_the_same_total(case):
    advised = ranking.advise_from_figures(case.run, registry.cache_advice())
    assert advised.seconds == pytest.approx(case.new.total)
    assert all(advice.seconds <= advised.seconds for advice in (*advised.less_work, *advised.later_work))


def test_the_pages_account_for_all_of_both_sides(case):
    standings = html_table(case.report("html"), "standings")
    assert standings == markdown_table(case.report("md"), "kernels")
    kernels, before, after = standings["in all"]
    assert int(kernels) == len(case.old.by_kernel | case.new.by_kernel)
    assert spells(before, case.old.total)
    assert spells(after, case.new.total)


def test_a_finding_has_the_figures_of_its_row_and_the_rows_add_up_to_the_net_change(case):
    data = html_data(case.report("html"))
    rows = {(data["texts"][row[0]], data["texts"][row[1]]): row for row in data["kernels"]}
    assert sum(row[9] or 0 for row in rows.values()) / 1e6 == pytest.approx(case.comparison.net_seconds, abs=1e-4)
    for finding in case.comparison.findings:
        if finding.scope not in ("kernel", "build") or finding.status not in ("regressed", "improved"):
            continue
        if any("includes the change in" in text for text in causes.accounting(finding)):  # its helpers have rows too
            continue
        before, after, added = rows[finding.name, finding.signature or ""][7:10]
        assert added / 1e6 == pytest.approx(finding.added_seconds, abs=1e-6)
        if finding.measured.after is not None:
            assert (before / 1e6, after / 1e6) == pytest.approx(finding.measured[:2], abs=1e-6)
        assert spells(causes.accounting(finding)[0], added / 1e6)


def test_the_seeds_cover_every_standing_and_cause():
    standings, kinds = set(), set()
    for seed in SEEDS:
        old, new = sides(random.Random(seed))
        comparison = compare(run(*old.spans), run(*new.spans), ignore=("lib.ignored*",))
        standings.update(change.standing for change in comparison.changes.entries.values())
        kinds.update(finding.cause for finding in comparison.findings)
    assert standings >= {"compared", "new", "gone", "cache", "ignored", "ungated"}
    assert kinds >= {"more-work", "new-signature", "new-kernel", "recompiled", "dropped"}


def kernel_rows(new, comparison):
    """Return each kernel's baseline, time and change in the page, in seconds."""
    data = html_data(formats.render("html", new, comparison))
    return [pytest.approx([(each or 0) / 1e6 for each in row[7:10]], abs=1e-5) for row in data["kernels"]]


def test_more_work_in_a_kernel_that_is_compiled_three_times_counts_three_times():
    base = run(*(kernel("lib.f", f"t.py::{n}") for n in range(3)), kernel("lib.g"))
    new = run(*(kernel("lib.f", f"t.py::{n}", work=2, slow=1 + n / 10) for n in range(3)), kernel("lib.g"))
    comparison = compare(base, new)
    assert causes.change_of(comparison.findings) == "600 ms -> 1.20 s"
    assert kernel_rows(new, comparison)[0] == [0.6, 1.32, 0.6]
    assert comparison.net_change == pytest.approx(0.75)


def test_compilations_whose_tests_were_not_selected_are_no_counterpart():
    base = run(*(kernel("lib.f", f"t.py::{n}") for n in range(3)))
    new = run(kernel("lib.f", "t.py::0"), filters="-k 0", deselected=2, left_out=["t.py::1", "t.py::2"])
    standings = markdown_table(formats.render("md", new, compare(base, new)), "kernels")
    assert standings["compared"] == ["1", "200 ms", "200 ms"]
    assert standings["baseline only, not reached"] == ["0", "400 ms", "-"]


def test_a_confirmed_slowdown_of_all_kernels_is_shared_among_their_rows():
    def side(sleep):
        return run(*(kernel(f"lib.k{n}", seconds=0.05, sleep=sleep) for n in range(30)))

    new = side(0.05)
    comparison = compare(side(0), new, samples=[side(0.05)] * 3)
    assert [finding.name for finding in comparison.findings] == ["all kernels"]
    assert kernel_rows(new, comparison) == [[0.05, 0.1, 0.05]] * 30


def test_no_change_is_coloured_without_a_finding():
    new = run(kernel("lib.f", seconds=0.05, work=1.3))
    page = formats.render("html", new, compare(run(kernel("lib.f", seconds=0.05)), new))
    assert ' worse"' not in page[page.index("<main>") : page.index("</main>")]
