"""The trial, with designs made on Spark beside those made on one machine.

python -m benchmarks.spark_trial [--graphs NAME ...] [--seeds 1] [--draws 20]
"""

import argparse
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import abnet
from abnet.design.design import Design
from abnet.graph.graph import Graph
from abnet.jobs.assign import assign
from abnet.jobs.designing.recommendation import design_options
from abnet.jobs.measurement.subjects import stored_assignment
from abnet.jobs.spec_file import load_spec
from abnet.jobs.state.experiment import load_experiment
from abnet.jobs.state.store import run_job
from abnet.simulation.outcomes import SHAPES, World
from benchmarks.data import real_graph
from benchmarks.scale import write_spec
from benchmarks.trial import SIZES, SPARSE, geometric_mean


def design_on_spark(graph: Graph, seed: int, folder: Path) -> Design:
    """What `abnet assign` freezes, read back from the warehouse."""
    ids, ties = graph.user_ids.to_numpy(zero_copy_only=False), graph.ties.tocoo()
    pd.DataFrame({"src": ids[ties.row], "dst": ids[ties.col]}).to_parquet(folder / "edges.parquet")
    graph.attributes.assign(user_id=ids).to_parquet(folder / "users.parquet")
    name = f"{graph.user_count} users, seed {seed}"
    spec = load_spec(write_spec(folder, name=name, seed=seed, engine="spark://?master=local[2]"))
    purity = assign(spec).design["purity"]
    drawn = run_job(spec, lambda store: stored_assignment(store, load_experiment(store, name), 1))
    parts = drawn.cluster, drawn.community, drawn.block
    return Design(graph, design_options(spec), *parts, purity, baseline="before")


def errors(world: World, design: Design, seed: int, draws: int) -> pd.Series:
    """RMSE over the true effect for each size of it, as a geometric mean over the shapes."""
    effects = {name: world.effect(shape, 1.0) for name, shape in list(SHAPES.items())[1:]}
    random, ids, found = np.random.default_rng([seed, 1]), design.graph.user_ids.to_pandas(), []
    for draw in range(draws):
        assignment, untreated = design.assign(f"trial {seed} {draw}"), world.untreated(random)
        gains = {name: effect(assignment.arm == 1) for name, effect in effects.items()}
        columns = {f"{s} {n}": untreated + SIZES[s] * gains[n] for s in SIZES for n in gains}
        outcomes = pd.DataFrame({"user_id": ids, **columns})
        rows = abnet.analyze(assignment, outcomes, list(columns), permutations=0).effects
        found.append(rows[rows.is_primary & rows.community.isna()].set_index("metric").estimate)
    estimates = pd.concat(found, axis=1)
    size = estimates.index.str.split().str[0]
    relative = estimates.div(size.map(SIZES), axis=0) - 1
    return ((relative**2).mean(axis=1) ** 0.5).groupby(size).agg(geometric_mean)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--graphs", nargs="+", default=SPARSE)
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--draws", type=int, default=20)
    arguments = parser.parse_args()
    ratios = []
    with TemporaryDirectory() as folder:
        for name in arguments.graphs:
            for seed in range(arguments.seeds):
                world = World.draw(real_graph(name), np.random.default_rng([seed, 0]))
                graph = replace(world.graph, attributes=pd.DataFrame({"before": world.before}))
                local = abnet.design_experiment(graph, baseline="before", seed=seed)
                spark = design_on_spark(graph, seed, Path(folder))
                ours, theirs = (errors(world, d, seed, arguments.draws) for d in (spark, local))
                ratios.append(ours / theirs)
                print(f"{name}\n  Spark {spark}\n  local {local}", flush=True)
                print("  error, Spark over local:", ratios[-1].round(2).to_dict(), flush=True)
    print("All:", pd.DataFrame(ratios).apply(geometric_mean).round(2).to_dict())


if __name__ == "__main__":
    main()
