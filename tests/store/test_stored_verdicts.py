"""A stored verdict prints exactly as the live one did."""

import json
import random
import typing

import pytest
from generated import build, compare, kernel, run

from pytest_compiletime.model import facts, outlines
from pytest_compiletime.report import formats, terminal
from pytest_compiletime.report.facts import sentence
from pytest_compiletime.store import database, runs

SEEDS = range(80)


def edited(chance, name, test):
    """Return the compilations of one function before and after a random change."""
    outline = outlines.to_text(["aa"], {"SIZE": "4"})
    before = kernel(name, test, outline=outline)
    work = chance.choice([0.5, 1.5, 3])
    changes = {
        "none": [before],
        "gone": [],
        "work": [kernel(name, test, work=work, outline=outline)],
        "time": [kernel(name, test, slow=work, outline=outline)],
        "source": [kernel(name, test, work=work, outline=outline, source="edited")],
        "global": [kernel(name, test, work=work, outline=outlines.to_text(["aa"], {"SIZE": "8"}))],
        "name": [kernel(f"{name}_2", test, work=work, outline=outline, source=before.source)],
        "signatures": [before, kernel(name, test, signature="(int32)"), kernel(name, test, signature="(int64)")],
        "again": [before, kernel(name, test, outline=outline)],
        "new test": [kernel(f"{name}_new", "t.py::new", seconds=2), before],
    }
    return [before], chance.choice(list(changes.values()))


def gated(seed):
    """Return a random run and its verdict."""
    chance = random.Random(seed)
    before, after = [build("scene")], [build("scene", work=chance.choice([1, 1, 2]))]
    tests = ["t.py::a", "t.py::b", "t.py::c"]
    for number in range(chance.randint(1, 7)):
        old, new = edited(chance, f"lib.f{number}", chance.choice(tests))
        before += old
        after += new
    new = run(
        *after,
        tests=["t.py::new", *tests],
        outcomes={"t.py::c": chance.choice(["passed", "passed", "skipped"])},
        environment={"versions": {"numba": chance.choice(["0.68.1", "0.68.1", "0.69.0", "0.69.0 (patched)"])}},
    )
    comparison = compare(run(*before, tests=tests), new, net_threshold=chance.choice([None, 0.5]))
    if comparison.findings and chance.random() < 0.3:  # as a line profile adds it
        first, *others = comparison.findings
        first = first._replace(details=[*first.details, facts.ConstructShare("boxing", 0.4)])
        comparison = comparison._replace(findings=[first, *others])
    return new, comparison


def printed(new, comparison):
    texts = {name: formats.render(name, new, comparison) for name in ("md", "json")}
    for verbosity in (0, 2):
        texts[f"terminal {verbosity}"] = list(terminal.verdict(comparison, verbosity))
    return texts


@pytest.fixture
def db(tmp_path):
    with database.writing(tmp_path / "t.db") as connection:
        yield connection


def store(db, new, comparison):
    number = runs.add(db, new)
    runs.set_comparison(db, number, comparison, sentence)
    return number


def test_a_stored_verdict_prints_as_the_live_one_did(db):
    seen = set()
    for seed in SEEDS:
        new, live = gated(seed)
        stored = runs.load_comparison(db, store(db, new, live))
        assert printed(new, stored) == printed(new, live), f"seed {seed}"
        seen.update(map(type, live.reasons))
        seen.update(type(detail) for finding in live.findings for detail in finding.details)
    assert seen >= {facts.ReadChanged, facts.MoreSignatures, facts.ConstructShare, facts.NeedsUnknown, facts.Gap}


def with_details(db, details, change):
    """Store a finding with these details, change its JSON, and return the details that are read back."""
    new = run(kernel("f", work=2))
    live = compare(run(kernel("f")), new)
    number = store(db, new, live._replace(findings=[live.findings[0]._replace(details=details)]))
    stored = json.loads(db.execute("SELECT comparison FROM runs").fetchone()[0])
    change(stored["findings"][0])
    db.execute("UPDATE runs SET comparison = ?", [json.dumps(stored)])
    return runs.load_comparison(db, number).findings[0].details


def test_a_verdict_with_only_sentences_keeps_the_facts_that_group_its_findings(db):
    grouping = [
        facts.SourceCompared(False),
        facts.VersionsCompared([facts.Upgrade("numba", "0.68.1", "0.69.0")]),
        facts.PooledOperation("jax"),
    ]
    other = facts.ReadChanged("SIZE", "4", "8")
    details = with_details(db, [*grouping, other], lambda finding: finding.pop("detail_facts"))
    assert details == [*grouping, facts.Message(sentence(other))]


def test_a_fact_that_only_a_later_release_knows_is_read_as_its_sentence(db):
    fact = facts.ReadChanged("SIZE", "4", "8")
    details = with_details(db, [fact, fact], lambda finding: finding["detail_facts"][0].update(type="unheard-of"))
    assert details == [facts.Message(sentence(fact)), fact]


def test_every_fact_with_a_tag_is_stored_as_data():
    with_tag = {kind for kind in typing.get_args(facts.Fact) if kind.__struct_config__.tag}
    assert with_tag == set(typing.get_args(facts.Tagged))
