"""The dashboard in a browser. Opening a page takes a second or two, so each test checks several things."""

import os
from pathlib import Path
from urllib.parse import urlencode

import pytest
from browsing import DESKTOP, HOSTILE, PHONE
from generated import kernel
from histories import accepted, at, store, story, when, written

from pytest_compiletime.commands.dashboard import page as dashboard
from pytest_compiletime.model.snapshots import Acceptance
from pytest_compiletime.report.text import visible

NAME = '<a href="x">b</a>&id=#%' + HOSTILE
REASON = "The wider stencil is needed"
SCREENS = pytest.mark.parametrize(("width", "scheme"), [(DESKTOP, "light"), (PHONE, "dark")], ids=["desktop", "phone"])


def eventful():
    """Yield a history with a step in the native phases, a rename, another Python and then a new signature."""
    for day in range(10):
        factor = 1 if day < 6 else 1.5  # all work differs under the other Python
        spans = [
            kernel("lib.stencil", seconds=0.4, work=factor, size=factor * (1 if day < 2 else 2)),
            kernel("lib.old" if day < 4 else "lib.reduce", "t.py::b", seconds=0.3, work=factor, source="same"),
        ]
        if day == 9:
            spans.append(kernel("lib.stencil", seconds=0.09, signature="(int32)"))
        yield at(day, *spans, environment={"python": "3.11.7" if day < 6 else "3.13.1"})


def site_of(folder, history, *notes):
    """Return the page for a history, with these accepted reasons."""
    history = list(history)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        store(*history)
        Path("reasons.json").write_text(accepted(history[0], *notes))
        written("--baseline", "reasons.json")
    return folder / "site" / "index.html"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    return site_of(tmp_path_factory.mktemp("eventful"), eventful(), Acceptance(when(2), None, REASON, ["lib.stencil"]))


@pytest.fixture(scope="module")
def hostile_site(tmp_path_factory):
    return site_of(tmp_path_factory.mktemp("hostile"), story(name=NAME), Acceptance(when(8), None, NAME, [NAME]))


