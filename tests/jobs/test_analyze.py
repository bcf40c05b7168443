from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import pytest

import abnet
from abnet.errors import DataError, SpecError
from abnet.jobs.analyze import analyze
from abnet.jobs.assign import assign
from abnet.jobs.erase import erase
from abnet.report.results_charts import effects_so_far
from tests.job_fixtures import MEASURED, PEOPLE, SAMPLE, USERS, join, outcomes_of, overall
from tests.support.month import run_month
from tests.support.workspace import Workspace

LISTED = {"table": "users", "baseline": "before"}
EVENTS = {
    "outcomes": {"table": "events", "time": "at"},
    "metrics": [{"name": "n", "aggregate": "count"}],
}


def on(day, hour=0):
    return datetime(2026, 2, 1, hour, tzinfo=UTC) + timedelta(day - 1)


def checks(result, status):
    return {check.name: check.message for check in result.results.health if check.status == status}


def assigned(workspace, **keys):
    spec = workspace.spec(**{"users": LISTED, **MEASURED} | keys)
    assign(spec, as_of=on(1))
    workspace.put("outcomes", outcomes_of(workspace.assignments()))
    return spec


def events_until(end, first=-7):
    """Three events a day for each user, at any hour."""
    days = (on(end) - on(first)).days
    random, count = np.random.default_rng(0), 3 * USERS * days
    times = on(first) + pd.to_timedelta(random.integers(days * 86_400, size=count), "s")
    return pd.DataFrame({"user_id": random.integers(USERS, size=count), "at": times})


def test_the_stored_design_gives_pythons_results_after_the_sources_are_gone(each_workspace):
    weighted = SAMPLE.edges.assign(w=np.random.default_rng(0).random(len(SAMPLE.edges)))
    people = PEOPLE[50:].assign(tier=lambda rows: rows.country.where(rows.user_id % 7 > 0))
    each_workspace.put("edges", weighted)
    each_workspace.put("users", people)
    keys = {
        "graph": {"table": "edges", "weight": "w", "directed": True},
        "analysis": {"covariates": ["tier"]},
    }
    spec = assigned(each_workspace, **keys, design={"traffic": 0.8, "pinned": {"77": "treatment"}})
    for table in ("edges", "users"):
        each_workspace.execute(f"DROP TABLE {table}")
    result = analyze(spec)
    graph = abnet.Graph.from_edges(weighted, users=people, weight="w", directed=True)
    design = abnet.design_experiment(graph, baseline="before", traffic=0.8)
    drawn = design.assign("invites", pinned={"77": "treatment"})
    expected = abnet.analyze(drawn, each_workspace.read("outcomes"), ["y"], covariates=["tier"])
    pd.testing.assert_frame_equal(result.results.effects, expected.effects)
    assert "1 pinned users are excluded from the estimate." in result.results.notes
    analyze(spec)
    stored = each_workspace.read("abnet_results")
    assert stored.is_latest.astype(bool).sum() == len(expected.effects) == len(stored) / 2
    np.testing.assert_array_equal(
        stored.estimate.sort_values()[::2], expected.effects.estimate.sort_values()
    )


def test_new_users_stay_out_of_the_estimate_and_those_who_left_stay_in(workspace):
    spec = assigned(workspace, metrics=[{"name": "y", "missing": "zero"}])
    first = overall(analyze(spec).results)
    assert first.ci_low < 2 < first.ci_high
    workspace.put("users", PEOPLE[500:])
    join(workspace, {5000: [1], 5001: [2]})
    assign(spec)
    workspace.put("outcomes", pd.DataFrame({"user_id": ["5000"], "y": [1e6]}), append=True)
    results = analyze(spec).results
    assert overall(results).equals(first)
    assert "among existing users" in results.notes[0]


def test_named_communities_are_stored_by_number_and_name(workspace):
    analyze(assigned(workspace, communities={"column": "country"}))
    stored, table = (
        workspace.read("abnet_results").dropna(subset="community"),
        workspace.assignments(),
    )
    pairs = [set(zip(rows.community, rows.community_name, strict=True)) for rows in (stored, table)]
    assert pairs[0] == pairs[1] and len(pairs[0]) == 3


