"""Where the edges are a log of interactions, how much each tie was used of late.

Only the search for clusters goes by it. The graph that is frozen and analyzed counts a pair once.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Self

import numpy as np

from abnet.errors import DataError
from abnet.graph.graph import Graph
from abnet.graph.ids import locate
from abnet.graph.ties import EdgeCounts, indicator
from abnet.sources.graphs import load_graph
from abnet.sources.users import without_traits
from abnet.spec.experiment import Spec
from abnet.warehouse.protocol import Warehouse

REPEATS_PER_EDGE = 0.2
"""With this many, timed edges look like a log of interactions. A judgement."""
HALF_LIFE = timedelta(days=28)
"""As `graph.half_life` in `benchmarks.recency`, longer ones do about as well and 7 days worse."""
LEAST_WEIGHT = 2.0**-20
"""Of a tie whose rows were deleted between two readings: less than that of the oldest row."""

CLUSTERS_NOTE = (
    "The timed rows of the edges repeat, so the clusters favour recent and frequent ties. The "
    "analysis counts each pair once."
)
ADVICE = (
    "If the feature spreads only through interaction, set `graph.half_life: 56 days`, so that the "
    "analysis weighs ties too."
)


def shapes_clusters(spec: Spec, counts: EdgeCounts, edges: int) -> bool:
    """Whether clusters are to be searched for on a log that the spec gives no weights."""
    source, design = spec.graph, spec.design
    is_searched = design.method == "network" and design.cluster is None
    if not (is_searched and source and source.time) or source.weight_name:
        return False
    # A table of friendships often lists each one from both ends.
    is_mutual = not (source.directed or source.bipartite)
    is_mirrored = is_mutual and abs(counts.repeated - edges) <= 0.02 * edges
    return counts.repeated > REPEATS_PER_EDGE * edges and not is_mirrored


@dataclass(frozen=True, eq=False)
class RecentTies:
    weights: np.ndarray | None = None
    """For each entry of the graph's `ties`; None if the clusters are to do without."""
    notes: tuple[str, ...] = ()

    @classmethod
    def read(cls, spec: Spec, warehouse: Warehouse, graph: Graph, cut: datetime) -> Self:
        """A second pass over the edges, as only the first shows whether they are a log."""
        if not spec.graph or not shapes_clusters(spec, graph.counts, graph.edge_count):
            return cls()
        source = spec.graph.model_copy(update={"half_life": HALF_LIFE})
        decayed = without_traits(spec).model_copy(update={"graph": source})
        try:
            weighted = load_graph(decayed, warehouse, cut=cut)
        except DataError as error:  # Rows of different ages do not merge, so they may not fit.
            return cls(notes=(f"The clusters do not favour recent ties. {error}",))
        return cls(_on_ties_of(graph, weighted), (CLUSTERS_NOTE,))


def _on_ties_of(graph: Graph, weighted: Graph) -> np.ndarray:
    """The two differ if users were erased, or the source changed between the readings."""
    ours, theirs = graph.ties, weighted.ties
    if not (
        graph.user_ids.equals(weighted.user_ids)
        and np.array_equal(ours.indptr, theirs.indptr)
        and np.array_equal(ours.indices, theirs.indices)
    ):
        same_user = indicator(locate(graph.user_ids, weighted.user_ids), weighted.user_count)
        theirs = (same_user @ theirs @ same_user.T).multiply(ours).maximum(LEAST_WEIGHT * ours)
        theirs.sort_indices()
    return theirs.data
