"""Simulated experiments that never touch a user.

The history's residuals are summed by cluster once. A simulated experiment redraws the arms, adds up
those sums, adds the pilot's sums for an effect of some size and shape, and hands the result to the
last stage of the real analysis. Only the noise in the scores of the curved features is made up: it
is normal, and conditioned on the real score of the share of friends treated.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import stdtrit

from abnet.analysis.exposure import Coins
from abnet.analysis.shapes import SHARE
from abnet.analysis.sums import Scores
from abnet.analysis.variance import Cells, Errors
from abnet.design.blocks import block_size, form_blocks, main_community
from abnet.design.draw import draw_arms
from abnet.errors import DataError
from abnet.planning.pilot import Pilot, Setting
from abnet.simulation.outcomes import SHAPES

REDRAWS = 2000
KEPT_CLUSTERS = 400
"""This many of the largest clusters stay as they are; the rest are pooled into as many again."""
PRIOR_CLUSTERS = 30
"""How many of a community's own clusters the other communities' design effect is worth."""


@dataclass(frozen=True, eq=False)
class Sums:
    """The history summed over c cells: a cell is a cluster within a stratum."""

    block: np.ndarray
    """For each cluster."""
    cluster: np.ndarray
    stratum: np.ndarray
    users: np.ndarray
    residual: np.ndarray
    damped: np.ndarray
    """The residual with hubs counting less."""
    reach: np.ndarray
    """The damped residual of everyone, by their share of friends in the cell."""
    correction: np.ndarray
    """For each stratum, its likely noise over the noise that its few clusters happened to show."""

    @classmethod
    def of(cls, setting: Setting, pilot: Pilot, strata: list[list[int]]) -> "Sums":
        assignment, history = pilot.assignment, setting.history
        place = np.full(assignment.community.max() + 1, -1)
        for number, labels in enumerate(strata):
            place[labels] = number
        counted = (assignment.arm >= 0) & history.present & (place[assignment.community] >= 0)
        stratum = place[assignment.community[counted]]
        cluster = assignment.cluster[counted]
        pooled = _pool(cluster)
        # The design's own blocks may have been matched on this very period, and so flatter it.
        sizes, size = np.bincount(pooled)[:, None], block_size(assignment.probability[0].tolist())
        block = form_blocks(main_community(pooled, stratum), sizes.astype(float), size)
        residual = history.residual[counted]
        residual = residual - (np.bincount(stratum, residual) / np.bincount(stratum))[stratum]
        damped = np.zeros(len(counted))
        damped[counted] = residual * setting.damping[counted]
        cell, count = stratum * len(block) + pooled, len(strata) * len(block)
        users = np.bincount(cell)
        held = np.flatnonzero(users)
        kept = _between_variance(cluster, residual) / (_between_variance(pooled, residual) or 1.0)
        columns = residual, damped[counted], setting.spread_back(damped)[counted]
        sums = [np.bincount(cell, column, count)[held] * np.sqrt(kept) for column in columns]
        home = held // len(block)
        correction = _correction(home, users[held], sums[0], np.bincount(stratum, residual**2))
        return cls(
            block, held % len(block), home, users[held], sums[0], sums[1], sums[2], correction
        )


class Simulator:
    """Experiments under one design, analyzed on `strata` of communities.

    Results have a column for everyone in the strata, then one for each stratum.
    """

    def __init__(self, setting: Setting, pilot: Pilot, strata: list[list[int]], alpha: float):
        self.pilot, self.alpha = pilot, alpha
        self.two_sided = setting.graph.bipartite
        fits = pilot.fits(strata)
        self.fits = dict(zip(SHAPES, fits, strict=True))
        self.squares = [np.sum([pilot.squares[label] for label in each], axis=0) for each in strata]
        self.sums = sums = Sums.of(setting, pilot, strata)
        self.chance = pilot.assignment.probability[0]
        self.member = np.eye(len(strata))[sums.stratum]
        self.arms = self._redraw()
        if len(self.arms) < REDRAWS / 4:
            raise DataError(
                "The experiment is too small to plan: an arm would often hold fewer than two "
                "clusters. Raise the traffic, or use fewer or more equal arms."
            )
        treated = self.arms[:, sums.cluster].astype(float)
        self.users = np.array(
            [(side * sums.users) @ self.member for side in (1 - treated, treated)]
        )
        totals = [(side * sums.residual) @ self.member for side in (1 - treated, treated)]
        self.means = np.array(totals) / self.users.clip(1)
        errors = self.means[1] - self.means[0]
        errors -= errors.mean(axis=0)
        self.plain_errors = np.column_stack([errors @ fits[0].share, errors])
        """(draws, columns) the error of the covariate-adjusted difference in every redraw."""
        self._cells: dict[int, Cells] = {}

    @property
    def draws(self) -> int:
        return len(self.arms)

    def run(self, draw: int, shape: str, effect: float) -> tuple[np.ndarray, np.ndarray]:
        """One experiment's estimates, and the half-widths of their intervals."""
        fit = self.fits[shape]
        coefficients, remainder = fit.plain.coefficients.copy(), fit.damped.remainder.copy()
        coefficients[:, :, -1] *= effect
        coefficients[:, 1, -1] += self.plain_errors[draw, 1:]
        scores = effect * remainder[:, :-1, -1]
        if self.pilot.layout.shapes:
            scores += self._score_noise[draw]
        remainder[:, :-1, -1] = remainder[:, -1, :-1] = scores
        fit = replace(
            fit,
            plain=replace(fit.plain, coefficients=coefficients),
            damped=replace(fit.damped, remainder=remainder),
        )
        if draw not in self._cells:
            self._cells[draw] = self._cells_of(draw)
        errors = Errors(fit, self._cells[draw], (0, 0), self.two_sided)
        weights = np.vstack([fit.share, np.eye(len(fit.share))])
        variance, df = np.array(
            [(errors.near_variance(each), errors.df(each)) for each in weights]
        ).T
        return weights @ errors.effects, stdtrit(df, 1 - self.alpha / 2) * np.sqrt(variance)

    def _redraw(self) -> np.ndarray:
        """(draws, clusters), keeping the draws that leave every stratum something to compare."""
        block, sums = self.sums.block, self.sums
        every = block + (block.max() + 1) * np.arange(REDRAWS)[:, None]
        arms = draw_arms(every.ravel(), "plan", self.chance).reshape(REDRAWS, -1)
        treated = arms[:, sums.cluster] @ self.member
        fewest = np.minimum(treated, self.member.sum(axis=0) - treated).min(axis=1)
        return arms[fewest >= 2]

    def _cells_of(self, draw: int) -> Cells:
        sums, arms = self.sums, self.arms[draw]
        arm = arms[sums.cluster]
        shift = sums.users * self.means[arm, draw, sums.stratum]
        influence = (2 * arm - 1) / self.users[arm, draw, sums.stratum]
        columns = (
            (sums.residual - shift) * influence,
            sums.damped - shift,
            sums.reach - self._seen * shift,
        )
        residuals = np.column_stack([*columns, 0 * shift])[:, :, None, None]
        counts, unused = np.tile(sums.users, (3, 1)).T, np.zeros(0)
        strata = [
            Scores(sums.cluster[own], counts[own], unused, residuals[own], squares, unused)
            for own, squares in zip(self.member.T > 0, self.squares, strict=True)
        ]
        chance = np.broadcast_to(self.chance, (len(arms), 2))
        return Cells.of(strata, Coins(arms, chance, np.ones(len(arms)), unused))

    @cached_property
    def _seen(self) -> np.ndarray | float:
        """For each cell, how much of the share of friends treated a user's own arm explains."""
        fit = self.fits["none"]
        return fit.damped.coefficients[self.sums.stratum, 1, SHARE] if fit.launch.size else 0.0

    @cached_property
    def _score_noise(self) -> np.ndarray:
        """(draws, strata, features)"""
        sums = self.sums
        spread, weighted = np.array(self.squares)[:, :, :-1, 0, 0].transpose(1, 0, 2)
        scale = np.sqrt(weighted / np.maximum(spread, 1e-300))
        covariance = (
            self.fits["none"].damped.remainder[:, :-1, :-1] * scale[:, None] * scale[..., None]
        )
        values, vectors = np.linalg.eigh(covariance)
        normal = np.random.default_rng(0).standard_normal((self.draws, *values.shape))
        noise = np.einsum("kfg,dkg->dkf", vectors, normal * np.sqrt(values.clip(0)))
        independent = covariance[:, SHARE, SHARE].sum()
        if independent <= 1e-6 * weighted[:, SHARE].sum():
            return noise
        real = (self.arms[:, sums.cluster] - self.chance[1]) @ (
            sums.reach - self._seen * sums.damped
        )
        noise *= np.sqrt(max(real.var() / independent, 1))
        gap = real - real.mean() - noise[:, :, SHARE].sum(axis=1)
        return noise + gap[:, None, None] * covariance[:, SHARE] / independent


