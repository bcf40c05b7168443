"""A ramp whose effect is known, with a row for each user and day.

Each column of the rows is a fresh draw of the outcomes, so one analysis gives many estimates.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from abnet import Mean, design_experiment
from abnet.analysis.analyze import estimate
from abnet.analysis.estimand import Estimand, Period, Window
from abnet.analysis.inference.trend import early_and_late
from abnet.analysis.options import AnalysisOptions, Look
from abnet.analysis.results import Results
from abnet.graph.graph import Graph
from abnet.jobs.assign import assign
from abnet.simulation.graphs import SimulatedGraph, social_graph
from abnet.spec.experiment import Spec
from tests.support.workspace import Workspace

START = datetime(2026, 2, 2, tzinfo=UTC)
WEEKDAYS = np.array([1.1, 1.2, 1.2, 1.1, 1.0, 0.7, 0.7])
HISTORY = 28


def day(number: float) -> datetime:
    return START + timedelta(days=number)


@cache
def network(users: int) -> tuple[SimulatedGraph, Graph]:
    shares = {"within_circle": 0.8, "within_community": 0.15}
    sample = social_graph(users, 5 * users, communities=3, circle_size=15, **shares)
    return sample, Graph.from_edges(sample.edges, users=sample.users)


@dataclass(frozen=True)
class Product:
    """Half of the effect is a user's own, and half comes through friends."""

    is_skewed: bool = False
    """Counts whose effect is a lift; or else Gaussian values, whose effect is added each day."""
    effect: float = 0.2
    course: Callable[[int], float] = lambda number: 1.0
    """The part of the effect that shows on each day."""
    drift: float = 0.0
    """The baseline's growth in a day."""
    lasting: float = 0.1
    """The spread of a change in each user's and circle's level that no earlier day foretells."""
    users: int = 4000

    def draw(self, treated: np.ndarray, columns: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """From who is `treated` (days, users): outcomes (HISTORY + days, users, columns), and each
        column's truth, as a lift if skewed and else for a day."""
        (sample, graph), random = network(self.users), np.random.default_rng(seed)
        circle = sample.users.circle.to_numpy()[graph.user_ids.to_pandas().astype(int)]
        shape = (self.users, columns)

        def traits() -> np.ndarray:
            return random.normal(size=shape) + random.normal(size=shape)[circle] / 2

        def exposure(own: np.ndarray) -> np.ndarray:
            return ((own + graph.friends_mean(own)) / 2)[:, None]

        before = traits()
        after = before + self.lasting * traits()
        days = []
        for number in range(-HISTORY, len(treated)):
            level = before if number < 0 else after
            baseline = WEEKDAYS[number % 7] * (1 + self.drift) ** number
            gain = 0.0
            if number >= 0:
                gain = self.effect * self.course(number) * exposure(treated[number] * 1.0)
            if self.is_skewed:
                rate = 0.2 * np.exp(1.2 * level) * baseline * random.gamma(2, 0.5, shape)
                days.append(random.poisson(rate * (1 + gain)))
            else:
                days.append(10 * baseline + level + traits() + gain)
        share = np.exp(1.2 * after) if self.is_skewed else np.ones(shape)
        launch = exposure(np.ones(self.users))
        return np.array(days, float), self.effect * (share * launch).sum(0) / share.sum(0)

    def figures(self, rows: pd.DataFrame, days: float) -> np.ndarray:
        """The estimates, and their lower and upper bounds, in the units of the truth."""
        if self.is_skewed:
            return rows[["relative_lift", "relative_ci_low", "relative_ci_high"]].to_numpy().T
        return rows[["estimate", "ci_low", "ci_high"]].to_numpy().T / days


def ramp_keys(lengths: Sequence[float], traffic: Sequence[float], **design: Any) -> dict[str, Any]:
    ends = np.cumsum(lengths).tolist()
    steps = [
        {"starts": day(at), "traffic": share} for at, share in zip(ends, traffic[1:], strict=False)
    ]
    return {
        "users": {"table": "users"},
        "outcomes": {"table": "events", "time": "at"},
        "design": {"traffic": traffic[0], "ramp": steps, **design},
        "starts": START,
        "ends": day(ends[-1]),
    }


def run_ramp(
    workspace: Workspace, product: Product, keys: dict[str, Any], columns: int = 1, seed: int = 0
) -> tuple[Spec, np.ndarray]:
    """Assign every phase and load the rows, with columns y0, y1 and so on. Returns their truths."""
    sample, graph = network(product.users)
    workspace.put("edges", sample.edges)
    workspace.put("users", sample.users)
    metrics = [{"name": f"y{column}"} for column in range(columns)]
    spec = workspace.spec(**{"name": f"ramp{seed}", "metrics": metrics} | keys)
    starts = [START, *(step.starts for step in spec.design.ramp)]
    for start in starts:
        assign(spec, as_of=start)
    ids = graph.user_ids.to_pandas()
    served = workspace.assignments(spec.name).reindex(ids)
    days = np.arange((spec.ends - START).days)
    phase = np.searchsorted(starts, [day(int(number)) for number in days], side="right")
    treated = (served.arm == "treatment").to_numpy() & (served.phase.to_numpy() <= phase[:, None])
    values, truth = product.draw(treated, columns, seed)
    rows = pd.DataFrame(values.reshape(-1, columns), columns=[each["name"] for each in metrics])
    rows["user_id"] = np.tile(ids.astype(int), len(values))
    rows["at"] = np.repeat(pd.date_range(day(-HISTORY), periods=len(values)), len(ids))
    workspace.put("events", rows)
    return spec, truth


def trend_looks(
    product: Product, days: int, looks: Sequence[int], columns: int, seed: int
) -> list[Results]:
    """An experiment of `days` on each day of `looks`. A job tests only its first metric for a
    trend, so this asks the analysis itself, for every column."""
    graph = network(product.users)[1]
    assignment = _design(product.users).assign(f"trend{seed}")
    values = product.draw(np.tile(assignment.arm == 1, (days, 1)), columns, seed)[0]
    found = []
    for look in looks:
        trend = early_and_late(Window(START, day(look)))
        assert trend
        table = {"user_id": graph.user_ids.to_pandas()}
        table |= {f"before{k}": each for k, each in enumerate(values[:HISTORY].sum(0).T)}
        periods = []
        for part, window in enumerate([*trend, Window(START, day(look))]):
            first, last = (HISTORY + (moment - START).days for moment in window)
            table |= {f"y{k}_{part}": each for k, each in enumerate(values[first:last].sum(0).T)}
            metrics = (
                Mean(f"y{k}", value=f"y{k}_{part}", before=f"before{k}") for k in range(columns)
            )
            periods.append(Period(window, tuple(metrics)))
        estimand = Estimand(periods[-1].metrics, periods=tuple(periods[:-1]), trend=trend)
        plan, when = AnalysisOptions(permutations=0), Look(day=look, days=days)
        found.append(estimate(assignment, pd.DataFrame(table), estimand, plan, when))
    return found


@cache
def _design(users: int) -> Any:
    return design_experiment(network(users)[1])


def verdicts(results: Results) -> np.ndarray:
    """For each metric: growing, fading, reversed or None."""
    return results.trends[results.trends.part == "late"].trend.to_numpy()


def global_rows(results: Results, estimator: str = "exposure") -> pd.DataFrame:
    effects = results.effects
    return effects[(effects.estimator == estimator) & effects.community.isna()]
