"""How strongly friends' residuals move together, as the rate of feedback that would explain it.

If outcomes feed back, y = ρ W y + ε, then noise spreads over the graph as an effect does. Shocks
that friends share look the same, so this ρ is what feedback could be, and not what it is. It solves

    εᵀ W ε = 0,    ε = r − ρ W r

for the residuals r, which holds whatever each user's variance (Lin & Lee 2010).
"""

from typing import NamedTuple

import numpy as np

from abnet.graph.everyone import Everyone

RATES = np.linspace(0, 1, 101)


class Autocorrelation(NamedTuple):
    rate: float = 0.0
    error: float = 0.0


def autocorrelation(
    residual: np.ndarray, once: np.ndarray, twice: np.ndarray, everyone: Everyone
) -> Autocorrelation:
    """`once` and `twice` are W r and W² r, among the users who have an outcome."""
    # Each user's term of εᵀ W ε is a polynomial in ρ with these coefficients.
    terms = np.array([residual * once, -residual * twice - once * once, once * twice])
    sums = everyone.total(np.vstack([terms @ terms.T, terms.sum(axis=1)]))
    powers = RATES[:, None] ** np.arange(3)
    moment, slope = powers @ sums[-1], sums[-1, 1] + 2 * RATES * sums[-1, 2]
    if slope[0] >= 0:
        return Autocorrelation()
    # Under strong feedback, noise can lift the parabola clear of zero; its foot is then nearest.
    place = np.flatnonzero((moment <= 0) | (slope >= 0) | (RATES == 1))[0]
    # A tie is in the terms of both its ends, which doubles the variance.
    spread = np.sqrt(2 * max(powers[place] @ sums[:3] @ powers[place], 0))
    error = spread / max(-slope[place], np.sqrt(spread * abs(sums[-1, 2])), 1e-300)
    return Autocorrelation(float(RATES[place]), float(min(error, 1)))
