"""The shape that an effect takes when outcomes feed back: y = a z + b W z + ρ W y + ε.

Solved for y, the effect through others is (b + ρ a) (W + ρ W² + ρ² W³ + …) z (Bramoullé, Djebbari &
Fortin 2009). So each rate ρ is one combination of the features. Its first steps are in the data.
The far ones reach treated and control users alike, so no experiment sees them: they are inferred
from the rate, and the rates that are tried come from the residuals' autocorrelation.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from abnet.analysis.estimators.protocol import Estimate
from abnet.analysis.prepare.autocorrelation import Autocorrelation
from abnet.analysis.prepare.shapes import CASCADE, FEATURES, IS_SPILLOVER, REMOTE, SHARE, TWO_HOPS

# The first four constants were chosen on the graphs of `benchmarks.feedback`, with other seeds.
SCORES = 1.1 * ndtri((np.arange(5) + 0.5) / 5)
"""Five equally likely normal scores, stretched to a variance of about 1."""
HIGHEST_RATE = 0.95
RATE_DOUBT = 0.3
"""The error of the rate's log odds, beyond sampling: feedback is seldom exactly linear."""
UNMODELLED = 1.1
"""Times ρ (1 − ρ), the doubt about what an effect gains far away. Feedback through a threshold, as
in complex contagion, carries an effect further than it does noise."""
LEAST_RATE, LOPSIDED, FAR_ERROR = 0.15, 1.4, 0.2
"""An interval is open-ended if the rate is surely above the first, and the far end's error is over
the second times the near end's and the third times the estimate. Judgements."""


class FeedbackModels(NamedTuple):
    """One for each of m rates."""

    shapes: np.ndarray
    """(m, F) each with a launch effect of 1."""
    mean: np.ndarray
    """(m,) of a shape's contribution a priori, as a multiple of the plain effect."""
    spread: np.ndarray
    """(m,) its standard deviation, likewise."""


def feedback_models(
    found: Autocorrelation, seen: np.ndarray, through_friends: tuple[float, float]
) -> FeedbackModels:
    """`seen` (F,) is the share of each feature's move that the plain effect holds.

    `through_friends` is the likely range of b / (a + b).
    """
    error = np.hypot(found.error, RATE_DOUBT * found.rate * (1 - found.rate))
    rate = np.clip(found.rate + error * SCORES, 0, HIGHEST_RATE)
    # The cascade holds steps 3 and 4. Later ones are like them, but fade from sight, though at
    # half of the pace at which those did.
    second, later = np.clip([seen[TWO_HOPS], 2 * seen[CASCADE] - seen[TWO_HOPS]], 1e-3, 1)
    fading = np.clip(np.cbrt(later / second), 0.5, 1)
    like_later = (1 - rate) * rate**2 / (1 - rate * fading) / np.sqrt(fading)
    shapes = np.zeros((len(rate), len(FEATURES)))
    shapes[:, SHARE] = 1 - rate
    shapes[:, TWO_HOPS] = (1 - rate) * rate - like_later
    shapes[:, CASCADE] = 2 * like_later
    shapes[:, REMOTE] = rate**2 - like_later
    direct = np.outer(1 - np.array(through_friends), 1 - rate)
    low, high = (1 - direct) / (direct + (1 - direct) * np.clip(shapes @ seen, 0, 1))
    return FeedbackModels(shapes, (low + high) / 2, (high - low) / 2)


def echoed_noise(
    found: Autocorrelation, echo: np.ndarray, seen: np.ndarray, contributions: np.ndarray
) -> float:
    """The part of the plain effect's error that friends' residuals give away.

    `echo` is the plain effect on the residuals r, and then on W r. As r = ρ W r + ε, the second is
    a control variate, once what the shapes' `contributions` add to it is taken out. That holds for
    shocks that friends share as it does for feedback.
    """
    rate, purity = min(found.rate, HIGHEST_RATE), np.clip(seen[SHARE], 0, 1)
    one_step_on = np.where(IS_SPILLOVER, seen[TWO_HOPS], purity * seen)
    one_step_on[[TWO_HOPS, CASCADE]] = 2 * seen[CASCADE] - seen[TWO_HOPS]
    one_step_on[REMOTE] = 0
    expected = contributions @ (one_step_on - purity * seen)
    return float(rate * (echo[1] - purity * echo[0] - expected) / (1 - rate * purity))


def is_open_ended(found: Autocorrelation, estimate: Estimate) -> bool:
    """Whether feedback is plausible, and the experiment leaves its size to the prior."""
    near, far = np.sqrt([estimate.variance, estimate.variance + estimate.outward])
    is_lopsided = far > max(LOPSIDED * near, FAR_ERROR * abs(estimate.value))
    return bool(is_lopsided and found.rate - 2 * found.error > LEAST_RATE)


def unmodelled(found: Autocorrelation, seen: np.ndarray) -> float:
    """The error that these models leave, as a share of the effect."""
    return float(UNMODELLED * found.rate * (1 - found.rate) * np.clip(1 - seen[CASCADE], 0, 1))
