"""The trial: how close is the estimate to the truth, beside the best clustering a team would use?

python -m benchmarks.trial [--graphs NAME ...] [--seeds 5] [--draws 16] [--save FILE]
"""

import argparse
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context

import numpy as np
import pandas as pd

import abnet
from abnet.graph.graph import Graph
from abnet.simulation.outcomes import RESPONSES, Response, World
from benchmarks.peers import PEERS, half_treated, regress_on_arm
from benchmarks.targets import Target
from tests.support.data import real_graph

SPARSE = ["lastfm_asia", "deezer_europe", "github_musae", "facebook_pages", "slashdot0902"]
DENSE = ["twitch_fr", "email_eu_core"]
SEEDS, DRAWS = range(20, 25), 16
SIZES = {"clear": 0.5, "faint": 0.1}
LINEAR = ["none", "share", "count", "rivalry"]

UNSEEN: dict[str, Response] = {
    "contagion": lambda g, z, _: z + 1 - 0.8 ** (g.friends_mean(z) * g.degree),
    "majority": lambda g, z, h: h * (z / 2 + (g.friends_mean(z) > 0.5)),
    "fatigue": lambda g, z, _: z + (1 - z / 2) * g.friends_mean(z) ** 0.7,
    "friends only": lambda g, z, h: h * g.friends_mean(z),
    "word of mouth": lambda g, z, _: z + np.tanh(2 * g.friends_mean(z + g.friends_mean(z))),
}
"""Shapes that played no part in choosing the estimator's features or priors."""
ALL_SHAPES = RESPONSES | UNSEEN
Gains = Callable[[np.ndarray], dict[tuple[str, str], np.ndarray]]
"""Each user's gain by shape and size of effect, given who is treated."""
Noise = list[dict[str, np.ndarray]]
"""Untreated outcomes for each draw and shape. Every method meets the same ones."""


def noise_in(world: World, seed: int, draws: int) -> Noise:
    random = np.random.default_rng([seed, 1])
    return [{name: world.untreated(random) for name in [*ALL_SHAPES, "null"]} for _ in range(draws)]


def gains_in(world: World) -> Gains:
    effects = {name: world.effect(shape, 1.0) for name, shape in ALL_SHAPES.items()}

    def gains(treated: np.ndarray) -> dict[tuple[str, str], np.ndarray]:
        units = {shape: effect(treated) for shape, effect in effects.items()}
        return {(shape, size): SIZES[size] * units[shape] for shape in units for size in SIZES}

    return gains


def abnet_draws(world: World, gains: Gains, noise: Noise, seed: int) -> Iterator[pd.DataFrame]:
    """abnet on its defaults, not told the shape. Every shape is a metric of one analysis."""
    graph = replace(world.graph, attributes=pd.DataFrame({"before": world.before}))
    design = abnet.design_experiment(graph, baseline="before", seed=seed)
    ids = graph.user_ids.to_pandas()
    share = pd.Series(design.community).value_counts(normalize=True)
    truth = {}
    for key, launch in gains(graph.eligible).items():
        means = pd.Series(launch).groupby(design.community).mean().to_dict() | {None: launch.mean()}
        truth |= {(" / ".join(key), community): mean for community, mean in means.items()}
    for draw, untreated in enumerate(noise):
        assignment = design.assign(salt=f"trial {seed} {draw}")
        outcomes = {
            " / ".join(key): untreated[key[0]] + gain
            for key, gain in gains(assignment.arm == 1).items()
        }
        outcomes["null / null"] = untreated["null"]
        frame = pd.DataFrame({"user_id": ids, **outcomes})
        metrics = [abnet.Mean(name, before="before") for name in outcomes]
        rows = abnet.analyze(assignment, frame, metrics, permutations=0).to_frame()
        rows = rows[rows.is_primary]
        yield rows[["community", "estimate", "ci_low", "ci_high"]].assign(
            shape=rows.metric.str.split(" / ").str[0],
            size=rows.metric.str.split(" / ").str[1],
            truth=[truth.get(key, 0.0) for key in zip(rows.metric, rows.community, strict=True)],
            share=rows.community.map(share),
            method="abnet",
        )


