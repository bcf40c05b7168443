"""A real browser."""

import shutil

import pytest

from tests.report.samples import ID_PREFIX

QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
DESKTOP, PHONE = 1200, 360


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture
def read(browser, tmp_path):
    """Opens a page with every section unfolded, checks that it is sound, and gives its text."""

    def open_page(html):
        path, trouble = tmp_path / "report.html", []
        path.write_text(html, encoding="utf-8")
        page = browser.new_page(offline=True)
        for event in ("console", "pageerror", "dialog"):
            page.on(event, trouble.append)
        page.on("request", lambda each: each.url == path.as_uri() or trouble.append(each.url))
        page.goto(path.as_uri())
        page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
        for width in (DESKTOP, PHONE):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        assert page.evaluate("[...document.links].every(a => document.querySelector(a.hash))")
        assert page.locator("script, [onerror]").count() == 0
        text = page.inner_text("body")
        page.close()
        assert trouble == []
        assert ID_PREFIX not in html
        assert not {"nan", "+nan", "nan%", "+nan%", "inf", "None."} & set(text.split())
        return text

    return open_page
