"""The reports for people: the terminal and Markdown, and the commands that they offer."""

import html
import json
import re
import shlex
import sys
from html.parser import HTMLParser
from pathlib import Path

import pytest
from browsing import HOSTILE
from examples import hostile, sides
from generated import baseline_text, compare, kernel, read_back, run, ungated
from markdown_it import MarkdownIt
from programs import cli

from pytest_compiletime.baselines import finish, outputs
from pytest_compiletime.gate import pipeline
from pytest_compiletime.gate.snapshot import take_snapshot
from pytest_compiletime.model.errors import UserError
from pytest_compiletime.model.references import Reference
from pytest_compiletime.model.verdicts import Policy
from pytest_compiletime.report import causes, commands, formats, summary, terminal
from pytest_compiletime.report.text import visible
from pytest_compiletime.store import database, files


def test_a_total_names_the_kernel_to_explain():
    before = [kernel(f"k{i}", seconds=0.05) for i in range(20)]
    after = [kernel(f"k{i}", seconds=0.05, work=1.3 if i == 7 else 1.2) for i in range(20)]
    comparison = compare(run(*before), run(*after))
    assert [each.name for each in comparison.findings] == ["all kernels"]
    assert commands.offered(comparison)[0] == ("explain", "compiletime explain k7")


def test_markdown_leads_with_the_verdict_and_the_culprit():
    base, new = sides()
    text = formats.render("md", new, compare(base, new))
    expected = [
        "### ❌ FAILED",
        "**More work** in `lib.inner`: 200 ms -> 400 ms",
        "help: ",
        "<details>",
        "| lowering | 300 ms",
    ]
    places = [text.index(each) for each in expected]
    assert places[0] == 0
    assert places == sorted(places)


class Outline(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.tags, self.prose, self.depth = set(), "", 0
        self.feed(page)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.depth += tag == "code"

    def handle_endtag(self, tag):
        self.depth -= tag == "code"

    def handle_data(self, data):
        self.prose += "" if self.depth else data


def test_hostile_names_stay_text_in_markdown():
    page = MarkdownIt("commonmark").enable("table").render(formats.render("md", *hostile()))
    outline = Outline(page)
    assert not outline.tags & {"img", "script", "a", "b"}
    assert not re.search("@|内核|::", outline.prose)
    assert f"<td><code>{visible(HOSTILE)}</code></td>" in html.unescape(page).replace(' style="text-align:left"', "")


def test_markdown_keeps_to_the_limit_whatever_the_names():
    def side(work):
        return run(
            *(
                kernel(f"{i}" + "|内" * 5000, "界" * 9000, work=work, source=f"{work}", file="|" * 900)
                for i in range(40)
            )
        )

    assert len(formats.render("md", side(2), compare(side(1), side(2))).encode()) < 65_536


def test_hostile_names_command_no_terminal_and_no_runner(tmp_path):
    new, comparison = hostile()
    for line in (*summary.summary(new, 2), *terminal.verdict(comparison, 1)):
        assert not re.search(r"[\x00-\x1f]|^\s*::|##\[", line.text)
    commands = outputs.publish_to_github(new, comparison, tmp_path, {"GITHUB_ACTIONS": "true"})
    assert len(commands) == len(causes.grouped(comparison.findings)) > 0
    assert all(re.fullmatch(r"::error title=[^:,\x00-\x1f]*::[^\x00-\x1f]*", line) for line in commands)
    assert json.loads(formats.render("json", new, comparison))["compilations"][0]["kernel"] == HOSTILE


def test_under_github_actions_a_run_writes_the_summary_and_annotates_the_line(project, monkeypatch):
    source = (
        "def test_scene(compile_timer):\n    with compile_timer.build('scene'):\n        [str(i) for i in range({})]"
    )
    project.write(test_scene=source.format(10**5))
    project.run("--compile-timing-save=main")
    project.write(test_scene=source.format(10**6))
    steps = project.path / "summary"
    steps.write_text("an earlier step\n")
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(steps))
    monkeypatch.setenv("GITHUB_WORKSPACE", str(project.path.parent))
    flags = "--compile-timing-min-delta=1ms", "--compile-timing-report=a.md", "--compile-timing-report=a.html"
    result = project.run("--compile-timing-baseline=main", *flags)
    start = f"::error file={project.path.name}/test_scene.py,line=2,title=Compile time%3A build scene::"
    assert sum(line.startswith(start) for line in result.outlines) == 1
    assert steps.read_text() == "an earlier step\n\n" + (project.path / "a.md").read_text()
    for name in ("md", "html"):
        assert cli("export", "--format", name).stdout == (project.path / f"a.{name}").read_text()


@pytest.mark.parametrize("name", formats.FORMATS)
def test_every_format_comes_from_the_database_or_from_two_files(project, name):
    base, new = sides()
    finish.store(project.path / "t.db", new, compare(base, new))
    for file, side in (("old.json", base), ("new.json", new)):
        files.write_whole(project.path / file, baseline_text(side))
    for args in (["--db", "t.db"], ["new.json", "--baseline", "old.json"]):
        done = cli("export", *args, "--format", name)
        assert done.ret == 0
        assert "lib.inner" in done.stdout
        assert name not in ("md", "html") or "FAILED compile time: 1.30 s -" in done.stdout