def test_a_pre_period_column_named_after_the_freeze_is_read_from_the_users(workspace):
    plain = overall(analyze(assigned(workspace, users={"table": "users"})).results)
    later = {"users": {"table": "users"}, "metrics": [{"name": "y", "before": "before"}]}
    result = analyze(workspace.spec(**MEASURED | later))
    assert overall(result.results).std_error < plain.std_error / 2
    assert "metric 'y'" in checks(result, "warn")["analysis_plan"]


def test_the_frozen_plan_decides_the_primary_estimator(workspace):
    assigned(workspace, analysis={"estimator": "difference"})
    result = analyze(workspace.spec(users=LISTED, **MEASURED, analysis={"alpha": 0.3}))
    assert (overall(result.results).estimator, result.results.alpha) == ("difference", 0.05)
    assert "analysis.estimator, analysis.alpha" in checks(result, "warn")["analysis_plan"]


def test_the_plan_follows_the_spec_until_the_start(workspace):
    assigned(workspace, starts=on(5))
    changed = workspace.spec(users=LISTED, **MEASURED, starts=on(5), analysis={"alpha": 0.1})
    assign(changed, as_of=on(4))
    assert analyze(changed, as_of=on(6)).results.alpha == 0.1
    again = workspace.spec(users=LISTED, **MEASURED, starts=on(5), analysis={"alpha": 0.2})
    assign(again, as_of=on(4))
    assert analyze(again, as_of=on(6)).results.alpha == 0.1


def test_a_phase_that_is_asked_for_is_analyzed_alone(workspace):
    design = {"traffic": 0.5, "ramp": [{"starts": on(4), "traffic": 1}]}
    spec = workspace.spec(users=LISTED, design=design, starts=on(1), ends=on(9), **EVENTS)
    workspace.put("events", events_until(9))
    assign(spec, as_of=on(1))
    with pytest.raises(SpecError, match="no phase 2"):
        analyze(spec, phase=2)
    assign(spec, as_of=on(4))
    first, last = analyze(spec, phase=1), analyze(spec, phase=2)
    early = analyze(spec, phase=2, as_of=on(6))
    assert [each.period.before for each in (first, last)] == [(on(-2), on(1)), (on(-4), on(1))]
    assert [each.results.interim for each in (first, early, last)] == [False, True, False]
    means = [overall(each.results).control_mean for each in (first, early, last)]
    assert means == pytest.approx([9, 6, 15], rel=0.05)
    assert overall(first.results).users == (workspace.assignments().phase == 1).sum()
    assert overall(last.results).users == USERS


def test_a_ramp_with_untimed_outcomes_says_what_they_must_cover(workspace):
    assigned(workspace, design={"traffic": 0.5})
    spec = workspace.spec(users=LISTED, **MEASURED)
    assign(spec, as_of=on(4))
    assert any("cover phase 2 alone" in note for note in analyze(spec).results.notes)


def test_the_report_follows_the_effect_over_time(workspace):
    spec = workspace.spec(users=LISTED, starts=on(1), ends=on(5), **EVENTS)
    assign(spec, as_of=on(1))
    workspace.put("events", events_until(5))
    result = analyze(spec, report=workspace.folder / "report.html")
    days = effects_so_far(result.results)
    assert list(days.day) == [on(day).date() for day in (1, 2, 3, 4)]
    assert list(days.control_mean) == pytest.approx([3, 6, 9, 12], rel=0.06)
    assert result.results.effects.equals(analyze(spec).results.effects)


def test_stored_results_say_which_days_they_cover(each_workspace):
    spec = each_workspace.spec(users=LISTED, starts=on(1), ends=on(5), **EVENTS)
    assign(spec, as_of=on(1))
    each_workspace.put("events", events_until(5))
    analyze(spec)
    row = each_workspace.read("abnet_results").iloc[0]
    names = ["pre_period_start", "pre_period_end", "window_start", "window_end"]
    moments = [on(1) - (on(5) - on(1)), on(1), on(1), on(5)]
    assert list(pd.to_datetime(row[names], utc=True)) == moments
    assert pd.isna(row.population)


