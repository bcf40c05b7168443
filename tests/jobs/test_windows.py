"""Windows from entry and funnels, against the same figures from pandas."""

import numpy as np
import pandas as pd
import pytest

from abnet import Experiment
from abnet.errors import SpecError
from abnet.experiment.designing.history import read_history
from abnet.graph.graph import Graph
from abnet.warehouse.adapters import connect
from tests.job_fixtures import SAMPLE, USERS
from tests.support.entries import D3, EVENTS, FUNNEL, KEYS, RAMP, difference, in_window, rows_of
from tests.support.serving import on

DAY = pd.Timedelta(days=1)


def started(workspace, events=EVENTS, **keys):
    workspace.put("events", events)
    experiment = Experiment(workspace.spec(**KEYS | keys))
    experiment.assign(as_of=on(1))
    return experiment


def entered_at(moment):
    return pd.Series(moment, range(USERS))


def completes(events, steps):
    """The slow twin of a funnel."""
    left = list(steps)
    for kind in events.sort_values("at").kind:
        left = left[1:] if left[:1] == [kind] else left
    return not left


def test_windows_and_funnels_are_what_pandas_finds(each_workspace):
    window = {"window": {"from": "36 hours", "to": "4 days"}}
    metrics = [
        D3,
        {"name": "n", "window": {"from": "0 days", "to": "2 days"}},
        {"name": "kinds", "value": "kind", "aggregate": "distinct", **window},
        {"name": "bought", "funnel": FUNNEL},
        {"name": "early", "funnel": FUNNEL, "value": 2, **window},
        {"name": "rate", "funnel": FUNNEL, "numerator": 3, "denominator": 2},
    ]
    results = started(each_workspace, metrics=metrics).analyze().results
    entry, rows = entered_at(on(2)), rows_of(results.effects)

    def funnel(first, last, *steps):
        return in_window(entry, first, last).groupby("user_id").apply(completes, steps)

    expected = {
        "d3": in_window(entry, 3, 4).groupby("user_id").size() > 0,
        "n": in_window(entry, 0, 2).groupby("user_id").n.sum(),
        "kinds": in_window(entry, 1.5, 4).groupby("user_id").kind.nunique(),
        "bought": funnel(0, 14, "view", "cart", "order"),
        "early": funnel(1.5, 4, "view", "cart"),
    }
    for name, values in expected.items():
        found = rows.estimate[name], rows.control_mean[name]
        assert found == pytest.approx(difference(each_workspace, values)), name
    carted = funnel(0, 14, "view", "cart")
    rate = difference(each_workspace, expected["bought"], carted.index[carted])
    assert (rows.estimate["rate"], rows.control_mean["rate"]) == pytest.approx(rate)
    assert any("'rate' is a ratio" in note for note in results.notes)
    assert results.healthy and results.weeks.empty and "rate" not in set(results.totals.metric)


def test_an_open_window_has_no_estimate_and_says_when_it_will(workspace):
    experiment = started(workspace, metrics=[D3, {"name": "n"}])
    results = experiment.analyze(as_of=on(5, 23), report=workspace.folder / "report.html").results
    rows = rows_of(results.effects)
    assert np.isnan(rows.estimate["d3"]) and rows.users.tolist() == [0, USERS]
    assert "2026-02-06 00:00 UTC" in rows.note["d3"]
    assert results.healthy and results.decision.action == "continue"
    assert "year" not in " ".join(results.decision.reasons)
    experiment.stop(as_of=on(5, 23))
    assert "No window for 'd3' lies" in rows_of(experiment.analyze().results.effects).note["d3"]


def test_a_ramp_counts_each_user_once_from_their_own_entry(workspace):
    experiment = started(workspace, design=RAMP, metrics=[D3, {"name": "buy", "funnel": FUNNEL}])
    experiment.assign(as_of=on(4, 6))
    experiment.assign(as_of=on(9))
    phase = workspace.assignments().phase.rename(int)
    entry = phase.map({1: on(2), 2: on(4, 6), 3: on(9)})
    active = in_window(entry, 3, 4).groupby("user_id").size() > 0

    def assert_counts(phases, **when):
        cohorts = [phase.index[phase == each] for each in phases]
        sizes = [len(each) for each in cohorts]
        found = [difference(workspace, active, each)[0] for each in cohorts]
        results = experiment.analyze(**when).results
        row = rows_of(results.effects).loc["d3"]
        assert (row.users, row.estimate) == (sum(sizes), pytest.approx(np.average(found, 0, sizes)))
        return " ".join(results.notes)

    assert_counts([1, 2, 3])
    assert f"{(phase == 3).sum()} users whose window has not" in assert_counts([1, 2], as_of=on(12))
    experiment.pause(as_of=on(12, 5))
    experiment.resume(as_of=on(12, 7))
    assert f"{(phase == 3).sum()} users whose window meets a pause" in assert_counts([1, 2])


def test_with_a_log_users_enter_at_their_first_exposure(workspace):
    exposures = {"table": "events", "time": "at", "where": "kind = 'view'"}
    results = started(workspace, exposures=exposures).analyze(as_of=on(9)).results
    entry = (
        in_window(entered_at(on(2)), 0, 7).query("kind == 'view'").groupby("user_id")["at"].min()
    )
    entry = entry[entry + 4 * DAY <= on(9)]
    active = in_window(entry, 3, 4).groupby("user_id").size() > 0
    row = rows_of(results.effects).loc["d3"]
    assert row.users == len(entry)
    assert row.estimate == pytest.approx(difference(workspace, active, entry.index)[0])


