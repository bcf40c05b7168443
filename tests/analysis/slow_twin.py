"""Exposure regression, written from its equations for one small case.

Two arms at even chances, everyone enrolled, an undirected graph, one pre-period value, an outcome
that has no levels, and every community a stratum. All is dense, by user, and in loops. It shares
with the fast estimator only the priors' numbers, and the redraws behind a curved feature.
"""

from dataclasses import dataclass
from itertools import combinations, product

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import softmax
from scipy.stats import norm, t

from abnet.analysis.estimators.spillover.averaging import CAUTIOUS, SPARSE
from abnet.analysis.estimators.spillover.departures import DIRECTIONS, WIDTHS
from abnet.analysis.prepare.exposure import Allocation

F = 21
SHARE, COUNT, TWO_HOPS, CASCADE, REMOTE = 0, 1, 5, 6, 20
CURVED = slice(7, 17)
DIRECT = slice(17, 20)
OTHERS = range(1, REMOTE)
MODELS = {
    "simple": [[SHARE], [COUNT]],
    "extended": [[SHARE, COUNT], [SHARE, TWO_HOPS], [SHARE, CASCADE]],
    "other_alone": [[other] for other in OTHERS],
    "share_and_one": [[SHARE, other] for other in OTHERS],
    "share_and_two": [[SHARE, *pair] for pair in combinations(OTHERS, 2)],
    "every_shape": [list(range(REMOTE))],
}


class Network:
    def __init__(self, assignment):
        self.ties = assignment.graph.ties.toarray().astype(float)
        self.degree = self.ties.sum(axis=1)
        self.step = self.ties / self.degree[:, None]
        self.purity = (self.step * np.equal.outer(assignment.cluster, assignment.cluster)).sum(1)
        self.crossing = self.step * np.not_equal.outer(assignment.community, assignment.community)

    def features(self, treated, remote=0.5):
        """(users, F)"""
        step, degree = self.step, self.degree
        share, strength = step @ treated, degree / degree.mean()
        two = step @ share
        three = step @ two
        return np.column_stack(
            [
                share,
                share * strength,
                share * np.sqrt(degree),
                self.ties @ (degree * treated) / (self.ties @ degree),
                self.crossing @ treated,
                two,
                two / 2 + three / 4 + step @ three / 4,
                np.sqrt(share),
                share**2,
                share > 0,
                share * degree / (share * degree + 2),
                np.log1p(share * degree),
                treated * share,
                *(np.clip((share - at) * 4 + 0.5, 0, 1) for at in (0.2, 0.4, 0.6, 0.8)),
                treated * strength,
                treated * np.sqrt(degree),
                treated * self.purity,
                np.full(len(treated), remote),
            ]
        )


def ridge_fit(x, y, weight, penalty, centre=0):
    """Least squares, with a made-up observation that pulls each coefficient to its `centre`."""
    root, pull = np.sqrt(weight)[:, None], np.sqrt(penalty)
    targets = pull[:, None] * np.broadcast_to(centre, (len(pull), y.shape[1]))
    return np.linalg.lstsq(np.vstack([x * root, np.diag(pull)]), np.vstack([y * root, targets]))[0]


@dataclass
class Regressions:
    """Of the features and the outcome on the arm and the controls, in each stratum."""

    arm: np.ndarray
    """(strata, F + 1) the arm's coefficients."""
    residuals: np.ndarray
    influence: np.ndarray
    """Each user's weight in the arm's coefficient."""
    arm_variance: np.ndarray
    """Of that coefficient, for a noise of 1."""
    spent: np.ndarray
    """Degrees of freedom, on the controls."""