def test_events_that_stop_short_fail_the_health_check(workspace):
    spec = workspace.spec(users=LISTED, starts=on(1), ends=on(8), **EVENTS)
    assign(spec, as_of=on(1))
    events = events_until(8)
    fast_clocks = events.head(3).assign(at=[on(7, 5), on(8), on(9)])
    by_day = events.assign(at=events["at"].dt.floor("D") + pd.Timedelta(hours=12))
    for rows, is_late in [
        (events, False),
        (by_day, False),
        (events[events["at"] < on(7, 18)], True),
        (by_day[by_day["at"] < on(7)], True),
        (events[events["at"] < on(1)], True),
        (pd.concat([events[events["at"] < on(5, 2)], fast_clocks]), True),
    ]:
        workspace.put("events", rows)
        result = analyze(spec)
        assert ("late_events" in checks(result, "fail")) == is_late == (not result.healthy)


def test_days_with_no_events_are_named(workspace):
    spec = workspace.spec(users=LISTED, starts=on(1), ends=on(8), **EVENTS)
    assign(spec, as_of=on(1))
    events = events_until(8)
    workspace.put("events", events[~events["at"].between(on(3), on(5))])
    assert "from 2026-02-03 to 2026-02-04" in checks(analyze(spec), "warn")["late_events"]
    days = (events["at"] - on(1)).dt.days.clip(0)
    workspace.put("events", events[np.random.default_rng(0).random(len(days)) < 0.3**days])
    assert analyze(spec).healthy  # They die away, which is no stop in the load.


def test_a_start_that_is_moved_later_keeps_treated_days_out_of_the_pre_period(workspace):
    assign(workspace.spec(starts=on(1), ends=on(8), **EVENTS), as_of=on(1))
    workspace.put("events", events_until(8))
    period = analyze(workspace.spec(starts=on(4), ends=on(8), **EVENTS)).period
    assert (period.start, period.before) == (on(4), (on(-3), on(1)))


@pytest.mark.parametrize("moved_to", [3, 6])
def test_traffic_raised_before_the_launch_moves_with_it(workspace, moved_to):
    for day, traffic in ((1, 0.5), (2, 1)):
        assign(workspace.spec(starts=on(4), design={"traffic": traffic}), as_of=on(day))
    workspace.put("events", events_until(8))
    period = analyze(workspace.spec(starts=on(moved_to), ends=on(8), **EVENTS)).period
    assert (period.phase, period.start) == (2, on(moved_to))


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"exposures": {"table": "users"}}, "exposures"),
        ({"metrics": [{"name": "y"}]}, "metric 'z' (removed)"),
        ({"metrics": [{"name": "z", "value": "y"}, {"name": "y"}]}, "which metric comes first"),
    ],
)
def test_a_departure_from_the_plan_is_named(workspace, change, named):
    planned = MEASURED | {"metrics": [{"name": "y"}, {"name": "z", "value": "y"}]}
    assigned(workspace, **planned)
    result = analyze(workspace.spec(users=LISTED, **planned | change))
    assert named in checks(result, "warn")["analysis_plan"]


def test_an_outside_experiment_with_no_start_says_that_all_events_count(workspace):
    workspace.put("old", PEOPLE.assign(arm=np.where(PEOPLE.user_id % 2, "control", "new")))
    workspace.put("events", events_until(2, first=1))
    result = analyze(workspace.spec(graph=None, assignment={"table": "old"}, **EVENTS))
    assert "no `starts`" in checks(result, "warn")["late_events"]


def test_events_before_the_assignment_do_not_count_when_there_is_no_start(workspace):
    spec = workspace.spec(users=LISTED, **EVENTS)
    assign(spec, as_of=on(1))
    workspace.put("events", events_until(3))
    assert overall(analyze(spec).results).control_mean == pytest.approx(6, rel=0.05)