def test_arms_that_hasten_the_first_exposure_get_no_estimate(workspace):
    experiment = started(workspace, exposures={"table": "log", "time": "at"})
    users = workspace.assignments().reset_index()
    hours = np.random.default_rng(0).uniform(0, np.where(users.arm == "control", 168, 100))
    log = users[["user_id"]].assign(at=on(2) + pd.to_timedelta((hours * 3600).astype(int), "s"))
    workspace.put("log", log)
    results = experiment.analyze(as_of=on(9)).results
    row = rows_of(results.effects).loc["d3"]
    assert np.isnan(row.estimate) and "arms differ in whose window" in row.note
    assert results.healthy


@pytest.mark.parametrize(
    ("zone", "form"),
    [("Asia/Tokyo", "date"), ("Europe/Berlin", "time"), ("America/Lima", "unix")],
)
def test_daily_totals_fall_on_the_days_of_their_zone(workspace, zone, form):
    """Berlin's clocks change on the third day."""
    days = pd.date_range("2026-03-20", periods=16, tz=zone)
    stamps = {"date": days.strftime("%Y-%m-%d"), "time": days, "unix": days.as_unit("s").asi8}
    rows = pd.DataFrame({"at": stamps[form], "n": np.arange(16.0) - 7})
    rows = rows.merge(pd.DataFrame({"user_id": range(USERS)}), "cross")
    rows["n"] += np.random.default_rng(0).normal(0, 0.01, len(rows))
    dates = {"starts": days[7].isoformat(), "ends": days[15].isoformat()}
    metrics = [{"name": "n", "window": D3["window"]}]
    experiment = started(workspace, rows, metrics=metrics, **dates)
    closed, early = (
        rows_of(experiment.analyze(as_of=days[11] - hours * DAY / 24).results.effects).control_mean
        for hours in (0, 2)
    )
    assert closed["n"] == pytest.approx(3, abs=0.01) and np.isnan(early["n"])
    split = [{"name": "n", "window": {"to": "36 hours"}}]
    with pytest.raises(SpecError, match="totals of 24 hours"):
        Experiment(workspace.spec(**KEYS | dates | {"metrics": split})).analyze()


def test_an_outside_experiment_enters_at_its_start(workspace):
    experiment = started(workspace)
    workspace.put("arms", workspace.assignments().reset_index()[["user_id", "arm", "cluster_id"]])
    keys = {key: value for key, value in KEYS.items() if key != "design"}
    keys["assignment"] = {"table": "arms", "cluster": "cluster_id"}
    ours, theirs = experiment, Experiment(workspace.spec(name="outside", **keys))
    found = [rows_of(each.analyze().results.effects).estimate["d3"] for each in (ours, theirs)]
    assert found[0] == pytest.approx(found[1])
    with pytest.raises(SpecError, match="starts: needed"):
        Experiment(workspace.spec(name="outside", **keys | {"starts": None})).analyze()


def test_check_plan_and_export_take_a_window_or_name_it(workspace):
    experiment = started(workspace, metrics=[D3, {"name": "buy", "funnel": FUNNEL}])
    counts = experiment.check().outcomes["users_with_value"]
    assert counts["d3"] == in_window(entered_at(on(2)), 3, 4).user_id.nunique()
    assert any("'d3' is left out" in note for note in experiment.export("eppo").notes)
    assert set(workspace.read("abnet_totals").metric.dropna()) == {"buy"}
    share = in_window(entered_at(on(2)), -1, 0).user_id.nunique() / USERS
    with connect(workspace.url) as warehouse:
        past = read_history(
            experiment.spec, warehouse, Graph.from_edges(SAMPLE.edges), 14
        ).arguments
    assert np.sum(past["history"][past["metric"].value]) / USERS == pytest.approx(share, abs=0.002)


def test_a_window_is_not_extrapolated(workspace):
    spec = started(workspace, metrics=[D3 | {"window": {"to": "12 days"}}]).spec
    graph = Graph.from_edges(SAMPLE.edges)
    with connect(workspace.url) as warehouse:
        for days, words in [(14, "go back only 10 days"), (11, "only the plan's 11")]:
            past = read_history(spec, warehouse, graph, days)
            assert not past.arguments and words in past.notes[0]
        by_days = workspace.spec(**KEYS, plan={"solve_for": "days", "lift": 0.1})
        with pytest.raises(SpecError, match="more days add no power"):
            read_history(by_days, warehouse, graph, 14)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"window": {"from": "3 days", "to": "3 days"}}, "must be after `from`"),
        ({"window": {"to": 3}}, "length of time"),
        ({"window": {"to": "1 day"}, "quantile": 0.5, "of": "events"}, "takes no `window`"),
        ({"funnel": ["a", "a"]}, "two or more steps"),
        ({"funnel": FUNNEL, "aggregate": "count"}, "leave out `aggregate`"),
        ({"funnel": FUNNEL, "value": 4}, "from 1 to 3"),
        ({"funnel": FUNNEL, "numerator": 1, "denominator": 2}, "a later step"),
    ],
)
def test_a_wrong_definition_is_named(workspace, keys, message):
    with pytest.raises(SpecError, match=message):
        workspace.spec(metrics=[{"name": "m", **keys}])


def test_a_window_needs_times(workspace):
    with pytest.raises(SpecError, match="needs events with times"):
        Experiment(workspace.spec(**KEYS | {"outcomes": {"table": "users"}})).check()