def regress(x, y, weight, strata):
    """The columns of `x` are 1, the arm, the pre-period value, and then the further controls."""
    strength = np.r_[0, 0, 0.1, np.full(x.shape[1] - 3, 10.0)]
    variance = sum(weight[k] @ (x[k] - np.average(x[k], 0, weight[k])) ** 2 for k in strata)
    variance /= weight.sum()
    penalties = [
        strength * variance + (strength > 0) * 1e-6 * (weight[k] @ x[k] ** 2) for k in strata
    ]

    # The further controls' pooled slopes, once each stratum's first three columns are taken out.
    both, products = np.hstack([x[:, 3:], y]), 0
    for k, penalty in zip(strata, penalties, strict=True):
        left = both[k] - x[k, :3] @ ridge_fit(x[k, :3], both[k], weight[k], penalty[:3])
        products += x[k, 3:].T * weight[k] @ left
    further, pooled = len(products), np.zeros((x.shape[1], y.shape[1]))
    information = products[:, :further] + np.diag(np.max(penalties, axis=0)[3:])
    pooled[3:] = np.linalg.solve(information, products[:, further:])

    residuals, influence, rows = np.zeros(y.shape), np.zeros(len(y)), []
    for k, penalty in zip(strata, penalties, strict=True):
        penalty[3:] += min(weight[~k].sum(), 5000) * variance[3:]
        coefficients = ridge_fit(x[k], y[k], weight[k], penalty, pooled)
        inverse = np.linalg.inv(x[k].T * weight[k] @ x[k] + np.diag(penalty))
        residuals[k], influence[k] = y[k] - x[k] @ coefficients, x[k] @ inverse[1]
        hat = x[k] @ inverse @ x[k].T * weight[k]
        rows.append((coefficients[1], inverse[1, 1], np.trace(hat) - 2))
    arm, arm_variance, spent = map(np.array, zip(*rows, strict=True))
    return Regressions(arm, residuals, influence, arm_variance, spent)


def one_model(information, score, noise, shapes, width):
    """The posterior covariance over the noise, (F, F), and the log Bayes factor against nothing."""
    block, ridge = np.ix_(shapes, shapes), noise * len(shapes) / width**2
    inverse = np.zeros((F, F))
    inverse[block] = np.linalg.inv(information[block] + ridge * np.eye(len(shapes)))
    complexity = np.linalg.slogdet(np.eye(len(shapes)) + information[block] / ridge)[1]
    return inverse, (score @ inverse @ score / noise - complexity) / 2


def mixture(log_weights, means, covariances):
    chance = softmax(log_weights)
    mean = np.average(means, 0, chance)
    spreads = [c + np.outer(m - mean, m - mean) for m, c in zip(means, covariances, strict=True)]
    return mean, np.average(spreads, 0, chance)


def autocorrelation(step, residual):
    """The first rate on a grid at which what is left of the residuals is uncorrelated."""

    def terms(rate):
        left = residual - rate * step @ residual
        return left * (step @ left)

    rate = next(each for each in np.linspace(0, 1, 101) if terms(each).sum() <= 0)
    slope = (terms(rate + 1e-4).sum() - terms(rate - 1e-4).sum()) / 2e-4
    return rate, np.sqrt(2 * terms(rate) @ terms(rate)) / -slope


def feedback_priors(rate, error, seen, through_friends):
    """For five rates: the features' weights, and the prior's mean and spread per plain effect."""
    later = max(2 * seen[CASCADE] - seen[TWO_HOPS], 1e-3)
    fading = np.clip((later / seen[TWO_HOPS]) ** (1 / 3), 0.5, 1)
    for chance in (0.1, 0.3, 0.5, 0.7, 0.9):
        rho = rate + 1.1 * norm.ppf(chance) * np.hypot(error, 0.3 * rate * (1 - rate))
        rho, shape = np.clip(rho, 0, 0.95), np.zeros(F)
        like_later = sum((1 - rho) * rho ** (k - 1) * fading ** (k - 3.5) for k in range(3, 600))
        shape[[SHARE, TWO_HOPS, CASCADE]] = 1 - rho, (1 - rho) * rho - like_later, 2 * like_later
        shape[REMOTE] = 1 - shape.sum()
        direct = (1 - np.array(through_friends)) * (1 - rho)
        low, high = (1 - direct) / (direct + (1 - direct) * (shape @ seen))
        yield shape, (low + high) / 2, (high - low) / 2


