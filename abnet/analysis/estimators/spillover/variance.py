"""The error of exposure regression: what the draw adds, and what the shape leaves open.

The plain effect's variance is a cluster jackknife: each cluster's residuals are measured from the
mean of its arm without it. The spillover term's is its posterior error, for which the noise is
scaled by a design effect. That comes from scoring each cluster by everyone its arm reaches
(Adão, Kolesár & Morales 2019), as does the correlation between the two.

    variance = jackknife + posterior variance + posterior bias² + 2 covariance, if positive
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from abnet.analysis.estimators.protocol import ClusterErrors
from abnet.analysis.estimators.spillover.averaging import ShapeError
from abnet.analysis.estimators.spillover.regression import ExposureFit, fit_spillover
from abnet.analysis.prepare.exposure import Allocation
from abnet.analysis.prepare.shapes import SHARE
from abnet.analysis.prepare.sums import Scores


@dataclass(frozen=True)
class Residuals:
    """Those of `Scores` for one treatment and one outcome, with the strata's clusters as cells."""

    by_influence: np.ndarray
    damped: np.ndarray
    reached: np.ndarray
    feature_squares: np.ndarray
    residual_squares: np.ndarray

    @classmethod
    def of(cls, strata: list[Scores], treatment: int, outcome: int) -> Self:
        return cls(
            np.concatenate([part.by_influence[:, treatment, outcome] for part in strata]),
            np.concatenate([part.damped[:, treatment, outcome] for part in strata]),
            np.concatenate([part.reached[:, treatment, outcome] for part in strata]),
            np.sum([part.feature_squares[treatment] for part in strata], axis=0),
            np.sum([part.residual_squares[treatment, :, outcome] for part in strata], axis=0),
        )


