"""Viral effects: a treatment changes outcomes, which change friends' outcomes, and so on.

python -m benchmarks.feedback [--graphs NAME ...] [--seeds 5] [--draws 24] [--save FILE]

With z who is treated, W the mean over friends, and e = 0.7 trait + 0.7 fresh noise:

    linear in means      y = 0.1 z + 0.1 W z + e + ρ W y,  for ρ = 0.5 and 0.8
    complex contagion    y = 1 if −1 + 0.15 z + 0.15 W z + e + 1.5 W y > 0, until it settles

The pre-period comes from the same model with nobody treated.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from multiprocessing import get_context

import numpy as np
import pandas as pd

import abnet
from abnet.graph.graph import Graph
from abnet.simulation.feedback import complex_contagion, linear_in_means
from benchmarks.peers import PEERS, half_treated, regress_on_arm
from benchmarks.targets import Target, show
from benchmarks.trial import DENSE, SEEDS, SPARSE, geometric_mean, run_as_asked
from tests.support.data import real_graph

DRAWS = 24
TRUTH_DRAWS = 60
Shape = Callable[[Graph, np.ndarray, np.ndarray], np.ndarray]
"""Outcomes, from each user's mean of their own and their friends' treatment, and their noise."""


def _linear(rate: float, graph: Graph, dose: np.ndarray, noise: np.ndarray) -> np.ndarray:
    return linear_in_means(graph, 0.2 * dose + noise, rate)


SHAPES: dict[str, Shape] = {
    "linear, 0.5": partial(_linear, 0.5),
    "linear, 0.8": partial(_linear, 0.8),
    "contagion": lambda graph, dose, noise: complex_contagion(graph, 0.3 * dose + noise - 1, 1.5),
}


@dataclass(frozen=True)
class ViralWorld:
    graph: Graph
    shape: Shape
    trait: np.ndarray

    def outcome(self, treated: np.ndarray, seed: list[int]) -> np.ndarray:
        noise = 0.7 * (self.trait + np.random.default_rng(seed).standard_normal(len(treated)))
        return self.shape(self.graph, (treated + self.graph.friends_mean(treated)) / 2, noise)

    def truth(self) -> float:
        everyone = np.ones(self.graph.user_count)
        seeds = [[draw, 9] for draw in range(TRUTH_DRAWS)]
        return np.mean([self.outcome(everyone, s) - self.outcome(0 * everyone, s) for s in seeds])


def abnet_draws(world: ViralWorld, before: np.ndarray, seed: int, draws: int) -> Iterator[dict]:
    graph = replace(world.graph, attributes=pd.DataFrame({"before": before}))
    design = abnet.design_experiment(graph, baseline="before", seed=seed)
    for draw in range(draws):
        assignment = design.assign(salt=f"feedback {seed} {draw}")
        outcome = world.outcome(1.0 * (assignment.arm == 1), [seed, draw, 1])
        frame = pd.DataFrame({"user_id": graph.user_ids.to_pandas(), "y": outcome})
        metrics = [abnet.Mean("y", before="before")]
        rows = abnet.analyze(assignment, frame, metrics, permutations=0).to_frame()
        row = rows[rows.is_primary & rows.community.isna()].iloc[0]
        yield {"method": "abnet", **row[["estimate", "ci_low", "ci_high", "note"]]}


def run(name: str, seed: int, draws: int) -> pd.DataFrame:
    graph, frames = real_graph(name), []
    trait = np.random.default_rng([seed, 0]).standard_normal(graph.user_count)
    clusters = {peer: cluster_of(graph, seed) for peer, cluster_of in PEERS.items()}
    for label, shape in SHAPES.items():
        world, random = ViralWorld(graph, shape, trait), np.random.default_rng([seed, 2])
        before = world.outcome(np.zeros(graph.user_count), [seed, 3])
        rows = list(abnet_draws(world, before, seed, draws))
        for peer, cluster in clusters.items():
            for draw in range(draws):
                treated = half_treated(cluster, random)
                outcome = world.outcome(1.0 * treated, [seed, draw, 1])
                found = regress_on_arm(cluster, treated, before, outcome)
                rows.append({"method": peer, **found._asdict()})
        frames.append(pd.DataFrame(rows).assign(shape=label, truth=world.truth()))
    return pd.concat(frames).assign(graph=name.split("_")[0], seed=seed)


def summarise(rows: pd.DataFrame) -> pd.DataFrame:
    """By graph and shape. The peer is whichever has the least error there."""
    rows = rows.assign(
        miss=rows.estimate / rows.truth - 1, covered=rows.truth.between(rows.ci_low, rows.ci_high)
    )
    keys = ["graph", "shape"]
    error = (rows.miss**2).groupby([rows[key] for key in (*keys, "method", "seed")]).mean() ** 0.5
    error = error.groupby([*keys, "method"]).agg(geometric_mean).unstack()
    own = rows[rows.method == "abnet"]
    own = own.assign(width=(own.ci_high - own.ci_low) / own.truth, at_least=own.note.notna())
    table = own.groupby(keys, sort=False).agg(
        coverage=("covered", "mean"),
        bias=("miss", "mean"),
        width=("width", "median"),
        at_least=("at_least", "mean"),
    )
    return table.assign(error=error.abnet, peer_error=error.drop(columns="abnet").min(axis=1))


def run_all(graphs: list[str], seeds: range, draws: int) -> pd.DataFrame:
    jobs = [(name, seed, draws * (2 if name in DENSE else 1)) for name in graphs for seed in seeds]
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        return pd.concat(pool.map(run, *zip(*jobs, strict=True)), ignore_index=True)


def targets(rows: pd.DataFrame | None = None) -> list[Target]:
    table = summarise(run_all(SPARSE + DENSE, SEEDS, DRAWS) if rows is None else rows)
    print(table.round(3).to_string())

    def worst(name: str, figures: pd.Series, least: float, unit: str) -> Target:
        detail = f"The worst is {', '.join(figures.idxmin())}"
        return Target(name, figures.min(skipna=False), detail, least, unit=unit)

    return [
        worst("Feedback: coverage on each graph and shape", table.coverage, 0.88, ""),
        worst(
            "Feedback: the best peer's error over abnet's", table.peer_error / table.error, 1, "×"
        ),
    ]


if __name__ == "__main__":
    show(targets(run_as_asked(__doc__, run_all, DRAWS)))
