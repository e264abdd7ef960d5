"""Baseline files, as people really save and damage them."""

import json
import re
from pathlib import Path

import pytest
from generated import MAIN, baseline_text, kernel, read_back, run
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_compiletime.gate import nearest, pipeline
from pytest_compiletime.gate.snapshot import take_snapshot
from pytest_compiletime.model.errors import UserError
from pytest_compiletime.model.snapshots import Acceptance
from pytest_compiletime.model.verdicts import Policy
from pytest_compiletime.report import terminal
from pytest_compiletime.store import baseline_files

SAMPLE = run(kernel("é.f"), kernel("g", "t.py::b"))
NOTE = Acceptance("2026-01-02", None, "worth it", ["é.f"], kernel("é.f").kernel_id, "1 s -> 2 s")
GROWN = take_snapshot(run(*SAMPLE.compilations, kernel("h", "t.py::c")))._replace(info=SAMPLE.info, accepted=[NOTE])
TEXT = baseline_files.to_text({"Python 3.11, Linux x86_64": GROWN}, baseline_text(SAMPLE))
FORMAT_1 = (Path(__file__).parents[1] / "formats" / "1" / "baseline.json").read_text(encoding="utf-8")
seeded = settings(derandomize=True, deadline=None, database=None, max_examples=300)


@pytest.mark.parametrize(
    "data",
    [
        TEXT.encode("utf-8-sig"),
        TEXT.replace("\n", "\r\n").encode(),
        TEXT.replace("\n", "\r\n").encode("utf-16"),
        TEXT.encode("utf-16-be"),
        json.dumps(json.loads(TEXT), indent="\t", sort_keys=True).encode(),
        json.dumps(json.loads(TEXT, parse_int=float), separators=(",", ":")).encode(),
    ],
    ids=["BOM", "CRLF", "PowerShell", "no BOM", "reformatted", "floats"],
)
def test_a_baseline_reads_the_same_however_it_was_saved(tmp_path, data):
    (tmp_path / "b.json").write_bytes(data)
    assert baseline_files.read(tmp_path / "b.json") == baseline_files.from_text(TEXT, "b")
    baseline_files.write(tmp_path / "b.json", {"Python 3.11, Linux x86_64": GROWN})
    assert read_back((tmp_path / "b.json").read_text(encoding="utf-8")) == read_back(TEXT)


LINES = TEXT.splitlines(keepends=True)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("".join([*LINES[:5], "<<<<<<< HEAD\n", *LINES[5:]]), "line 6: a merge conflict.*compiletime resolve b"),
        (re.sub(r'(  {"scope":"kernel".*,\n)', r"\1\1", FORMAT_1), r"at entries\[\d\] .*: its id is there twice"),
        (TEXT.replace('"run":', '"nur":'), "it holds no setup"),
        (TEXT.replace("  17,", '  "17",'), r"at added\[\d+\]: expected a whole number"),
        (TEXT[:700], r"line \d+, column \d+: the file is cut off"),
        ("", "the file is empty"),
        (
            TEXT.replace('"pace":0.0002', '"pace":NaN'),
            r"at entries\[0\]\.members\[0\]\.pace: expected a number, found nan",
        ),
        (TEXT.replace('"line":3', '"line":"3"'), r"at entries\[0\]\.line: expected a whole number, found '3'"),
        (TEXT.replace('"format": 2', '"format": 3'), "from a newer pytest-compiletime"),
        (TEXT.replace('"format": 2', '"format": 1' + "0" * 5000), "far too long"),
        ("[" * 1_000_000, "deeper than 32"),
        ('{"name": "some package"}', "no baseline"),
    ],
    ids=lambda value: value[:30] if len(value) < 100 else "",
)
def test_a_damaged_baseline_gets_the_file_and_the_place(text, message):
    with pytest.raises(UserError, match=rf"^b\.json.*{message}"):
        baseline_files.from_text(text, "b.json")


def test_a_huge_file_is_refused_unread(tmp_path):
    with open(tmp_path / "b.json", "wb") as file:
        file.truncate(baseline_files.MAX_BYTES + 1)
    with pytest.raises(UserError, match="too large"):
        baseline_files.read(tmp_path / "b.json")


def gated_or_refused(text):
    try:
        setups = baseline_files.from_text(text, "b.json")
        baseline_files.to_text(dict.fromkeys(setups, GROWN), text, "b.json")
    except UserError as error:
        return str(error).startswith("b.json")
    grown = run(kernel("é.f", work=2), kernel("é.f", signature="(int8)"), kernel("g", "t.py::b", slow=2))
    base = nearest.nearest_setup(setups, grown).snapshot
    comparisons = (
        pipeline.compare(base, grown, Policy(), MAIN),
        pipeline.compare(take_snapshot(grown), base, Policy(), MAIN),
    )
    return all(list(terminal.verdict(each)) for each in comparisons)


# Without the empty slots, which most of the damage would otherwise land in.
DENSE = re.sub(r"(?m)^  \d+,\n", "", TEXT)


@seeded
@given(st.integers(0, len(DENSE)), st.integers(0, 30), st.text('{}[]",:-.019eNan\\ \n', max_size=6))
def test_fuzzed_text_is_gated_or_refused(at, length, text):
    assert gated_or_refused(DENSE[:at] + text + DENSE[at + length :])


def test_any_value_anywhere_is_gated_or_refused():
    def places(node):
        for key in range(len(node)) if isinstance(node, list) else node if isinstance(node, dict) else ():
            yield node, key
            yield from places(node[key])

    document = json.loads(DENSE)
    for node, key in list(places(document)):
        before = node[key]
        for node[key] in (None, True, 0, -1, 1e-320, 1e17, 1e999, "", "\ud800", [], {}, [[]]):
            assert gated_or_refused(json.dumps(document))
        node[key] = before
