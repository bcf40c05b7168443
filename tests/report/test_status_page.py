"""The status page in a real browser, and its summary through a real Markdown parser."""

import pandas as pd
from markdown_it import MarkdownIt

from abnet import Experiment
from abnet.report.status_page import status_html
from abnet.report.status_summary import status_markdown, status_text
from tests.report.samples import MARKUP


def test_names_and_reasons_stay_text(workspace, read):
    arms, name = ["control", f"{MARKUP}one", "two"], f"{MARKUP}name" + "w" * 80
    spec = workspace.spec(
        name=name,
        owner=f"{MARKUP}owner",
        description=f"{MARKUP}description",
        users={"table": "users"},
        design={"arms": arms, "cluster": "school", "layer": f"{MARKUP}layer"},
        outcomes={"table": "outcomes"},
        metrics=[{"name": f"{MARKUP}metric", "value": "y"}],
    )
    experiment = Experiment(spec)
    assert "no experiments" in read(status_html(experiment.status()))
    experiment.assign(as_of="2026-02-01")
    users = workspace.assignments(name)
    level = 10 + users.arm.map(arms.index) + users.index.astype(int) % 7
    workspace.put("outcomes", pd.DataFrame({"user_id": users.index, "y": level}))
    experiment.analyze()
    experiment.launch(arms[1], reason=f"\x1b[2J\n# {MARKUP}reason")
    status = experiment.status()

    text = read(status_html(status))
    rendered = MarkdownIt("commonmark").enable("table").render(status_markdown(status))
    for word in ("name", "owner", "description", "layer", "metric", "one", "reason"):
        assert MARKUP + word in text
    assert not any(tag in rendered for tag in ("<img", "<script", "<h1"))
    assert "\x1b" not in status_text(status) and "\n# " not in status_text(status)
