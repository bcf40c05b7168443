"""A real browser, and a real Jupyter kernel."""

import json
import shutil
import sys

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


@pytest.fixture
def run_cell(tmp_path, monkeypatch):
    """Gives what a cell displays, by its media type. The kernel is this environment's Python."""
    pytest.importorskip("ipykernel")
    manager = pytest.importorskip("jupyter_client.manager")
    command = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    (tmp_path / "kernels/own").mkdir(parents=True)
    (tmp_path / "kernels/own/kernel.json").write_text(json.dumps({"argv": command}))
    for name in ("JUPYTER_PATH", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR"):
        monkeypatch.setenv(name, str(tmp_path))

    with manager.run_kernel(kernel_name="own", cwd=str(tmp_path)) as client:

        def run(code):
            sent = []
            reply = client.execute_interactive(code, output_hook=sent.append, timeout=120)
            assert reply["content"]["status"] == "ok", reply["content"]
            # A display that raises is reported beside an "ok".
            (shown,) = (e for e in sent if e["msg_type"] not in ("status", "execute_input"))
            return shown["content"]["data"]

        yield run
