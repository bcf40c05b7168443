"""What counts from each user's entry, on an engine and on one machine."""

import pandas as pd

from abnet import Experiment
from tests.spark.test_jobs import assert_same_analysis
from tests.support.entries import D3, EVENTS, FUNNEL, KEYS, RAMP, rows_of, with_arrivals
from tests.support.serving import on


def test_windows_from_a_log_in_a_ramp_and_funnels(workspace, small_engine):
    keys = KEYS | {
        "design": RAMP,
        "exposures": {"table": "events", "time": "at"},
        "metrics": [D3, {"name": "bought", "funnel": FUNNEL}],
        "analysis": {"permutations": 0},
    }
    workspace.put("events", EVENTS)
    for day in (1, 4):
        Experiment(workspace.spec(**keys)).assign(as_of=on(day))
    results = assert_same_analysis(workspace, small_engine, keys, as_of=on(9))
    assert any("first logged exposure" in note for note in results.notes)
    assert rows_of(results.effects).estimate.notna().all()


def test_new_users(workspace, small_engine):
    keys = {"metrics": [{"name": "n"}, D3]}
    keys["analysis"] = KEYS["analysis"] | {"covariates": ["before"]}
    with_arrivals(workspace, **keys)
    ours, theirs = (
        Experiment(workspace.spec(**KEYS | keys, engine=engine)).analyze(as_of=on(9)).results
        for engine in (small_engine, "local")
    )
    assert ours.new_users.estimate.count() == 2 and ours.health == theirs.health
    pd.testing.assert_frame_equal(ours.new_users, theirs.new_users)
