"""A log of interactions as a graph whose recent ties count most."""

from datetime import timedelta

import numpy as np
import pandas as pd
import pytest

from abnet.errors import SpecError
from abnet.jobs.assign import assign
from abnet.jobs.check import check
from abnet.sources.graphs import load_graph
from abnet.warehouse.adapters import connect
from tests.job_fixtures import DECAYED, SAMPLE, STARTS, interactions

DAY = timedelta(days=1)


def graph_of(workspace, cut=STARTS, **keys):
    with connect(workspace.url) as warehouse:
        return load_graph(workspace.spec(graph=DECAYED | keys), warehouse, cut=cut)


@pytest.mark.parametrize("copies", [1, 9])
@pytest.mark.parametrize("weight", [None, "w"])
def test_rows_add_up_by_their_age(each_workspace, weight, copies):
    random = np.random.default_rng(0)
    age, friend = random.uniform(-20, 300, 200), random.integers(1, 60, 200)
    at = STARTS - pd.to_timedelta(age, "D").round("s")
    rows = pd.DataFrame({"src": 0, "dst": friend, "at": at, "w": random.integers(1, 5, 200)})
    each_workspace.put("edges", pd.concat([rows] * copies))
    graph = graph_of(each_workspace, weight=weight)
    exact = np.bincount(friend, (age > 0) * 0.5 ** (age / 28) * (rows.w if weight else 1))
    expected = exact[graph.user_ids.to_pandas().astype(int)] / 0.5 ** (age[age > 0].min() / 28)
    assert graph.ties[[0]].toarray()[0] == pytest.approx(copies * expected, rel=0.095)
    assert graph.weighted and graph.counts.rows == copies * (age > 0).sum()


@pytest.mark.parametrize("write", [str, lambda at: str(at.date()), lambda at: int(at.timestamp())])
def test_old_ties_stay_and_a_later_cut_changes_nothing(each_workspace, write):
    times = [write(STARTS - days * DAY) for days in (2, 30, 3000)]
    each_workspace.put("edges", pd.DataFrame({"src": 0, "dst": [1, 2, 3], "at": times}))
    now, later = (graph_of(each_workspace, STARTS + n * DAY).ties.data[:3] for n in (0, 11))
    assert now.tolist() == later.tolist()
    assert now[1] / now[0] == pytest.approx(0.5, rel=0.2) and 0 < now[2] < 1e-4


def test_it_is_frozen_however_it_is_written(workspace):
    workspace.put("edges", interactions())
    assign(workspace.spec(graph=DECAYED))
    assert assign(workspace.spec(graph=DECAYED | {"half_life": "4 weeks"})).outcome == "unchanged"
    with pytest.raises(SpecError, match="half_life was 28 days and is now 7 days"):
        assign(workspace.spec(graph=DECAYED | {"half_life": "168 hours"}))


@pytest.mark.parametrize(
    ("keys", "message"),
    [({"time": None}, "needs `time`")]
    + [({"half_life": length}, "such as 28 days") for length in (28, "0 days", "a month")],
)
def test_an_unclear_half_life_is_refused(workspace, keys, message):
    with pytest.raises(SpecError, match=message):
        workspace.spec(graph=DECAYED | keys)


def test_it_is_suggested_only_for_a_log(workspace):
    def is_suggested(edges, **keys):
        workspace.put("edges", edges)
        return "half_life" in " ".join(check(workspace.spec(graph=DECAYED | keys)).notes)

    pairs = pd.DataFrame(np.sort(SAMPLE.edges[["src", "dst"]]), columns=["src", "dst"])
    once = pairs.drop_duplicates().assign(at=STARTS)
    mirrored = pd.concat([once, once.assign(src=once.dst, dst=once.src)])
    assert is_suggested(interactions(), half_life=None) and not is_suggested(interactions())
    assert not is_suggested(once, half_life=None) and not is_suggested(mirrored, half_life=None)
