"""Coverage of retention intervals on real activity logs.

python -m benchmarks.retention [--windows tuned|untouched|all] [--cuts N] [--draws 60]

Logs, graphs and cuts are those of `benchmarks.activity`. A user is retained if they sent anything
in a window from their entry. A launch brings back some who did not, the more surely the more active
they were before, and half of that comes through friends.
"""

import argparse
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import abnet
from abnet.jobs.warehouse import run_job
from benchmarks.activity import DAYS, DRAWS, WINDOWS, Period, frozen_and_history, primary
from benchmarks.targets import Target, show
from tests.support.workspace import Workspace

METRICS = {"day 7": (7, 8), "week 2": (7, 14), "first 3 days": (0, 3)}
"""The days from entry that each window runs from and to."""
LIFTS = {"nothing": 0.0, "lift": 0.3}


def retained(period: Period, first: int, last: int) -> np.ndarray:
    days = (period.events["at"] - period.starts) / pd.Timedelta(days=1)
    active = period.events.user_id[days.between(first, last, "left")]
    return 1.0 * np.isin(np.asarray(period.graph.user_ids, int), active)


def draws_of(period: Period, draws: int, folder: Path) -> Iterator[pd.DataFrame]:
    """`assign` and `analyze` run once. The design is then redrawn and analyzed in memory, on the
    columns that `analyze` reads, which must give what it did. No window changes those columns."""
    first, last = METRICS["day 7"]
    workspace = Workspace(folder, f"duckdb:///{folder}/retention.duckdb")
    workspace.put("edges", period.edges)
    workspace.put("events", period.events)
    window = {"from": f"{first} days", "to": f"{last} days"}
    spec = workspace.spec(
        starts=period.starts,
        ends=period.starts + pd.Timedelta(days=DAYS),
        outcomes={"table": "events", "time": "at"},
        metrics=[{"name": "retained", "aggregate": "any", "window": window}],
        analysis={"permutations": 0},
    )
    experiment = abnet.Experiment(spec)
    experiment.assign(as_of=period.starts)
    frozen, table, before = run_job(spec, lambda store: frozen_and_history(spec, store))

    def analyzed(assignment: abnet.Assignment, outcomes: dict[str, np.ndarray]) -> pd.DataFrame:
        metrics = [abnet.Mean(case, before=before) for case in outcomes]
        frame, look = table.assign(**outcomes), abnet.Look(day=DAYS, days=DAYS)
        return primary(abnet.analyze(assignment, frame, metrics, look=look, permutations=0))

    graph, random = period.graph, np.random.default_rng(1)
    real = {metric: retained(period, *days) for metric, days in METRICS.items()}
    whole = primary(experiment.analyze().results)
    np.testing.assert_allclose(analyzed(frozen, {"real": real["day 7"]}), whole, atol=1e-6)
    cases = {f"{metric}, {case}": (metric, case) for metric in METRICS for case in LIFTS}

    def returning(treated: np.ndarray, metric: str, case: str) -> np.ndarray:
        """Each user's chance to be brought back."""
        chance = (1 - real[metric]) * np.log1p(period.before + 0.1)
        chance *= LIFTS[case] * real[metric].sum() / chance.sum()
        return np.minimum(chance, 1) * (treated + graph.friends_mean(treated)) / 2

    known = pd.DataFrame([*cases.values()], [*cases], ["window", "case"])
    truth = [returning(np.ones(graph.user_count), *each).mean() for each in cases.values()]
    for draw in range(draws):
        assignment = replace(frozen, cluster_arm=frozen.redraw(draw))
        treated, luck = 1.0 * (assignment.arm == 1), random.random(graph.user_count)
        outcomes = {
            name: real[metric] + (luck < returning(treated, metric, case))
            for name, (metric, case) in cases.items()
        }
        rows = known.join(analyzed(assignment, outcomes))
        yield rows.assign(covers=(rows.ci_low <= truth) & (rows.ci_high >= truth))


def run_all(windows: str, draws: int, cuts_each: int | None = None) -> pd.DataFrame:
    frames = []
    jobs = [
        (log, cut) for cuts in WINDOWS[windows] for log in cuts for cut in cuts[log][:cuts_each]
    ]
    for log, cut in jobs:
        with TemporaryDirectory() as folder:
            rows = pd.concat(draws_of(Period.of(log, cut), draws, Path(folder)), ignore_index=True)
        print(f"{log}, day {cut}: {rows.covers.mean():.3f}", flush=True)
        frames.append(rows.assign(log=log))
    return pd.concat(frames)


def targets(rows: pd.DataFrame | None = None) -> list[Target]:
    rows = run_all("untouched", DRAWS) if rows is None else rows
    for key in ("log", "window"):
        print(rows.pivot_table("covers", key, "case").round(3).to_string())
    detail = f"{len(rows):,} intervals"
    return [Target("Retention: coverage", rows.covers.mean(), detail, least=0.92, unit="")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--windows", choices=WINDOWS, default="untouched")
    parser.add_argument("--draws", type=int, default=DRAWS)
    parser.add_argument("--cuts", type=int, help="only the first so many of each log")
    given = parser.parse_args()
    show(targets(run_all(given.windows, given.draws, given.cuts)))


if __name__ == "__main__":
    main()
