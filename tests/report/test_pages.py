"""Both reports in a real browser, and their summaries through a real Markdown parser."""

import re
from dataclasses import replace
from functools import cache

import matplotlib
import pytest
from markdown_it import MarkdownIt

import abnet
from abnet.analysis.results import Check
from abnet.report.context import Context
from abnet.report.page import _with_code
from abnet.report.plan_page import plan_html
from abnet.report.plan_summary import plan_markdown
from abnet.report.results_page import results_html
from abnet.report.results_summary import results_markdown, results_text
from tests.report.samples import ID_PREFIX, MARKUP, analyzed, coefficients, graph_of, made_up

FAILED = Check("sample_ratio", "fail", f"The arm {MARKUP} is empty.")


@cache
def one_plan():
    graph = graph_of(20, MARKUP)
    found = abnet.find_communities(graph, column="group")
    return abnet.plan(graph, baseline=f"before{MARKUP}", communities=found, lift=0.03)


def planned(communities):
    """Planning is slow, so one plan stands in for those of the smaller graphs."""
    plan, graph = one_plan(), graph_of(communities, MARKUP)
    found = abnet.find_communities(graph, column="group")
    design = abnet.design_experiment(graph, communities=found, cluster="circle")
    rows = plan.communities[plan.communities.community.isin(found.names)]
    context = Context(
        f"{MARKUP}invites", lcanr=coefficients(communities, MARKUP), guardrails=["On crashes."]
    )
    return replace(plan, design=design, communities=rows), context


@pytest.mark.parametrize(("communities", "metrics", "arms"), [(1, 1, 2), (5, 2, 3)])
def test_the_analysis_report(read, communities, metrics, arms):
    results, context = analyzed(communities, metrics, arms=arms)
    text = read(results_html(results, context))
    sections = ["Launch arm", "health checks passed", "to everyone would raise", "ordinary test"]
    sections += ["effect over time", "Other ways to estimate", "estimate assumes", "To reproduce"]
    places = [text.index(section) for section in sections]
    assert places == sorted(places)
    assert ("By community" in text) == (communities > 1)
    shown = float(re.search(r"users' metric 0 by ([\d.]+)%", text)[1]) / 100
    chosen = results.effects[results.effects.arm == results.decision.arm]
    assert shown == pytest.approx(chosen.relative_lift.iloc[0], abs=0.005)


def test_a_large_analysis_with_markup_in_every_name(read):
    results, context = analyzed(20, 20, MARKUP)
    assert FAILED.message in read(results_html(replace(results, health=(FAILED,)), context))
    text = read(results_html(results, replace(context, spec_file=f"{MARKUP}.yaml")))
    for name in ("invites", "arm 1", "metric 19", "group 19", "Command"):
        assert MARKUP + name in text
    assert f"age{MARKUP}, on having ties" in text


def test_a_report_with_no_estimate_and_no_context(read):
    results = made_up(total=(float("nan"),) * 2, spillover=None, row={"note": "It never varies."})
    assert "cannot be estimated" in read(results_html(results))


@pytest.mark.parametrize("communities", [1, 5, 20])
def test_the_plan_report(read, communities):
    plan, context = planned(communities)
    text = read(plan_html(plan, context))
    sections = [
        plan.recommendation,
        "On crashes.",
        "Bias against noise",
        "chance of detecting an effect",
    ]
    sections += ["A/A tests", "The communities", "Which traits drive ties"]
    places = [text.index(section) for section in sections]
    assert places == sorted(places)
    assert f"{MARKUP}group {communities - 1}" in text
    assert ("In each community" in text) == (communities > 1)


def test_a_plan_that_can_detect_nothing_and_has_no_earlier_data(read):
    plan, _ = planned(1)
    hopeless = replace(
        plan,
        verdict="too_small",
        answer=replace(plan.answer, solved_for="effect", effect=None, lift=None, reached=False),
        designs=plan.designs.assign(detectable_effect=float("nan")),
        power_curves=plan.power_curves.assign(lift=float("nan")),
        aa=None,
        metric=None,
    )
    text = read(plan_html(hopeless))
    assert text.index("Too small") < text.index("none") < text.index("No A/A test was run")
    assert "SD is a standard deviation" in text


def test_a_notebook_cell_leaves_the_notebook_alone(read, browser):
    cells = analyzed(20, 20, MARKUP)[0]._repr_html_() + planned(20)[0]._repr_html_()
    assert f"{MARKUP}metric 19" in read(f"<!doctype html><meta charset=utf-8>{cells}")
    page, looks = browser.new_page(offline=True), []
    for extra in ("", cells):
        page.set_content(f"<h2>a</h2><p><small>b</small></p><table><td>c</table>{extra}")
        looks.append([page.locator(tag).first.bounding_box() for tag in ("h2", "small", "td")])
    assert looks[0] == looks[1]


def test_a_key_in_a_note_is_shown_as_code():
    assert _with_code("Set `starts` <b>") == "Set <code>starts</code> &lt;b&gt;"


def test_names_stay_text_in_markdown():
    parser = MarkdownIt("commonmark").enable("table")
    for text in (results_markdown(*analyzed(20, 20, MARKUP)), plan_markdown(*planned(20))):
        inline = [child for token in parser.parse(text) for child in token.children or ()]
        kinds = {child.type for child in inline}
        assert kinds <= {"text", "strong_open", "strong_close", "code_inline"}
        assert any(child.content == f"{MARKUP}group 7" for child in inline)
        assert ID_PREFIX not in text


def test_names_cannot_drive_a_terminal():
    text = results_text(made_up(row={"metric": "a\x1b[2J\nb"}))
    assert "\x1b" not in text
    assert "a [2J b" in text


def test_a_report_is_the_same_whatever_the_callers_chart_settings(tmp_path):
    results, _ = analyzed(1, 1, arms=2)
    results.to_html(tmp_path / "first.html", name="café")
    with matplotlib.rc_context({"text.usetex": True, "lines.linewidth": 9}):
        results.to_html(tmp_path / "second.html", name="café")
        assert matplotlib.rcParams["lines.linewidth"] == 9
    assert (tmp_path / "first.html").read_bytes() == (tmp_path / "second.html").read_bytes()
    assert "<h1>café</h1>".encode() in (tmp_path / "first.html").read_bytes()
