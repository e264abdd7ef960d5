"""The HTML report, in each browser, by mouse, keyboard and touch."""

import random
import re

import pytest
from browsing import DESKTOP, HOSTILE, PHONE
from examples import A, B, hostile, sides
from generated import build, compare, kernel, run, ungated

from pytest_compiletime.baselines import outputs
from pytest_compiletime.model import constructs
from pytest_compiletime.model.facts import ConstructShare
from pytest_compiletime.model.spans import Cost, Interference
from pytest_compiletime.model.verdicts import BlamedLine, LineRole, ListedLine
from pytest_compiletime.model.words import duration
from pytest_compiletime.report import formats
from pytest_compiletime.report.remedies import REMEDIES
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
        assert page.text(".finding.regressed h3") == "lib.inner: 200 ms -> 400 ms"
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
        page.press("ENTER", "ARROW_DOWN", "ARROW_RIGHT", "ENTER")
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


def test_a_new_signature_is_in_the_phases_and_has_advice(browse, tmp_path):
    base = run(kernel("lib.f", seconds=1.0))
    new = run(kernel("lib.f", seconds=1.0), kernel("lib.f", seconds=1.0, signature="(int64)"))
    with browse(written(tmp_path, new, compare(base, new))) as page:
        assert row(page, "phases", "lowering") == "lowering 300 ms 600 ms ≈ +300 ms"
        assert page.text("#advice h3").startswith("save about 1.00 s: lib.f has 2 signatures where 1 would do")


def test_a_page_with_no_baseline_leads_with_the_share_of_compiling_and_the_savings(browse, tmp_path):
    alone = run(kernel("lib.f", seconds=1.0), kernel("lib.f", seconds=1.0, signature="(int64)"))
    with browse(written(tmp_path, alone, ungated(alone)), PHONE) as page:
        assert page.text("h1") == "Compiling took 2.00 s of the run's 10.00 s (20%): 2 compilations for 1 function."
        assert page.text("header + section h3").startswith("save about 1.00 s: lib.f has 2 signatures")
        assert "advice: lib.f has 2 signatures where 1 would do" in row(page, "functions", "lib.f")
        assert not page.overflows()


def test_a_function_that_pulls_in_helpers_is_not_called_new_and_each_helper_has_its_own_name(browse, tmp_path):
    caller = kernel("lib.f", source="edited")
    helpers = [kernel(f"numba.np.{name}.<locals>.impl", parent=caller) for name in ("ol_sort", "ol_sum")]
    new = run(caller, *helpers)
    with browse(written(tmp_path, new, compare(run(kernel("lib.f")), new))) as page:
        assert page.texts(".finding .tag, .finding h3") == ["▲ Needs more compiled", "lib.f: 200 ms -> 600 ms"]
        assert sorted(text for text in page.texts(".icicle .block") if "impl" in text) == [
            "+ ol_sort.impl",
            "+ ol_sum.impl",
        ]


@pytest.mark.parametrize(
    ("signature", "label", "what", "cure"),
    [
        ("(int64)", "New signature", "new signature", "each signature is compiled separately"),
        ("(float64)", "Recompiled", "one process has 1 more compilation of it", "make the compiled function once"),
    ],
)
def test_a_cause_leads_with_its_own_help_whatever_else_is_costly(browse, tmp_path, signature, label, what, cure):
    new = run(kernel("lib.f"), kernel("lib.f", signature=signature))
    comparison = compare(run(kernel("lib.f")), new)
    [finding] = comparison.findings
    call = BlamedLine("lib.py", 9, "f(x)", 0.2, LineRole.CALL, constructs.SLICE_ASSIGNMENT)
    finding = finding._replace(lines=[call], details=[ConstructShare(constructs.BOXING, 0.6), *finding.details])
    with browse(written(tmp_path, new, comparison._replace(findings=[finding]))) as page:
        assert page.text(".finding .tag") == f"▲ {label}"
        assert page.text(".finding h3 + p").startswith(what)
        assert page.text(".finding .help").startswith(f"help: {cure}")
        assert [text for text in REMEDIES.values() if text in page.text("header")] == []
        assert "advice" not in row(page, "functions", "lib.f")


def test_a_function_that_is_no_longer_compiled_has_its_old_line_nowhere(browse, tmp_path):
    new = run(kernel("lib.f"), removed=["lib.gone"])
    base = run(kernel("lib.f"), kernel("lib.gone", line=40))
    path = written(tmp_path, new, compare(base, new))
    with browse(path) as page:
        assert page.text(".finding h3", "lib.gone") == "lib.gone: 200 ms -> 0.0 ms"
        assert "no longer compiled" in row(page, "kernels", "lib.gone")
        everything = page.evaluate("document.body.textContent")  # also what is folded, and the scripts' data
        assert "lib.py:3" in everything
        assert "lib.py:40" not in everything