def peer_draws(world: World, gains: Gains, noise: Noise, peer: str, seed: int) -> pd.DataFrame:
    """Half of the peer's clusters are treated, and the outcome is regressed on arm and before."""
    cluster = PEERS[peer](world.graph, seed)
    random, rows = np.random.default_rng([seed, 2]), []
    for untreated in noise:
        treated = half_treated(cluster, random)
        for (shape, size), gain in gains(treated).items():
            found = regress_on_arm(cluster, treated, world.before, untreated[shape] + gain)
            rows.append({"shape": shape, "size": size, "truth": SIZES[size], **found._asdict()})
    return pd.DataFrame(rows).assign(method=peer, community=None)


def run(graph: Graph, seed: int, draws: int) -> pd.DataFrame:
    world = World.draw(graph, np.random.default_rng([seed, 0]))
    gains, noise = gains_in(world), noise_in(world, seed, draws)
    peers = [peer_draws(world, gains, noise, peer, seed) for peer in PEERS]
    return pd.concat([*abnet_draws(world, gains, noise, seed), *peers]).assign(seed=seed)


def geometric_mean(values: pd.Series) -> float:
    return float(np.exp(np.log(values).mean()))


def summarise_graph(rows: pd.DataFrame) -> pd.Series:
    rows = rows.assign(
        squared=(rows.estimate - rows.truth) ** 2,
        covered=(rows.ci_low <= rows.truth) & (rows.truth <= rows.ci_high),
        margin=(rows.ci_high - rows.ci_low) / 2,
    )
    overall = rows[rows.community.isna() & (rows["size"] != "null")]
    error = overall.groupby(["size", "method", "shape", "seed"]).squared.mean() ** 0.5
    figures = {}
    for size, effect in SIZES.items():
        by_shape = error[size].groupby(["method", "shape"]).agg(geometric_mean).unstack() / effect
        spill = by_shape[list(RESPONSES)[1:]].apply(geometric_mean, axis=1)
        peer = spill.drop("abnet").idxmin()
        unseen = by_shape[list(UNSEEN)].apply(geometric_mean, axis=1)
        figures |= {
            f"{size}: abnet's error": spill["abnet"],
            f"{size}: best peer's error": spill[peer],
            f"{size}: best peer's coverage": overall.covered[
                (overall.method == peer)
                & (overall["size"] == size)
                & overall["shape"].isin(RESPONSES)
            ].mean(),
            f"{size}: peer over abnet": spill[peer] / spill["abnet"],
            f"{size}: the same, unseen shapes": unseen.drop("abnet").min() / unseen["abnet"],
            f"{size}: abnet over peer, no spillover": by_shape.none["abnet"] / by_shape.none[peer],
        }
        own = overall[(overall.method == "abnet") & (overall["size"] == size)]
        own = own[own["shape"].isin(RESPONSES)]
        figures[f"{size}: half-width over error"] = own.margin.mean() / own.squared.mean() ** 0.5
    own = rows[(rows.method == "abnet") & rows.estimate.notna()]
    kinds = {
        "linear": LINEAR,
        "other": list(RESPONSES)[4:],
        "unseen": list(UNSEEN),
        "null": ["null"],
    }
    for kind, shapes in kinds.items():
        chosen = own[own["shape"].isin(shapes)]
        figures[f"coverage, {kind}"] = chosen.covered[chosen.community.isna()].mean()
        figures[f"coverage, {kind}, communities"] = chosen.covered[chosen.community.notna()].mean()
    local = rows[rows.community.notna()]
    figures["users in estimated communities"] = (
        local.share[local.estimate.notna()].sum() / local.share.sum()
    )
    return pd.Series(figures)


def summarise(rows: pd.DataFrame) -> pd.DataFrame:
    table = pd.DataFrame(
        {name: summarise_graph(part) for name, part in rows.groupby("graph", sort=False)}
    )
    for label, names in ("sparse", SPARSE), ("dense", DENSE):
        if present := [name for name in names if name in table]:
            means, is_share = table[present].mean(axis=1), table.index.str.contains("coverage")
            table[label] = means.where(is_share, table[present].apply(geometric_mean, axis=1))
    return table.rename(columns=lambda name: name.split("_")[0])