def _pool(cluster: np.ndarray) -> np.ndarray:
    """Each user's cluster, numbered by size.

    Among many clusters the small ones only add up to normal noise, so they are pooled at random.
    """
    sizes = np.bincount(cluster)
    count = np.count_nonzero(sizes)
    order = np.argsort(-sizes, kind="stable")[:count]
    number = np.zeros(len(sizes), np.int64)
    number[order] = np.arange(count)
    small = order[KEPT_CLUSTERS:]
    number[small] = KEPT_CLUSTERS + np.random.default_rng(0).permutation(len(small)) % KEPT_CLUSTERS
    return number[cluster]


def _correction(
    stratum: np.ndarray, users: np.ndarray, totals: np.ndarray, squares: np.ndarray
) -> np.ndarray:
    """Shrink each stratum's design effect, cells' squared totals over users' squares, to all's."""
    between = np.bincount(stratum, totals**2)
    clusters = np.bincount(stratum, users) ** 2 / np.bincount(stratum, users**2.0)
    typical = squares * between.sum() / (squares.sum() or 1.0)
    likely = (clusters * between + PRIOR_CLUSTERS * typical) / (clusters + PRIOR_CLUSTERS)
    return np.sqrt(np.divide(likely, between, out=np.ones(len(between)), where=between > 0))


def _between_variance(cluster: np.ndarray, values: np.ndarray) -> float:
    totals = np.bincount(cluster, values)
    return float(totals @ totals)