@WIDTHS
def test_a_long_blamed_line_is_whole_and_in_view(browse, tmp_path, width):
    source = f"out[0, :] = {' + '.join(f'a[{n}, :]' for n in range(40))}  # the rows above"
    base, new = sides()
    comparison = compare(base, new)
    finding = comparison.findings[0]._replace(lines=[BlamedLine("lib.py", 7, source, 0.2, LineRole.NEW)])
    with browse(written(tmp_path, new, comparison._replace(findings=[finding])), width) as page:
        assert page.texts(".blamed > *") == ["lib.py:7", source, "+200 ms, new line"]
        assert page.evaluate("arguments[0].scrollWidth <= arguments[0].clientWidth", page.find(".blamed"))
        assert not page.overflows()


@WIDTHS
def test_the_headline_and_the_tables_leave_out_the_same_ignored_work(browse, tmp_path, width):
    def side(kept, ignored):
        kernels = kernel("lib.kept", seconds=0.4, work=kept), kernel("lib.noisy", seconds=0.1, work=ignored)
        return run(*kernels, build("noisy scene", seconds=0.1, work=ignored))

    new = side(0.75, 4)
    with browse(written(tmp_path, new, compare(side(1, 1), new, ignore=("*noisy*",))), width) as page:
        assert page.text("h1").endswith("400 ms -> 300 ms (-25%) against main, without what is ignored")
        assert page.text(".ignored") == (
            "Ignored: lib.noisy, noisy scene. That took 200 ms in the baseline, and 800 ms in this run."
        )
        assert page.text("#phases th:last-child") == "Estimated change, without what is ignored"
        for label, start, end in [
            ("all kernels", "500 ms 700 ms", " -"),
            ("ignored kernels", "100 ms 400 ms", "ignored"),
            ("kernels without those", "400 ms 300 ms", "≈ -100 ms"),
            ("ignored builds", "100 ms 400 ms", "ignored"),
        ]:
            assert re.fullmatch(f"{label} {start}.*{end}", row(page, "phases", label))
        for table in ("functions", "kernels"):
            assert row(page, table, "lib.noisy").endswith("400 ms ignored")
        assert page.text(".detail").endswith("change ≈ -100 ms without what is ignored")
        assert not page.overflows()


def test_each_arrow_key_moves_its_own_way_in_the_flame_view(browse, tmp_path):
    base, new = sides()
    with browse(written(tmp_path, new, compare(base, new))) as page:
        page.focus(".icicle .block")
        for key, reached in [
            ("ARROW_RIGHT", "All kernels"),
            ("ARROW_DOWN", A),
            ("ARROW_RIGHT", B),
            ("ARROW_DOWN", "lib.other"),
            ("ARROW_LEFT", "lib.top"),
            ("ARROW_DOWN", "lib.inner"),
            ("ARROW_UP", "lib.top"),
            ("END", "lib.fresh"),
            ("ARROW_UP", "t.py::test_new"),
            ("HOME", A),
        ]:
            page.press(key)
            assert focused(page).startswith(reached), key
        assert page.evaluate("document.querySelectorAll('.icicle [tabindex=\"0\"]').length") == 1


def test_show_more_hands_the_focus_to_the_first_new_row(browse, tmp_path):
    kept = [kernel(f"lib.k{number}", seconds=1 - number / 100) for number in range(15)]
    new = run(*kept, removed=["lib.gone"])
    with browse(written(tmp_path, new, compare(run(*kept, kernel("lib.gone")), new))) as page:
        for table in ("functions", "kernels"):  # in the second, that row has no button
            page.focus(f"#{table} .more")
            page.press("ENTER")
            assert focused(page).startswith("lib.gone")
            assert page.evaluate("document.activeElement.closest('section').id") == table
        page.focus("#functions .link")
        page.press("ARROW_DOWN", "ARROW_RIGHT")
        assert focused(page) == "lib.k1"


def test_hostile_names_and_source_stay_text_on_a_narrow_dark_page(browse, tmp_path):
    new, comparison = hostile()
    listing = [ListedLine(HOSTILE, 3, f"    {HOSTILE}", 0.2, 0.1), ListedLine("", 0, "", 0.0, 0.1, construct=HOSTILE)]
    lines = [BlamedLine(HOSTILE, 3, HOSTILE, 0.2)]
    findings = [finding._replace(listing=listing, lines=lines) for finding in comparison.findings]
    with browse(written(tmp_path, new, comparison._replace(findings=findings)), PHONE, "dark") as page:
        assert page.texts("img, b") == []
        for part in (
            "h1",
            ".finding h3",
            ".blamed code",
            "#functions",
            "#kernels",
            "#tests",
            "#standings",
            "#environment",
        ):
            assert visible(HOSTILE) in page.text(part)
        page.click(".finding summary", "Cost by line")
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
