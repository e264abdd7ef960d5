"""Stores made-up histories, and reads them back from the dashboard and from the Datasette queries."""

import json
import random
import re
from collections import defaultdict
from datetime import UTC, datetime, timedelta
from pathlib import Path

import yaml
from generated import baseline_text, kernel, run
from programs import cli

from pytest_compiletime.report.facts import sentence
from pytest_compiletime.store import database, runs

ROOT = Path(__file__).parents[1]
TESTS = ["t.py::a", "t.py::b"]


def when(day):
    return (datetime(2026, 1, 1, tzinfo=UTC) + timedelta(days=day)).isoformat()


def at(day, *spans, **info):
    made = run(
        *spans, **{"tests": TESTS, "commit": f"{day:07}".ljust(40, "a"), "branch": "main", "dirty": False, **info}
    )
    return made._replace(info=made.info._replace(started=when(day)))


def store(*stored, comparison=None):
    with database.writing(database.DEFAULT) as db:
        for each in stored:
            number = runs.add(db, each)
            if comparison is not None:
                runs.set_comparison(db, number, comparison, sentence)


def command(*args):
    return cli("dashboard", *args)


def written(*args):
    result = command("site", *args)
    assert result.ret == 0, result.text
    text = Path("site/index.html").read_text(encoding="utf-8")
    return json.loads(re.search(r'id="data"[^>]*>(.*?)</script>', text)[1])


def steps(data):
    return [(event["at"], move["name"]) for event in data["events"] for move in event["moves"]]


def creeping(data):
    return {each["name"] for each in data["series"] if each["creep"] and each["scope"] != "phase"}


def accepted(base, *notes):
    return baseline_text(base, notes)


def story(days=24, others=0, name="lib.stencil"):
    """A step a third of the way in, an upgrade at two thirds, and creep throughout, on a noisy machine."""
    noise = random.Random(0).uniform
    for day in range(days):
        upgraded = day >= 2 * days // 3
        spans = [
            kernel(name, work=1 + (day >= days // 3), slow=noise(0.8, 1.3)),
            kernel("lib.reduce", seconds=0.3, work=1 + 0.6 * day / days, slow=noise(0.8, 1.3)),
            kernel("lib.matmul", seconds=0.9, work=0.8 if upgraded else 1, slow=noise(0.8, 1.3)),
            *(kernel(f"lib.small{i}", seconds=0.01) for i in range(others)),
        ]
        spans += [kernel("lib.matmul", seconds=0.001, cache="memory")] * upgraded
        yield at(day, *spans, environment={"versions": {"numba": "0.69.0" if upgraded else "0.68.1"}})


def query(name, **parameters):
    """Return the rows of one of the Datasette queries. A parameter that is not given is empty, as in Datasette."""
    configuration = yaml.safe_load((ROOT / "dashboards" / "datasette.yml").read_text(encoding="utf-8"))
    sql = configuration["databases"]["timings"]["queries"][name]["sql"]
    with database.reading(database.DEFAULT) as db:
        cursor = db.execute(sql, defaultdict(str, parameters))
        columns = [column[0] for column in cursor.description]
        return [dict(zip(columns, row, strict=True)) for row in cursor]


def trend(data, name):
    [found] = [each for each in data["series"] if each["name"] == name]
    return found