def test_an_edited_assignment_table_fails_the_health_check(workspace):
    spec = assigned(workspace)
    workspace.execute("INSERT INTO abnet_members SELECT * FROM abnet_members LIMIT 1")
    assert "two_arms" in checks(analyze(spec), "fail")
    workspace.execute("DELETE FROM abnet_ties WHERE src < 10")
    with pytest.raises(DataError, match="abnet_ties holds"):
        analyze(spec)


def test_nothing_is_analyzed_before_the_assignment_or_the_start(workspace):
    with pytest.raises(DataError, match="abnet assign"):
        analyze(workspace.spec(**MEASURED))
    with pytest.raises(DataError, match="starts at 2026-02-05"):
        analyze(assigned(workspace, starts=on(5)), as_of=on(3))


@pytest.mark.parametrize(("mixed", "status"), [(0, "pass"), (3, "warn"), (100, "fail")])
def test_an_experiment_randomized_elsewhere(workspace, mixed, status):
    arm = np.random.default_rng(3).permutation(np.repeat(["control", "treatment"], USERS // 2))
    old = pd.DataFrame({"user_id": PEOPLE.user_id.astype(str), "arm": arm})
    flipped = old.head(mixed).replace({"arm": {"control": "treatment", "treatment": "control"}})
    workspace.put("old_test", pd.concat([old, flipped]))
    workspace.put("outcomes", outcomes_of(old.set_index("user_id")))
    spec = workspace.spec(users=LISTED, assignment={"table": "old_test"}, **MEASURED)
    result = analyze(spec)
    assert "two_arms" in checks(result, status)
    assert overall(result.results).users == USERS - mixed
    assert overall(result.results).estimate == pytest.approx(2, abs=0.3)
    with pytest.raises(SpecError, match="randomized elsewhere"):
        assign(spec)


def test_a_month_of_nightly_runs(tmp_path, new_warehouse_url):
    month = run_month(Workspace(tmp_path, new_warehouse_url("duckdb")), users=3000, seed=0, every=7)
    assert (month["moved"], month["shared"], month["late_load_failed"]) == (0, 0, ["late_events"])
    effects = month["effects"]
    assert effects.truth.between(effects.ci_low, effects.ci_high).all() and effects.healthy.all()
    assert (effects.estimate / effects.truth).mean() == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize(
    ("change", "warns"),
    [({"quantile": 0.5}, True), ({"missing": "drop"}, True), ({"missing": "zero"}, False)],
)
def test_a_frozen_mean_that_becomes_something_else_is_named(workspace, change, warns):
    assigned(workspace)
    spec = workspace.spec(users=LISTED, **MEASURED | {"metrics": [{"name": "y", **change}]})
    assert ("metric 'y'" in checks(analyze(spec), "warn").get("analysis_plan", "")) == warns


def test_users_that_are_narrowed_after_the_freeze_are_said_to_change_nothing(workspace):
    assigned(workspace)
    narrowed = {"query": "SELECT * FROM users WHERE country = 'DE'", "baseline": "before"}
    results = analyze(workspace.spec(users=narrowed, **MEASURED)).results
    assert overall(results).users == USERS
    assert any("has no effect" in note for note in results.notes)


def test_a_design_frozen_on_few_of_the_edges_fails_once_they_are_loaded(workspace):
    workspace.put("edges", SAMPLE.edges.sample(frac=0.05, random_state=0))
    spec = assigned(workspace)
    assert "missed_graph" not in checks(analyze(spec), "fail")
    workspace.put("edges", SAMPLE.edges)
    assert "missed_graph" in checks(analyze(spec), "fail")


def test_an_erasure_does_not_excuse_other_lost_rows(workspace):
    spec = assigned(workspace)
    erase(spec, ["7"])
    assert analyze(spec).healthy
    workspace.execute("DELETE FROM abnet_members WHERE user_id IN ('8', '9')")
    assert "two_arms" in checks(analyze(spec), "fail")
