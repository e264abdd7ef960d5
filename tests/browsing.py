"""Opens our pages in headless Chromium and Firefox, and fails on any outside request, console error or dialog.

A test asks for the fixture `browse`, which runs it once in each browser. Selenium drives both, since Playwright cannot
tap in a stock Firefox.
"""

import base64
import os
import shutil
import time
from contextlib import contextmanager
from urllib.parse import urljoin

import pytest

# Text that means something to HTML, Markdown, a shell, a terminal or a CI runner.
HOSTILE = "</script><img src=x onerror=alert(1)>|`a``@name\n::error::x ##[error]y\x1b[31m 内核 ядро <!--"
QUIET = "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update"
# geckodriver's own profile already turns off updates, telemetry and remote settings.
QUIET_FIREFOX = {
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "network.dns.disablePrefetch": True,
    "network.prefetch-next": False,
    "network.trr.mode": 5,  # no DNS over HTTPS
    "dom.push.connection.enabled": False,
    "extensions.systemAddon.update.enabled": False,
    "media.gmp-manager.updateEnabled": False,
    "browser.region.update.enabled": False,
}
DESKTOP = 1200
PHONE = 360  # a page that is opened this narrow has a touch screen
HEIGHT = 800
PATIENCE = 30  # seconds; only a test that fails waits this long


def program(*names):
    """Return the path of the first of these programs that is installed. Without one a test skips, except in CI."""
    for name in names:
        path = shutil.which(name)
        if path:
            return path
    give_up = pytest.fail if os.environ.get("CI") else pytest.skip
    return give_up(f"needs {names[0]} on PATH")


class Browser:
    """One running browser, which shows one page at a time. A subclass starts it and sets up its screen."""

    def __init__(self):
        from selenium import webdriver
        from selenium.common import WebDriverException

        try:
            self.driver = self.start(webdriver)
        except WebDriverException:  # Firefox can drop its first connection on a very busy machine
            self.driver = self.start(webdriver)
        self.folder = ""  # the address under which the open page may ask for files
        self.faults = []
        self.driver.network.add_event_handler("before_request_sent", self._check_request)
        self.driver.script.add_console_message_handler(self._check_message)
        self.driver.script.add_javascript_error_handler(lambda error: self.faults.append(f"error: {error.text}"))
        self.driver.browsing_context.add_event_handler("user_prompt_opened", lambda _: self.faults.append("a dialog"))

    def _check_request(self, event):
        request = event["request"] if isinstance(event, dict) else event.request
        if not request["url"].startswith((self.folder, "data:", "blob:")):
            self.faults.append(f"request: {request['url']}")

    def _check_message(self, message):
        if message.level == "error":
            self.faults.append(f"console: {message.text}")

    @contextmanager
    def open(self, path, width=DESKTOP, scheme="light", fragment=""):
        """Yield a `Page` that shows a file, in a tab with no history. `fragment` is the address's part from "#" on.

        `path` may also be the address of a page on a server that the test has started.
        """
        driver = self.driver
        first_tab = driver.current_window_handle
        address = path if isinstance(path, str) else path.absolute().as_uri()
        self.folder = urljoin(address, "/" if isinstance(path, str) else ".")
        self.faults.clear()
        driver.switch_to.new_window("tab")
        try:
            touch = width <= PHONE
            self.set_screen(touch, scheme)
            size = {"width": width, "height": HEIGHT}
            driver.browsing_context.set_viewport(context=driver.current_window_handle, viewport=size)
            driver.get(address + fragment)
            page = Page(driver, touch)
            yield page
            page.settle()
        finally:
            driver.close()
            driver.switch_to.window(first_tab)
        assert self.faults == []


def with_events(options):
    """Have a browser send us its events, and dismiss dialogs so that they block nothing."""
    options.enable_bidi = True
    options.unhandled_prompt_behavior = "dismiss"
    return options


class Chromium(Browser):
    def start(self, webdriver):
        options = with_events(webdriver.ChromeOptions())
        options.binary_location = program("chromium", "chromium-browser")
        # The sandbox does not start for root, which is who runs a CI container.
        for argument in (*QUIET.split(), "--disable-sync", "--headless", "--no-sandbox", "--disable-dev-shm-usage"):
            options.add_argument(argument)
        return webdriver.Chrome(options, webdriver.ChromeService(program("chromedriver")))

    def set_screen(self, touch, scheme):
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        self.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})
        self.driver.execute_cdp_cmd("Emulation.setTouchEmulationEnabled", {"enabled": touch})
        self.driver.execute_cdp_cmd("Emulation.setScrollbarsHidden", {"hidden": touch})


