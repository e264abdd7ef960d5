"""Cost by line, and the lines behind a regression, on made-up profiles."""

import json
import random

import pytest
from generated import compare, kernel, run
from profiles import function, helper, noted, outline, place

from pytest_compiletime.gate.snapshot import take_snapshot
from pytest_compiletime.model import notes, outlines
from pytest_compiletime.model.notes import Place
from pytest_compiletime.model.verdicts import LineRole
from pytest_compiletime.report import causes, commands, formats, github, terminal
from pytest_compiletime.report.exports import speedscope
from pytest_compiletime.report.profile import blame, breakdown, tree
from pytest_compiletime.runner.lines import tests_to_profile as chosen_tests
from pytest_compiletime.store.format2 import comparison as stored

OLD = ["def f(a):", "s = 0", "s += a[0]", "return s"]
NEW = ["def f(a):", "s = 0", "s += a[0]", "a = np.sort(a)", "return s"]


def blamed(base, new):
    comparison = compare(base, new)
    return comparison._replace(findings=blame.with_lines(comparison.findings, new, take_snapshot(base)))


def with_sort(source="a = np.sort(a)"):
    lines = [*NEW[:3], source, NEW[4]]
    f = function("lib.f", lines, 0.25)
    return run(f, helper("quicksort", 2.0, f, place(lines, source, "np.sort")))


def random_profile(rng):
    spans = []
    for _ in range(rng.randint(1, 12)):
        parent = rng.choice([None, *spans]) if spans else None
        where = place(OLD, rng.choice(OLD), rng.choice(["", "np.sort"]))
        if parent is not None and rng.random() < 0.5:
            spans.append(helper(f"h{len(spans)}", rng.random(), parent, where))
        else:
            name = rng.choice(["lib.f", "lib.g"]) if spans else "lib.f"
            spans.append(function(name, OLD, rng.random(), notes.AskedAt(where), parent=parent))
    return run(*spans)


@pytest.mark.parametrize("seed", range(40))
def test_lines_and_stacks_add_up_to_the_function_even_if_it_is_recursive(seed):
    profile = random_profile(random.Random(seed))
    by_id = {span.id: span for span in profile.compilations}

    def is_under_f(span):
        return span.kernel == "lib.f" or (span.parent_id is not None and is_under_f(by_id[span.parent_id]))

    expected = sum(span.cpu_seconds for span in profile.compilations if is_under_f(span))
    found = breakdown.of_function(tree.read(profile), "lib.f")
    assert sum(line.seconds for line in found.function.lines) == pytest.approx(expected)
    assert sum(json.loads(speedscope.render(found))["profiles"][0]["weights"]) == pytest.approx(expected)
    assert all(line.native_seconds <= line.seconds + 1e-9 for line in found.function.lines)


def test_a_difference_pairs_lines_that_have_moved():
    base = breakdown.of_function(tree.read(run(function("lib.f", OLD, 0.2))), "lib.f")
    head = breakdown.of_function(tree.read(with_sort()), "lib.f")
    [change] = breakdown.changes(base, head)
    added = {each.after.place.source: (each.before is None, round(each.added_seconds, 3)) for each in change.lines}
    assert added.pop("a = np.sort(a)") == (True, 2.05)
    assert set(added.values()) == {(False, 0.0)}


def test_a_new_line_is_blamed_with_what_it_pulls_in():
    [finding] = blamed(run(function("lib.f", OLD)), with_sort()).findings
    [line] = finding.lines
    assert (line.file, line.line, line.role, line.construct) == ("lib.py", 6, LineRole.NEW, "np.sort")
    assert line.added_seconds == pytest.approx(2.05, abs=0.01)
    assert not any("quicksort" in sentence for sentence in causes.accounting(finding))


def test_a_baseline_with_no_outline_still_gets_the_line_that_pulls_a_helper_in():
    base = run(kernel("lib.f"))
    [finding] = blamed(base, with_sort()).findings
    assert [(line.line, line.role) for line in finding.lines] == [(6, LineRole.KNOWN)]


def test_of_equal_lines_only_the_added_ones_are_new():
    old = ["def f(a):", *["s += a[0]"] * 2, "return s"]
    new = ["def f(a):", *["s += a[0]"] * 30, "return s"]
    [finding] = blamed(run(function("lib.f", old, 0.4)), run(function("lib.f", new, 3.2))).findings
    assert len(finding.lines) == 28
    assert sum(line.added_seconds for line in finding.lines) == pytest.approx(finding.added_seconds, rel=0.01)
    assert causes.tell([finding])[0].lines[-1].source == "and 27 more lines"


