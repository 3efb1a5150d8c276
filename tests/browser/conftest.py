"""Pages open in headless Chromium with no network. A request or a script error fails the test."""

import pytest

from fleetprof.analysis.rules import find
from fleetprof.report.page import document, write_report

VIEWPORT = {"width": 1360, "height": 900}
# Drawing in software is several times cheaper than emulating a graphics card.
FLAGS = ["--disable-gpu", "--disable-software-rasterizer", "--disable-smooth-scrolling"]
FLAGS += ["--process-per-site"]
# Reading and compiling plotly is half the cost of opening a page. With this in its place, our own
# code for charts still runs, and nothing is drawn.
NO_PLOTLY = "window.Plotly = { react: (plot) => (plot.on = () => {}) };"


@pytest.fixture(scope="package")
def browser(need):
    chromium = need("chromium")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=FLAGS)


class Tabs:
    """Tests take turns with the same tabs: a new one costs more than most tests do."""

    def __init__(self, browser):
        self.context = context = browser.new_context(viewport=VIEWPORT, offline=True)
        self.problems, self.used, self.free = [], [], []
        context.on("weberror", lambda error: self.problems.append(error.error.stack))
        context.on("console", lambda line: line.type == "error" and self.problems.append(line.text))
        context.on("dialog", lambda box: (self.problems.append(box.message), box.dismiss()))
        context.on("request", self._requested)

    def _requested(self, request):
        # A blob is the page's own: the worker that searches.
        if not (request.is_navigation_request() or request.url.startswith("blob:")):
            self.problems.append(request.url)

    def open(self, path):
        page = self.free.pop() if self.free else self.context.new_page()
        self.used.append(page)
        if len(self.context.pages) > 1:
            page.bring_to_front()
        page.goto(path if isinstance(path, str) else path.as_uri())
        page.wait_for_function("() => 'ready' in document.body.dataset", polling=10)
        return page

    def release(self):
        """Returns what went wrong since the last time."""
        while self.used:
            page = self.used.pop()
            # A full history would drop entries that a test means to go back to.
            session = self.context.new_cdp_session(page)
            session.send("Page.resetNavigationHistory")
            session.detach()
            page.mouse.move(0, 0)
            page.emulate_media(color_scheme="light")
            if page.viewport_size != VIEWPORT:
                page.goto("about:blank")
                page.set_viewport_size(VIEWPORT)
            self.free.append(page)
        problems, self.problems = self.problems, []
        return problems


@pytest.fixture(scope="package")
def shared_tabs(browser):
    return Tabs(browser)


@pytest.fixture
def open_page(request, browser, shared_tabs, tmp_path_factory, monkeypatch):
    if "plotly" not in request.fixturenames:
        stand_in = tmp_path_factory.getbasetemp() / "no-plotly.js"
        stand_in.write_text(NO_PLOTLY)
        monkeypatch.setattr(document, "_plotly", lambda: stand_in)
    # A faked clock cannot be taken out of a context again.
    is_apart = "own_context" in request.fixturenames
    tabs = Tabs(browser) if is_apart else shared_tabs
    yield tabs.open
    problems = tabs.release()
    if is_apart:
        tabs.context.close()
    assert problems == []


@pytest.fixture
def plotly():
    """For a test that looks at charts: the pages that it writes have the real plotly."""


@pytest.fixture
def own_context():
    """For a test that changes the browser's context for good."""


@pytest.fixture
def show(open_page, tmp_path):
    """Write a run's report, with its real findings unless others are given, and open it."""

    def show_(run, findings=None, comparisons=()):
        path = tmp_path / "report.html"
        write_report(run, find(run) if findings is None else findings, path, comparisons)
        return open_page(path)

    return show_
