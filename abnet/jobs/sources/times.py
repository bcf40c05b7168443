"""Half-open UTC windows on a column of times, dates, ISO text or Unix times.

The bounds are converted to the column's type, not the reverse, so indexes and partitions apply.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, time, timedelta
from math import ceil
from typing import Any

import pyarrow as pa
import sqlalchemy as sa

from abnet.errors import DataError
from abnet.jobs.sources.relations import Relation, numbered
from abnet.jobs.warehouse import Expression

Window = tuple[datetime | None, datetime | None]
"""A start, which counts, and an end, which does not. None leaves that side open."""

DAY = timedelta(days=1)
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MOST_STRETCHES = 64


@dataclass(frozen=True)
class Clock:
    """A time column."""

    column: Expression
    kind: pa.DataType
    whole_days: bool = False
    ticks: int | None = None
    """For Unix times, how many make a second."""

    def within(self, window: Window, *, untouched: bool = False) -> Expression:
        """Whether a row is in the window.

        A date stands for its first moment. But rows that must be `untouched` by what follows the
        window leave out a day in which the window ends.
        """
        start, end = window
        if self.whole_days:
            start = start and _next_midnight(start)
            end = end and (midnight(end) if untouched else _next_midnight(end))
        return sa.and_(
            self.column.is_not(None) if start is None else self.column >= self._literal(start),
            sa.true() if end is None else self.column < self._literal(end),
        )

    def stretch(self, bounds: Sequence[datetime], passed: int = 0) -> Expression:
        """How many of these rising bounds a row is at or past, found by halving them."""
        if not bounds:
            return sa.literal_column(str(passed), sa.Integer)
        half = len(bounds) // 2
        return sa.case(
            (
                self.within((bounds[half], None)),
                self.stretch(bounds[half + 1 :], passed + half + 1),
            ),
            else_=self.stretch(bounds[:half], passed),
        )

    def moment(self, value: Any) -> datetime:
        """A value of the column as an instant."""
        if self.ticks:
            return EPOCH + timedelta(seconds=float(value) / self.ticks)
        if not isinstance(value, datetime):
            value = datetime.combine(value, time())
        return value.replace(tzinfo=value.tzinfo or UTC).astimezone(UTC)

    def _literal(self, moment: datetime) -> Expression:
        if self.ticks:
            micros = (moment - EPOCH) // timedelta(microseconds=1)
            return sa.literal(-(-micros * self.ticks // 10**6), sa.BigInteger)
        if pa.types.is_date(self.kind):
            return sa.literal(date(moment.year, moment.month, moment.day))
        if pa.types.is_timestamp(self.kind) and self.kind.tz is None:
            return sa.literal(moment.astimezone(UTC).replace(tzinfo=None), sa.DateTime())
        return sa.literal(moment.astimezone(UTC), sa.DateTime(timezone=True))


@dataclass(frozen=True)
class Span:
    """When a source's events happened, whatever the metrics' conditions."""

    earliest: datetime | None
    latest: datetime | None
    """For a column of dates, the end of the latest day."""
    events: int
    """Rows inside the window."""
    undated: int
    """Rows with no time, which count in no window."""
    expected: int = 0
    """If `latest` is before the window's end, the rows in that same gap one day earlier."""
    by_day: tuple[tuple[datetime, int], ...] = ()
    """The start and the rows of each day of the window; of several days, if it is long."""


def measure_span(relation: Relation, clock: Clock, window: Window, before: Window | None) -> Span:
    """Looks only near the windows, so that old partitions are not read."""
    start, end = (before or window)[0], window[1]
    margin = max(end - start, 7 * DAY) if start and end else 7 * DAY
    near = clock.within((start and start - margin, end and end + margin))
    days = _days_of(window)
    day = sa.case((clock.within(window), clock.stretch(days[1:])), else_=-1)
    placed = relation.select(*numbered([clock.column, day])).where(near | clock.column.is_(None))
    when, place = placed.subquery("abnet_events").c
    totals = sa.func.min(when), sa.func.max(when), sa.func.count(when), sa.func.count()
    found = relation.read(sa.select(*numbered([place, *totals])).group_by(place))
    places, firsts, lasts, dated, rows = (
        column.drop_null().to_pylist() for column in found.columns
    )
    undated, counts = sum(rows) - sum(dated), dict(zip(places, dated, strict=True))
    if not lasts:
        return Span(None, None, 0, undated)
    latest = clock.moment(max(lasts)) + clock.whole_days * DAY
    events = sum(dated) - counts.get(-1, 0)
    by_day = tuple((first, counts.get(number, 0)) for number, first in enumerate(days))
    span = Span(clock.moment(min(firsts)), latest, events, undated, by_day=by_day)
    if end is None or latest >= end:
        return span
    after = latest if clock.whole_days else latest + timedelta(seconds=1)  # The coarsest tick.
    gap = clock.within((after - DAY, end - DAY), untouched=True)
    expected = relation.read_columns({"rows": sa.func.count()}, gap)[0][0].as_py()
    return replace(span, expected=expected)


def _days_of(window: Window) -> list[datetime]:
    """Days are counted back from the end, so that the last is whole. The first takes the rest."""
    start, end = window
    if start is None or end is None or end - start < 2 * DAY:
        return []
    step = ceil((end - start) / DAY / MOST_STRETCHES) * DAY
    return [start, *(end - back * step for back in range((end - start) // step - 1, 0, -1))]


def open_clock(relation: Relation, name: str) -> Clock:
    column, kind = relation.column(name, "time")
    what = f"Column {name!r} of {relation.label}"
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind) or pa.types.is_null(kind):
        return Clock(column, kind, whole_days=pa.types.is_date(kind))
    if kind in (pa.string(), pa.large_string(), pa.string_view()) or pa.types.is_dictionary(kind):
        return _text_clock(relation, column, kind, what)
    return _unix_clock(relation, column, kind, what)


def _text_clock(relation: Relation, column: Expression, kind: pa.DataType, what: str) -> Clock:
    text = sa.func.nullif(column, "")
    times = relation.warehouse.as_time(text)
    is_unread = sa.case((text.like("____-__-__%"), times.is_(None)), else_=text.is_not(None))
    found = relation.read_columns({
        "unread": sa.func.min(sa.case((is_unread, text))),
        "timed": sa.func.count(sa.case((text.like("____-__-___%"), 1))),
    }).to_pylist()[0]  # fmt: skip
    if found["unread"] is not None:
        raise DataError(
            f"{what} holds {found['unread']!r}. A time written as text must look like "
            "2027-02-01 or 2027-02-01T09:00:00Z; convert other forms in a `query`."
        )
    return Clock(times, kind, whole_days=not found["timed"])


def _unix_clock(relation: Relation, column: Expression, kind: pa.DataType, what: str) -> Clock:
    latest = relation.read_columns({"latest": sa.func.max(column)})[0][0].as_py()
    try:
        seconds = 1e9 if latest is None else float(latest)
    except (TypeError, ValueError):
        seconds = 0
    # From 1985 to 2096, a number fits only one of these units.
    for ticks in (1, 10**3, 10**6, 10**9):
        if 5e8 <= seconds / ticks <= 4e9:
            return Clock(column, kind, ticks=ticks)
    raise DataError(
        f"{what} holds {latest}, which is neither a date, a time nor a Unix time. "
        "Write times like 2027-02-01 09:00:00."
    )


def midnight(moment: datetime) -> datetime:
    return datetime.combine(moment.astimezone(UTC), time(), UTC)


def _next_midnight(moment: datetime) -> datetime:
    return moment if moment == midnight(moment) else midnight(moment) + DAY