@pytest.fixture(scope="module")
def long_site(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(dashboard, "MAX_CELLS", 4000)
        patch.setattr(dashboard, "MAX_PHASE_CELLS", 15_000)
        return site_of(tmp_path_factory.mktemp("long"), story(1000, others=2))


def traces(page):
    """Return the lines and marks of the trend's chart, by name."""
    found = page.evaluate("document.getElementById('trend').data.map(({name, x, y}) => [name, {x, y}])")
    return dict(found)


def marks(page):
    """Return the commits that each kind of mark is on."""
    return {name: trace["x"] for name, trace in traces(page).items() if "Time" not in name and "≈ Work" not in name}


def shown(page):
    """Return what the two pickers say, and the first time that the chart draws."""
    kernel_name, phase = page.texts("select option:checked")
    assert page.text("#picked").startswith(kernel_name)
    return kernel_name, phase, traces(page)["Time"]["y"][0]


def rows(page, selector):
    return [" ".join(text.split()) for text in page.texts(selector)]


def keep_screenshot(page, request):
    """Save a picture of the page for a person to look at, if SCREENSHOTS names a folder."""
    if "SCREENSHOTS" in os.environ:
        page.screenshot(Path(os.environ["SCREENSHOTS"], f"{request.node.name}.png"))


@SCREENS
def test_the_view_follows_the_address(browse, site, width, scheme):
    suite = ("Whole suite", "All phases", 0.7)
    whole_kernel = ("lib.stencil(float64)", "All phases", 0.4)
    one_phase = ("lib.stencil(float64)", "typing", 0.08)
    with browse(site, width, scheme) as page:
        assert shown(page) == suite
        page.click("#kernels a", "lib.stencil")
        assert shown(page) == whole_kernel
        page.select("#pick-phase", "typing")
        assert shown(page) == one_phase
        page.click("[data-sort=name]")
        page.fill("#filter", "STEN")
        page.reload()
        assert shown(page) == one_phase
        assert page.texts("#kernels tbody a") == ["lib.stencil", "lib.stencil"]
        assert page.texts("[aria-sort=ascending]") == ["Function"]

        page.back()
        assert page.evaluate("document.getElementById('filter').value") == ""
        assert page.texts("#kernels tbody a") == ["lib.reduce", "lib.stencil", "lib.stencil"]
        page.back()
        assert page.texts("[aria-sort=descending]") == ["Time"]
        page.back()
        assert shown(page) == whole_kernel
        page.back()
        assert shown(page) == suite
        page.forward()
        assert shown(page) == whole_kernel

        # Back from another page is when a browser puts back what it remembers of the pickers.
        page.driver.get("data:text/html,elsewhere")
        page.back()
        assert shown(page) == whole_kernel
        page.focus("#phases a", "lowering")
        page.press("ENTER")
        assert shown(page) == ("Whole suite", "lowering", 0.21)


@SCREENS
def test_a_link_opens_its_view_and_the_page_claims_nothing_untrue(browse, site, width, scheme, request):
    with browse(site, width, scheme, "#kernel=lib.old&phase=codegen&from=0000001&to=0000007") as page:
        assert shown(page) == ("lib.reduce(float64)", "codegen", 0.045)
        assert "formerly lib.old(float64)" in page.text("#picked")
        assert page.evaluate("document.getElementById('trend').layout.xaxis.range") == [0.5, 7.5]
        page.click("#all-commits")
        assert page.fragment == "#kernel=lib.old&phase=codegen"
        assert page.evaluate("document.activeElement.id") == "trend-section"
        assert marks(page) == {"Other setup": [6]}  # the rename is no step
        assert traces(page)["<i>≈ Work, estimated</i>"]["x"] == [0, 1, 2, 3, 4, 5, None, 6, 7, 8, 9]

        page.select("#pick", "lib.stencil(float64)")
        assert marks(page) == {"More work": [2], "Accepted": [2], "Other setup": [6]}
        page.select("#pick-phase", "typing")
        assert marks(page) == {"Other setup": [6]}
        page.click("#phases a", "typing")
        assert marks(page) == {"Other setup": [6]}
        page.click("#phases a", "optimize")
        assert marks(page) == {"More work": [2, 9], "Accepted": [2], "Other setup": [6]}

        assert rows(page, "#figures div")[:3] == [
            "Time of the last run 1.38 s",
            "Work, estimated ≈ 1.38 s",
            "Work since 0000006 ▲ ≈ +7%",
        ]
        assert rows(page, "#events li")[0].endswith("▲ ≈ +90 ms lib.stencil(int32) is a new signature")
        assert rows(page, "#kernels tbody td:last-child") == ["no change", "no change", "new signature"]
        assert not page.overflows()
        keep_screenshot(page, request)
        page.fill("#filter", "lib.old")
        assert rows(page, "#kernels td:nth-child(3)") == ["450 ms", "930 ms", "1.38 s"]


def test_show_more_keeps_the_focus_and_a_dropped_function_has_no_line(browse, tmp_path):
    kept = [kernel(f"lib.k{number}", seconds=1 - number / 100) for number in range(15)]
    with browse(site_of(tmp_path, [at(0, *kept, kernel("lib.gone", line=40)), at(1, *kept)])) as page:
        page.focus("#more-kernels")
        page.press("ENTER", "TAB")
        assert page.evaluate("document.activeElement.textContent") == "lib.gone"
        page.press("ENTER")
        assert page.text("#picked") == "lib.gone(float64) · numba"
        assert rows(page, "#events li")[0].endswith("No longer compiled: lib.gone(float64)")
        assert "lib.py:3" in page.text("#kernels")
        assert "lib.py:40" not in page.evaluate("document.body.textContent")


def test_names_stay_text_in_the_page_and_in_the_address(browse, hostile_site, request):
    name = visible(NAME)
    with browse(hostile_site, PHONE, "light", "#" + urlencode({"kernel": f"no {NAME}", "sort": NAME})) as page:
        assert page.text("#missing").startswith('This page has no trend for the function no <a href="x">b</a>&id=#%</')
        assert page.texts("#kernels tbody a") == ["lib.matmul", "lib.reduce", name]
        assert f"Accepted: {name}" in page.text("#events")
        assert not page.overflows()
        page.click("#kernels a", "href")
        page.fill("#filter", "<img src=x")
        page.reload()
        assert page.text("#picked").startswith(name)
        assert page.text("#missing") == ""
        assert page.texts("#kernels tbody a") == [name]
        for mark in (0, 1):  # the step and its reason
            page.evaluate("Plotly.Fx.unhover('trend')")
            page.click(f"#trend .scatterlayer .trace:nth-child({3 + mark}) .point")
            page.find("#trend .hovertext", '<a href="x">')
            assert page.texts("img, #trend a") == []
        assert not page.overflows()
        keep_screenshot(page, request)
        page.evaluate("location.hash = '#phase=constructor&from=%'")
        assert page.text("#missing", "constructor") == "This page has no trend for the phase constructor."


def test_a_thousand_runs_stay_small_and_usable(browse, long_site, request):
    # At the limit each cell adds two figures, of six characters each for a kernel that takes up to ten seconds.
    at_the_limit = 12 * (dashboard.MAX_CELLS + dashboard.MAX_PHASE_CELLS)
    assert sum(path.stat().st_size for path in long_site.parent.iterdir()) + at_the_limit < 15e6
    with browse(long_site) as page:
        assert "4 of 5 signatures have a trend of their own" in page.text("footer")
        assert "3 signatures have a trend for each phase" in page.text("footer")
        assert rows(page, "#kernels tfoot tr")[0] == "Not listed 10 ms ≈ 10 ms"
        page.select("#pick", "lib.small")
        assert page.evaluate("document.getElementById('pick-phase').disabled")
        page.select("#pick", "lib.stencil")
        assert len(traces(page)["Time"]["x"]) == 1000
        assert marks(page) == {"More work": [333], "Upgrade": [666]}
        keep_screenshot(page, request)

        page.drag("#trend .nsewdrag", pixels=100)
        page.wait_for("location.hash.includes('from=')")
        zoomed = page.texts("#trend .xtick")
        page.reload()
        assert page.texts("#trend .xtick") == zoomed
        page.back()
        assert page.texts("#trend .xtick")[0].startswith("0000000")
        assert not zoomed[0].startswith("0000000")
