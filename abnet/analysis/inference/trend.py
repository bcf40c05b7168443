"""Whether an effect is growing, fading or reversed: its last days against its first."""

from collections.abc import Mapping
from datetime import timedelta

import pandas as pd

from abnet.analysis.estimand import Window
from abnet.analysis.estimators.difference import Adjusted
from abnet.analysis.estimators.protocol import Estimate
from abnet.analysis.inference.covariance import change_p
from abnet.analysis.inference.tables import Effects, ResultTables, Tests, global_estimate
from abnet.analysis.results import TREND_COLUMNS, stack_frames

WEEK = timedelta(weeks=1)
TESTED = Adjusted.name
"""The estimator that changes are tested with. Its error is all sampling error, where the
default's doubt about spillover would hide a change that it has no bearing on."""


def early_and_late(window: Window) -> tuple[Window, Window] | None:
    """About the first and the last third, which tell most about a steady change, in whole weeks.

    Under two weeks, they are the days that are a week apart. A week or less has none.
    """
    start, end = window
    if start is None or end is None or end - start <= WEEK:
        return None
    length = min(end - start - WEEK, max(round((end - start) / WEEK / 3), 1) * WEEK)
    return Window(start, start + length), Window(end - length, end)


def find_trends(
    tables: ResultTables,
    headline: Effects,
    periods: Mapping[Window, Effects],
    windows: tuple[Window, Window] | None,
) -> tuple[pd.DataFrame, Tests]:
    """`Results.trends`, and its tests."""
    rows, tests = [], {}
    early, late = (periods.get(each, {}) for each in windows) if windows else ({}, {})
    for metric in (name for name in late if name in early and name in headline):
        for arm, place in tables.arms.items():
            first, last, shown_first, shown_last = (
                global_estimate(each[metric], estimator, arm, place)
                for estimator in (TESTED, tables.primary)
                for each in (early, late)
            )
            whole = global_estimate(headline[metric], TESTED, arm, place)
            if not (windows and whole and first and last and shown_first and shown_last):
                continue
            tests[metric, arm] = {"trend": (p_value := change_p(first, last))}
            trend = None
            if tables.allowing_for_looks(p_value) < tables.alpha:
                trend = _direction(tables, whole, first, last)
            for part, (start, end), shown in zip(
                ("early", "late"), windows, (shown_first, shown_last), strict=True
            ):
                keys = {"metric": metric, "arm": arm, "trend": trend, "part": part}
                rows.append(keys | {"start": start, "end": end} | tables.figures(shown))
    frame = pd.DataFrame(rows, columns=list(TREND_COLUMNS), dtype=object)
    return stack_frames([frame], TREND_COLUMNS), tests


def _direction(tables: ResultTables, whole: Estimate, first: Estimate, last: Estimate) -> str:
    """Of a clear change. An effect that starts or ends at zero has either sign there by chance, so
    only a clear one on the other side is a reversal."""
    opposed = (each for each in (first, last) if each.value * whole.value < 0)
    if any(tables.allowing_for_looks(each.p_value) < tables.alpha for each in opposed):
        return "reversed"
    return "growing" if (last.value - first.value) * whole.value > 0 else "fading"
