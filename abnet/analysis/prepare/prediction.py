"""What each user's outcome was likely to be, from their pre-period values and traits.

Many earlier columns become one covariate, as in CUPAC and MLRATE (Guo et al. 2021). The model is a
ridge regression. On real activity it predicts as well as a Poisson regression on logarithms does,
and it needs one pass. Every predictor is from before the experiment; the outcome only sets the few
slopes, beside terms for the arms, so that the prediction does not absorb their difference.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from abnet.compiled import over_chunks
from abnet.graph.everyone import Everyone

LEAST_LEVEL = 0.05
"""Nobody's level is taken to be under this share of the mean. Chosen on the activity logs."""
OPPOSITE = 0.02
"""Values are amounts if those of the other sign, such as refunds, are under this share of their
total. A judgement."""
STEADY = 0.5
"""A user's swings are shrunk toward the usual ones as if by this share of the mean level. Chosen
on the activity logs."""


@dataclass(frozen=True)
class Prediction:
    """For N users, in the outcome's units."""

    mean: float
    """Of the outcome, over those who have one."""
    value: np.ndarray
    """(N,)"""
    earlier: np.ndarray
    """(N,) the part of `value` that the pre-period values give, with a mean of 0."""
    arm_blind: np.ndarray
    """(N,) `value` less `mean`, from a fit that knows nothing of the arms."""
    residual: np.ndarray
    """(N,) the outcome less `value` and the arm's effect; 0 for a user with no outcome."""
    swings: np.ndarray
    """(N,) how far the user's earlier values disagree, for their level; usually 1."""
    arm_count: int
    spent: float
    """The degrees of freedom in `earlier`, beyond the one that any covariate has."""


def predict(
    outcome: np.ndarray,
    earlier: Sequence[np.ndarray],
    traits: np.ndarray,
    arm: np.ndarray,
    everyone: Everyone,
) -> Prediction:
    """`arm` is -1 for users with no outcome. `earlier` may hold NaN; `traits` is (T, N)."""
    present = (arm >= 0) & ~np.isnan(outcome)
    counts, (mean, is_amount, _), *summaries = everyone.together(
        partial(everyone.total, np.bincount(arm[present], minlength=1)),
        *(partial(_summary, values, present, everyone) for values in (outcome, *earlier)),
    )
    pairs = list(zip(earlier, summaries, strict=True))
    own = [np.nan_to_num(values - centre) for values, (centre, _, _) in pairs]
    own += [np.isnan(values) * 1.0 for values, (_, _, has_gaps) in pairs if has_gaps]
    amounts = {k: centre for k, (centre, kind, _) in enumerate(summaries) if kind and is_amount}
    # The noise in an amount grows with it, so the fit weighs users by a rough level.
    rough = np.ones(len(arm))
    for place, centre in amounts.items():
        rough += np.maximum(own[place] / centre, -1) * (1 - LEAST_LEVEL) / len(amounts)
    shares = counts / max(counts.sum(), 1)
    arms = [((arm == each) - shares[each]) * rough for each in np.flatnonzero(counts)[1:]]
    columns = [np.ones(len(arm)), *own, *traits, *arms, np.where(present, outcome - mean, 0)]
    sums = everyone.total(_cross_products(columns, present / rough))
    known = 1 + len(own) + len(traits)
    slopes, freedom = _ridge(sums, len(columns) - 1)
    from_earlier = _combined(slopes[1:], own, len(arm))
    value = slopes[0] + from_earlier + _combined(slopes[1 + len(own) :], traits, len(arm))
    residual = (columns[-1] - value - _combined(slopes[known:], arms, len(arm))) * present
    parts = {place: slopes[1 + place] * centre / mean for place, centre in amounts.items()}
    return Prediction(
        mean,
        mean + value,
        from_earlier,
        _combined(_ridge(sums, known)[0], columns[:known], len(arm)),
        residual,
        _swings(own, amounts, parts, sums[1:-1, 1:] / max(counts.sum(), 1), len(arm)),
        len(counts),
        max(freedom[1 : 1 + len(own)].sum() - 1, 0),
    )


def _summary(
    values: np.ndarray, present: np.ndarray, everyone: Everyone
) -> tuple[float, bool, bool]:
    """The mean; whether the values are amounts, all but of one sign; and whether any is unknown."""
    known = values[present & ~np.isnan(values)]
    sums = [known.sum(), len(known), np.abs(known).sum(), present.sum()]
    total, count, gross, users = everyone.total(sums)
    is_amount = gross < (1 + 2 * OPPOSITE) * abs(total)
    return float(total / max(count, 1)), bool(is_amount), bool(count < users)


def _cross_products(columns: list[np.ndarray], weight: np.ndarray) -> np.ndarray:
    """(P + 1, P) weighted; the last row has the sums of fourth powers."""

    def part(start: int, stop: int) -> np.ndarray:
        rows = np.array([each[start:stop] for each in columns], float)
        rows *= np.sqrt(weight[start:stop])
        products = rows @ rows.T
        rows *= rows
        return np.vstack([products, np.einsum("pn,pn->p", rows, rows)])

    return sum(over_chunks(part, len(weight)), np.zeros((len(columns) + 1, len(columns))))


def _ridge(sums: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The slopes of the last column on the first `count`, and their degrees of freedom.

    Each is shrunk as if by one of its heavier users, so a column that a single user holds cannot
    explain that user away.
    """
    squares = np.diag(sums)[:count]
    unit = np.divide(1, np.sqrt(squares), out=np.zeros(count), where=squares > 0)
    ridge = sums[-1, :count] * unit**2 * unit**2
    ridge[0] = 0
    scaled = sums[:count, :count] * np.outer(unit, unit)
    inverse = np.linalg.inv(scaled + np.diag(ridge + 1e-12))
    return inverse @ (sums[:count, -1] * unit) * unit, (inverse * scaled).sum(axis=1)


def _combined(
    slopes: np.ndarray, columns: Sequence[np.ndarray] | np.ndarray, users: int
) -> np.ndarray:
    total = np.zeros(users)
    for slope, column in zip(slopes, columns, strict=False):
        total += slope * column
    return total


def _swings(
    centred: list[np.ndarray],
    means: dict[int, float],
    parts: dict[int, float],
    moments: np.ndarray,
    users: int,
) -> np.ndarray:
    """The variance between a user's earlier amounts, each over its mean, divided by their level
    and by the usual such ratio, which `moments` give. An amount counts by its part in the fit.
    """
    places = [place for place, part in parts.items() if part > 0]
    if len(places) < 2:
        return np.ones(users)
    share = np.array([parts[place] for place in places])
    share /= share.sum()
    unit = 1 / np.array([means[place] for place in places])
    level = _combined(share * unit, [centred[place] for place in places], users)
    squares = _combined(share * unit**2, [centred[place] ** 2 for place in places], users)
    products = moments[np.ix_(places, places)] * np.outer(unit, unit)
    usual = share @ np.diag(products) - share @ products @ share
    if usual <= 1e-9:
        return np.ones(users)
    return (np.maximum(squares - level**2, 0) / usual + STEADY) / (
        np.maximum(1 + level, 0) + STEADY
    )
