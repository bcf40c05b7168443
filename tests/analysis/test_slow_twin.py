from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import abnet
from abnet.simulation.feedback import linear_in_means
from abnet.simulation.graphs import social_graph
from tests.analysis.slow_twin import global_effect


@pytest.mark.parametrize(
    ("direct", "through_friends", "rate"),
    [(0, 0, 0), (0.5, 1.5, 0), (-1, -0.5, 0), (2, -1, 0), (0.5, 0.3, 0.6), (0, 0, 0.6)],
)
def test_the_default_estimator_agrees_with_its_equations(direct, through_friends, rate, overall):
    drawn = social_graph(600, 3000, communities=2, circle_size=10, within_circle=0.6, seed=1)
    graph, random = abnet.Graph.from_edges(drawn.edges), np.random.default_rng(0)
    assignment = abnet.design_experiment(graph).assign("twin")
    community = (graph.user_ids.to_pandas().astype(int) % 3 > 0).to_numpy(np.int32)
    assignment = replace(assignment, community=community, community_names=None)
    treated, before = assignment.arm * 1.0, random.normal(size=graph.user_count)
    y = before + direct * treated + through_friends * graph.friends_mean(treated) * (1 + community)
    y += random.normal(size=len(y)) + random.normal(0, 0.3, len(y))[assignment.cluster]
    y = linear_in_means(graph, y - before, rate) + before if rate else y
    outcomes = pd.DataFrame({"user_id": graph.user_ids.to_pandas(), "y": y, "before": before})
    fast = overall(abnet.analyze(assignment, outcomes, [abnet.Mean("y", before="before")])).iloc[0]
    # The fast estimator keeps its features as float32.
    assert [fast.estimate, fast.ci_low, fast.ci_high] == pytest.approx(
        global_effect(assignment, y, before), abs=1e-5
    )
