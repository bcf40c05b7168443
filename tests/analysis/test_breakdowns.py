"""Periods and segments."""

from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest

import abnet
from abnet.analysis.analyze import estimate
from abnet.analysis.estimand import Estimand, Period, Window
from abnet.analysis.options import AnalysisOptions
from abnet.analysis.prepare import exposure

FIRST, SECOND = (Window(None, datetime(2026, 2, day, tzinfo=UTC)) for day in (8, 15))


def metrics_of(column):
    return (
        abnet.Mean("mean", value=column, before="before"),
        abnet.Ratio("ratio", numerator=column, denominator="visits"),
        abnet.Quantile("median", value=column),
    )


@pytest.fixture(scope="module")
def case(experiment):
    assignment, outcomes = experiment
    graph, random = assignment.graph, np.random.default_rng(0)
    plan = np.where(random.random(graph.user_count) < 0.3, 1.0, np.nan)
    users = graph.attributes.assign(home=assignment.community, plan=plan, number=range(len(plan)))
    outcomes = outcomes.assign(again=outcomes.y, visits=1 + random.poisson(2, len(plan)))
    return replace(assignment, graph=replace(graph, attributes=users)), outcomes


def assert_same(ours, theirs, ignore=()):
    columns = theirs.columns.drop(list(ignore))
    ours, theirs = (frame[columns].reset_index(drop=True) for frame in (ours, theirs))
    pd.testing.assert_frame_equal(ours, theirs, rtol=1e-9)


def test_a_period_is_what_an_analysis_of_its_window_gives(case):
    periods = Period(FIRST, metrics_of("null")), Period(SECOND, metrics_of("again"))
    found = estimate(*case, Estimand(metrics_of("y"), periods=periods), AnalysisOptions())
    for window, column in (FIRST, "null"), (SECOND, "y"):
        alone = abnet.analyze(*case, metrics_of(column)).effects
        assert_same(found.periods[found.periods.end == window.end], alone[alone.community.isna()])
    assert found.periods.start.isna().all()


def test_a_segment_equal_to_the_communities_gives_their_rows(case):
    found = abnet.analyze(*case, metrics_of("y"), segments=["plan", "home"])
    ours, theirs = (
        found.segments.query("segment == 'home'"),
        found.effects.dropna(subset="community"),
    )
    assert theirs.query("is_primary").estimate.notna().all() and theirs.community.nunique() > 1
    assert_same(ours, theirs, ignore=["community", "p_adjusted"])
    assert list(ours.value) == list(theirs.community.astype(str))


def test_a_segment_that_cuts_across_clusters_finds_its_own_effect(case):
    assignment, outcomes = case
    gain = 2 * (assignment.arm == 1) * assignment.graph.attribute("plan").notna()
    found = abnet.analyze(assignment, outcomes.assign(y=outcomes.y + gain), ["y"], segments="plan")
    rows = found.segments.query("is_primary").set_index("value")
    assert rows.estimate.to_dict() == pytest.approx({"1": 3, "(missing)": 1}, abs=0.35)
    assert rows.users.sum() == len(outcomes)


def test_periods_and_segments_change_nothing_else_and_cross_no_more_edges(case, monkeypatch):
    assignment, outcomes = case
    outcomes = outcomes.assign(gappy=outcomes.y.where(outcomes.visits > 1))
    plain = Estimand(metrics_of("y"))
    period = Period(FIRST, (abnet.Mean("mean", value="gappy", missing="drop"),))
    theirs = estimate(assignment, outcomes, plain, AnalysisOptions())
    calls, real = [], exposure.near_and_far
    monkeypatch.setattr(exposure, "near_and_far", lambda *given: calls.append(1) or real(*given))
    asked = replace(plain, periods=(period,), segments=("plan",))
    ours = estimate(assignment, outcomes, asked, AnalysisOptions())
    for table in "effects", "parts", "tests", "exposure_curve":
        pd.testing.assert_frame_equal(
            getattr(ours, table), getattr(theirs, table), check_exact=True
        )
    assert (ours.notes, ours.health, len(calls)) == (theirs.notes, theirs.health, 1)
    assert theirs.periods.empty and theirs.periods.dtypes.equals(ours.periods.dtypes)


@pytest.mark.parametrize(("column", "why"), [("plann", "'plan'"), ("number", "in bands")])
def test_a_column_that_is_no_segment_is_refused(case, column, why):
    with pytest.raises(abnet.DataError, match=why):
        abnet.analyze(*case, ["y"], segments=[column])


def test_with_too_few_clusters_the_rows_say_so(clustered):
    frame = clustered([5, 5]).assign(side=["a", "b"] * 5)
    graph = abnet.Graph.from_edges({"src": [0], "dst": [1]}, users=frame[["user_id", "side"]])
    assignment = abnet.Assignment.from_frame(frame, graph=graph, cluster="cluster")
    rows = abnet.analyze(assignment, frame, ["y"], segments=["side"]).segments
    assert set(rows.value) == {"a", "b"} and rows.note.str.contains("fewer than two").all()
