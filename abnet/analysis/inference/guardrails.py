"""Whether a launch would keep each guardrail within its margin, or is shown to breach it.

With τ the effect, turned so that more is worse, μ the untreated mean and m the margin, both tests
are of τ − m|μ| against zero. That is Fieller's (1954) test of the lift, and needs no lift to exist.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import stdtr

from abnet.analysis.estimators.protocol import Estimate
from abnet.analysis.inference.looks import share_of_harm
from abnet.analysis.inference.tables import Effects, ResultTables, global_estimate
from abnet.analysis.metrics import Metric
from abnet.analysis.results import GUARDRAIL_COLUMNS, stack_frames


def guardrail_frame(
    tables: ResultTables, effects: Effects, metrics: Sequence[Metric]
) -> pd.DataFrame:
    """`Results.guardrails`. All must hold for a launch, so showing that needs no allowance for
    their number. Any one is a breach, so showing that does."""
    guarded = [metric for metric in metrics if metric.guardrail]
    tests = len(guarded) * len(tables.arms)
    harm_share = max(share_of_harm(tables.look), tables.error_share)
    rows = []
    for metric in guarded:
        for arm, place in tables.arms.items():
            row = {"metric": metric.name, "arm": arm, "margin": metric.guardrail}
            estimate = global_estimate(effects[metric.name], tables.primary, arm, place)
            if estimate is None:
                rows.append(row | {"status": "unknown"})
                continue
            worse = 1 if metric.better == "lower" else -1
            excess = _excess(estimate, worse, metric.guardrail or 0)
            p_value = 2 * float(stdtr(estimate.df, -abs(excess)))
            allowed = tables.error_share if excess < 0 else harm_share / tests
            shown = "within" if excess < 0 else "breached"
            figures = tables.figures(estimate)
            lift, *ends = (
                worse * figures.get(f"relative_{key}", np.nan)
                for key in ("lift", "ci_low", "ci_high")
            )
            rows.append(row | {
                "status": shown if p_value < tables.alpha * allowed else "unclear",
                "worsening": lift,
                "worsening_low": min(ends),
                "worsening_high": max(ends),
                "excess": excess,
                "df": estimate.df,
                "p_value": min(p_value / allowed, 1.0),
            })  # fmt: skip
    return stack_frames([pd.DataFrame(rows, columns=list(GUARDRAIL_COLUMNS))], GUARDRAIL_COLUMNS)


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
