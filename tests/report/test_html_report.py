"""The HTML report, in each browser, by mouse, keyboard and touch."""

import random
import re

import pytest
from browsing import DESKTOP, HOSTILE, PHONE
from examples import B, hostile, sides
from generated import compare, kernel, run, ungated

from pytest_compiletime.baselines import outputs
from pytest_compiletime.model.spans import Cost, Interference
from pytest_compiletime.model.verdicts import ListedLine
from pytest_compiletime.model.words import duration
from pytest_compiletime.report import formats
from pytest_compiletime.report.text import visible
from pytest_compiletime.store import files

WIDTHS = pytest.mark.parametrize("width", [DESKTOP, PHONE])


def written(folder, new, comparison):
    path = folder / "report.html"
    files.write_whole(path, outputs.render("html", new, comparison))
    return path


def names(page, table):
    return [text.split("\n")[0] for text in page.texts(f"#{table} td.name")]


def row(page, table, name):
    return " ".join(page.text(f"#{table} tbody tr", name).split())


def focused(page):
    return page.evaluate("document.activeElement.title || document.activeElement.textContent")


@WIDTHS
def test_one_change_has_one_figure_and_the_views_link_to_each_other(browse, tmp_path, width):
    base, new = sides()
    with browse(written(tmp_path, new, compare(base, new)), width) as page:
        assert not page.overflows()
        assert page.evaluate("[...document.querySelectorAll('.scroll')].every((e) => e.scrollWidth <= e.clientWidth)")
        assert "200 ms -> 400 ms measured; work +100% (about +200 ms)" in page.text(".finding.regressed")
        assert row(page, "phases", "all kernels").endswith("≈ +200 ms")
        assert row(page, "functions", "lib.inner").endswith("400 ms ≈ +200 ms")
        assert row(page, "kernels", "lib.inner").endswith("400 ms ≈ +200 ms")
        assert page.text(".detail") == "All kernels and builds: 1.50 s, change ≈ +200 ms"

        page.click("#functions .link", "lib.inner")
        assert names(page, "kernels") == ["lib.inner"]
        page.click("#kernels .link")
        assert page.text(".detail") == "lib.inner(float64): 400 ms, change ≈ +200 ms, regressed"
        page.click(".icicle .block", "lowering")
        assert page.text(".detail") == "lowering of lib.inner(float64): 120 ms, change ≈ +60 ms"
        page.click("#tree nav button", "lib.top")
        assert page.text(".detail") == "lib.top(float64): 300 ms, change ≈ 0; 700 ms with its callees"
        page.click(".to-table")
        assert names(page, "kernels") == ["lib.top"]
        assert focused(page) == "lib.top"

        page.click("#tests .link", B)
        assert page.text(".detail") == f"{B}: 600 ms"
        page.click(".to-table")
        assert names(page, "tests") == [B]
        page.fill("#kernels input", "")
        assert page.text("#kernels .count") == "5 of 5"


def test_the_page_sorts_filters_and_drills_down_by_keyboard(browse, tmp_path):
    base, new = sides()
    with browse(written(tmp_path, new, compare(base, new))) as page:
        assert re.search(r"numba\s+0.68.1\s+0.69", page.text("#environment"))
        assert names(page, "kernels")[0] == "lib.inner"
        page.click("#kernels th button", "This run")
        assert names(page, "kernels") == ["lib.other", "lib.inner", "lib.top", "lib.fresh", "scene"]
        page.press("ENTER")
        assert names(page, "kernels")[0] == "scene"
        page.fill("#kernels input", "REGRESSED")
        assert names(page, "kernels") == ["lib.inner"]

        page.focus("#kernels .link")
        page.press("ENTER", "ARROW_RIGHT", "ARROW_RIGHT", "ENTER")
        assert page.text(".detail") == "optimize of lib.inner(float64): 100 ms, change ≈ +50 ms"
        assert focused(page) == page.text(".detail")
        page.press("TAB", "ENTER")
        assert focused(page) == "lib.inner"


def test_a_few_tab_stops_lead_to_each_filter_however_much_was_compiled(browse, tmp_path):
    many = run(*(kernel(f"lib.k{number}", f"t.py::t{number % 20}") for number in range(60)))
    with browse(written(tmp_path, many, compare(many, many))) as page:
        stops = []
        while "Filter tests" not in stops and len(stops) < 40:
            page.press("TAB")
            stops.append(page.evaluate("document.activeElement.getAttribute('aria-label')"))
        assert stops.index("Filter functions") < 6
        assert stops.index("Filter tests") < 26
        page.focus(".jump a", "Kernels")
        page.press("ENTER", "TAB")
        assert page.evaluate("document.activeElement.getAttribute('aria-label')") == "Filter kernels and builds"


