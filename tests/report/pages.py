"""Opening a page in a browser, and the checks that every report must pass."""

import re
from contextlib import contextmanager

WIDTHS = 390, 768, 1280
HEIGHT = 800
# Lists the table cells that a reader can't see whole, or whose column has no visible title.
FIND_LOST_CELLS = """() => [...document.querySelectorAll("table.stacked td[data-title]")]
  .filter((cell) => cell.checkVisibility())
  .filter((cell) => {
    const header = cell.closest("table").tHead.rows[0].cells[cell.cellIndex];
    const isStacked = getComputedStyle(cell).display !== "table-cell";
    const label = getComputedStyle(cell, "::before").content.slice(1, -1);
    const title = isStacked ? label : header.innerText;
    const box = cell.firstElementChild.getBoundingClientRect();
    const limit = cell.closest(".table").getBoundingClientRect().right;
    const isCut = box.right > limit + 1 || box.left < 0 || !box.width;
    return isCut || title.trim() !== header.textContent;
  }).map((cell) => cell.outerHTML)"""


@contextmanager
def open_page(browser, path, width=1280):
    """Yield the page with touch input. Fail on any error, dialog or further request."""
    page = browser.new_page(viewport={"width": width, "height": HEIGHT}, has_touch=True)
    url, errors = path.absolute().as_uri(), []
    page.on("console", lambda message: message.type == "error" and errors.append(message.text))
    page.on("pageerror", lambda error: errors.append(error))
    page.on("dialog", lambda dialog: errors.append(dialog.message))
    page.on("request", lambda request: request.url != url and errors.append(request.url[:80]))
    page.goto(url)
    yield page
    page.close()
    assert errors == []


def list_column(table, index):
    return table.locator(f"tbody tr > :nth-child({index + 1})").all_text_contents()


def parse_number(text):
    return float(re.search(r"−?[\d.]+", text)[0].replace("−", "-"))


def check_layout(page):
    """Check the navigation bar, the headings, the collapsed sections and every table."""
    width = page.viewport_size["width"]
    for link in page.locator("nav a").all()[:0:-1]:
        link.tap()
        heading = page.locator(f"{link.get_attribute('href')} > h2").bounding_box()
        bar = page.locator("nav").bounding_box()
        assert bar["y"] == 0
        assert bar["height"] <= heading["y"] + 1 < HEIGHT
    for section in page.locator("section.analysis").all():
        name = section.get_attribute("id").removeprefix("answer-")
        assert all(x.startswith(name) for x in section.locator("h2, h3").all_text_contents())

    diagnostics = page.locator("details.diagnostics").first
    assert diagnostics.locator("table").first.is_hidden()
    diagnostics.locator("summary").tap()
    assert diagnostics.locator("table").first.is_visible()
    page.evaluate("document.querySelectorAll('details').forEach((x) => (x.open = true))")
    page.evaluate("document.querySelectorAll('.more').forEach((x) => x.click())")
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.evaluate(FIND_LOST_CELLS) == []
    assert page.evaluate("[...document.images].every((image) => image.naturalWidth > 0)")


def check_one_p_is_reported(page):
    """Check that each p in the opening tables is the one in its analysis's section."""
    rows = page.locator(".overview tr:has(a), .screen tr:has(a)").all()
    assert rows
    for row in rows:
        p = row.locator("[data-title=p]").text_content().replace("\N{NO-BREAK SPACE}", " ")
        section = page.locator(row.locator("a").get_attribute("href"))
        statements = re.findall(
            r"(?:Evidence|report is )p (?:= )?((?:≤ )?\d\.\d+)", section.text_content()
        )
        assert statements == [p, p]


def check_print(page):
    """Check that print shows every collapsed section and row, within the width of a sheet."""
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 680, "height": HEIGHT})
    is_all_visible = "[...document.querySelectorAll('tr, img')].every((x) => x.checkVisibility())"
    assert page.evaluate(is_all_visible)
    assert page.evaluate("document.documentElement.scrollWidth") <= 680
    assert page.locator("nav").is_hidden()
    assert page.locator("#viewer").is_hidden()
