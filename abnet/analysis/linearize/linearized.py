"""What metrics need to become means, so that one set of estimators serves them all.

Each user gets the statistic of their own group plus their influence on it (Firpo, Fortin & Lemieux
2009). These values average to the statistic within each group, and their spread gives its error.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Self

import numpy as np

from abnet.graph.everyone import Everyone

Withheld = dict[tuple[int | None, str], str]
"""Why there is no estimate, by group (None for everyone) and arm."""


@dataclass(frozen=True)
class Sample:
    """V values of n users."""

    user: np.ndarray
    value: np.ndarray
    count: np.ndarray
    """(V,) how many times the user had the value."""

    @classmethod
    def of_users(cls, values: np.ndarray) -> Self:
        return cls(np.arange(len(values)), values, np.ones(len(values), np.int64))


@dataclass(frozen=True)
class Observed:
    """What a metric is made from, for the users who are measured."""

    columns: list[np.ndarray]
    """One for each of the metric's inputs, unless it is of `events`."""
    events: Sample | None
    cluster: np.ndarray
    arms: Sequence[str]
    everyone: Everyone


@dataclass(frozen=True)
class Linearized:
    values: np.ndarray
    notes: tuple[str, ...] = ()
    withheld: Withheld = field(default_factory=dict)
    tail: float | None = None
    """For a quantile, about what share of users have a value beyond it."""


@dataclass(frozen=True)
class Cap:
    value: float
    whose: str
    """The users whose `quantile` it is, in words."""
    quantile: float
    is_low: bool = False

    def apply(self, values: np.ndarray) -> np.ndarray:
        return np.maximum(values, self.value) if self.is_low else np.minimum(values, self.value)


def find_cap(values: np.ndarray, quantile: float, everyone: Everyone) -> tuple[float, str]:
    """A winsorized mean's cap, which is the same for every arm, and what it is the quantile of.

    Where most values are zero, a quantile of them all would cap ordinary buyers, or every one. So
    it is then of the values above zero; and likewise above any floor that the cap would fall on.
    """
    cap, (least, _), zeros = everyone.together(
        partial(everyone.quantile, values, quantile),
        partial(everyone.extremes, values),
        partial(everyone.mean, values == 0),
    )
    if zeros <= 0.5 and cap > least:
        return cap, "all users"
    floor = 0.0 if zeros > 0.5 else least
    rest = values[values > floor]
    if not everyone.any(values > floor):
        return floor, "all users"
    # They may be few, and a cap between two of them would follow the outlier that it is to tame.
    cap = everyone.extremes(rest[rest <= everyone.quantile(rest, quantile)])[1]
    return cap, f"the users above {number_text(floor)}"


def find_low_cap(values: np.ndarray, quantile: float, everyone: Everyone) -> tuple[float, str]:
    """As `find_cap`, from below. Refunds may be too rare for a quantile of all users to reach, so
    a cap that would erase them is of the values below zero; and likewise below the greatest."""
    cap, (least, most), zeros = everyone.together(
        partial(everyone.quantile, values, quantile),
        partial(everyone.extremes, values),
        partial(everyone.mean, values == 0),
    )
    is_of_losses = least < 0 and (cap >= 0 or zeros > 0.5)
    if least == most or (cap < most and not is_of_losses):
        return cap, "all users"
    ceiling = 0.0 if is_of_losses else most
    rest = values[values < ceiling]
    cap = everyone.extremes(rest[rest >= everyone.quantile(rest, quantile)])[0]
    return cap, f"the users below {number_text(ceiling)}"


def number_text(value: float) -> str:
    return f"{value + 0.0:,.0f}" if abs(value) >= 1e5 else f"{value + 0.0:,.6g}"
