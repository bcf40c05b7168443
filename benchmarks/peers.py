"""What teams do today: cluster the graph, treat half of the clusters, and regress."""

import random
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import igraph
import numpy as np
from scipy.sparse import triu

from abnet.design.nets import three_net
from abnet.graph.graph import Graph


def leiden_labels(network: igraph.Graph, resolution: float, seed: int) -> np.ndarray:
    """igraph's Leiden for modularity, with its default two iterations."""
    igraph.set_random_number_generator(random.Random(seed))
    weights = "weight" if network.is_weighted() else None
    found = network.community_leiden("modularity", weights=weights, resolution=resolution)
    return np.array(found.membership, np.int32)


def leiden(graph: Graph, seed: int, resolution: float = 1.0) -> np.ndarray:
    pairs = triu(graph.mutual_ties)
    network = igraph.Graph(graph.user_count, np.column_stack([pairs.row, pairs.col]))
    if graph.weighted:
        network.es["weight"] = pairs.data.tolist()
    return leiden_labels(network, resolution, seed)


PEERS: dict[str, Callable[[Graph, int], np.ndarray]] = {
    "user": lambda graph, seed: np.arange(graph.user_count, dtype=np.int32),
    "3-net": lambda graph, seed: three_net(graph.mutual_ties, None, seed),
    "thesis": lambda graph, seed: three_net(graph.mutual_ties, leiden(graph, seed), seed),
    **{f"leiden {value}": partial(leiden, resolution=value) for value in (1, 3, 10)},
}
"""Each takes a graph and a seed, and gives an int32 cluster for every user."""


class PeerEstimate(NamedTuple):
    estimate: float
    ci_low: float
    ci_high: float
    relative_lift: float


def half_treated(cluster: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    count = cluster.max() + 1
    return (generator.permutation(count) < count // 2)[cluster]


def regress_on_arm(
    cluster: np.ndarray, treated: np.ndarray, before: np.ndarray, outcome: np.ndarray
) -> PeerEstimate:
    """Least squares on the arm and the pre-period value, with the usual errors by cluster."""
    columns = np.column_stack([treated, np.ones(len(cluster)), before - before.mean()])
    solve = np.linalg.solve(columns.T @ columns, columns.T)
    effect, control, _ = fit = solve @ outcome
    scores = np.bincount(cluster, solve[0] * (outcome - columns @ fit))
    margin = 1.96 * np.sqrt(scores @ scores * len(scores) / (len(scores) - 1))
    return PeerEstimate(effect, effect - margin, effect + margin, effect / control)
