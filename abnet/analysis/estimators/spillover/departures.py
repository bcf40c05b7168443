"""How each stratum's spillover departs from the shape that all strata share.

Departures are normal around zero. They may lie in the share of friends treated, in their count, or
in every shape, and have one of several widths; each possibility is weighed by how well it fits,
with the formulas of `averaging`. A stratum's departure is then a ridge fit to what the shared shape
leaves of its score, as in a random-effects model (Lindley & Smith 1972).
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from abnet.analysis.prepare.shapes import COUNT, REMOTE, SHARE

DIRECTIONS = {(SHARE,): 0.5, (COUNT,): 0.25, tuple(range(REMOTE)): 0.25}
WIDTHS = {0.1: 0.55, 0.3: 0.35, 1.0: 0.09, 3.0: 0.01}
"""In multiples of the strata's plain effects. Both tables give prior weights, as judgements."""
LEAST_RIDGE = 1e-9
"""Relative to the information, so that an outcome with no noise still has a fit."""


@dataclass(frozen=True)
class Departures:
    """For K strata, F shapes and c possibilities."""

    chance: np.ndarray
    """(c,)"""
    gains: np.ndarray
    """(c, K, F, F) turn what is left of a stratum's score into its departure."""

    @property
    def gain(self) -> np.ndarray:
        return np.tensordot(self.chance, self.gains, 1)

    def given(self, left: np.ndarray, noise: float) -> tuple[np.ndarray, np.ndarray]:
        """The mean (K, F) and covariance (K, F, F), from the scores less the shared shape."""
        each = np.einsum("ckfg,kg->ckf", self.gains, left)
        mean = np.tensordot(self.chance, each, 1)
        spread = np.einsum("c,ckf,ckg->kfg", self.chance, each - mean, each - mean)
        return mean, noise * self.gain + spread


def weigh_departures(
    information: np.ndarray, score: np.ndarray, noise: float, size: float
) -> Departures:
    """`information` (K, F, F) and `score` (K, F) are of features scaled as for averaging."""
    strata, shapes = score.shape
    if strata == 1:
        return Departures(np.ones(1), np.zeros((1, 1, shapes, shapes)))
    widths, weights = np.array([*WIDTHS.items()]).T
    gains: np.ndarray = np.zeros((len(DIRECTIONS), len(WIDTHS), strata, shapes, shapes))
    fits = np.log(np.outer([*DIRECTIONS.values()], weights))
    for place, chosen in enumerate(DIRECTIONS):
        direction = np.array(chosen)
        ridge = noise * len(direction) / (size * widths[:, None]) ** 2
        block = information[:, direction[:, None], direction]
        ridge = np.maximum(ridge, LEAST_RIDGE * np.abs(block).max())
        inverse, own = _ridge_fit(block, score[:, direction], ridge, noise)
        gains[place][..., direction[:, None], direction] = inverse
        fits[place] += own.sum(axis=1)
    gains = gains.reshape(fits.size, strata, shapes, shapes)
    # The shared shape is left free, so that departures are not credited with explaining it.
    rest, left = shared_part(information, score, gains)
    ridge = np.maximum(noise / size**2, LEAST_RIDGE * np.abs(rest).max(axis=(1, 2)))
    return Departures(softmax(fits.ravel() + _ridge_fit(rest, left, ridge, noise)[1]), gains)


def shared_part(
    information: np.ndarray, score: np.ndarray, gain: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """All strata's information (..., F, F) and score (..., F), less what departures take.

    `gain` is (..., K, F, F).
    """
    taken = information @ gain
    left = score - np.einsum("...kfg,kg->...kf", taken, score)
    return (information - taken @ information).sum(axis=-3), left.sum(axis=-2)


def _ridge_fit(
    information: np.ndarray, score: np.ndarray, ridge: np.ndarray, noise: float
) -> tuple[np.ndarray, np.ndarray]:
    """The inverses of the penalised information, and the log Bayes factors against no effect."""
    values, vectors = np.linalg.eigh(information)
    values, ridge = np.maximum(values, 0), ridge[..., None]
    inverse = (vectors / (values + ridge)[..., None, :]) @ np.swapaxes(vectors, -1, -2)
    explained = np.einsum("...fg,...f->...g", vectors, score) ** 2 / (values + ridge) / noise
    return inverse, (explained - np.log1p(values / ridge)).sum(axis=-1) / 2