class Cells:
    """c cells, each a cluster within a stratum, with `size` weighted members."""

    def __init__(
        self, cluster: np.ndarray, stratum: np.ndarray, size: np.ndarray, allocation: Allocation
    ) -> None:
        self.cluster, self.stratum, self.size, self.allocation = cluster, stratum, size, allocation
        self.arm = arm = allocation.arm[cluster]
        group = stratum * (allocation.treatment_count + 2) + arm + 1
        total, count = (np.bincount(group, weights)[group] for weights in (size, size > 0))
        total, count = np.where(size > 0, total, 1), np.maximum(count, 1)
        self.jackknife = np.sqrt(1 - 1 / count) / np.maximum(1 - size / total, 1e-12)
        """(c,) turns a sum of residuals into the sum from a fit without the cell."""
        self.leverage = size / total**2
        """(c,) the cell's part in the variance of its arm's mean, if users were independent."""

    def score(self, treatment: int, values: np.ndarray) -> np.ndarray:
        """By cluster, the cells' `values` times having the treatment, less the chance of it."""
        centred = (self.arm == treatment + 1) - self.allocation.chance[self.cluster, treatment + 1]
        return np.bincount(self.cluster, centred * values)

    def squares(self, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The clusters' squared totals, with strata under `weights` and then for each alone."""
        merged = np.bincount(self.cluster, values * weights[self.stratum])
        return np.append(merged @ merged, np.bincount(self.stratum, values**2))

    def within_blocks(self, own: np.ndarray, treatment: int) -> tuple[float, float]:
        """The variance of the sum of the cells' errors `own`, less what a block's clusters share;
        and the share of the degrees of freedom that is left. For pairs it is the paired t-test's.

        What they share cancels only as far as the block's split is the planned one.
        """
        allocation = self.allocation
        assert allocation.block is not None
        used = np.flatnonzero(np.isin(allocation.arm, (0, treatment + 1)) & (allocation.weight > 0))
        arm, block = allocation.arm[used], np.unique(allocation.block[used], return_inverse=True)[1]
        lever = np.where(arm > 0, 1, -1) / allocation.chance[used, arm]
        totals = np.bincount(self.cluster, own, len(allocation.arm))[used] / lever
        count, tilt = np.bincount(block), np.bincount(block, lever)
        shared = np.bincount(block, totals) / count
        apart = np.bincount(block, (lever * (totals - shared[block])) ** 2)
        # The square of `shared` holds part of the clusters' own noise, which must not count twice.
        kept = (count - tilt**2 / np.bincount(block, lever**2)) / np.maximum(count - 1, 1)
        variance = apart @ kept + np.square(tilt * shared).sum()
        return float(variance), float(1 - np.count_nonzero(count > 1) / len(used))


class EffectErrors:
    """One treatment's effects on one outcome, and their errors.

    Arrays have a row for the global effect, then one for each of the K strata.
    """

    def __init__(
        self, fit: ExposureFit, cells: Cells, sums: Residuals, treatment: int, two_sided: bool
    ) -> None:
        self.fit, self.has_graph = fit, fit.launch.size > 0
        self.weights = weights = np.vstack([fit.share, np.eye(len(fit.share))])
        spent = np.sqrt(fit.users / np.maximum(fit.users - fit.plain.controls, 1))
        own = sums.by_influence * cells.jackknife * spent[cells.stratum]
        self._cells, self._own = cells, own
        self.plain_variance = cells.squares(own, fit.share)
        leverage = _leverage(cells, sums) * ((cells.arm == 0) | (cells.arm == treatment + 1))
        whole, control = (
            weights**2 @ np.bincount(cells.stratum, part)
            for part in (leverage, leverage * (cells.arm == 0))
        )
        self.control_share = control / whole
        self.df = np.maximum(whole**2 / cells.squares(leverage, fit.share**2) - 1, 1)
        if cells.allocation.block is not None:
            rows = slice(2 if len(fit.share) == 1 else 1)
            shared = own * fit.share[cells.stratum]
            self.plain_variance[rows], left = cells.within_blocks(shared, treatment)
            self.df[rows] = max((self.df[0] + 1) * left - 1, 1)
        self.noise, self.with_slope = 0.0, np.zeros(len(weights))
        """The plain effect's covariance with the linear slope, over the slope's error."""
        if self.has_graph:
            seen = fit.damped.coefficients[cells.stratum, 1, SHARE]
            reach = cells.score(treatment, sums.reached - seen * sums.damped)
            self.noise = _noise(fit, sums, reach)
            self.with_slope = weights @ np.bincount(cells.stratum, own * reach[cells.cluster])
            bound = np.sqrt(self.plain_variance)
            self.with_slope = np.clip(self.with_slope / (np.linalg.norm(reach) or 1), -bound, bound)
        self.spillover = fit_spillover(fit, self.noise, self.plain_variance[0], two_sided)
        self.effects = weights @ (fit.plain_effect + (fit.unseen * self.spillover.slopes).sum(1))
        self._inward = self.spillover.shared_error(outward=False)
        self.variance = self._added_up(fit.unseen, self._near(fit.unseen, self.effects))
        """For the end of the interval that is near zero, which decides significance."""

    @property
    def outward(self) -> np.ndarray:
        """What `variance` lacks for the other end."""
        moves = self.fit.unseen
        return np.maximum(self._far(moves) - self._near(moves, self.effects), 0)

    def by_cluster(self, row: int) -> ClusterErrors:
        """The terms of the plain effect's error, for one row of the arrays."""
        cells = self._cells
        chosen = cells.stratum == row - 1 if row else slice(None)
        effect = self._own[chosen] * self.weights[row, cells.stratum[chosen]]
        return ClusterErrors(cells.cluster[chosen], effect, -effect * (cells.arm[chosen] == 0))

    def part_variance(self, value: float, moves: np.ndarray, *, has_plain: bool) -> float:
        """Of a part of the global effect, in which `moves` (K, F) multiply the slopes.

        A part may have either sign, so it gets the larger error at both ends.
        """
        shape_error = np.maximum(self._far(moves), self._near(moves, value))
        return float(self._added_up(moves, shape_error, has_plain)[0])

    @cached_property
    def _outward(self) -> ShapeError:
        return self.spillover.shared_error(outward=True)

    def _carried(self, moves: np.ndarray) -> np.ndarray:
        return self.weights @ np.einsum("kfg,kg->kf", self.spillover.carried, moves)

    def _near(self, moves: np.ndarray, value: np.ndarray | float) -> np.ndarray:
        """The squared error of the shared shapes, toward zero."""
        move = self._carried(moves)
        bias = move @ self._inward.bias
        return _quadratic(move, self._inward.covariance) + (bias * value < 0) * bias**2

    def _far(self, moves: np.ndarray) -> np.ndarray:
        move = self._carried(moves)
        return _quadratic(move, self._outward.covariance) + (move @ self._outward.bias) ** 2

    def _added_up(
        self, moves: np.ndarray, shape_error: np.ndarray, has_plain: bool = True
    ) -> np.ndarray:
        if not self.has_graph:
            return self.plain_variance
        linear = self.weights @ moves[:, SHARE]
        # The slope's noise moves with the plain effect's, but only as far as it is used.
        information = max(self.fit.damped.remainder[:, SHARE, SHARE].sum(), 1e-12)
        used = np.sqrt(np.minimum(shape_error, linear**2 * self.noise / information))
        plain = self.plain_variance + 2 * used * np.maximum(np.sign(linear) * self.with_slope, 0)
        separate = self.weights**2 @ self.spillover.separate_variance(moves)
        return plain * has_plain + shape_error + separate


def _quadratic(rows: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    return np.maximum(((rows @ matrix) * rows).sum(axis=1), 0)


def _leverage(cells: Cells, sums: Residuals) -> np.ndarray:
    """Each cell's expected part in the variance, given how alike a cluster's users are.

    This sets the degrees of freedom (Imbens & Kolesár 2016).
    """
    others = np.maximum(cells.size - 1, 0)
    users, squares = sums.feature_squares[-1], sums.residual_squares[-1]
    if not others.any() or squares == 0:
        return cells.leverage
    totals = sums.damped * cells.jackknife
    excess = (totals**2 / (others + 1) * users / squares - 1) / np.maximum(others, 1)
    correlation = np.clip(np.average(excess, weights=np.minimum(others, 100)), 0, 1)
    return cells.leverage * (1 + correlation * others)


def _noise(fit: ExposureFit, sums: Residuals, reach: np.ndarray) -> float:
    """The variance per user that the slopes see: allowing for users who are noisier where a
    feature varies most, and for friends whose noise is alike."""
    spread, weighted = sums.feature_squares, sums.residual_squares
    varies = spread > 1e-6 * spread[-1]
    users = fit.users.sum()
    freedom = users / max(users - fit.plain.controls.sum() - 2 * len(fit.users), 1)
    independent = (weighted[varies] / spread[varies]).max()
    information = fit.damped.remainder[:, SHARE, SHARE].sum()
    if information <= 1e-6 * spread[-1]:
        return float(independent * freedom)
    design_effect = reach @ reach / information / (weighted[-1] / spread[-1] or 1.0)
    return float(independent * max(design_effect, 1) * freedom)
