"""Spending the error rate over daily looks.

Each day measures the same clusters again, so the looks' correlation is unknown. The shares below
sum to one, which bounds the chance of any error whatever that correlation is.
How they are spread over the days is a judgement.
"""

from abnet.analysis.options import Look

INTERIM_SHARE = 0.2
"""Of a planned experiment's error rate, spent before the last day, rising as the day squared."""
HALF_SPENT_DAYS = 14
"""With no planned end, half of the error rate is spent by this day."""


def share_of_error(look: Look | None) -> float:
    """The part of the error rate that this look may use."""
    if look is None:
        return 1.0
    day = look.earlier_days + look.day
    if look.days is None:
        return HALF_SPENT_DAYS / ((day + HALF_SPENT_DAYS - 1) * (day + HALF_SPENT_DAYS))
    days = look.earlier_days + look.days
    if day >= days:
        return 1.0 if days == 1 else 1 - INTERIM_SHARE
    return INTERIM_SHARE * (2 * day - 1) / (days - 1) ** 2


def is_interim(look: Look | None) -> bool:
    return look is not None and not look.is_last and (look.days is None or look.day < look.days)
