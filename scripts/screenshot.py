"""Take docs/report.png from a run's report, opened at the first finding's flame graph.

inv run --hosts cluster.yml && python scripts/screenshot.py
"""

import argparse
import shutil
from pathlib import Path

from playwright.sync_api import sync_playwright

WIDTH = 1280


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("report", nargs="?", type=Path, default="runs/latest/report.html")
    parser.add_argument("--to", type=Path, default="docs/report.png")
    parser.add_argument("--theme", choices=["light", "dark"], default="light")
    args = parser.parse_args()
    if not args.report.is_file():
        parser.error(f"{args.report}: no such file. Make a run first: inv run --hosts cluster.yml")

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(
            # A short window keeps the flame graph short.
            viewport={"width": WIDTH, "height": 460},
            device_scale_factor=2,
            color_scheme=args.theme,
            offline=True,
        )
        page.goto(args.report.resolve().as_uri())
        page.wait_for_selector("body[data-ready]")
        links = page.locator(".findings a[href^='#profile']")
        if links.count():
            links.first.click()
            page.fill("#search", "")
        page.evaluate("document.activeElement.blur(); scrollTo(0, 0)")
        page.mouse.move(0, 0)
        # The sections further down show paths and facts of the machine.
        last = page.locator("#profile, #functions").last.bounding_box()
        height = last["y"] + last["height"] + 14
        clip = {"x": 0, "y": 0, "width": WIDTH, "height": height}
        page.screenshot(path=args.to, full_page=True, clip=clip)


if __name__ == "__main__":
    main()
