"""Headless Chromium and Firefox, and a page in either, used as a reader would use it."""

import asyncio
import os
import shutil
import time

from selenium import webdriver
from selenium.webdriver.common.actions.action_builder import ActionBuilder
from selenium.webdriver.common.actions.pointer_input import PointerInput
from selenium.webdriver.common.by import By

from pglof.server.locks import locked
from pglof.server.programs import install_packages

DESKTOP, PHONE = (1400, 1000), (375, 700)
_PATIENCE = 10
# It runs before the page's own scripts.
_WATCH = """() => {
    window.troubles = [];
    addEventListener("error", (event) => troubles.push(event.message));
    addEventListener("unhandledrejection", (event) => troubles.push(String(event.reason)));
    addEventListener("securitypolicyviolation", (event) => troubles.push(event.blockedURI));
    console.warn = console.error = (...words) => troubles.push(words.join(" "));
}"""


def chromium(downloads):
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    quiet = ["disable-background-networking", "disable-component-update", "disable-sync"]
    for flag in ["headless", "disable-gpu", *quiet, *["no-sandbox"] * (os.geteuid() == 0)]:
        options.add_argument(f"--{flag}")
    options.add_experimental_option("prefs", {"download.default_directory": str(downloads)})
    options.enable_bidi, options.unhandled_prompt_behavior = True, "ignore"
    return webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver")))


def firefox(downloads, cache):
    """Debian has no geckodriver, so that comes from conda-forge."""
    program = cache / "geckodriver" / "bin" / "geckodriver"
    with locked(cache / "lock"):
        if not program.exists():
            asyncio.run(install_packages("geckodriver", ["geckodriver"], program.parents[1], cache))
    options = webdriver.FirefoxOptions()
    options.binary_location = shutil.which("firefox-esr") or shutil.which("firefox")
    options.add_argument("-headless")
    options.set_preference("browser.download.folderList", 2)
    options.set_preference("browser.download.dir", str(downloads))
    options.set_preference("browser.download.alwaysOpenPanel", False)
    # Headless, it would otherwise say that it has no mouse.
    options.set_preference("ui.primaryPointerCapabilities", 6)
    options.enable_bidi, options.unhandled_prompt_behavior = True, "ignore"
    return webdriver.Firefox(options, webdriver.FirefoxService(str(program)))


def soon(read, wanted=True):
    """Wait until `read` gives what is wanted."""
    deadline = time.monotonic() + _PATIENCE
    while (found := read()) != wanted and time.monotonic() < deadline:
        time.sleep(0.02)
    assert found == wanted, f"{found!r} is not {wanted!r}"


class Page:
    def __init__(self, driver, downloads):
        self.driver, self.downloads = driver, downloads
        driver.script.pin(_WATCH)

    def open(self, url, size=DESKTOP):
        self.driver.get("about:blank")
        self.resize(size)
        self.driver.get(url)
        self._until_drawn()

    def reload(self):
        self.driver.refresh()
        self._until_drawn()

    def resize(self, size):
        viewport = dict(zip(("width", "height"), size, strict=True))
        self.driver.browsing_context.set_viewport(self.driver.current_window_handle, viewport)

    def value(self, expression, *arguments):
        return self.driver.execute_script(f"return {expression}", *arguments)

    def settle(self):
        """Let the page draw what has just changed."""
        self.value("new Promise((done) => setTimeout(() => requestAnimationFrame(done), 40))")

    def one(self, selector):
        return self.driver.find_element(By.CSS_SELECTOR, selector)

    def texts(self, selector):
        """Those of the elements that are displayed."""
        found = "[...document.querySelectorAll(arguments[0])].filter((e) => e.checkVisibility())"
        return self.value(f"{found}.map((each) => each.textContent)", selector)

    def text(self, selector):
        return next(iter(self.texts(selector)), None)

    def box(self, selector):
        return self.value(
            "document.querySelector(arguments[0]).getBoundingClientRect().toJSON()", selector
        )

    def middle(self, selector):
        box = self.box(selector)
        return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2

    def click(self, selector):
        self.one(selector).click()
        self.settle()

    def press(self, *keys):
        webdriver.ActionChains(self.driver).send_keys(*keys).perform()
        self.settle()

    def point(self, *spots, pressed=True, kind="mouse"):
        """Move through places in the window, with the button or a finger down."""
        actions = ActionBuilder(self.driver, PointerInput(kind, kind), duration=30)
        for at, (x, y) in enumerate(spots):
            actions.pointer_action.move_to_location(round(x), round(y))
            if pressed and not at:
                actions.pointer_action.pointer_down()
        if pressed:
            actions.pointer_action.pointer_up()
        actions.perform()
        self.settle()

    def download(self, selector):
        for old in self.downloads.iterdir():
            old.unlink()
        self.click(selector)
        soon(
            lambda: [
                f.suffix in (".csv", ".sql") and f.stat().st_size > 0
                for f in self.downloads.iterdir()
            ],
            [True],
        )
        return next(self.downloads.iterdir())

    def _until_drawn(self):
        soon(lambda: self.value("Boolean(window.report) || troubles.join() || false"))
        self.settle()
