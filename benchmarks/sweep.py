"""Seconds for every command and public function, over sizes, ids, densities and metrics.

python -m benchmarks.sweep [--cases 1000,int,sparse,1 ...] [--skip lcanr] [--once] [--uncompiled]

A command is a whole process. A function is timed on its first call in a new process (cold), which
imports and loads its kernels, and on its second (warm). With --uncompiled, each command also runs
with nothing compiled yet.
"""

import argparse
import shutil
import time
from collections.abc import Callable, Sequence
from functools import partial
from hashlib import md5
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from uuid import UUID

import numpy as np
import pandas as pd

import abnet
from abnet.simulation.graphs import social_graph
from benchmarks.measure import measure
from benchmarks.scale import write_spec
from benchmarks.startup import ABNET, seconds

CASES = [
    f"{users},{rest}"
    for users in (1000, 100_000, 3_000_000)
    for rest in ("int,sparse,1", "uuid,sparse,50", "int,dense,50", "uuid,dense,1")
]
EDGES_PER_USER = {"sparse": 4, "dense": 30}
COMMANDS = ["check", "communities", "lcanr", "plan", "assign", "assign again", "analyze", "export"]


def write_sources(folder: Path, case: str, _: Any) -> None:
    """With another shape of graph than the other benchmarks have."""
    size, kind, density, metrics = case.split(",")
    users, random = int(size), np.random.default_rng(77)
    shape = {"communities": 5, "circle_size": 150, "within_circle": 0.7, "within_community": 0.2}
    edges = social_graph(users, users * EDGES_PER_USER[density], seed=77, **shape).edges
    ids = pd.Series(np.arange(users) * 7919 + 10**9)
    if kind == "uuid":
        ids = pd.Series([str(UUID(bytes=md5(b"%d" % user).digest())) for user in range(users)])
    edges.apply(lambda end: ids.take(end).array).to_parquet(folder / "edges.parquet")
    level = random.gamma(2, 2, users)
    people = {
        "user_id": ids,
        "before": random.poisson(level),
        "age": random.integers(18, 70, users),
    }
    outcomes = {f"m{number}": random.poisson(level) for number in range(int(metrics))}
    pd.DataFrame(people).to_parquet(folder / "users.parquet")
    pd.DataFrame({"user_id": ids, **outcomes}).to_parquet(folder / "outcomes.parquet")
    listed = [{"name": name, "before": "before"} for name in outcomes]
    keys = {"outcomes": {"file": "outcomes.parquet"}, "metrics": listed}
    write_spec(folder, lcanr={"covariates": ["age"]}, **keys).rename(folder / "lcanr.yaml")
    write_spec(folder, **keys)


def time_commands(folder: Path, skip: Sequence[str], uncompiled: bool) -> dict[str, float]:
    found = {}
    for label in (command for command in COMMANDS if command not in skip):
        command = label.split()[0]
        if label in ("communities", "lcanr", "plan", "assign"):  # None may reuse another's work.
            (folder / "abnet.duckdb").unlink(missing_ok=True)
        spec = folder / ("lcanr.yaml" if command == "lcanr" else "experiment.yaml")
        words = [*ABNET, command, str(spec), *["--to", "parquet"] * (command == "export")]
        shutil.rmtree(folder / "numba", ignore_errors=True)
        cache = {"NUMBA_CACHE_DIR": str(folder / "numba")} if uncompiled else {}
        found[f"abnet {label}" + ", uncompiled" * uncompiled] = seconds(*words, **cache)
    return found


def time_functions(folder: Path, skip: Sequence[str], once: bool, _: Any) -> dict[str, float]:
    edges, users, outcomes = (
        pd.read_parquet(folder / f"{name}.parquet") for name in ("edges", "users", "outcomes")
    )
    found = {}

    def timed(name: str, call: Callable[[], Any]) -> Any:
        for state in ("cold", "warm")[: 2 - once]:
            start = time.perf_counter()
            result = call()
            found[f"{name}, {state}"] = time.perf_counter() - start
        return result

    metrics = [abnet.Mean(name, before="before") for name in outcomes.columns[1:]]
    graph = timed("Graph.from_edges", lambda: abnet.Graph.from_edges(edges, users=users))
    communities = timed("find_communities", lambda: abnet.find_communities(graph))
    given = {"baseline": "before", "communities": communities}
    if "lcanr" not in skip:
        timed("fit_lcanr", lambda: abnet.fit_lcanr(graph, ["age"], communities=communities))
    if "plan" not in skip:
        timed("plan", lambda: abnet.plan(graph, outcomes, metrics[0], **given))
    design = timed("design_experiment", lambda: abnet.design_experiment(graph, **given))
    frame = timed("Design.assign", lambda: design.assign("sweep").to_frame())
    read = partial(abnet.Assignment.from_frame, frame, cluster="cluster_id", graph=graph)
    timed("Assignment.from_frame", lambda: read())
    results = timed("analyze", lambda: abnet.analyze(design.assign("sweep"), outcomes, metrics))
    timed("Results.to_html", lambda: results.to_html(folder / "report.html"))
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", default=CASES)
    parser.add_argument("--skip", nargs="+", default=[], choices=[*COMMANDS, "functions"])
    parser.add_argument("--once", action="store_true", help="no second call of a function")
    parser.add_argument("--uncompiled", action="store_true")
    given, table = parser.parse_args(), {}
    for case in given.cases:
        with TemporaryDirectory() as name:
            folder = Path(name)
            measure(partial(write_sources, folder, case))
            table[case] = time_commands(folder, given.skip, uncompiled=False)
            if given.uncompiled:
                table[case] |= time_commands(folder, given.skip, uncompiled=True)
            if "functions" not in given.skip:
                table[case] |= measure(
                    partial(time_functions, folder, given.skip, given.once)
                ).result
        print(case, {step: round(took, 2) for step, took in table[case].items()}, flush=True)
    print(pd.DataFrame(table).round(2).to_string())


if __name__ == "__main__":
    main()
