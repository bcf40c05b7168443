from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest

from abnet.errors import AbnetError
from abnet.jobs.assign import assign
from abnet.jobs.check import check
from abnet.jobs.plan import plan
from abnet.planning import comparison, forecast
from tests.job_fixtures import MEASURED, PEOPLE, SAMPLE, USERS

LISTED = {"table": "users", "baseline": "before"}


def test_assign_freezes_the_recommended_design(workspace):
    spec = workspace.spec(users=LISTED | {"covariates": ["country"]})
    planned = plan(spec, report=workspace.folder / "plan.md")
    assert workspace.assignments().empty and len(workspace.read("abnet_lcanr"))
    assert planned.plan.recommendation[:30] in (workspace.folder / "plan.md").read_text("utf-8")
    result = assign(spec)
    assert "recommended" in result.notes[0]
    assert result.design == planned.plan.design.summary()
    expected = planned.plan.design.assign("invites").to_frame().set_index("user_id").sort_index()
    pd.testing.assert_frame_equal(
        workspace.assignments()[expected.columns], expected, check_dtype=False
    )
    assert "already assigned" in plan(spec).summary()["notes"][0]


def test_assign_says_when_the_inputs_have_changed_since_the_plan(workspace):
    fixed = {"method": "3-net"}
    for name in ("invites", "stories"):
        plan(workspace.spec(name=name, users=LISTED, design=fixed))
    halved = workspace.spec(name="stories", users=LISTED, design=fixed | {"traffic": 0.5})
    assert "(design.traffic)" in assign(halved).notes[0]
    workspace.put("edges", SAMPLE.edges[100:])
    assert "edges have changed" in assign(workspace.spec(users=LISTED, design=fixed)).notes[0]


def test_a_plan_in_a_layer_takes_the_layers_clusters(workspace):
    design = {"layer": "feed", "traffic": 0.5}
    first = assign(workspace.spec(users=LISTED, design=design))
    found = plan(workspace.spec(name="stories", users=LISTED, design=design)).plan
    assert found.design.summary()["clusters"] == first.design["clusters"]


@pytest.mark.parametrize("table", ["users", "outcomes"])
def test_noise_comes_from_the_pre_period_column_and_never_the_outcome(workspace, table):
    workspace.put(
        "outcomes", pd.DataFrame({"user_id": PEOPLE.user_id, "y": 1e6, "before": PEOPLE.before})
    )
    keys = {"users": {"table": "users"} if table == "users" else {}, "design": {"method": "user"}}
    spec = workspace.spec(**MEASURED | keys | {"metrics": [{"name": "y", "before": "before"}]})
    assert plan(spec).plan.control_mean == pytest.approx(10, abs=0.2)


def test_events_from_before_the_start_solve_for_the_days(workspace):
    random, count = np.random.default_rng(0), 20 * USERS
    starts = datetime(2026, 2, 1, tzinfo=UTC)
    times = starts + pd.to_timedelta(random.uniform(-10, 10, count), "D").round("s")
    events = pd.DataFrame({"user_id": random.integers(USERS, size=count), "at": times})
    workspace.put("events", events.assign(n=np.where(times < starts, 1, 1000)))
    keys = {
        "outcomes": {"table": "events", "time": "at"},
        "metrics": [{"name": "n"}],
        "starts": starts,
    }
    days = []
    for lift in (0.1, 0.2):
        question = {"solve_for": "days", "lift": lift}
        found = plan(workspace.spec(**keys, plan=question, design={"resolution": 30})).plan
        days.append(found.answer.days)
    assert found.control_mean == pytest.approx(5, rel=0.05)  # Ten days: a window and its before.
    assert days[0] > days[1]


STARTS = datetime(2026, 2, 1, tzinfo=UTC)
EVENTS = {
    "outcomes": {"table": "events", "time": "at"},
    "metrics": [{"name": "n"}],
    "starts": STARTS,
    "users": {"table": "users"},
    "design": {"cluster": "school"},
}
EVERYONE_TREATED = dict.fromkeys(map(str, range(0, USERS, 20)), "treatment")
ENDED = EVENTS | {"ends": "2026-02-15"}


@pytest.fixture
def events(workspace, monkeypatch):
    """One a day for each user, for eight weeks. Plans compare no other designs."""
    monkeypatch.setattr(comparison, "designs_to_compare", lambda by, own: [(by.cluster(own), own)])
    monkeypatch.setattr(forecast, "AA_DRAWS", 20)
    monkeypatch.setattr(comparison, "CAREFUL_DRAWS", 32)
    random, count = np.random.default_rng(0), 56 * USERS
    times = STARTS - pd.to_timedelta(random.uniform(0.001, 56, count), "D").round("s")
    rows = pd.DataFrame({"user_id": random.integers(USERS, size=count), "at": times, "n": 1})
    workspace.put("events", rows)
    return rows


