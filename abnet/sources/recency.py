"""Weights that halve with a row's age, which turn a log of interactions into ties.

Engines share no function for a time's age, or even for a power, so the weight is a step function
of the time, found by comparing it with fixed bounds.
"""

from datetime import datetime, timedelta

import numpy as np

from abnet.sources.relations import as_double
from abnet.sources.times import Clock
from abnet.warehouse.protocol import Expression

# These constants are judgements.
STEPS = 4
"""In a half-life, so that a weight is within 9% of the smooth curve's."""
HALF_LIVES = 16
"""Older rows decay no further, so that no tie is lost."""
BITS = 8
"""Weights this short add up exactly in float32, so repeated rows can be merged in the warehouse."""


def recency(clock: Clock, latest: datetime, half_life: timedelta) -> Expression:
    """0.5 to the power of a row's age in half-lives, counted from the `latest` row.

    Only the weights' ratios matter. Counted from the cut, they would change from day to day while
    the edges did not, and a plan's clusters would not last until `assign`.
    """
    steps = np.arange(STEPS * HALF_LIVES, -1, -1)
    fraction, exponent = np.frexp(0.5 ** ((steps + 0.5) / STEPS))
    weights = np.ldexp(np.round(fraction * 2**BITS), exponent - BITS)
    bounds = [latest - int(step) * half_life / STEPS for step in steps[:-1]]
    return clock.by_stretch(bounds, [as_double(weight) for weight in weights])