@WIDTHS
def test_the_page_claims_nothing_that_the_gate_has_not_found(browse, tmp_path, width):
    unreached = [kernel(f"lib.left{number}", f"t.py::left{number}") for number in range(9)]
    names_on_both_sides = "lib.same", "lib.cached", "lib.traced", "lib.suspect"
    base = run(*(kernel(name, f"t.py::{name}", 1.0) for name in names_on_both_sides), *unreached)
    load = {"cache": "disk", "costs": {"cache": Cost(1, 0.3, 0.3, 0.3, 0.0, 40, None)}}
    traced = kernel("lib.traced", "t.py::lib.traced", 1.0, work=3, interference=Interference.TRACER)
    new = run(
        kernel("lib.same", "t.py::lib.same", 1.0),
        kernel("lib.cached", "t.py::lib.cached", **load),
        traced._replace(costs={"typing": traced.costs["typing"]}),
        kernel("lib.suspect", "t.py::lib.suspect", 1.0, slow=3),
    )
    with browse(written(tmp_path, new, compare(base, new)), width) as page:
        assert "9 of the baseline's 13 kernels had no counterpart" in page.text("header")
        assert row(page, "standings", "not reached").endswith("9 1.80 s -")
        assert "cached on one side, loaded from a cache" in row(page, "kernels", "lib.cached")
        assert "work not comparable" in row(page, "kernels", "lib.traced")
        assert row(page, "kernels", "lib.traced").endswith("600 ms -")
        assert row(page, "phases", "cache").endswith("not compared")
        assert row(page, "kernels", "lib.suspect").endswith("3.00 s unconfirmed")
        assert "leave out the slowdowns that are unconfirmed" in page.text("#phases")
        assert page.texts(".icicle .up, .icicle .new, tbody .worse") == []
        assert page.texts(".icicle .doubt") == ["? lib.suspect"]


def test_a_new_signature_is_in_the_phases_and_its_function_has_advice(browse, tmp_path):
    base = run(kernel("lib.f", seconds=1.0))
    new = run(kernel("lib.f", seconds=1.0), kernel("lib.f", seconds=1.0, signature="(int64)"))
    with browse(written(tmp_path, new, compare(base, new))) as page:
        assert row(page, "phases", "lowering") == "lowering 300 ms 600 ms ≈ +300 ms"
        assert "advice: lib.f has 2 signatures where 1 would do" in row(page, "functions", "lib.f")
        assert page.text("#advice li").startswith("≈ 1.00 s: lib.f has 2 signatures")


def test_hostile_names_and_source_stay_text_on_a_narrow_dark_page(browse, tmp_path):
    new, comparison = hostile()
    listing = [ListedLine(HOSTILE, 3, f"    {HOSTILE}", 0.2, 0.1), ListedLine("", 0, "", 0.0, 0.1, construct=HOSTILE)]
    findings = [finding._replace(listing=listing) for finding in comparison.findings]
    with browse(written(tmp_path, new, comparison._replace(findings=findings)), PHONE, "dark") as page:
        assert page.texts("img, b") == []
        for part in ("h1", "#functions", "#kernels", "#tests", "#standings", "#environment"):
            assert visible(HOSTILE) in page.text(part)
        assert page.text(".listing .source") == f"    {visible(HOSTILE)}"
        page.click("#kernels .link", "</script>")
        assert page.text(".detail").startswith(visible(HOSTILE))
        assert not page.overflows()
        assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(18, 21, 27)"


def test_a_run_with_nothing_in_it_has_a_page_whose_script_spells_times_as_the_terminal_does(browse, tmp_path):
    rng = random.Random(1)
    times = [12_500, 9_949, 9_950, 999_499, 999_500, -4_200, *(round(10 ** rng.uniform(1, 9)) for _ in range(300))]
    with browse(written(tmp_path, run(), ungated(run()))) as page:
        assert page.text(".detail") == "Nothing was compiled or built."
        assert page.evaluate("arguments[0].map(duration)", times) == [duration(each / 1e6) for each in times]


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    def side(work):
        long = "package.subpackage.module.some_kernel_{}".format
        tests = "tests/subpackage/test_module.py::test_something_or_other[float32-{}]".format
        return run(
            *(kernel(long(i), tests(i % 12_000), work=work if i % 7 else 1, source=f"{i}{work}") for i in range(16_000))
        )

    new = side(2)
    comparison = compare(side(1), new)
    assert len(formats.render("md", new, comparison).encode()) < 65_536
    return written(tmp_path_factory.mktemp("large"), new, comparison)


def test_twelve_thousand_tests_stay_small_and_usable(browse, large):
    assert large.stat().st_size < 15e6
    with browse(large, PHONE) as page:
        assert "1,000 smaller kernels left out" in page.text("#kernels")
        assert row(page, "phases", "all kernels").split(" s ")[1] + " s" in page.text(".detail")
        page.fill("#tests input", "float32-11999]")
        assert page.text("#tests .count") == "1 of 12,000"
        for _ in range(6):
            page.click(".icicle button:last-child")
        assert "some_kernel" in page.text(".detail")
        assert page.evaluate("document.querySelectorAll('*').length") < 5000
