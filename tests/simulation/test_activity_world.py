import numpy as np
import pytest

from abnet.graph.graph import Graph
from abnet.simulation.activity import ActivityWorld
from abnet.simulation.graphs import social_graph

GRAPH = Graph.from_edges(social_graph(5000, 30_000, circle_size=50).edges)
WORLD = ActivityWorld.draw(GRAPH, 70, 0.2, np.random.default_rng(0))
NOBODY, FORTNIGHT = np.zeros(GRAPH.user_count, bool), slice(14)


def test_most_users_do_nothing_and_a_few_do_much():
    counts = np.sort(WORLD.counts(FORTNIGHT, NOBODY, np.random.default_rng(1)).sum(0))
    assert np.median(counts) == 0
    assert 0.25 < counts[-50:].sum() / counts.sum() < 0.5


def test_levels_drift_and_are_alike_among_friends():
    logs = np.log(WORLD.levels)
    assert np.std(logs[60] - logs[0]) > 4 * np.std(logs[1] - logs[0]) > 0
    assert np.corrcoef(logs[0], GRAPH.friends_mean(logs[0]))[0, 1] > 0.1


def test_a_coin_for_each_user_sees_half_of_the_lift():
    untreated, launched = WORLD.launch_means(FORTNIGHT)
    assert launched / untreated == pytest.approx(1.2, abs=0.001)
    treated = np.random.default_rng(2).random(GRAPH.user_count) < 0.5
    ratio = (WORLD.expected(FORTNIGHT, treated) / WORLD.expected(FORTNIGHT, NOBODY))[0]
    assert ratio[treated].mean() - ratio[~treated].mean() == pytest.approx(0.1, abs=0.005)
