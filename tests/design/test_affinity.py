import numpy as np
import pandas as pd
import pytest

import abnet
from abnet.design import affinity as module
from abnet.design.affinity import affinity, purity


def random_edges(seed=0):
    random = np.random.default_rng(seed)
    ends = random.integers(40, size=(2, 300))
    return pd.DataFrame({"src": ends[0], "dst": ends[1], "weight": random.exponential(size=300)})


def shares(graph):
    return graph.ties.toarray() / np.maximum(graph.strength, 1e-300)[:, None]


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize("users", [None, range(25)])
def test_purity_is_the_share_of_eligible_friends_in_the_same_cluster(directed, users):
    graph = abnet.Graph.from_edges(random_edges(), weight="weight", directed=directed, users=users)
    among = shares(graph)[np.ix_(graph.eligible, graph.eligible)]
    labels = np.arange(len(among)) % 3
    level = affinity(graph)
    assert level.ties.toarray() == pytest.approx(among + among.T, abs=1e-6)
    assert purity(level, labels) == pytest.approx(
        among[labels[:, None] == labels].sum() / among.sum()
    )


def market():
    return abnet.Graph.from_edges(random_edges(), weight="weight", bipartite=True, side="target")


def through_neighbours(graph):
    two_steps = (shares(graph) @ shares(graph))[np.ix_(graph.eligible, graph.eligible)]
    np.fill_diagonal(two_steps, 0)
    return two_steps + two_steps.T


def test_a_two_sided_graph_joins_users_who_share_neighbours():
    assert affinity(market()).ties.toarray() == pytest.approx(through_neighbours(market()), 1e-5)


@pytest.mark.parametrize("kind", ["undirected", "directed", "two-sided"])
def test_each_users_part_of_an_affinity_counts_by_their_activity(kind):
    graph = market()
    if kind != "two-sided":
        graph = abnet.Graph.from_edges(random_edges(), users=range(25), directed=kind == "directed")
    step = np.linalg.matrix_power(shares(graph), 1 + graph.bipartite)
    activity = np.random.default_rng(1).exponential(size=graph.user_count)
    own = (activity[:, None] * step)[np.ix_(graph.eligible, graph.eligible)]
    np.fill_diagonal(own, 0)
    level = affinity(graph, activity=activity)
    assert level.ties.toarray() == pytest.approx(own + own.T, abs=1e-6)
    assert level.node_weight == pytest.approx((1 + activity[graph.eligible]) / 2)


def test_sampled_pairs_are_right_on_average(monkeypatch):
    monkeypatch.setattr(module, "SHARED_PAIRS", 0)
    graph = market()
    samples = [affinity(graph, seed).ties for seed in range(300)]
    exact = through_neighbours(graph)
    assert samples[0].nnz < 0.8 * np.count_nonzero(exact)
    assert np.abs(sum(samples).toarray() / 300 - exact).sum() < 0.06 * exact.sum()
