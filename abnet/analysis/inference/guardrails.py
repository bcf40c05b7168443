"""Whether a launch would keep each guardrail within its margin, or is shown to breach it.

With τ the effect, turned so that more is worse, μ the untreated mean and m the margin, both tests
are of τ − m|μ| against zero. That is Fieller's (1954) test of the lift, and needs no lift to exist.
"""

from collections.abc import Sequence
from itertools import product

import numpy as np
import pandas as pd
from scipy.special import stdtr

from abnet.analysis.estimand import Window
from abnet.analysis.estimators.effects import MetricEffects
from abnet.analysis.estimators.protocol import Estimate
from abnet.analysis.inference.looks import share_of_breach
from abnet.analysis.inference.tables import Effects, ResultTables, Row, global_estimate
from abnet.analysis.metrics import Metric
from abnet.analysis.results import GUARDRAIL_COLUMNS, stack_frames


def guardrail_frame(
    tables: ResultTables,
    effects: Effects,
    metrics: Sequence[Metric],
    recent: Sequence[tuple[Window, Effects]] = (),
) -> pd.DataFrame:
    """`Results.guardrails`. Harm may come late, so a breach on `recent` days counts too.

    All of an arm's guardrails must hold for a launch, so showing that allows only for the number of
    arms. Any one is a breach, so showing that allows for every test.
    """
    guarded = [metric for metric in metrics if metric.guardrail]
    within = tables.error_share / max(len(tables.arms), 1)
    tests = max(len(guarded) * len(tables.arms) * (1 + len(recent)), 1)
    shares = within, share_of_breach(tables.look) / tests
    rows = []
    for metric, arm in product(guarded, tables.arms):
        whole, *late = (
            _row(tables, found.get(metric.name, MetricEffects()), metric, arm, shares)
            | {"start": start, "end": end}
            for (start, end), found in [(Window(), effects), *recent]
        )
        rows.append(next((row for row in (whole, *late) if row["status"] == "breached"), whole))
    return stack_frames([pd.DataFrame(rows, columns=list(GUARDRAIL_COLUMNS))], GUARDRAIL_COLUMNS)


def _row(
    tables: ResultTables,
    effects: MetricEffects,
    metric: Metric,
    arm: str,
    shares: tuple[float, float],
) -> Row:
    """`shares` are of the error rate: to show that it is within its margin, and that it is past."""
    row: Row = {"metric": metric.name, "arm": arm, "margin": metric.guardrail}
    estimate = global_estimate(effects, tables.primary, arm, tables.arms[arm])
    if estimate is None:
        return row | {"status": "unknown"}
    worse = 1 if metric.better == "lower" else -1
    excess = _excess(estimate, worse, metric.guardrail or 0)
    shown, share = ("within", shares[0]) if excess < 0 else ("breached", shares[1])
    p_value = min(2 * float(stdtr(estimate.df, -abs(excess))) / share, 1.0)
    figures = tables.figures(estimate)
    lift, *ends = (
        worse * figures.get(f"relative_{key}", np.nan) for key in ("lift", "ci_low", "ci_high")
    )
    return row | {
        "status": shown if p_value < tables.alpha else "unclear",
        "worsening": lift,
        "worsening_low": min(ends),
        "worsening_high": max(ends),
        "excess": excess,
        "df": estimate.df,
        "p_value": p_value,
    }


def _excess(estimate: Estimate, worse: int, margin: float) -> float:
    """By how many standard errors the worsening is past the margin."""
    slope = worse * margin * np.sign(estimate.control)
    distance = estimate.value - slope * estimate.control
    variance = (
        estimate.ends()[int(distance < 0)]
        - 2 * slope * estimate.covariance
        + slope**2 * estimate.control_variance
    )
    return float(worse * distance / np.sqrt(max(variance, np.finfo(float).tiny)))
