"""How many of the next weeks' interactions stay inside clusters, by how a log's ties are weighed.

python -m benchmarks.recency [--resolutions 16 chosen]
"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from abnet.communities.result import Communities
from abnet.design.build import design_experiment
from abnet.experiment.designing.activity import RecentActivity
from abnet.experiment.designing.interactions import RecentTies
from abnet.sources.graphs import load_graph
from abnet.sources.queries import OutcomeReader
from abnet.warehouse.adapters import connect
from benchmarks.activity import DAYS, FIRST_DAY, GRAPH_DAYS
from tests.support.data import read_table
from tests.support.workspace import Workspace

CUTS = {
    "mathoverflow": [648, 760, 872],
    "askubuntu": [928, 1040, 1152],
    "facebook_wall": [196, 224, 252],
    "email_temporal": [168, 196, 224],
}
"""Days. They leave the activity trial's untouched windows alone."""
HALF_LIVES = "7 days", "28 days", "56 days", "1000 days"


def measure(log: pd.DataFrame, cut: int, resolutions: list[str], folder: Path) -> Iterator[dict]:
    day, starts = log.seconds // 86_400 - cut, FIRST_DAY + pd.Timedelta(days=cut)
    past = log[day.between(-GRAPH_DAYS, -1)]
    workspace = Workspace(folder, f"duckdb:///{folder}/log.duckdb")
    workspace.put("edges", past.assign(at=FIRST_DAY + pd.to_timedelta(past.seconds, "s")))
    source = {"table": "edges", "time": "at"}
    spec = workspace.spec(
        graph=source,
        outcomes=source | {"id": "src"},
        metrics=[{"name": "events", "aggregate": "count"}],
    )
    with connect(workspace.url) as warehouse:
        graph = load_graph(spec, warehouse, cut=starts)
        recent = RecentActivity.read(spec, OutcomeReader.of(spec, warehouse), starts)
        weights = RecentTies.read(spec, warehouse, graph, starts).weights
        ways = {"A pair counts once": (graph, None), "Default": (graph, weights)}
        for length in HALF_LIVES:
            decayed = workspace.spec(graph=source | {"half_life": length})
            ways[length] = load_graph(decayed, warehouse, cut=starts), None
    ids = pd.Index(np.asarray(graph.user_ids, int))
    later = log[day.between(0, DAYS - 1) & (log.src != log.dst)]
    ends = np.array([ids.get_indexer(later.src), ids.get_indexer(later.dst)])
    ends = ends[:, (ends >= 0).all(axis=0)]
    shared = {
        "activity": recent.of_users(graph),
        "communities": Communities.from_labels(graph, np.zeros(graph.user_count, int)),
    }
    for way, (searched, tie_weights) in ways.items():
        for resolution in resolutions:
            given = None if resolution == "chosen" else float(resolution)
            found = design_experiment(searched, tie_weights=tie_weights, resolution=given, **shared)
            plain = design_experiment(graph, clusters=found.cluster, **shared)
            yield {
                "resolution": resolution,
                "ties": way,
                "inside": np.equal(*found.cluster[ends]).mean(),
                "weighted_purity": plain.weighted_purity,
                "effective_clusters": plain.effective_clusters,
            }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--resolutions", nargs="+", default=["16", "chosen"])
    resolutions, rows = parser.parse_args().resolutions, []
    for name, cuts in CUTS.items():
        log = read_table(name, "events")
        for cut in cuts:
            with TemporaryDirectory() as folder:
                rows += [
                    row | {"log": name} for row in measure(log, cut, resolutions, Path(folder))
                ]
    table, keys = pd.DataFrame(rows), ["resolution", "ties"]
    means = table.drop(columns="log").groupby(keys, sort=False).mean()
    by_log = table.pivot_table("inside", keys, "log", sort=False)
    print(by_log.join(means).loc[resolutions].round(3).to_string())


if __name__ == "__main__":
    main()
