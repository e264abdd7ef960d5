"""The reports for people: the terminal, Markdown and the HTML page."""

import html
import json
import re
import sys
from html.parser import HTMLParser

import pytest
from browsing import HOSTILE, opened
from generated import baseline_text, build, compare, kernel, run, ungated
from markdown_it import MarkdownIt
from programs import cli

from pytest_compiletime.gate import pipeline
from pytest_compiletime.gate.snapshot import take_snapshot
from pytest_compiletime.model.errors import UserError
from pytest_compiletime.model.references import Reference
from pytest_compiletime.model.verdicts import Policy
from pytest_compiletime.report import formats, markdown, summary, terminal, wording
from pytest_compiletime.report.text import visible
from pytest_compiletime.store import files
from pytest_compiletime.workflows import finish, outputs


def test_a_total_names_the_kernel_to_explain():
    before = [kernel(f"k{i}", seconds=0.05) for i in range(20)]
    after = [kernel(f"k{i}", seconds=0.05, work=1.3 if i == 7 else 1.2) for i in range(20)]
    comparison = compare(run(*before), run(*after))
    assert [each.name for each in comparison.findings] == ["all kernels"]
    assert wording.commands(comparison)[0] == ("why", "compiletime explain k7")


A, B = "t.py::test_a", "t.py::test_b"


def sides():
    def side(work):
        top = kernel("lib.top", A, 0.3)
        rest = kernel("lib.inner", A, work=work, parent=top), kernel("lib.other", B, 0.5), build("scene", B, 0.1)
        return top, *rest

    base = run(*side(1), kernel("lib.gone", "t.py::test_gone", 2.0, line=40))
    return base, run(*side(2), kernel("lib.fresh", "t.py::test_new"), environment={"versions": {"numba": "0.69"}})


def hostile():
    def side(work):
        names = {"signature": f"({HOSTILE})", "file": HOSTILE}
        return kernel(HOSTILE, HOSTILE, work=work, **names), kernel("`x`", "@a", work=work), build(HOSTILE, HOSTILE)

    info = {"branch": HOSTILE, "commit": "<b>@a", "problems": [HOSTILE, "```\n@name"]}
    new = run(*side(2), kernel(HOSTILE + "2", HOSTILE + "2"), environment={"cpu": HOSTILE}, **info)
    return new, pipeline.compare(take_snapshot(run(*side(1), **info)), new, Policy(), Reference.parse(HOSTILE))


def written(tmp_path, new, comparison):
    path = tmp_path / "report.html"
    files.write_whole(path, formats.render("html", new, comparison))
    return path


def names(page, table):
    return [text.split("\n")[0] for text in page.locator(f"#{table} td.name").all_inner_texts()]


def test_the_page_sorts_filters_and_drills_down_by_mouse_and_keyboard(tmp_path):
    base, new = sides()
    with opened(written(tmp_path, new, compare(base, new))) as page:
        assert page.inner_text("h1").startswith("FAILED compile time: 1 regression against main")
        assert "lib.py:3" in page.inner_text(".finding.regressed")
        assert re.search(r"lowering\s+300 ms\s+360 ms\s+≈ \+60 ms", page.inner_text("#phases"))
        assert all(name in page.inner_text("#membership") for name in ("lib.gone", "lib.fresh"))
        assert re.search(r"numba\s+0.68.1\s+0.69", page.inner_text("#environment"))

        assert names(page, "kernels")[0] == "lib.inner"
        page.click("#kernels th >> text=This run")
        assert names(page, "kernels") == ["lib.other", "lib.inner", "lib.top", "lib.fresh", "scene"]
        page.keyboard.press("Enter")
        assert names(page, "kernels")[0] == "scene"
        page.fill("#kernels input", "REGRESSED")
        assert names(page, "kernels") == ["lib.inner"]
        assert page.inner_text("#kernels .count") == "1 of 5"
        page.fill("#tests input", "test_b")
        assert names(page, "tests") == [B]

        page.click(".icicle [title^='t.py::test_a']")
        page.keyboard.press("Tab")
        page.keyboard.press("Tab")
        page.keyboard.press("Enter")
        assert page.inner_text(".detail") == "lib.inner(float64): 400 ms, change ≈ +200 ms"
        assert page.locator(".icicle .up").all_inner_texts()[:2] == ["▲ lib.inner", "▲ lowering"]
        page.click("nav >> text=All tests")
        assert page.locator(".icicle .new").first.inner_text() == "+ lib.fresh"


def test_hostile_names_stay_text_on_a_narrow_dark_page(tmp_path):
    with opened(written(tmp_path, *hostile()), width=390, scheme="dark") as page:
        assert page.locator("img, b").count() == 0
        for part in ("h1", ".finding >> nth=0", "#kernels", "#tests", "#membership", "#environment"):
            assert visible(HOSTILE) in page.inner_text(part) or "`x`" in page.inner_text(part)
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(18, 21, 27)"


def test_a_run_with_nothing_in_it_has_a_page(tmp_path):
    with opened(written(tmp_path, run(), ungated(run()))) as page:
        assert page.inner_text(".detail") == "Nothing was compiled or built."


def test_twelve_thousand_tests_stay_small_and_usable(tmp_path):
    def side(work):
        long = "package.subpackage.module.some_kernel_{}".format
        tests = "tests/subpackage/test_module.py::test_something_or_other[float32-{}]".format
        return run(
            *(kernel(long(i), tests(i % 12_000), work=work if i % 7 else 1, source=f"{i}{work}") for i in range(16_000))
        )

    new = side(2)
    comparison = compare(side(1), new)
    assert len(markdown.render(new, comparison).encode()) < 65_536
    path = written(tmp_path, new, comparison)
    assert path.stat().st_size < 15e6
    with opened(path) as page:
        assert "1,000 smaller, unchanged kernels left out" in page.inner_text("#kernels")
        page.fill("#tests input", "float32-11999]")
        assert page.inner_text("#tests .count") == "1 of 12,000"
        for _ in range(5):
            page.locator(".icicle button").nth(1).click()
        assert page.locator("nav button").count() >= 3
        assert page.evaluate("document.querySelectorAll('*').length") < 5000


def test_markdown_leads_with_the_verdict_and_the_culprit():
    base, new = sides()
    text = markdown.render(new, compare(base, new))
    expected = [
        "### ❌ FAILED",
        "**More work** in `lib.inner(float64)` at `lib.py:3`",
        "| lowering | 300 ms",
        "<details>",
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
    page = MarkdownIt("commonmark").enable("table").render(markdown.render(*hostile()))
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

    assert len(markdown.render(side(2), compare(side(1), side(2))).encode()) < 65_536


def test_hostile_names_command_no_terminal_and_no_runner(tmp_path):
    new, comparison = hostile()
    for line in (*summary.summary(new, 2), *terminal.verdict(comparison, 1)):
        assert not re.search(r"[\x00-\x1f]|^\s*::|##\[", line.text)
    commands = outputs.publish_to_github(new, comparison, tmp_path, {"GITHUB_ACTIONS": "true"})
    assert len(commands) == 2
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
    start = f"::error file={project.path.name}/test_scene.py,line=2,title=Compile time%3A scene::"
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
        assert name not in ("md", "html") or "1 regression" in done.stdout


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