def test_a_new_line_of_a_plain_helper_is_blamed_and_its_old_lines_are_not():
    def profile(helper_lines, seconds):
        marks = [outlines.mark(line.encode()) for line in helper_lines]
        text = outlines.to_text(["ab"], {"g": f"def #{len(marks)}"}, marks)
        weights = {Place("util.py", at, line): 1 for at, line in enumerate(helper_lines, 1)}
        return run(noted(kernel("lib.f", seconds=seconds, outline=text), weights=weights))

    [finding] = blamed(profile(OLD, 0.4), profile(NEW, 0.5)).findings
    assert [(line.file, line.line, line.role) for line in finding.lines] == [("util.py", 4, LineRole.NEW)]


def test_no_line_is_blamed_for_a_compiler_that_does_more_for_the_same_source():
    [finding] = blamed(run(function("lib.f", OLD, 0.2)), run(function("lib.f", OLD, 0.6))).findings
    assert finding.lines == ()
    assert "source unchanged" in " ".join(causes.accounting(finding))


@pytest.mark.parametrize(
    ("before", "after", "sentence"),
    [
        ({"N": "4"}, {"N": "64"}, "N, which it reads, changed from 4 to 64"),
        ({"NAME": "#aaaaaa"}, {"NAME": "#bbbbbb"}, "NAME, which it reads, changed"),
        ({"T": "array int8[4] #aaaaaa"}, {"T": "array int8[9] #bbbbbb"}, "changed from int8[4] to int8[9]"),
        ({"k.h": "header #aaaaaa"}, {"k.h": "header #bbbbbb"}, "the header k.h changed"),
        ({"g": "def #aaaaaa"}, {"g": "def #bbbbbb"}, "the function g, which it calls, changed"),
        (None, {"N": "64"}, "too old to tell whether these are: N"),
    ],
)
def test_source_is_not_called_unchanged_when_something_that_it_reads_has_changed(before, after, sentence):
    base = run(kernel("lib.f", outline="" if before is None else outline(OLD, **before)))
    [finding] = compare(base, run(kernel("lib.f", work=3, outline=outline(OLD, **after)))).findings
    text = " ".join(causes.accounting(finding))
    assert sentence in text
    assert "source unchanged" not in text


def test_an_outline_survives_any_name():
    text = outlines.to_text(["ab", "cd"], {"a;b=c.h": "x;y=z"})
    assert outlines.from_text(text) == (["ab", "cd"], {"a,b_c.h": "x,y=z"}, [], None)


def test_a_new_signature_is_blamed_on_its_call_site_and_names_its_argument():
    def compiled(dtype, line):
        site = notes.AskedAt(Place("use.py", line, "f(x)"))
        return function("lib.f", OLD, 0.2, site, notes.Arguments((("x", dtype),)), signature=f"({dtype})")

    [finding] = blamed(run(compiled("int64", 1)), run(compiled("int64", 1), compiled("float64", 9))).findings
    assert [(line.file, line.line, line.role) for line in finding.lines] == [("use.py", 9, LineRole.CALL)]
    assert "new signature: x is float64, was int64 (from 1 signature to 2)" in causes.accounting(finding)


def test_lines_are_stored_and_stand_in_every_report_as_text(tmp_path):
    source = "a = f('</li><script>``` %0A::error::')"
    new = with_sort(source)
    comparison = blamed(run(function("lib.f", OLD)), new)
    comparison = stored.from_stored(stored.to_stored(comparison, str))
    [line] = json.loads(formats.render("json", new, comparison))["findings"][0]["lines"]
    assert (line["file"], line["line"], line["source"]) == ("lib.py", 6, source)
    assert "````text\n" in formats.render("md", new, comparison)
    assert f"lib.py:6 |  {source}" in formats.render("md", new, comparison)
    assert "<code>a = f(&#39;&lt;/li&gt;&lt;script&gt;" in formats.render("html", new, comparison)
    (tmp_path / "lib.py").touch()
    [command] = github.annotation_commands(comparison, tmp_path, str(tmp_path))
    assert command.startswith("::error file=lib.py,line=6,")
    assert "%250A" in command


