"""Reading and working a page as a user does."""

FLAME_ROW = 22
PHONE = {"width": 390, "height": 800}
# Tables and the top bar's links scroll in boxes of their own.
STICKING_OUT = """() => all("main *, .top > *")
  .filter((node) => node.checkVisibility())
  .filter((node) => !node.parentElement.closest(".scroll, .plot, .lane, .symbol"))
  .filter((node) => node.getBoundingClientRect().right > innerWidth)
  .map((node) => node.outerHTML.slice(0, 80))"""


def rows(page, table):
    """The text of each cell of a table's body."""
    return page.locator(f"{table} tbody tr").evaluate_all(
        "rows => rows.map(row => [...row.cells].map(cell => cell.textContent.trim()))"
    )


def keyed(page, table):
    return {first: rest for first, *rest in rows(page, table)}


def tiles(page, section):
    labels, figures = (page.locator(f"{section} {tag}").all_inner_texts() for tag in ("dt", "dd"))
    return dict(zip(labels, figures, strict=True))


def caption(page):
    return page.text_content("#flame-caption")


def search(page, text):
    page.fill("#search", text)
    page.wait_for_selector("#search[aria-busy=false]")


def _in_flame(page, depth, across):
    width = page.locator("#flame").bounding_box()["width"]
    return {"x": width * across, "y": FLAME_ROW * (depth + 0.5)}


def frame_at(page, depth, across):
    """The tip of the frame in a row of the flame graph, a share of the way across."""
    page.hover("#flame", position=_in_flame(page, depth, across))
    return tip(page)


def click_frame(page, depth, across):
    page.click("#flame", position=_in_flame(page, depth, across))


def tip(page):
    return page.locator("#tip header, #tip b").all_text_contents()


def drag(page, target, start, end):
    """Across a target, from one share of its width to another."""
    target.evaluate("node => node.scrollIntoView({block: 'center'})")
    box = target.bounding_box()
    y = box["y"] + box["height"] / 2
    page.mouse.move(box["x"] + box["width"] * start, y)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] * end, y, steps=3)
    page.mouse.up()


def chart(page, metric):
    """A metric's chart, scrolled to and drawn."""
    figure = page.locator(".chart", has=page.get_by_text(metric, exact=True)).first
    figure.evaluate("node => node.scrollIntoView({block: 'center'})")
    figure.and_(page.locator("[data-drawn]")).wait_for()
    return figure.locator(".plot")
