"""Each user's events as a histogram, made where the events are stored.

Only abnet knows the arms, so SQL cannot find their quantiles. Instead it rounds each event to one
of under 150 values, the same for every arm, and counts them by user. The analysis interpolates
between tied values, which undoes the rounding wherever the density is close to flat within a bin.
"""

from typing import Any

import numpy as np
import sqlalchemy as sa
from scipy.special import ndtr, ndtri

from abnet.errors import DataError
from abnet.sources.relations import Relation, as_double, numbered
from abnet.warehouse.protocol import Expression

EXACT_EVENTS = 1_000_000
"""So few are not rounded: they are about 30 MB."""
CELLS = 10_000
"""The first pass counts values that are within one part in this many as the same."""
STEPS = np.append(np.arange(1, 21) * 0.05, 1 + np.arange(1, 36) * 0.2)
"""Edges of bins, in normal scores from the quantile of all events. Even the far ones are half as
wide as the analysis's heavy tie."""


def histogram_by_user(
    relation: Relation, user: Expression, column: str, chosen: Expression, quantile: float
) -> sa.Select[Any]:
    """An id, a value and a count, for the `chosen` rows that have a value."""
    number = relation.number(column)
    named = numbered([user, number])
    events = relation.select(*named).where(chosen, number.is_not(None)).subquery("abnet_events")
    who, value = events.c
    sign = sa.func.sign(value)
    nonzero = sa.case((value == as_double(0), as_double(1)), else_=value)
    size = sa.func.ln(sa.func.abs(nonzero)) * as_double(CELLS)
    cells = sa.select(*numbered([value, sign, sa.func.floor(size)])).subquery("abnet_cells").c
    found = numbered([sa.func.min(cells[0]), sa.func.max(cells[0]), sa.func.count()])
    table = relation.read(sa.select(*found).group_by(cells[1], cells[2]))
    least, most, counts = np.array(table.sort_by(table.column_names[0]).columns, float)
    if not np.isfinite([least, most]).all():
        raise DataError(
            f"Column {column!r} of {relation.label} holds NaN or infinity. Store NULL, or leave "
            "such rows out with `where`."
        )
    rounded: Expression = value
    if counts.sum() > EXACT_EVENTS:
        rounded = _search(value, *_bins(least, most, counts, quantile))
    rows = sa.select(*numbered([who, rounded])).subquery("abnet_rounded").c
    return sa.select(*rows, sa.func.count().label("abnet_count")).group_by(*rows)


def _bins(
    least: np.ndarray, most: np.ndarray, counts: np.ndarray, quantile: float
) -> tuple[np.ndarray, np.ndarray]:
    """The edges between bins of ordered cells, and the median of each bin."""
    below = np.append(0, np.cumsum(counts))
    scores = ndtri(quantile) + np.concatenate([-STEPS[::-1], [0], STEPS])
    ranks = ndtr(scores[np.abs(scores) < 5]) * below[-1]
    cut = below.searchsorted(ranks, "right") - 1
    # A cell that would fill a bin gets one to itself, so that a heavy tie is still seen as one.
    is_tie = counts[cut] >= np.gradient(ranks)
    starts = np.unique([0, *cut, *cut[is_tie] + 1, len(counts)])
    middles = below.searchsorted((below[starts[:-1]] + below[starts[1:]]) / 2, "right") - 1
    return (most[starts[1:-1] - 1] + least[starts[1:-1]]) / 2, (least + most)[middles] / 2


def _search(value: Expression, edges: np.ndarray, medians: np.ndarray) -> Expression:
    """A binary search, so that an event costs 7 comparisons."""
    if not len(edges):
        return as_double(medians[0])
    half = len(edges) // 2
    return sa.case(
        (value < as_double(edges[half]), _search(value, edges[:half], medians[: half + 1])),
        else_=_search(value, edges[half + 1 :], medians[half + 1 :]),
    )
