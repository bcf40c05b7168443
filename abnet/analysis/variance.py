"""The error of exposure regression: what the draw adds, and what the shape leaves open.

The plain effect's variance is a cluster jackknife: each cluster's residuals are measured from the
mean of its arm without it. The spillover term's is its posterior error, for which the noise is
scaled by a design effect. That comes from scoring each cluster by everyone its coin reaches
(Adão, Kolesár & Morales 2019), as does the correlation between the two.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from abnet.analysis.averaging import Doubt
from abnet.analysis.estimates import Estimate
from abnet.analysis.exposure import Coins
from abnet.analysis.regression import Fit, fit_spillover
from abnet.analysis.shapes import SHARE
from abnet.analysis.sums import Scores
from abnet.design.clusters import effective_count


@dataclass(frozen=True)
class Cells:
    """Every stratum's scores in one list of c cells: a cell is a cluster within a stratum."""

    scores: Scores
    stratum: np.ndarray
    cluster: np.ndarray
    """(c,) renumbered from 0."""
    arm: np.ndarray
    coin: np.ndarray
    """(c, T) whether the cluster has each treatment, less its chance of it."""
    jackknife: np.ndarray
    """(c,) turns a sum of residuals into the sum from a fit without the cell."""
    leverage: np.ndarray
    """(c,) the cell's part in the variance of its arm's mean, if users were independent."""

    @classmethod
    def of(cls, strata: list[Scores], coins: Coins) -> "Cells":
        scores = Scores(
            np.concatenate([part.clusters for part in strata]),
            np.concatenate([part.counts for part in strata]),
            np.concatenate([part.moments for part in strata]),
            np.concatenate([part.residuals for part in strata]),
            np.sum([part.squares for part in strata], axis=0),
            np.sum([part.curve for part in strata], axis=0),
        )
        stratum = np.repeat(np.arange(len(strata)), [len(part.clusters) for part in strata])
        arm, size = coins.arm[scores.clusters], scores.counts[:, 1]
        group = stratum * (coins.treatment_count + 2) + arm + 1
        total, count = (np.bincount(group, weights)[group] for weights in (size, size > 0))
        total, count = np.where(size > 0, total, 1), np.maximum(count, 1)
        return cls(
            scores,
            stratum,
            np.unique(scores.clusters, return_inverse=True)[1],
            arm,
            (arm[:, None] == np.arange(1, coins.treatment_count + 1))
            - coins.chance[scores.clusters, 1:],
            np.sqrt(1 - 1 / count) / np.maximum(1 - size / total, 1e-12),
            size / total**2,
        )

    def merged(self, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The cells' values summed by cluster, with a weight for each stratum."""
        return np.bincount(self.cluster, values * weights[self.stratum])


class Errors:
    """The effects of the (treatment, outcome) at `place`, and the error of any sum of them.

    A sum has a weight for each of the K strata. Its `moves` (K, F) multiply the slopes.
    """

    def __init__(self, fit: Fit, cells: Cells, place: tuple[int, int], two_sided: bool) -> None:
        treatment, outcome = place
        self.fit, self.cells, self.has_graph = fit, cells, fit.launch.size > 0
        sums = cells.scores.residuals[:, :, treatment, outcome]
        spent = np.sqrt(fit.users / np.maximum(fit.users - fit.plain.controls, 1))
        self.own = sums[:, 0] * cells.jackknife * spent[cells.stratum]
        """(c,) each cell's part in its stratum's plain error."""
        self.leverage = _leverage(cells, place) * ((cells.arm == 0) | (cells.arm == treatment + 1))
        reach, self.noise = np.zeros(len(self.own)), 0.0
        if self.has_graph:
            seen = fit.damped.coefficients[cells.stratum, 1, SHARE]
            reach = cells.coin[:, treatment] * (sums[:, 2] - seen * sums[:, 1])
            self.noise = _noise(fit, cells, reach, place)
        self.reach = np.bincount(cells.cluster, reach)
        plain_variance = float(np.square(cells.merged(self.own, fit.share)).sum())
        self.spillover = fit_spillover(fit, self.noise, plain_variance, two_sided)
        self.effects = fit.plain_effect + (fit.unseen * self.spillover.slopes).sum(axis=1)

    @cached_property
    def inward(self) -> Doubt:
        return self.spillover.doubt(outward=False)

    @cached_property
    def outward(self) -> Doubt:
        return self.spillover.doubt(outward=True)

    def near_variance(self, weights: np.ndarray) -> float:
        """Of a sum of the effects, for the end of its interval that decides significance."""
        moves = self.fit.unseen
        near, _ = self._shape_errors(weights, moves, weights @ self.effects, far=False)
        return self._variance(weights, moves, near, self.cells.merged(self.own, weights))

    def whole(self, weights: np.ndarray) -> Estimate:
        value = float(weights @ self.effects)
        near, far = self._shape_errors(weights, self.fit.unseen, value)
        return Estimate(value, self.near_variance(weights), self.df(weights), outward=far - near)

    def part(self, value: float, moves: np.ndarray, *, has_plain: bool) -> Estimate:
        """A part of the global effect may have either sign, so both ends get the larger error."""
        weights = self.fit.share
        _, far = self._shape_errors(weights, moves, value)
        scores = self.cells.merged(self.own, weights) * has_plain
        return Estimate(value, self._variance(weights, moves, far, scores), self.df(weights))

    def df(self, weights: np.ndarray) -> float:
        return max(effective_count(self.cells.merged(self.leverage, weights**2)) - 1, 1.0)

    def control_share(self, weights: np.ndarray) -> float:
        """The control's part of the variance."""
        parts = self.leverage * weights[self.cells.stratum] ** 2
        return float(parts[self.cells.arm == 0].sum() / parts.sum())

    def _shape_errors(
        self, weights: np.ndarray, moves: np.ndarray, value: float, *, far: bool = True
    ) -> tuple[float, float]:
        """The squared error of the shared shapes toward zero and, if `far`, away from it."""
        move = np.einsum("k,kfg,kg->f", weights, self.spillover.carried, moves)
        miss = move @ self.inward.miss
        near = float(max(move @ self.inward.covariance @ move, 0) + (miss * value < 0) * miss**2)
        if not far:
            return near, near
        away = move @ self.outward.covariance @ move + (move @ self.outward.miss) ** 2
        return near, float(max(away, near))

    def _variance(
        self, weights: np.ndarray, moves: np.ndarray, shape_error: float, scores: np.ndarray
    ) -> float:
        if not self.has_graph:
            return float(scores @ scores)
        linear = weights @ moves[:, SHARE]
        # The slope's noise moves with the plain effect's, but only as far as it is used.
        information = max(self.fit.damped.remainder[:, SHARE, SHARE].sum(), 1e-12)
        used = np.sqrt(min(shape_error, linear**2 * self.noise / information))
        together = np.sign(linear) * (scores @ self.reach) / (np.linalg.norm(self.reach) or 1.0)
        separate = weights**2 @ self.spillover.separate_variance(moves)
        return float(scores @ scores + shape_error + 2 * used * max(together, 0) + separate)


def _leverage(cells: Cells, place: tuple[int, int]) -> np.ndarray:
    """Each cell's expected part in the variance, given how alike a cluster's users are.

    This sets the degrees of freedom (Imbens & Kolesár 2016).
    """
    others = np.maximum(cells.scores.counts[:, 1] - 1, 0)
    users, squares = cells.scores.squares[:, -1, place[0], place[1]]
    if not others.any() or squares == 0:
        return cells.leverage
    sums = cells.scores.residuals[:, 1, place[0], place[1]] * cells.jackknife
    excess = (sums**2 / (others + 1) * users / squares - 1) / np.maximum(others, 1)
    correlation = np.clip(np.average(excess, weights=np.minimum(others, 100)), 0, 1)
    return cells.leverage * (1 + correlation * others)


def _noise(fit: Fit, cells: Cells, reach: np.ndarray, place: tuple[int, int]) -> float:
    """The variance per user that the slopes see: allowing for users who are noisier where a
    feature varies most, and for friends whose noise is alike."""
    spread, weighted = cells.scores.squares[:, :, place[0], place[1]]
    varies = spread > 1e-6 * spread[-1]
    freedom = fit.users.sum() / max(
        fit.users.sum() - fit.plain.controls.sum() - 2 * len(fit.users), 1
    )
    independent = (weighted[varies] / spread[varies]).max()
    information = fit.damped.remainder[:, SHARE, SHARE].sum()
    if information <= 1e-6 * spread[-1]:
        return float(independent * freedom)
    scores = cells.merged(reach, np.ones(len(fit.share)))
    design_effect = scores @ scores / information / (weighted[-1] / spread[-1] or 1.0)
    return float(independent * max(design_effect, 1) * freedom)
