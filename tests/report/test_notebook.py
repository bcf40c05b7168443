"""What a real Jupyter kernel sends to a notebook."""

import json
import pickle
import sys

import pytest

from abnet.jobs.analyze import Analyzed
from abnet.jobs.plan import Planned
from tests.report.samples import MARKUP, analyzed
from tests.report.test_pages import planned

ORDINARY = "<!doctype html><meta charset=utf-8>"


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


def test_results_and_plans_display_themselves(run_cell, read, browser, tmp_path):
    (results, context), (plan, about) = analyzed(5, 2, MARKUP, arms=3), planned(5)
    jobs = Analyzed("a", None, results, context, {}, None), Planned("a", plan, about, None)
    (tmp_path / "made.pickle").write_bytes(pickle.dumps(jobs))
    shown = run_cell(
        "import pathlib, pickle\n"
        "analyzed, planned = pickle.loads(pathlib.Path('made.pickle').read_bytes())\n"
        "analyzed.results"
    )
    assert shown["text/plain"] == str(results)
    assert read(ORDINARY + shown["text/html"]).split("\n")[2].startswith(f"Launch {MARKUP}arm")
    assert f"{MARKUP}invites" in read(ORDINARY + run_cell("analyzed")["text/html"])
    for name in ("planned", "planned.plan"):
        assert plan.recommendation in read(ORDINARY + run_cell(name)["text/html"])

    with browser.new_page(offline=True, color_scheme="dark") as page:
        for is_light in ("true", "false"):
            page.set_content(f"<body data-jp-theme-light={is_light}>{shown['text/html']}")
            ground = page.locator(".abnet").evaluate("e => getComputedStyle(e).backgroundColor")
            assert (ground == "rgb(255, 255, 255)") == (is_light == "true")