def test_a_report_that_cannot_be_written_stops_the_run_first(project, monkeypatch):
    project.write(test_one="def test_one():\n    open('ran', 'w').close()")
    files.write_whole(project.path / "kept.json", baseline_text(sides()[0]))
    for path, text in (
        ("a.pdf", "one of .trace.json"),
        ("test_one.py/a.md", "not a folder"),
        ("kept.json", "overwrite"),
    ):
        result = project.pytest(f"--compile-timing-report={path}")
        assert result.ret == 4
        assert text in result.text
        assert not (project.path / "ran").exists()
    monkeypatch.setitem(sys.modules, "jinja2", None)
    with pytest.raises(UserError, match="the extra `report`"):
        formats.format_of(project.path / "a.html")


def test_a_busy_runner_does_not_make_an_improvement_read_as_a_slowdown():
    faster = kernel("lib.f", seconds=2.0, work=0.5)
    waiting = {phase: cost._replace(seconds=8 * cost.seconds) for phase, cost in faster.costs.items()}
    comparison = compare(run(kernel("lib.f", seconds=2.0)), run(faster._replace(costs=waiting)))
    assert "Improved: lib.f (2.00 s -> 1.00 s)." in " ".join(line.text for line in terminal.verdict(comparison))


def test_a_change_has_one_figure_and_the_clocks_own_readings_are_named_as_such():
    one, two = run(kernel("lib.f")), run(kernel("lib.f"), kernel("lib.f", seconds=0.3, signature="(int8)"))
    [added], [dropped] = compare(one, two).findings, compare(two, one).findings
    assert (causes.change_of([added]), causes.change_of([dropped])) == ("200 ms -> 500 ms", "500 ms -> 200 ms")
    [on_a_fast_machine] = compare(one, run(kernel("lib.f", work=1.5, slow=0.5))).findings
    assert causes.change_of([on_a_fast_machine]) == "200 ms -> 300 ms"
    derivation, clock, *_ = causes.accounting(on_a_fast_machine)
    assert derivation.startswith("+100 ms, estimated from what the compiler did, is +50% of 200 ms")
    assert clock.endswith("read 200 ms then and 150 ms now")


def store_two_failures(db):
    """Store a run that doubles a kernel's work and then one that triples it. Return the first."""
    base = run(kernel("lib.f"))
    files.write_whole(Path("b.json"), baseline_text(base))
    made = [run(kernel("lib.f", work=work)) for work in (2, 3)]
    for each in made:
        finish.store(db, each, pipeline.compare(take_snapshot(base), each, Policy(), Reference.parse("b.json")))
    return made[0]


@pytest.mark.parametrize(
    "arguments",
    [("export", "1", "--format=md"), ("export", "1", "--format=html"), ("show", "1"), ("compare", "b.json", "1")],
)
def test_a_copied_accept_takes_the_figures_of_the_run_that_it_was_copied_from(project, arguments):
    db = Path("other folder/t.db")
    store_two_failures(db)
    store_two_failures(database.DEFAULT)
    text = html.unescape(cli(*arguments, "--db", db).stdout)
    [command] = re.findall(r'compiletime (accept .*?) --reason "\.\.\."', text)
    assert cli(*shlex.split(command), "--reason", "wanted").ret == 0
    [entry] = read_back(Path("b.json").read_text()).entries.values()
    assert entry.members[0].steady_seconds == pytest.approx(0.4, rel=0.01)


def test_an_accept_that_is_copied_from_ci_to_another_database_takes_nothing(project):
    elsewhere = store_two_failures(Path("ci.db"))
    store_two_failures(database.DEFAULT)
    done = cli("accept", "--run", elsewhere.info.uuid[:8], "--reason", "wanted")
    assert done.ret == 2
    assert "give that job's database as --db" in done.text


def test_two_baseline_files_offer_no_command_that_needs_a_run(project):
    store_two_failures(database.DEFAULT)
    files.write_whole(Path("new.json"), baseline_text(run(kernel("lib.f", work=2))))
    done = cli("compare", "b.json", "new.json")
    assert done.ret == 1
    assert "compiletime " not in done.stdout


@pytest.mark.parametrize("name", ["md", "html"])
def test_with_no_baseline_a_report_says_how_to_save_one(name):
    alone = run(kernel("lib.f"))
    assert "--compile-timing-save=compiletime.json" in formats.render(name, alone, ungated(alone))
    assert "--compile-timing-save" not in formats.render(name, alone, compare(alone, alone))


def test_a_run_that_saves_a_baseline_does_not_say_how_to_save_one(project):
    project.write(test_scene="def test_scene(compile_timer):\n    with compile_timer.build('scene'):\n        pass")
    flags = "--compile-timing-report=a.md", "--compile-timing-report=a.html"
    for saving in ([], ["--compile-timing-save=b.json"]):
        assert project.run(*flags, *saving).ret == 0
        for name in ("a.md", "a.html"):
            says_how = "--compile-timing-save=compiletime.json" in (project.path / name).read_text()
            assert says_how == (not saving)
