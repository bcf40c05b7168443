"""Differences in means with CR2 errors and Satterthwaite degrees of freedom.

The adjusted one takes out x, what a user's own covariates predict (CUPED, Deng et al. 2013):

    effect = (mean y in the arm - mean y in control) - slope * (the same difference in x)

Both are regressions on the arms and at most one covariate, which need only sums by cluster.
With X whitened and P = XcᵀXc for cluster c, CR2 scales the cluster's score by (I - P)^-½
(Bell & McCaffrey 2002; Pustejovsky & Tipton 2018).
"""

from typing import NamedTuple

import numpy as np

from abnet.analysis.estimators.protocol import ClusterErrors, Estimate, Estimator, ScopeSums


class Difference(Estimator):
    name = "difference"
    label = "Plain difference"
    summary = "What an experiment dashboard would show"

    def solve(self, sums: ScopeSums) -> list[Estimate] | None:
        total = sums.scores.outcome[:, sums.outcome]
        return compare_arms(
            sums.arm, sums.scores.users, total, sums.arm_count, cluster=sums.scores.clusters
        )


class Adjusted(Estimator):
    name = "adjusted"
    label = "Adjusted difference"
    summary = "The same, less the noise that earlier data explains"
    adjusts = True

    def solve(self, sums: ScopeSums) -> list[Estimate] | None:
        scores = sums.scores
        moments = scores.predicted, scores.predicted_squares, scores.predicted_by_outcome
        total, *covariate = (
            each[:, sums.outcome] * sums.weight for each in (scores.outcome, *moments)
        )
        size = scores.users * sums.weight
        return compare_arms(
            sums.arm, size, total, sums.arm_count, CovariateSums(*covariate), scores.clusters
        )


class CovariateSums(NamedTuple):
    """By cluster: the covariate, its square, and its product with the outcome."""

    values: np.ndarray
    squares: np.ndarray
    products: np.ndarray


def compare_arms(
    arm: np.ndarray,
    size: np.ndarray,
    total: np.ndarray,
    arm_count: int,
    covariate: CovariateSums | None = None,
    cluster: np.ndarray | None = None,
) -> list[Estimate] | None:
    """Each treatment less the control, from clusters' arms, sizes and outcome totals.

    None if an arm has fewer than two clusters. `cluster` numbers them, if their places do not.
    """
    used = np.flatnonzero((size > 0) & (arm >= 0))
    arm, size, total = arm[used], size[used], total[used]
    if (np.bincount(arm, minlength=arm_count) < 2).any():
        return None
    # Columns: an indicator for each arm, then the covariate less its arm's mean. These are
    # orthogonal, so whitening is a scaling, and a cluster touches only two of them.
    users = np.bincount(arm, size)
    means = np.bincount(arm, total) / users
    levels = np.zeros((arm_count, arm_count + 1))
    levels[:, :-1] = np.diag(users**-0.5)
    root = np.sqrt(users)[arm]
    gram = np.zeros((3, len(arm)))
    gram[0] = size / users[arm]
    score = np.array([(total - size * means[arm]) / root, np.zeros(len(arm))])
    explained = 0.0
    if covariate is not None:
        values, squares, products = (sums[used] for sums in covariate)
        centre = np.bincount(arm, values) / users
        deviation = values - size * centre[arm]
        spread = squares - centre[arm] * (values + deviation)
        if (whole := spread.sum()) > 1e-12 * squares.sum():
            product = products - centre[arm] * total - means[arm] * deviation
            slope, offset = product.sum() / whole, centre - values.sum() / users.sum()
            gram[1:] = deviation / root / np.sqrt(whole), spread / whole
            score[0] -= slope * deviation / root
            score[1] = (product - slope * spread) / np.sqrt(whole)
            means, levels[:, -1] = means - slope * offset, -offset / np.sqrt(whole)
            explained = slope**2 * whole / users.sum() ** 2
    scale = _inverse_root(gram)

    def adjusted(contrast: np.ndarray) -> np.ndarray:
        return _apply(scale, np.array([contrast[arm], np.full(len(arm), contrast[-1])]))

    control = (adjusted(levels[0]) * score).sum(axis=0)
    estimates, numbers = [], used if cluster is None else cluster[used]
    for treatment in range(1, arm_count):
        weights = adjusted(levels[treatment] - levels[0])
        errors = (weights * score).sum(axis=0)
        estimates.append(
            Estimate(
                float(means[treatment] - means[0]),
                float(errors @ errors),
                _satterthwaite(gram, weights, arm),
                float(means[0]),
                float(control @ control + explained),
                float(control @ errors),
                errors=ClusterErrors(numbers, errors, control),
            )
        )
    return estimates


def _apply(matrix: np.ndarray, vector: np.ndarray) -> np.ndarray:
    """Symmetric 2 x 2 matrices, held as (top, corner, bottom), times a vector each."""
    top, corner, bottom = matrix
    return np.array([top * vector[0] + corner * vector[1], corner * vector[0] + bottom * vector[1]])


def _inverse_root(gram: np.ndarray) -> np.ndarray:
    """(I - P)^-½ for each P, leaving out a direction that the cluster alone determines."""
    top, corner, bottom = 1 - gram[0], -gram[1], 1 - gram[2]
    trace, root = top + bottom, np.sqrt(np.maximum(top * bottom - corner**2, 0))
    singular = root < 1e-6
    inverse = np.array([bottom + root, -corner, top + root])
    inverse /= np.where(singular, 1, root * np.sqrt(trace + 2 * root))
    inverse[:, singular] = np.array([top, corner, bottom])[:, singular] / trace[singular] ** 1.5
    return inverse


def _satterthwaite(gram: np.ndarray, weights: np.ndarray, arm: np.ndarray) -> float:
    fitted = _apply(gram, weights)
    own, lost = (weights * fitted).sum(axis=0), (fitted**2).sum(axis=0)
    across = (
        np.square(np.bincount(arm, fitted[0] ** 2)).sum()
        + 2 * np.square(np.bincount(arm, fitted[0] * fitted[1])).sum()
        + (fitted[1] @ fitted[1]) ** 2
    )
    return float((own - lost).sum() ** 2 / (own @ own - 2 * own @ lost + across))
