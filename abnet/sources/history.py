"""What each user did in the months before a launch, as totals in bins that widen with age.

A user's level shows in many weeks of events better than in one pre-period. The bins do not overlap,
so one grouping by user and bin gives them all: an event is tested against a few bounds and added
once for each metric, and the query is as wide as it would be for one bin.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa

from abnet.graph.ids import locate
from abnet.graph.users import UserRows
from abnet.sources.measures import Measure
from abnet.sources.relations import Relation, as_double, numbered
from abnet.sources.times import DAY, Clock
from abnet.warehouse.protocol import Expression

BINS = tuple(pairwise((0, 7, 14, 28, 56, 112)))
"""Days before the launch. Measured on four activity logs: finer bins predict no better."""
HALF_LIVES = {7: 0.35, 28: 0.35, 112: 0.3}
"""In days, with the weight of each in a user's decayed average. Measured on the same logs."""


@dataclass(frozen=True)
class HistoryBins:
    """The first `count` of `BINS`, which are those that a source's events go back to."""

    clock: Clock
    end: datetime
    count: int

    @classmethod
    def before(cls, launch: datetime, relation: Relation, clock: Clock) -> "HistoryBins":
        """No row in them holds anything from `launch` on."""
        end = clock.untouched((None, launch))[1] or launch
        # `untouched` has allowed for the zone of plain dates.
        clock = replace(clock, lag=timedelta())
        first = {"first": sa.func.min(clock.column)}
        found = relation.read_columns(first, clock.within((end - BINS[-1][1] * DAY, end)))
        earliest = end if (value := found[0][0].as_py()) is None else clock.moment(value)
        return cls(clock, end, sum(earliest < end - near * DAY for near, _ in BINS))

    def names(self, measure: Measure) -> list[str]:
        return [
            measure.name_for(f"{measure.before_key}, {near} to {far} days back")
            for near, far in BINS[: self.count]
        ]

    def query(
        self, relation: Relation, user: Expression, measures: Sequence[Measure]
    ) -> sa.Select[Any]:
        """An id, the number of a bin, and each measure's total there."""
        start, *bounds = (self.end - far * DAY for _, far in reversed(BINS[: self.count]))
        numbers = [sa.literal_column(str(each), sa.Integer) for each in range(self.count)]
        number = self.clock.by_stretch(bounds, numbers[::-1])
        totals = (measure.aggregate(relation, sa.true()) for measure in measures)
        columns = numbered([user, number, *totals])
        query = relation.select(*columns).where(self.clock.within((start, self.end)))
        if all(conditions := [measure.metric.where for measure in measures]):
            taken = dict.fromkeys(filter(None, conditions))
            query = query.where(sa.or_(*map(relation.condition, taken)))
        return query.group_by(*columns[: 2 if bounds else 1])

    def decayed_average(
        self, relation: Relation, user: Expression, measure: Measure
    ) -> sa.Select[Any]:
        """An id, and the user's usual daily amount in two parts, from alternate bins.

        A loss is as much activity as a gain.
        """
        who, number, total = self.query(relation, user, [measure]).subquery("abnet_bins").c
        near, far = np.transpose(BINS)
        shares = np.array([0.5 ** (near / days) - 0.5 ** (far / days) for days in HALF_LIVES])
        weights = list(HALF_LIVES.values()) @ (shares / shares.sum(axis=1, keepdims=True))
        if measure.how not in ("any", "funnel"):  # Which do not grow with a bin's length.
            weights /= far - near
        terms = [(number == n, as_double(w) * sa.func.abs(total)) for n, w in enumerate(weights)]
        parts = (sa.func.sum(sa.case(*terms[first::2]), type_=sa.Double) for first in range(2))
        return sa.select(*numbered([who, *parts])).group_by(who)


def bins_by_user(ids: pa.Array, rows: pa.Table, names: Sequence[str], bins: int) -> UserRows:
    """The rows of `HistoryBins.query`, with a column for each measure and bin."""
    users = pc.unique(ids).drop_null()
    # Rows with no id fall in a last place, which is cut off.
    place = np.asarray(rows[1], np.int64), locate(ids, users)
    columns: list[np.ndarray] = []
    for totals in rows.columns[2 : 2 + len(names) // bins]:
        wide = np.zeros((bins, len(users) + 1))
        wide[place] = np.asarray(totals.cast(pa.float64(), safe=False).fill_null(0))
        columns += list(wide[:, :-1])
    return UserRows(users, pa.table(columns, list(names)), 0, 0)
