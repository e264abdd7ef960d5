"""The browser tests rest on tests/browsing.py, so check that its screens are real and that it notices faults."""

import http.server
import threading

import pytest
from browsing import DESKTOP, PHONE

BUTTON = """<a href="#next" onpointerdown="window.pointer = event.pointerType">Next</a><input value="old">"""


@pytest.fixture
def page_with(tmp_path):
    def write(body):
        path = tmp_path / "page.html"
        path.write_text(f'<!doctype html><meta charset="utf-8"><link rel="icon" href="data:,">{body}')
        return path

    return write


@pytest.mark.parametrize(("width", "scheme", "pointer"), [(PHONE, "dark", "touch"), (DESKTOP, "light", "mouse")])
def test_a_screen_has_its_width_its_colours_and_its_pointer(browse, page_with, width, scheme, pointer):
    with browse(page_with(BUTTON), width, scheme) as page:
        assert page.evaluate("innerWidth") == width
        assert page.evaluate(f"matchMedia('(prefers-color-scheme: {scheme})').matches")
        assert page.evaluate("matchMedia('(pointer: coarse)').matches") == (pointer == "touch")
        page.click("a")
        assert page.evaluate("window.pointer") == pointer
        assert page.fragment == "#next"
        page.back()
        assert page.fragment == ""
        page.fill("input", "new")
        assert page.evaluate("document.querySelector('input').value") == "new"


@pytest.mark.parametrize(
    ("body", "fault"),
    [
        ("<script>console.error('oh')</script>", "console: oh"),
        ("<script>missing()</script>", "missing is not defined"),
        ("<script>alert(1)</script>", "a dialog"),
    ],
    ids=["console", "exception", "dialog"],
)
def test_a_fault_fails_the_test(browse, page_with, body, fault):
    with pytest.raises(AssertionError, match=fault), browse(page_with(body)):
        pass


def test_an_outside_request_fails_the_test(browse, page_with):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), http.server.BaseHTTPRequestHandler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}/picture.png"
        try:
            with pytest.raises(AssertionError, match="request: http"), browse(page_with(f'<img src="{address}">')):
                pass
        finally:
            server.shutdown()
