"""The report in a real browser."""

import io
import shutil

import numpy as np
import polars as pl
import pytest
from playwright.sync_api import expect, sync_playwright
from pypdf import PdfReader

import polars_disc as disc

BROWSER_NAMES = ("chromium", "chromium-browser", "google-chrome", "chrome", "msedge")
BROWSER_PATH = next(filter(None, map(shutil.which, BROWSER_NAMES)), None)
LONG_NAME_TEMPLATE = "the_average_monthly_balance_of_the_customer_over_the_last_{}_months"
MARKUP_LEVEL = "</script><img src=x onerror=document.title='run'>"
IS_BEHIND_NAV_SCRIPT = """element => element.getBoundingClientRect().top
    < document.querySelector("nav").getBoundingClientRect().bottom - 1"""

pytestmark = pytest.mark.skipif(not BROWSER_PATH, reason="no Chromium, Chrome or Edge on PATH")


@pytest.fixture(scope="module")
def report_url(tmp_path_factory):
    """A report whose columns are, by rank: two long names, `job`, and x00 to x39 in any order."""
    rng = np.random.default_rng(0)
    row_count = 2000
    y = rng.random(row_count) < 0.3
    columns = {}
    for months in (24, 18):
        values = rng.normal(size=row_count) + y * months / 12
        columns[LONG_NAME_TEMPLATE.format(months)] = 1e6 * values
    levels = [MARKUP_LEVEL, "a rather long level " * 5]
    noisy_y = y ^ (rng.random(row_count) < 0.3)
    columns["job"] = np.array(levels)[noisy_y.astype(int)]
    columns |= {f"x{index:02}": rng.random(row_count) for index in range(40)}
    frame = pl.DataFrame({**columns, "default": y, "w": rng.integers(1, 900, row_count)})
    methods = {
        "job": disc.FixedLevels([[level] for level in levels]),
        LONG_NAME_TEMPLATE.format(24): ["dmiat", disc.EqualFrequency(5)],
        pl.selectors.float(): disc.EqualFrequency(2),
    }
    path = tmp_path_factory.mktemp("report") / "bins.html"
    model = disc.fit(frame[:1500], "default", methods=methods, weights="w", weight_type="frequency")
    model.report(path, holdout=frame[1500:], weights="w")
    return path.as_uri()


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=BROWSER_PATH, args=["--disable-quic"])


@pytest.fixture
def page(browser, report_url):
    """The open report. A script error, console message or external request fails the test."""
    page = browser.new_page(viewport={"width": 1100, "height": 600})
    errors = []

    def check_request(request):
        if not request.url.startswith(report_url):
            errors.append(request.url)

    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda message: errors.append(message.text))
    page.on("request", check_request)
    page.goto(report_url)
    yield page
    assert page.title() == "Bins for default"
    page.close()
    assert not errors


def test_search_scrolls_to_first_match(page):
    page.locator("footer").scroll_into_view_if_needed()
    page.get_by_role("searchbox").press_sequentially("X")
    visible_columns = page.locator(".column:visible")
    expect(visible_columns).to_have_count(40)
    assert not visible_columns.first.evaluate(IS_BEHIND_NAV_SCRIPT)
    expect(visible_columns.first).to_be_in_viewport()
    page.keyboard.type("yz")
    expect(page.get_by_text("No columns to show.")).to_be_visible()


def test_link_opens_column_and_back_restores_search(page, report_url):
    search = page.get_by_role("searchbox")
    visible_columns = page.locator(".column:visible")
    search.fill("x0")
    page.locator(".top-columns a").nth(2).click()
    expect(page.locator("#rank-3 svg")).to_be_in_viewport()
    expect(page.locator("#rank-3 td").first).to_have_text(MARKUP_LEVEL)
    expect(search).to_have_value("")
    page.go_back()
    expect(search).to_have_value("x0")
    expect(visible_columns).to_have_count(10)
    search.fill("x11")
    page.goto("about:blank")
    page.go_back()
    expect(search).to_have_value("x11")
    expect(visible_columns).to_have_count(1)
    page.goto("about:blank")
    page.goto(f"{report_url}#rank-30")
    expect(page.locator("#rank-30 svg")).to_be_in_viewport()
    assert not page.locator("#rank-30").evaluate(IS_BEHIND_NAV_SCRIPT)


def test_keyboard_opens_column_and_keeps_focus_visible(page):
    page.locator("#rank-43 > summary").press("Enter")
    expect(page.locator("#rank-43 svg")).to_be_visible()
    for _ in range(20):
        page.keyboard.press("Shift+Tab")
        assert not page.locator(":focus").evaluate(IS_BEHIND_NAV_SCRIPT)


def test_print_renders_every_open_chart(page):
    for rank in (2, 20, 43):
        page.locator(f"#rank-{rank}").evaluate("column => { column.open = true }")
    expect(page.locator("#rank-43 svg")).to_have_count(0)
    pdf_pages = PdfReader(io.BytesIO(page.pdf(format="A5"))).pages
    assert sum(pdf_page.extract_text().count("pale: holdout") for pdf_page in pdf_pages) == 5
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 560, "height": 800})
    assert find_overflowing_elements(page) == []


def test_narrow_viewport_has_no_overflow(page):
    page.set_viewport_size({"width": 390, "height": 3000})
    page.reload()
    for rank in (2, 3):
        page.locator(f"#rank-{rank} > summary").click()
        expect(page.locator(f"#rank-{rank} svg")).to_be_visible()
    assert find_overflowing_elements(page) == []
    scales = page.locator("figure svg").evaluate_all(
        "charts => charts.map(svg => svg.clientWidth / svg.viewBox.baseVal.width)"
    )
    assert min(scales) > 0.8


def find_overflowing_elements(page):
    """Return the texts of the names, cells and charts that overflow their box or the window."""
    return page.locator(".name, h2, [open] > section :is(th, td, svg)").evaluate_all(
        """elements => elements
            .filter(element => element.scrollWidth > element.clientWidth + 1
                || element.getBoundingClientRect().right > innerWidth)
            .map(element => element.textContent)"""
    )