class Firefox(Browser):
    def start(self, webdriver):
        options = with_events(webdriver.FirefoxOptions())
        options.binary_location = program("firefox-esr", "firefox")
        options.add_argument("-headless")
        for name, value in QUIET_FIREFOX.items():
            options.set_preference(name, value)
        # That access lets `set_screen` change preferences, which saves starting a browser for each kind of screen.
        service = webdriver.FirefoxService(program("geckodriver"), service_args=["--allow-system-access"])
        return webdriver.Firefox(options, service)

    def set_screen(self, touch, scheme):
        coarse, fine_with_hover = 1, 6
        pointer = coarse if touch else fine_with_hover
        preferences = {
            "layout.css.prefers-color-scheme.content-override": ("dark", "light").index(scheme),
            "ui.primaryPointerCapabilities": pointer,
            "ui.allPointerCapabilities": pointer,
            "ui.useOverlayScrollbars": int(touch),
            "dom.w3c_touch_events.enabled": int(touch),
        }
        script = "for (const [name, value] of Object.entries(arguments[0])) Services.prefs.setIntPref(name, value)"
        with self.driver.context(self.driver.CONTEXT_CHROME):
            self.driver.execute_script(script, preferences)


BROWSERS = {"chromium": Chromium, "firefox": Firefox}


class Page:
    """An open page, and what a user can do on it. Each action returns once the page has been drawn again.

    An element is given by a CSS selector, and optionally by a piece of its text. The first that matches is taken.
    """

    def __init__(self, driver, touch):
        self.driver = driver
        self.touch = touch

    def evaluate(self, expression, *arguments):
        """Return the value of a JavaScript expression, which may be a promise and may use `arguments`."""
        return self.driver.execute_script(f"return ({expression})", *arguments)

    def wait_for(self, expression, *arguments):
        """Return the value of a JavaScript expression, as soon as it is true."""
        deadline = time.monotonic() + PATIENCE
        while time.monotonic() < deadline:
            value = self.evaluate(expression, *arguments)
            if value:
                return value
            time.sleep(0.05)
        raise AssertionError(f"never true: {expression} with {arguments}")

    def settle(self):
        """Wait until the page has handled its pending events and has been drawn."""
        self.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(() => done())))")

    def find(self, selector, text=""):
        """Return Selenium's element, as soon as there is one."""
        first = "[...document.querySelectorAll(arguments[0])].find((each) => each.textContent.includes(arguments[1]))"
        return self.wait_for(first, selector, text)

    def text(self, selector, text=""):
        """Return an element's text as it is shown."""
        return self.evaluate("arguments[0].innerText ?? arguments[0].textContent", self.find(selector, text))

    def texts(self, selector):
        """Return the text of each element that matches now."""
        every = "[...document.querySelectorAll(arguments[0])].map((each) => each.innerText ?? each.textContent)"
        return self.evaluate(every, selector)

    def click(self, selector, text=""):
        """Tap an element with a finger on a touch screen, and else click it with the mouse."""
        from selenium.webdriver.common.actions.action_builder import ActionBuilder
        from selenium.webdriver.common.actions.pointer_input import PointerInput

        element = self.find(selector, text)
        self.evaluate("arguments[0].scrollIntoView({block: 'center', behavior: 'instant'})", element)
        self.settle()
        kind = "touch" if self.touch else "mouse"
        actions = ActionBuilder(self.driver, mouse=PointerInput(kind, kind), duration=0)
        actions.pointer_action.move_to(element).pointer_down().pointer_up()
        actions.perform()
        self.settle()

    def drag(self, selector, pixels):
        """Drag the mouse to the right, from the middle of an element."""
        from selenium.webdriver import ActionChains

        actions = ActionChains(self.driver, duration=0).click_and_hold(self.find(selector))
        actions.move_by_offset(pixels, 0).release().perform()
        self.settle()

    def focus(self, selector, text=""):
        """Give an element the keyboard's focus."""
        self.evaluate("arguments[0].focus()", self.find(selector, text))

    def press(self, *keys):
        """Press keys in turn. They have Selenium's names, such as TAB, ENTER and ARROW_DOWN."""
        from selenium.webdriver import ActionChains, Keys

        ActionChains(self.driver).send_keys(*(getattr(Keys, key) for key in keys)).perform()
        self.settle()

    def fill(self, selector, text):
        """Type text into a field, in place of what it holds."""
        from selenium.webdriver import Keys

        field = self.find(selector)
        self.evaluate("arguments[0].select()", field)
        field.send_keys(text or Keys.BACKSPACE)
        self.settle()

    def select(self, selector, text):
        """Choose the first option of a drop-down list that has this in its text."""
        self.find(f"{selector} option", text).click()
        self.settle()

    def back(self):
        self.driver.back()
        self.settle()

    def forward(self):
        self.driver.forward()
        self.settle()

    def reload(self):
        self.driver.refresh()
        self.settle()

    @property
    def fragment(self):
        """The address's part from "#" on."""
        return self.evaluate("location.hash")

    def overflows(self):
        """Say whether the page is wider than its window."""
        return self.evaluate("document.documentElement.scrollWidth > document.documentElement.clientWidth")

    def screenshot(self, path):
        """Save the whole page as a PNG file."""
        tab = self.driver.current_window_handle
        path.write_bytes(base64.b64decode(self.driver.browsing_context.capture_screenshot(tab, origin="document")))