def test_a_function_takes_at_most_10_lines_however_many_signatures_and_details_it_has():
    def signatures(work, **reads):
        long_type = "Record(" + ",".join(f"field{n}[type=float64;offset={8 * n}]" for n in range(40)) + ";320;True)"
        text = outline(OLD, **reads)
        return [kernel("lib.f", work=work, signature=f"({long_type}, int{n})", outline=text) for n in range(12)]

    names = [f"A_RATHER_LONG_NAME_{n}" for n in range(30)]
    base, new = run(*signatures(1, **dict.fromkeys(names, "1"))), run(*signatures(3, **dict.fromkeys(names, "2")))
    _, block, _ = "\n".join(line.text for line in terminal.verdict(compare(base, new))).split("\n\n")
    assert len(block.splitlines()) <= 10
    assert block.startswith("  lib.f: 2.40 s -> 7.20 s")


@pytest.mark.parametrize("own_work", [1, 2])
def test_a_helper_that_has_grown_is_a_finding_of_the_function_that_needs_it(own_work):
    def spans(own, helpers):
        f = kernel("lib.f", work=own)
        outer = kernel("numba.literal_unroll", work=helpers, parent=f)
        return f, outer, kernel("numba.tuple_getitem", work=helpers, parent=outer)

    comparison = compare(run(*spans(1, 1)), run(*spans(own_work, 3)))
    [finding] = comparison.findings
    assert (finding.name, finding.file, finding.internal, len(finding.entries)) == ("lib.f", "lib.py", False, 3)
    assert finding.added_seconds == pytest.approx(comparison.net_seconds)
    assert dict(commands.offered(comparison))["accept"] == 'compiletime accept lib.f --reason "..."'


def test_only_the_tests_of_the_largest_regressions_that_fit_are_run_again():
    base = run(*(kernel(f"lib.k{n}", f"t.py::{n}") for n in range(8)))
    new = run(*(kernel(f"lib.k{n}", f"t.py::{n}", work=2 + n, source="edited") for n in range(8)))
    findings = sorted(compare(base, new).findings, key=lambda finding: -finding.added_seconds)
    assert chosen_tests(findings, new, 2.0) == ["t.py::6", "t.py::7"]
    assert chosen_tests(findings, new, 0.0) == ["t.py::7"]
    assert len(chosen_tests(findings, new, 100.0)) == 5


def test_a_note_of_a_later_release_is_passed_over():
    span = noted(kernel("lib.f"))
    span = span._replace(pass_names=span.pass_names.replace("typing pass", 'note {\\"type\\":\\"Later\\"}'))
    assert tree.read(run(span))[0].seconds == pytest.approx(0.2)


def listed(base, new, source=NEW):
    file = ["import numpy as np\n", "\n", *(f"{text}\n" for text in source), "\n", "x = 1\n"]
    comparison = compare(base, new)
    [finding] = blame.with_lines(comparison.findings, new, take_snapshot(base), lambda name: file)
    assert sum(line.baseline_seconds for line in finding.listing) == pytest.approx(finding.measured.before)
    assert sum(line.added_seconds for line in finding.listing) == pytest.approx(finding.added_seconds)
    return {line.source: line for line in finding.listing if line.line}


def test_a_listing_shares_the_baseline_among_the_old_lines_and_has_the_blamed_seconds():
    lines = listed(run(function("lib.f", OLD)), with_sort())
    assert list(lines) == NEW
    new = lines.pop("a = np.sort(a)")
    assert (new.line, new.is_new, new.baseline_seconds) == (6, True, 0.0)
    assert new.added_seconds == pytest.approx(2.05)
    assert [line.baseline_seconds for line in lines.values()] == pytest.approx([0.05] * 4)


def test_a_listing_has_the_lines_that_cost_nothing_unless_the_file_has_changed_since():
    source = [*NEW[:4], "# a remark"]
    profile = with_sort()
    f, *helpers = profile.compilations
    f = noted(
        kernel("lib.f", seconds=0.25, source="new", outline=outline(source), id=f.id), weights={place(NEW, NEW[1]): 1}
    )
    base, new = run(function("lib.f", OLD)), run(f, *helpers)
    assert list(listed(base, new, source)) == source
    assert list(listed(base, new, ["edited"] * 5)) == [NEW[1], NEW[3]]


def test_the_listing_of_a_new_signature_has_its_cost_on_the_function_and_not_on_the_call():
    call = notes.AskedAt(Place("t.py", 9, "f(1)"))
    new = run(function("lib.f", OLD), function("lib.f", OLD, 0.4, call, signature="(int8)"))
    lines = listed(run(function("lib.f", OLD)), new, OLD)
    assert [line.added_seconds for line in lines.values()] == pytest.approx([0.1] * 4)
