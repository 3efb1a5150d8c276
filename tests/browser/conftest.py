"""Pages open in headless Chromium with no network. A request or a script error fails the test."""

import pytest

from fleetprof.analysis.rules import find
from fleetprof.report.page import write_report


@pytest.fixture(scope="package")
def browser(need):
    chromium = need("chromium")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def open_page(browser):
    context = browser.new_context(viewport={"width": 1360, "height": 900}, offline=True)
    problems = []
    context.on("weberror", lambda error: problems.append(error.error.stack))
    context.on("console", lambda line: line.type == "error" and problems.append(line.text))
    context.on("dialog", lambda dialog: (problems.append(dialog.message), dialog.dismiss()))

    def requested(request):
        # A blob is the page's own: the worker that searches.
        if not (request.is_navigation_request() or request.url.startswith("blob:")):
            problems.append(request.url)

    context.on("request", requested)

    def open_(path):
        page = context.new_page()
        page.goto(path if isinstance(path, str) else path.as_uri())
        page.wait_for_selector("body[data-ready]")
        return page

    yield open_
    context.close()
    assert problems == []


@pytest.fixture
def show(open_page, tmp_path):
    """Write a run's report, with its real findings unless others are given, and open it."""

    def show_(run, findings=None, comparisons=()):
        path = tmp_path / "report.html"
        write_report(run, find(run) if findings is None else findings, path, comparisons)
        return open_page(path)

    return show_
