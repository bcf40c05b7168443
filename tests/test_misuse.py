import numpy as np
import pandas as pd
import pytest

import abnet

EDGES = pd.DataFrame({"src": np.arange(60), "dst": (np.arange(60) + 1) % 60})


@pytest.mark.parametrize(
    "function", [abnet.find_communities, abnet.fit_lcanr, abnet.design_experiment, abnet.plan]
)
def test_edges_in_place_of_a_graph(function):
    with pytest.raises(abnet.AbnetError, match="from_edges"):
        function(EDGES)


def test_a_frame_in_place_of_an_assignment():
    with pytest.raises(abnet.AbnetError, match="from_frame"):
        abnet.analyze(EDGES, EDGES, ["src"])


def test_outcomes_too_large_to_square():
    frame = pd.DataFrame({"user_id": range(60), "arm": ["control", "b"] * 30})
    with pytest.raises(abnet.AbnetError, match="'y'"):
        abnet.analyze(abnet.Assignment.from_frame(frame), frame.assign(y=1e170 * EDGES.src), ["y"])


def test_long_cluster_ids_survive_friends_who_are_not_listed():
    users = pd.DataFrame({"user_id": range(40), "school": 2**60 + np.arange(40) // 4})
    graph = abnet.Graph.from_edges(EDGES, users=users)
    assert len(abnet.design_experiment(graph, cluster="school").block) == 10


def test_a_whole_float_beside_text_is_the_integers_user():
    graph = abnet.Graph.from_edges(pd.DataFrame({"src": [1.0, "a"], "dst": [2, 1]}))
    assert graph.user_ids.to_pylist() == ["1", "2", "a"]