class Averaged:
    """Every model's posterior under one prior."""

    def __init__(self, information, score, noise, prior, size, shrink, plain, variance, feedback):
        noise, nothing, found = noise * prior.noise_factor, np.zeros(F), []
        if prior.no_spillover:
            found.append((np.log(prior.no_spillover), nothing, np.zeros((F, F)), nothing))
        for (family, models), (width, weight) in product(MODELS.items(), prior.widths.items()):
            width *= size * (shrink if width < 1 else 1)
            for shapes in models:
                inverse, factor = one_model(information, score, noise, shapes, width)
                chance = weight * getattr(prior.families, family) / len(models)
                found.append((np.log(chance) + factor, inverse @ score, noise * inverse, nothing))
        for shape, mean, spread in feedback_priors(*feedback, prior.through_friends):
            width = shrink**2 * (spread**2 * (plain**2 + variance) + mean**2 * variance)
            precision = shape @ information @ shape
            fitted, error = shape @ score / precision, noise / precision
            factor = norm.logpdf(fitted, mean * plain, np.sqrt(error + width))
            factor -= norm.logpdf(fitted, 0, np.sqrt(error))
            kept = width / (width + error)
            found.append(
                (
                    np.log(prior.feedback / 5) + factor,
                    shape * (kept * fitted + (1 - kept) * mean * plain),
                    np.outer(shape, shape) * kept * error,
                    shape * (1 - kept) * mean,
                )
            )
        weights, self.means, self.covariances, gains = map(np.array, zip(*found, strict=True))
        self.chance = softmax(weights)
        self.mean, self.gain = self.chance @ self.means, self.chance @ gains
        self.lever = np.average(self.covariances, 0, self.chance) / noise

    def beyond(self, move, value, side):
        """Twice the mean square of how far the truth is past `value` on one side."""
        grid = np.linspace(-8, 8, 4001)
        errors = np.sqrt(np.maximum(self.covariances @ move @ move, 0))
        past = side * (self.means @ move + np.outer(grid, errors) - value)
        return 2 * softmax(-(grid**2) / 2) @ np.maximum(past, 0) ** 2 @ self.chance


class Spillover:
    """Each shape's contribution to the global effect: a shared part, and each stratum's own."""

    def __init__(self, informations, scores, noise, effects, share, variance, feedback):
        def shared_part(gains):
            kept = [np.eye(F) - i @ gain for i, gain in zip(informations, gains, strict=True)]
            return np.einsum("kfg,kgh->fh", kept, informations), np.einsum(
                "kfg,kg->f", kept, scores
            )

        spread, log_weights, gains = np.sqrt(share @ effects**2 + variance), [], []
        for (shapes, first), (width, second) in product(DIRECTIONS.items(), WIDTHS.items()):
            fits = [
                one_model(information, score, noise, shapes, width * spread)
                for information, score in zip(informations, scores, strict=True)
            ]
            gains.append(np.array([inverse for inverse, _ in fits]))
            free = one_model(*shared_part(gains[-1]), noise, range(F), spread * np.sqrt(F))[1]
            log_weights.append(np.log(first * second) + sum(factor for _, factor in fits) + free)
        self.gain = np.average(gains, 0, softmax(log_weights))
        information, score = shared_part(self.gain)

        plain, recovered, self.information = share @ effects, feedback[2][SHARE], information
        size = np.sqrt(plain**2 + variance)
        linear_error = np.sqrt(noise / information[SHARE, SHARE])
        far = min(size / recovered, np.hypot(size / 0.2, 5 * linear_error))
        narrowed = size * np.clip(recovered / 0.45, 0.6, 1)
        clear, known = plain**2 / (plain**2 + 9 * variance), (plain, variance, feedback)
        self.sparse = Averaged(information, score, noise, SPARSE, narrowed, clear, *known)
        self.cautious = Averaged(information, score, noise, CAUTIOUS, far, 1, *known)
        self.shared = self.sparse.mean
        self.own, self.own_errors = [], []
        for k, left in enumerate(scores - informations @ self.shared):
            own = [gain[k] for gain in gains]
            mean, error = mixture(log_weights, [g @ left for g in own], [noise * g for g in own])
            self.own.append(mean)
            self.own_errors.append(error)
        self.contributions = self.shared + np.array(self.own)


