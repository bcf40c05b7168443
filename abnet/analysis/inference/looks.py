"""Spending the error rate over daily looks.

The early looks' shares are simply added up, which bounds their chance of an error whatever their
correlation. The final look holds all that they saw, so it repeats most of their errors, and pays
only for the rest (compare O'Brien & Fleming 1979). How the shares are spread is a judgement.
"""

from abnet.analysis.options import Look

INTERIM_SHARE = 0.2
"""Of a planned experiment's error rate, spent before the last day, rising as the day squared."""
HALF_SPENT_DAYS = 14
"""With no planned end, half of the error rate is spent by this day."""
HARM_HALF_SPENT_DAYS = 3
"""The same for the error rate of a breach, which is apart and is spent early."""


def share_of_error(look: Look | None) -> float:
    """The part of the error rate that this look may use."""
    if look is None:
        return 1.0
    day = look.earlier_days + look.day
    if look.days is None:
        return _open_ended(day, HALF_SPENT_DAYS)
    days = look.earlier_days + look.days
    if day >= days:
        return 1.0 if days == 1 else 1 - INTERIM_SHARE * _unrepeated(look.days, look.earlier_days)
    return INTERIM_SHARE * (2 * day - 1) / (days - 1) ** 2


def share_of_harm(look: Look | None) -> float:
    """The part of a breach's error rate that this look may use."""
    return _open_ended(look.earlier_days + look.day, HARM_HALF_SPENT_DAYS) if look else 1.0


def share_of_breach(look: Look | None) -> float:
    """A breach is shown by harm's own schedule or by the ordinary interval, whichever is easier."""
    return max(share_of_harm(look), share_of_error(look))


def _open_ended(day: int, half_spent: int) -> float:
    return half_spent / ((day + half_spent - 1) * (day + half_spent))


def _unrepeated(days: int, earlier_days: int) -> float:
    """At most this part of the early looks' share goes on errors that the final look does not make.

    The bound is for days of independent noise; noise that lasts makes looks more alike. A ramp's
    earlier phases may count for little in the end, so their looks are paid for in full.
    """
    earlier = (earlier_days / (earlier_days + days - 1)) ** 2
    return earlier + (1 - earlier) / max(days - 1, 1) ** 0.5


def is_interim(look: Look | None) -> bool:
    return look is not None and not look.is_last and (look.days is None or look.day < look.days)
