"""Serves dashboards/datasette.yml with the documented command, and asks each query."""

import json
import re
import shlex
import subprocess
import sys
import urllib.request
from pathlib import Path
from urllib.parse import urlencode

import pytest
from generated import kernel, run

from pytest_compiletime.store import database, runs

ROOT = Path(__file__).parents[2]
CONFIGURATION = ROOT / "dashboards" / "datasette.yml"
FIRST_COMMIT = "5de6944".ljust(40, "a")  # starts with the number of another run
EXPECTED = {  # a query's parameters, one of its columns, and what that holds
    "recent_runs": ("", "is_shard", [0, 0, 0, 1, 0]),
    "suite_trend": ("", "steady_seconds", [0.3, 0.5]),
    "phase_trend": ("branch=feature", "phase", ["codegen", "frontend", "lowering", "optimize", "typing"]),
    "kernel_trend": ("kernel=lib.a", "seconds", [0.2, 0.4]),
    "cache_hit_rate": ("", "percent", [0, 50]),
    "upgrades": ("", "now", ["0.69.0"]),
    "dearest_kernels": ("run=1", "kernel", ["lib.a", "lib.b"]),
    "dearest_tests": ("", "test", ["t.py::a"]),
    "dearest_passes": ("run=1", "phase", ["lowering", "optimize", "typing", "codegen", "frontend"]),
    "compare_runs": ("base=1&new=3", "percent", [99.9, None]),
}


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """The address of a running Datasette."""
    pytest.importorskip("datasette")
    folder = tmp_path_factory.mktemp("served")
    clean = {"branch": "main", "dirty": False}
    shard = run(kernel("lib.a", work=9), commit="b" * 40, **clean)
    upgraded = {"environment": {"versions": {"numba": "0.69.0"}}, "shards": [shard.info.uuid]}
    stored = [
        run(kernel("lib.a"), kernel("lib.b", seconds=0.1), commit=FIRST_COMMIT, **clean),
        shard,
        run(kernel("lib.a", work=2), kernel("lib.b", seconds=0.1, cache="disk"), commit="b" * 40, **clean, **upgraded),
        run(kernel("lib.a", work=9), commit="b" * 40, branch="main", dirty=True),
        run(kernel("lib.a", work=9), commit="c" * 40, branch="feature", dirty=False),
    ]
    with database.writing(folder / database.DEFAULT) as db:
        for each in stored:
            runs.add(db, each)
    [line] = re.findall(
        r"^datasette .*", (ROOT / "docs" / "reference" / "dashboard.md").read_text(encoding="utf-8"), re.MULTILINE
    )
    words = [str(ROOT / word) if word.startswith("dashboards/") else word for word in shlex.split(line)]
    command = [sys.executable, "-m", *words, "--port", "0"]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as server:
        try:
            said = ""
            while not (address := re.search(r"http://127\.0\.0\.1:\d+", said)):
                more = server.stderr.readline()
                assert more, said
                said += more
            yield address[0]
        finally:
            server.terminate()


def get(address):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(address, timeout=120) as response:
        return response.read().decode()


def test_every_query_is_tested_and_documented():
    names = re.findall(r"^ {6}(\w+):$", CONFIGURATION.read_text(), re.MULTILINE)
    assert names == list(EXPECTED)
    page = (ROOT / "docs" / "reference" / "dashboard.md").read_text(encoding="utf-8")
    assert [name for name in names if f"`{name}`" not in page] == []


@pytest.mark.parametrize("name", EXPECTED)
def test_a_query_answers(served, name):
    parameters, column, values = EXPECTED[name]
    rows = json.loads(get(f"{served}/timings/{name}.json?_shape=array&{parameters}"))
    assert [row[column] for row in rows] == values
    assert "message-error" not in get(f"{served}/timings/{name}")  # as first opened, with its form empty


@pytest.mark.parametrize(
    ("name", "field", "column"),
    [
        ("dearest_kernels?", "run", "run_id"),
        ("dearest_tests?", "run", "run_id"),
        ("dearest_passes?", "run", "run_id"),
        ("compare_runs?new=2&", "base", "base_run"),
        ("compare_runs?base=2&", "new", "new_run"),
    ],
)
def test_a_query_answers_for_the_run_that_was_typed_or_not_at_all(served, browse, name, field, column):
    # The commit bbbbbbb also has a shard, and a later run with edits. SQLite could read 5e00000 as the number 5.
    meant = {"5de6944": {"1"}, "bbbbbbb": {"3"}, "run:5": {"5"}, "5e00000": set(), "99": set(), "1' OR '1": set()}
    for typed, numbers in meant.items():
        with browse(f"{served}/timings/{name}{urlencode({field: typed})}") as page:
            assert page.evaluate("arguments[0].value", page.find(f"input[name={field}]")) == typed
            assert set(page.texts(f"td.col-{column}")) == numbers, typed
            assert page.texts(".zero-results") == ([] if numbers else ["0 results"])