def global_effect(assignment, outcome, before):
    """The estimate, and the ends of its 95% interval."""
    network, cluster, arm = Network(assignment), assignment.cluster, assignment.arm * 1.0
    users, step, degree = len(arm), network.step, network.degree
    strata = [assignment.community == label for label in np.unique(assignment.community)]
    sizes = np.sum(strata, axis=1)
    share, stratum = sizes / users, np.argmax(strata, axis=0)

    # Features are centred on their expectation, which is also a control.
    redraws = Allocation.of(assignment, [0, 1]).redraws()[0][cluster].T
    expected = network.features(np.full(users, 0.5))
    expected[:, CURVED] = np.mean([network.features(each) for each in redraws], axis=0)[:, CURVED]
    exposure = network.features(arm) - expected
    before = before - before.mean()
    controls = [step @ before, step @ step @ before, expected, np.log1p(degree), network.purity]
    x = np.column_stack([np.ones(users), arm, before, *controls])
    y = np.column_stack([exposure, outcome - outcome.mean()])
    damping = np.minimum(3 * degree.mean() / degree, 1) ** 2
    plain, damped = regress(x, y, np.ones(users), strata), regress(x, y, damping, strata)

    # Each feature's unit is its move from no launch to a full one.
    launch = np.array([network.features(np.ones(users), 1)[k].mean(axis=0) for k in strata])
    unit = share @ launch
    effects, unseen = plain.arm[:, F], (launch - plain.arm[:, :F]) / unit
    scaled, left = damped.residuals[:, :F] / unit, damped.residuals[:, F]
    informations = np.array([scaled[k].T * damping[k] @ scaled[k] for k in strata])
    scores = np.array([scaled[k].T * damping[k] @ left[k] for k in strata])
    information, seen = informations[:, SHARE, SHARE].sum(), 1 - share @ unseen

    # How friends' residuals move together, after a ridge fit on the pre-period value and the arm.
    known = np.column_stack([np.ones(users), before, arm - arm.mean()])
    penalty = np.r_[0, (known**4).sum(axis=0)[1:] / (known**2).sum(axis=0)[1:]]
    unexplained = (
        outcome - known @ ridge_fit(known, outcome[:, None], np.ones(users), penalty)[:, 0]
    )
    unexplained -= pd.Series(unexplained).groupby([stratum, arm]).transform("mean").to_numpy()
    rate, rate_error = autocorrelation(step, unexplained)
    feedback = rate, rate_error, seen

    # A first fit, which takes users as independent, gives the residuals.
    penalty = 1e-6 * damping @ scaled**2 + 1e-30
    slopes = ridge_fit(scaled, left[:, None], damping, penalty)[:, 0]
    noise = (damping @ (left - scaled @ slopes) ** 2 + penalty @ slopes**2) / users
    variance = noise * share**2 @ plain.arm_variance
    first = Spillover(informations, scores, noise, effects, share, variance, feedback)
    spilled = (plain.residuals[:, :F] / unit * first.contributions[stratum]).sum(axis=1)
    residual = plain.residuals[:, F] - spilled

    # The plain effect's jackknife, over cells: a cell is a cluster within a stratum.
    members = cluster[:, None] == np.arange(cluster.max() + 1)
    errors, cells = np.zeros(members.shape[1]), []
    for c, k in sorted(set(zip(cluster, stratum, strict=True))):
        cell = strata[k] & members[:, c]
        alike = strata[k] & (arm == arm[cell][0])
        jackknife = np.sqrt(1 - 1 / len(set(cluster[alike]))) / (1 - cell.sum() / alike.sum())
        freedom = np.sqrt(sizes[k] / (sizes[k] - plain.spent[k]))
        errors[c] += share[k] * jackknife * freedom * (plain.influence @ (residual * cell))
        total = jackknife * damping @ (residual * cell)
        cells.append((c, cell.sum(), total, (share[k] / alike.sum()) ** 2))
    variance = errors @ errors

    # Its degrees of freedom, given how alike a cell's users are.
    home, size, total, weight = map(np.array, zip(*cells, strict=True))
    typical = np.average(residual**2, weights=damping)
    excess = (total**2 / size / typical - 1) / np.maximum(size - 1, 1)
    correlation = np.clip(np.average(excess, weights=np.minimum(size - 1, 100)), 0, 1)
    parts = np.bincount(home, weight * size * (1 + correlation * (size - 1)))
    df = parts.sum() ** 2 / (parts @ parts) - 1

    # The noise that the slopes see, with each cluster scored by everyone whom its arm reaches.
    lever = step @ members - damped.arm[stratum, SHARE][:, None] * members
    reach = (assignment.cluster_arm - 0.5) * ((damping * residual) @ lever)
    noisiest = max(
        np.average(residual**2, weights=damping * f**2) for f in [*exposure.T[:REMOTE], 1]
    )
    design_effect = max(reach @ reach / information / typical, 1)
    noise = noisiest * design_effect * users / (users - plain.spent.sum() - 2 * len(strata))

    fit = Spillover(informations, scores, noise, effects, share, variance, feedback)
    estimate = share @ (effects + (unseen * fit.contributions).sum(axis=1))

    # Friends' residuals give away some of the plain effect's noise.
    if rate > max(0.1, 2 * rate_error):
        purity, one_step_on = seen[SHARE], np.full(F, seen[TWO_HOPS])
        one_step_on[[TWO_HOPS, CASCADE, REMOTE]] = *[2 * seen[CASCADE] - seen[TWO_HOPS]] * 2, 0
        one_step_on[DIRECT] = purity * seen[DIRECT]
        echo = share[stratum] * plain.influence @ (step @ unexplained - purity * unexplained)
        echo -= fit.shared @ (one_step_on - purity * seen)
        estimate -= (1 + share @ unseen @ fit.sparse.gain) * rate * echo / (1 - rate * purity)

    move, own, own_noise = np.zeros(F), 0, 0
    for k in range(len(strata)):
        move += share[k] * (np.eye(F) - informations[k] @ fit.gain[k]) @ unseen[k]
        own += share[k] ** 2 * unseen[k] @ fit.own_errors[k] @ unseen[k]
        lever = fit.gain[k] @ unseen[k]
        own_noise += share[k] ** 2 * noise * lever @ informations[k] @ lever

    # What the draw alone does to the estimate.
    gain, cautious_gain = 1 + move @ fit.sparse.gain, 1 + move @ fit.cautious.gain
    lever = fit.sparse.lever @ move
    slope_error = np.sqrt(noise * lever @ fit.information @ lever)
    covariance = gain * slope_error * max(errors @ reach / np.linalg.norm(reach), 0)
    sampling = gain**2 * variance + slope_error**2 + 2 * covariance + own_noise

    # What the shape leaves open on each side.
    sign, value = np.sign(estimate), move @ fit.shared
    either = (
        max(own - own_noise, 0) + (1.1 * rate * (1 - rate) * (1 - seen[CASCADE]) * estimate) ** 2
    )
    inward, outward = (
        max(1.3 * fit.cautious.beyond(move, value, side) - slope_error**2, 0) + either
        for side in (-sign, sign)
    )
    far = sampling + outward + max(2 * cautious_gain - 1 - gain**2, 0) * variance
    if (score := abs(estimate) / np.sqrt(sampling)) > 2:
        end = brentq(lambda x: ((1 - x) * estimate) ** 2 - 4 * (sampling + x**2 * inward), 0, 1)
        near = sampling + end**2 * inward
    else:
        near = sampling * (1 + (1 - score / 2) * max(cautious_gain / gain - 1, 0)) ** 2
    inward, outward = t.ppf(0.975, df) * np.sqrt([near, max(far, near)])
    below, above = (inward, outward) if estimate > 0 else (outward, inward)
    return estimate, estimate - below, estimate + above
