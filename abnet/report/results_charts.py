"""The charts of an analysis."""

from collections.abc import Sequence
from datetime import date
from typing import Any

import numpy as np
import pandas as pd

from abnet.analysis.results import Results
from abnet.report.charts import BLUE, GREY, INK, Chart, as_chart, canvas, mark
from abnet.report.comparisons import Effect
from abnet.report.forest import span

LEAST_DOT = 0.04
"""The share of an arm's users that a dot holds at least. A judgement."""


def exposure_chart(points: Sequence[Any], control: str, arm: str) -> Chart | None:
    """Rows of `Results.exposure_curve`. A dot's area grows with its users."""
    if len({point.share for point in points}) < 2:
        return None
    most = max(point.users for point in points)
    with canvas("Share of a user's friends who were treated") as axes:
        for treated, colour in ((False, GREY), (True, BLUE)):
            share, mean, users = pooled([each for each in points if each.treated == treated])
            axes.plot(share, mean, color=colour, linewidth=1.2, alpha=0.5)
            axes.scatter(share, mean, 6 + 110 * users / most, color=colour, linewidths=0, zorder=3)
        axes.margins(y=0.12)
        axes.set_xlim(0, 1)
        mark(axes.xaxis, relative=True)
        mark(axes.yaxis)
        return as_chart(axes, [(arm, BLUE), (control, GREY)])


def pooled(points: Sequence[Any]) -> np.ndarray:
    """Shares, means and users, with thin points joined to a neighbour so as not to draw noise."""
    users = [each.users for each in points]
    sums = [each.users * np.array([each.share, each.mean]) for each in points]
    while len(users) > 1 and min(users) < LEAST_DOT * sum(users):
        thin = int(np.argmin(users))
        beside = [place for place in (thin - 1, thin + 1) if 0 <= place < len(users)]
        into = min(beside, key=users.__getitem__)
        sums[into], users[into] = sums[into] + sums[thin], users[into] + users[thin]
        del sums[thin], users[thin]
    share, mean = np.reshape(sums, (-1, 2)).T / users
    return np.array([share, mean, users])


def effects_so_far(results: Results) -> pd.DataFrame | None:
    """The global effect from the start up to several moments, each with its last `day`."""
    start, end = results.estimand.window
    earlier = results.periods[results.periods.start == start]
    if earlier.empty or end is None or not results.phases.empty:
        return None
    rows = pd.concat([earlier, results.effects.assign(end=end)])
    rows = rows[rows.is_primary & rows.community.isna() & rows.metric.isin(earlier.metric)]
    return rows.assign(day=(pd.to_datetime(rows.end, utc=True) - pd.Timedelta(1, "us")).dt.date)


def time_chart(rows: Sequence[Any]) -> Chart | None:
    """Rows of `effects_so_far`."""
    known = sorted((row for row in rows if np.isfinite(row.estimate)), key=lambda row: row.day)
    if len(known) < 2:
        return None
    effects = [Effect.of(row) for row in known]
    relative = all(effect.lift.known for effect in effects)
    intervals = [effect.lift if relative else effect.absolute for effect in effects]
    days = [row.day.toordinal() for row in known]
    value, low, high = np.array([(each.value, each.low, each.high) for each in intervals]).T
    with canvas("Outcomes up to this date") as axes:
        axes.axhline(0, color=INK, linewidth=0.8)
        axes.fill_between(days, low, high, color=BLUE, alpha=0.14, linewidth=0)
        axes.plot(days, value, color=BLUE, marker="o", markersize=4)
        axes.set_ylim(span(intervals))
        marks = range(days[-1], days[0] - 1, -((days[-1] - days[0]) // 5 + 1))
        axes.set_xticks(marks, [f"{date.fromordinal(day):%b %d}" for day in marks])
        mark(axes.yaxis, relative=relative, sign="+")
        return as_chart(axes)
