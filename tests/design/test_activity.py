import numpy as np
import pytest

import abnet
from abnet.design.activity import persistent_part, user_activity
from abnet.design.affinity import affinity, purity
from abnet.design.clusters import effective_count
from abnet.simulation.graphs import social_graph
from tests.support.designs import design_for

USERS = 4000


@pytest.fixture(scope="module")
def world():
    return social_graph(USERS, 24_000, circle_size=30, within_circle=0.5, within_community=0.3)


@pytest.fixture(scope="module")
def amount():
    return np.random.default_rng(0).lognormal(-1, 2, USERS).round()


def graph_with(world, amount):
    graph = abnet.Graph.from_edges(world.edges, users=world.users)
    graph.attributes["before"] = amount
    return graph


def test_activity_has_a_mean_of_one_a_floor_and_a_cap(world):
    amount = np.r_[1e30, np.nan, np.zeros(1998), np.full(2000, 19.0)]
    values = user_activity(graph_with(world, amount), None, "before").values
    assert values.mean() == pytest.approx(1) and values[1] == 1 and values[2] == 0.05
    assert (values[0] - 0.05) / (values[-1] - 0.05) == pytest.approx(2000 / 19)


def test_clusters_keep_the_friends_of_active_users_together(world, amount):
    graph = graph_with(world, amount)
    plain, weighted = (design_for(graph, resolution=30, baseline=b) for b in (None, "before"))
    activity = user_activity(graph, None, "before").values
    at_home = graph.friends_mean(np.eye(len(weighted.block))[weighted.cluster])
    at_home, tied = at_home[np.arange(USERS), weighted.cluster], graph.degree > 0
    assert weighted.purity == pytest.approx(at_home[tied].mean())
    assert weighted.effective_clusters == effective_count(np.bincount(weighted.cluster))
    found = weighted.summary()["weighted_purity"]
    assert found == pytest.approx(np.average(at_home[tied], weights=activity[tied]))
    assert found > purity(affinity(graph, activity=activity), plain.cluster) + 0.05
    assert plain.summary()["weighted_purity"] is None


@pytest.mark.parametrize("kind", ["negative", "zero", "rare"])
def test_a_baseline_that_is_no_amount_leaves_the_clusters_alone(world, amount, kind):
    values = {"negative": amount - 1, "zero": 0 * amount, "rare": np.arange(USERS) < 150}[kind]
    graph = graph_with(world, values)
    design = design_for(graph, baseline="before")
    assert design.weighted_purity is None
    assert design.cluster.tolist() == design_for(graph).cluster.tolist()


def test_a_history_counts_as_far_as_it_predicts_itself(world, amount):
    graph, random = graph_with(world, amount), np.random.default_rng(1)

    def spread(parts):
        found = persistent_part(parts.sum(axis=0), parts, graph)
        plain = user_activity(graph, parts.sum(axis=0), None).values
        return 0 if found is None else 0.95 * found.std() / plain.std()

    lasting = random.poisson(amount, (2, USERS)) * 1.0
    assert spread(lasting) == pytest.approx(1)
    lasting[0, 0] = 1e15
    assert spread(lasting) == pytest.approx(1)
    assert spread((random.random((2, USERS)) < 0.05) * 1.0) < 0.1
    assert spread(lasting * [[1], [0]]) == pytest.approx(1)
    assert spread(np.array([np.arange(USERS) < 150, np.zeros(USERS)])) == 0


def imbalance(design, amount):
    """The spread of the arms' difference in the total, over draws."""
    totals, block = np.bincount(design.cluster, amount), design.block
    return np.linalg.norm(totals - (np.bincount(block, totals) / np.bincount(block))[block])


def test_blocks_match_on_activity_and_on_a_baseline_beside_it(world, amount):
    other = np.random.default_rng(1).normal(size=USERS)
    graph, amount = graph_with(world, other), np.minimum(amount, 20)
    plain = design_for(graph, method="user")
    both = design_for(graph, method="user", baseline="before", activity=amount)
    for values in (amount, other):
        assert imbalance(both, values) < 0.3 * imbalance(plain, values)
    assert both.covariates == () and both.baseline == "before"


def test_one_absurd_user_changes_little(world, amount):
    usual, odd = (
        design_for(graph_with(world, values), baseline="before")
        for values in (amount, np.r_[1e15, amount[1:]])
    )
    assert odd.purity > usual.purity - 0.05
    assert odd.effective_clusters > 0.7 * usual.effective_clusters
    others = np.r_[0, amount[1:]]
    assert imbalance(odd, others) < 2 * imbalance(usual, others)


def test_communities_count_clusters_by_activity(world):
    graph = graph_with(world, np.ones(USERS))
    few = np.flatnonzero(graph.attribute("true_community") == 0)[:2]
    activity = np.ones(USERS)
    activity[few] = 1e6
    plain, weighted = (
        design_for(graph, method="user", traffic=0.1, activity=each) for each in (None, activity)
    )
    assert weighted.community.max() < plain.community.max()


@pytest.mark.parametrize("activity", [[1, 2], "before", -np.ones(USERS)])
def test_bad_activity_is_refused(world, amount, activity):
    with pytest.raises(abnet.SpecError, match="`activity` needs a number of at least 0 for each"):
        design_for(graph_with(world, amount), activity=activity)
