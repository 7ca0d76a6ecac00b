"""Chromium for the tests of pages, and what every page must pass. tests/report/conftest.py has the fixtures.

def test_something(visit):
    page = visit(folder)  # a lone copy of folder/report.html; also size=PHONE, dark=True, at="#message-3"
    check_page(page)      # a phone's width, contrast, the keyboard and units; about a second
"""

import re
import shutil
from contextlib import contextmanager
from pathlib import Path

DESKTOP, PHONE = {"width": 1280, "height": 720}, {"width": 360, "height": 740}
_FLAGS = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
]
_PROBES = Path(__file__).with_name("browser.js").read_text(encoding="utf-8")


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=_FLAGS)


@contextmanager
def visitor(browser, empty):
    """Gives `visit`, which opens a copy of a report alone in the folder `empty`, offline.

    At the end, the page must have asked for nothing, logged nothing, and made no markup of a user's text.
    """
    page, troubles, copy = browser.new_page(offline=True), [], empty / "alone.html"
    page.set_default_timeout(15_000)
    page.on("pageerror", troubles.append)
    page.on("console", troubles.append)
    page.on("request", lambda request: request.url == copy.as_uri() or troubles.append(request.url))

    def check_text():
        assert page.evaluate("window.ran") is None and not page.locator("img, b").count()

    def visit(folder, size=DESKTOP, dark=False, at=""):
        if page.url != "about:blank":
            check_text()
            page.goto("about:blank")
        shutil.copy(folder / "report.html", copy)
        page.set_viewport_size(size)
        page.emulate_media(color_scheme="dark" if dark else "light")
        page.goto(copy.as_uri() + at)
        if page.locator("#notice").count():  # A page of an earlier release does not say when it is ready.
            page.wait_for_selector("body[data-ready]", state="attached")
        return page

    yield visit
    check_text()
    assert not troubles
    page.close()


def check_page(page):
    """What every page must pass, in its present state. It leaves the page light, and as wide as it was."""
    size = page.viewport_size
    assert _probe(page, "deadLinks") == []
    assert re.findall(r"\d [KMG]B\b", page.locator("main").text_content()) == [], "use text.in_bytes"
    check_keyboard(page)
    _probe(page, "unfold")
    for viewport, scheme in ((PHONE, "dark"), (DESKTOP, "dark"), (DESKTOP, "light")):
        page.set_viewport_size(viewport)
        page.emulate_media(color_scheme=scheme)
        assert _probe(page, "isDark") == (scheme == "dark")
        assert _probe(page, "overflow") == 0, f"the page scrolls sideways at {viewport['width']} px"
        assert _probe(page, "unreadable") == [], f"at {viewport['width']} px, {scheme}"
    page.set_viewport_size(size)


def check_keyboard(page):
    """Tab reaches every control, each shows that it has the focus, and Enter opens what is folded."""
    for _ in range(_probe(page, "watchFocus")):
        page.keyboard.press("Tab")
    assert _probe(page, "missedByTab") == []
    if (closed := page.locator("details:not([open]) > summary:visible")).count():
        before = closed.count()
        closed.first.press("Enter")
        assert closed.count() == before - 1


def first_screen(page):
    """The text that shows without scrolling."""
    return _probe(page, "firstScreen")


def table(page, name):
    """A table's rows, by their headings."""
    head, *rows = page.locator(f"#{name} tr").evaluate_all(
        "rows => rows.map((row) => [...row.cells].map((cell) => cell.textContent.trim()))"
    )
    return [dict(zip(head, row, strict=True)) for row in rows]


def download(page, name):
    """The bytes that the link to this file gives, by keyboard."""
    with page.expect_download() as started:
        page.locator(f'a[download="{name}"]').press("Enter")
    assert started.value.suggested_filename == name
    return Path(started.value.path()).read_bytes()


def _probe(page, name):
    return page.evaluate(f"(() => {{ {_PROBES}; return {name}(); }})()")
