"""Segments and weeks on real activity: do their intervals cover, and do they differ only if so?

    python -m benchmarks.breakdowns [--draws 20]

Each log is cut as in the activity trial, and every user gets the same lift. The segments are a
platform, drawn at random, and the user's earlier activity, whose groups have very unlike levels.
"""

import argparse
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import abnet
from abnet.analysis.analyze import estimate
from abnet.analysis.estimand import Estimand, Period, Window
from abnet.analysis.options import AnalysisOptions
from abnet.jobs.warehouse import run_job
from benchmarks import activity
from benchmarks.targets import Target, show

LIFT, WEEKS = 0.3, 4
CUTS = {
    "facebook_wall": [196, 308],
    "email_temporal": [196],
    "mathoverflow": [560, 1130],
    "askubuntu": [1050],
}


def run(name: str, cut: int, draws: int) -> pd.DataFrame:
    period, random = activity.Period.of(name, cut), np.random.default_rng(cut)
    with TemporaryDirectory() as folder:
        _, spec = activity.assigned(period, Path(folder))
        frozen, table, before = run_job(
            spec, lambda store: activity.frozen_and_history(spec, store)
        )
    traits = pd.DataFrame({
        "platform": random.choice(["android", "ios", "web"], len(table), p=[0.5, 0.3, 0.2]),
        "earlier": np.digitize(period.before, [1, 5]),
    })  # fmt: skip
    frozen = replace(frozen, graph=replace(frozen.graph, attributes=traits))
    bounds = [period.starts + pd.Timedelta(weeks=week) for week in range(WEEKS + 1)]
    weeks, ids = tuple(map(Window, bounds, bounds[1:])), np.asarray(frozen.graph.user_ids, int)
    real = [
        period.events.user_id[period.events["at"].between(*week, inclusive="left")]
        .value_counts()
        .reindex(ids, fill_value=0)
        for week in weeks
    ]
    goal = abnet.Mean("events", before=before)
    by_week = [goal.model_copy(update={"value": f"week {week}"}) for week in range(WEEKS)]
    estimand = Estimand(
        (goal,),
        Window(bounds[0], bounds[-1]),
        periods=tuple(Period(week, (each,)) for week, each in zip(weeks, by_week, strict=True)),
        segments=tuple(traits),
        trend=(weeks[0], weeks[-1]),
        weeks=weeks,
        frozen_columns=tuple(traits),
    )
    plan, look, rows = AnalysisOptions(permutations=0), abnet.Look(day=28, days=28), []
    for draw in range(draws):
        assignment = replace(frozen, cluster_arm=frozen.redraw(draw))
        treated = 1.0 * (assignment.arm == 1)
        dose = (treated + period.graph.friends_mean(treated)) / 2
        for lift in (0.0, LIFT):
            counts = np.array(real) + random.poisson(lift * dose * np.array(real))
            outcomes = table.assign(
                events=counts.sum(axis=0),
                **dict(zip((m.value for m in by_week), counts, strict=True)),
            )
            results = estimate(assignment, outcomes, estimand, plan, look)
            rows.append(summarise(results, lift) | {"log": name, "lift": lift})
    return pd.DataFrame(rows)


def summarise(results: abnet.Results, lift: float) -> dict[str, float]:
    def coverage(rows: pd.DataFrame) -> float:
        rows = rows[rows.is_primary & rows.relative_lift.notna()]
        return ((rows.relative_ci_low <= lift) & (lift <= rows.relative_ci_high)).mean()

    differs = (results.differences.p_adjusted < results.alpha).any()
    changes = results.trends.trend.notna().any()
    return {
        "segments": coverage(results.segments),
        "weeks": coverage(results.weeks),
        "groups differ": differs,
        "trend": changes,
        "either": differs or changes,
    }


def targets(draws: int = 20) -> list[Target]:
    rows = pd.concat(run(name, cut, draws) for name in CUTS for cut in CUTS[name])
    print(rows.groupby(["log", "lift"]).mean().round(3).to_string())
    mean = rows.drop(columns="log").mean()
    either = f"Between groups {mean['groups differ']:.1%}, over time {mean['trend']:.1%}"
    return [
        Target("Coverage by segment, real activity", mean["segments"], least=0.92, unit=""),
        Target("The same by week", mean["weeks"], least=0.92, unit=""),
        Target(
            "Reports of a difference that is not there",
            100 * mean["either"],
            either,
            most=7,
            unit="%",
        ),
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=20)
    show(targets(parser.parse_args().draws))
