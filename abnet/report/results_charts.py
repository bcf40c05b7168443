"""The chart of an effect over time."""

from collections.abc import Sequence
from datetime import date
from typing import Any

import numpy as np
import pandas as pd

from abnet.analysis.results import Results
from abnet.report.charts import BLUE, INK, Chart, as_chart, canvas, mark
from abnet.report.comparisons import Effect
from abnet.report.forest import span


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
