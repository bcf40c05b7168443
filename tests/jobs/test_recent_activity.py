"""Designs that go by the main metric's earlier events."""

from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest

from abnet.experiment.designing.activity import RecentActivity
from abnet.graph.graph import Graph
from abnet.jobs.assign import assign
from abnet.jobs.plan import plan
from abnet.planning import comparison, forecast
from abnet.sources.queries import OutcomeReader
from abnet.warehouse.adapters import connect
from tests.job_fixtures import RECENT, SAMPLE, STARTS, USERS, join, skewed_events

EVENTS = skewed_events()


def recent_of(workspace, **metric):
    spec = workspace.spec(**RECENT | {"metrics": [{"name": "n", **metric}]})
    with connect(workspace.url) as warehouse:
        return RecentActivity.read(spec, OutcomeReader.of(spec, warehouse), STARTS)


def test_activity_is_a_decayed_daily_average_before_the_cut(each_workspace):
    steady = [(0, day + 0.5, 3.0) for day in range(-200, 10)]
    rows = pd.DataFrame([*steady, (1, -1, 1), (2, -100, 1), (3, 0, 9), (4, -1, -1)])
    at = STARTS + pd.to_timedelta(rows[1], "D")
    each_workspace.put("events", pd.DataFrame({"user_id": rows[0], "at": at, "n": rows[2]}))
    found = recent_of(each_workspace).rows.to_pandas().set_index("abnet_0").astype(float)
    steady, recent, old, refunded = found.sum(axis=1).sort_index()
    assert steady == pytest.approx(3) and 3 not in found.index
    assert refunded == recent > 10 * old > 0


def test_a_winsorized_metric_caps_activity(workspace):
    workspace.put("events", EVENTS)
    graph = Graph.from_edges(SAMPLE.edges)
    plain, capped = (recent_of(workspace, winsorize=q).of_users(graph) for q in (None, 0.9))
    assert capped.max() < plain.max() / 3 and capped.max() > 2


def test_events_that_do_not_recur_leave_the_clusters_as_pure(workspace):
    workspace.put("events", EVENTS.drop_duplicates("user_id").sample(100, random_state=0))
    plain = assign(workspace.spec(name="plain", users=RECENT["users"])).design
    design = assign(workspace.spec(**RECENT), as_of=STARTS).design
    assert design["purity"] == pytest.approx(plain["purity"], abs=0.01)


def test_assign_uses_events_once_and_stores_no_trait(workspace, monkeypatch):
    workspace.put("events", EVENTS)
    first = assign(workspace.spec(**RECENT), as_of=STARTS)
    assert first.design["weighted_purity"] > 0.7 and workspace.read("abnet_traits").empty
    join(workspace, {5000: [1]})
    monkeypatch.delattr(RecentActivity, "read")
    assert assign(workspace.spec(**RECENT)).added == 1


@pytest.mark.parametrize(
    "events",
    [
        None,
        EVENTS[:0],
        EVENTS.assign(at=datetime(2026, 2, 3, tzinfo=UTC)),
        EVENTS.assign(user_id=EVENTS.user_id + USERS),
        EVENTS.drop(columns="n"),
    ],
    ids=["absent", "empty", "later", "strangers", "no column"],
)
def test_assign_does_without_events(workspace, events):
    if events is not None:
        workspace.put("events", events)
    found = assign(workspace.spec(**RECENT), as_of=STARTS)
    assert found.design["weighted_purity"] is None
    is_noted = any("does not use earlier events" in note for note in found.notes)
    assert is_noted == (events is not None and "n" not in events)


def test_the_plans_clusters_are_assigned_though_events_arrive(workspace, monkeypatch):
    monkeypatch.setattr(comparison, "designs_to_compare", lambda by, own: [(by.cluster(own), own)])
    monkeypatch.setattr(forecast, "AA_DRAWS", 20)
    monkeypatch.setattr(comparison, "CAREFUL_DRAWS", 32)
    workspace.put("events", EVENTS)
    design = plan(workspace.spec(**RECENT)).plan.design
    assert design.weighted_purity
    workspace.put("events", EVENTS.assign(user_id=np.roll(EVENTS.user_id, 5000)), append=True)
    assign(workspace.spec(**RECENT), as_of=STARTS)
    frozen = workspace.assignments().cluster_id[design.graph.user_ids.to_pylist()]
    assert frozen.tolist() == design.cluster.tolist()