def _run_named(name: str, seed: int, draws: int) -> pd.DataFrame:
    return run(real_graph(name), seed, draws).assign(graph=name)


def run_all(graphs: list[str], seeds: range, draws: int) -> pd.DataFrame:
    """Dense graphs are small and noisy, so they get three times the draws."""
    jobs = [(name, seed, draws * (3 if name in DENSE else 1)) for name in graphs for seed in seeds]
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        return pd.concat(pool.map(_run_named, *zip(*jobs, strict=True)), ignore_index=True)


def targets() -> list[Target]:
    table = summarise(run_all(SPARSE + DENSE, SEEDS, DRAWS))
    print(table.round(3).to_string())
    each = table.drop(columns=["sparse", "dense"])

    def errors(name: str, size: str, graphs: str, least: float) -> Target:
        ours, peer, ratio = (
            table[graphs][f"{size}: {row}"]
            for row in ("abnet's error", "best peer's error", "peer over abnet")
        )
        return Target(name, ratio, f"Errors of {ours:.3f} and {peer:.3f}", least)

    def extreme(name: str, figures: pd.Series, unit: str, **bound: float) -> Target:
        badness = -figures if "least" in bound else figures
        place = badness.fillna(np.inf).idxmax()
        where = place if isinstance(place, str) else f"{place[1]}, {place[0].split(':')[0]}"
        return Target(name, figures[place], f"The worst is {where}", unit=unit, **bound)

    def no_spillover(graphs: str) -> pd.Series:
        return table[graphs].filter(like="no spillover").set_axis([f"a {s} effect" for s in SIZES])

    peer = each.filter(like="peer's coverage", axis=0).mean(axis=None)
    widths = each.filter(like="half-width", axis=0)
    return [
        errors("Best peer's error over abnet's, clear effect", "clear", "sparse", 2.5),
        errors("The same, faint effect", "faint", "sparse", 1.25),
        errors("The same, faint effect, dense graphs", "faint", "dense", 1),
        extreme(
            "abnet's error over the peer's, no spillover", no_spillover("sparse"), "×", most=1.3
        ),
        extreme("The same, dense graphs", no_spillover("dense"), "×", most=1.5),
        extreme(
            "Coverage on each graph, linear shapes", each.loc["coverage, linear"], "", least=0.93
        ),
        extreme(
            "The same, over communities", each.loc["coverage, linear, communities"], "", least=0.93
        ),
        Target(
            "Coverage, other shapes, all graphs",
            each.loc["coverage, other"].mean(skipna=False),
            f"The peer covers {peer:.2f}, over all shapes",
            least=0.85,
            unit="",
        ),
        extreme("Half-width over error", widths.stack(), "×", most=3),
        extreme("Users in communities with an estimate", 100 * each.iloc[-1], "%", least=90),
    ]


def run_as_asked(
    about: str | None, run_all: Callable[[list[str], range, int], pd.DataFrame], draws: int
) -> pd.DataFrame:
    """On the graphs, seeds and draws of the command line."""
    parser = argparse.ArgumentParser(description=about)
    parser.add_argument("--graphs", nargs="+", default=SPARSE + DENSE)
    parser.add_argument("--seeds", type=int, default=len(SEEDS))
    parser.add_argument("--first-seed", type=int, default=SEEDS.start)
    parser.add_argument("--draws", type=int, default=draws)
    parser.add_argument("--save", help="a CSV file for every estimate")
    given = parser.parse_args()
    seeds = range(given.first_seed, given.first_seed + given.seeds)
    rows = run_all(given.graphs, seeds, given.draws)
    if given.save:
        rows.to_csv(given.save, index=False)
    return rows


if __name__ == "__main__":
    print(summarise(run_as_asked(__doc__, run_all, DRAWS)).round(3).to_string())
