"""How much each phase of a ramp counts.

Weights from the phases' own variances would follow their noise, and with skewed outcomes favour
the phases whose estimates came out small. So they come from a model of the covariance with two
fitted numbers. With n users for d days, and a share `persistent` of a day's noise that stays with
a cluster, a daily effect has

    variance    (persistent + (1 - persistent) / d) / n
    covariance  persistent / the larger n

and beside those a fully correlated doubt, in proportion to its standard error.
"""

from collections.abc import Sequence

import numpy as np
import scipy  # Loads `optimize` on first use, which only a ramp makes.

from abnet.analysis.estimators.protocol import Estimate
from abnet.analysis.inference.covariance import by_cluster

PERSISTENT = np.r_[0, 1 / (1 + np.geomspace(1000, 0.01, 60))]
"""The shares that are tried."""
SHARED_DOUBT = 0.5
"""The part of the doubt that the weights allow for. In simulated ramps, all of it gave about the
narrowest interval and none of it the least error, as more days do settle some of the doubt."""


def working_covariance(
    users: np.ndarray, days: np.ndarray, estimates: Sequence[Estimate | None]
) -> np.ndarray:
    """Of the phases' daily effects, up to a factor. Each phase has the clusters of those before."""
    known = [(k, each) for k, each in enumerate(estimates) if each and each.errors]
    persistent = doubt = 0.0
    if known:
        phases, found = np.array([k for k, _ in known]), [each for _, each in known]
        errors = by_cluster(found)[0]
        persistent = _persistent_share(errors, days[phases])
        best = int(np.argmax((users * days)[phases]))
        if sampling := errors[best] @ errors[best]:
            doubt = SHARED_DOUBT * max(found[best].variance / sampling - 1, 0)
    covariance = (persistent + np.diag((1 - persistent) / days)) / np.maximum.outer(users, users)
    spread = np.sqrt(np.diag(covariance))
    return covariance + doubt * np.outer(spread, spread)


def _persistent_share(errors: np.ndarray, days: np.ndarray) -> float:
    """The one that best gives the correlations of each two phases' errors, in shared clusters."""
    variance = PERSISTENT[:, None] + (1 - PERSISTENT[:, None]) / days
    loss = np.zeros(len(PERSISTENT))
    for first, second in zip(*np.triu_indices(len(days), 1), strict=True):
        pair = errors[[first, second]]
        pair = pair[:, pair.all(axis=0)]
        if pair.size:
            correlation = pair[0] @ pair[1] / np.linalg.norm(pair, axis=1).prod()
            expected = PERSISTENT / np.sqrt(variance[:, first] * variance[:, second])
            loss += pair.shape[1] * (correlation - expected) ** 2
    return float(PERSISTENT[loss.argmin()])


def best_weights(covariance: np.ndarray, usable: np.ndarray) -> np.ndarray:
    """Those of least variance that add up to one, are not negative, and keep to the `usable`."""
    chosen = covariance[np.ix_(usable, usable)]
    root = np.linalg.cholesky(chosen / chosen.max())
    found = scipy.optimize.nnls(root.T, np.linalg.solve(root, np.ones(len(root))))[0]
    weights = np.zeros(len(usable))
    weights[usable] = found / found.sum()
    return weights