def test_with_no_end_the_plan_is_for_an_early_look(workspace, events):
    keys = {"analysis": {"estimator": "adjusted"}}
    effect = plan(workspace.spec(**ENDED, **keys)).plan.answer.effect
    answer = plan(workspace.spec(**EVENTS, **keys, plan={"effect": effect})).plan.answer
    # 2.9 standard errors, against a critical value of 3.3.
    assert answer.days == 14 and answer.power == pytest.approx(0.33, abs=0.12)
    assert "Setting `ends` to the end of day 14 would raise the chance to 80%" in answer.sentence


def test_the_plan_adjusts_for_other_metrics_that_exist(workspace, events):
    level = np.random.default_rng(1).gamma(2, 1, USERS)[events.user_id]
    noisy = level + np.random.default_rng(2).normal(0, 1, len(events))
    is_recent = events["at"] >= STARTS - pd.Timedelta(days=14)
    workspace.put("events", events.assign(n=noisy * is_recent, visits=level))
    keys = ENDED | {"analysis": {"estimator": "adjusted"}}
    others = [{"name": "visits"}, {"name": "later", "table": "absent"}]
    alone, helped = (
        plan(workspace.spec(**keys | {"metrics": [{"name": "n"}, *more]})).plan.answer.effect
        for more in ([], others)
    )
    assert helped < 0.8 * alone


def test_days_that_disagree_with_the_end(workspace, events):
    early, late = (plan(workspace.spec(**ENDED, plan={"days": days})) for days in (7, 28))
    assert early.plan.answer.days == 7 and "Before `ends`" in early.plan.answer.sentence
    assert late.plan.answer.days == 14 and "stops at `ends`" in late.context.notes[0]


def test_the_specs_estimator_and_covariates_are_planned_for(workspace, events):
    workspace.put("events", events.assign(n=PEOPLE.before[events.user_id].to_numpy()))
    plain, adjusted, with_trait = (
        plan(workspace.spec(**ENDED, analysis=keys)).plan.answer.effect
        for keys in (
            {"estimator": "difference"},
            {"estimator": "adjusted"},
            {"estimator": "adjusted", "covariates": ["before"]},
        )
    )
    assert with_trait < 0.97 * adjusted and with_trait < 0.92 * plain


def test_an_exposure_log_is_planned_from_its_own_history(workspace, events):
    spec = workspace.spec(**ENDED, exposures={"table": "log", "time": "at"})
    everyone = plan(spec)
    assert "log has no history" in everyone.context.notes[0]
    workspace.put("log", events[events.user_id < USERS / 2])
    among = plan(spec).plan.answer
    assert "among those who meet the feature" in among.sentence
    assert among.effect / everyone.plan.answer.effect == pytest.approx(np.sqrt(2), rel=0.15)
    workspace.put("log", events[events.user_id < USERS / 20])
    assert "set the exposure log aside" in plan(spec).plan.notes[0]


@pytest.mark.parametrize("load", ["thin", "doubled", "short"])
def test_a_bad_load_does_not_reach_the_plan(workspace, events, load):
    is_late = events["at"] >= STARTS - pd.Timedelta(days=16 if load == "short" else 5)
    parts = {
        "thin": [events[~is_late], events[is_late][::30]],
        "doubled": [events, events[is_late]],
        "short": [events[is_late]],
    }
    workspace.put("events", pd.concat(parts[load]))
    assert plan(workspace.spec(**ENDED)).plan.control_mean == pytest.approx(14, rel=0.04)


@pytest.mark.parametrize(
    "keys",
    [
        {
            "design": {
                "layer": "other",
                "holdout": 0.1,
                "traffic": 0.5,
                "ramp": [{"starts": "2026-02-08", "traffic": 1}],
            }
        },
        {"design": {"layer": "feed", "traffic": 0.6}},
        {"name": "first", "design": {"layer": "feed", "traffic": 0.5}, "seed": 1},
        {"name": "first", "design": {"layer": "feed", "traffic": 0.5, "pinned": EVERYONE_TREATED}},
        {"outcomes": {"table": "users"}, "metrics": [{"name": "before"}, {"name": "absent"}]},
    ],
    ids=["holdout", "full layer", "frozen key", "pin that moves", "second metric"],
)
def test_plan_refuses_what_check_refuses(workspace, monkeypatch, keys):
    assign(workspace.spec(name="first", design={"layer": "feed", "traffic": 0.5}))
    monkeypatch.setattr("abnet.jobs.plan.communities_of", lambda *_: pytest.fail("Slow work."))
    spec = workspace.spec(**keys)
    with pytest.raises(AbnetError) as checked:
        check(spec)
    with pytest.raises(AbnetError) as planned:
        plan(spec)
    assert str(planned.value) == str(checked.value)
