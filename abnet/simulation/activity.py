"""Counts of events as skewed as a real product's, and a percentage lift that spreads to friends.

With smooth() as in `outcomes`, n() standard noise and W the mean over friends:

    log usual = SHARED smooth() + OWN n() + SOCIABLE log(degree)
    log level = log usual + drift, a first-order autoregression over days that friends partly share
    events    ~ Poisson(level × (1 + lift × (z + W z) / 2)), for each user and day
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from abnet.graph.graph import Graph
from abnet.simulation.outcomes import smooth_noise

# Judgements, which together leave most users with no event in a fortnight and give the top 1% over
# a third of all events.
DAILY_MEAN = 0.2
SHARED, OWN, SOCIABLE = 1.4, 1.5, 0.7
CEILING = 0.999
"""Nobody's usual level is above this quantile's: a lognormal's tail outruns what people can do."""
DRIFT, SHARED_DRIFT = 0.4, 0.3
"""The drift's standard deviation, and the loading of its smooth part."""
DRIFT_DAYS = 42
"""The drift's correlation falls by a factor of e in this many days."""


@dataclass(frozen=True, eq=False)
class ActivityWorld:
    graph: Graph
    levels: np.ndarray
    """(days, N) each user's expected events on each day, with nobody treated."""
    lift: float
    """What a launch to everyone adds, as a share, for a user with friends."""

    @classmethod
    def draw(cls, graph: Graph, days: int, lift: float, random: np.random.Generator) -> Self:
        def noise(shared: float, own: float) -> np.ndarray:
            alone = random.standard_normal(graph.user_count)
            return shared * smooth_noise(graph, random) + own * alone

        usual = np.exp(noise(SHARED, OWN)) * np.maximum(graph.degree, 1) ** SOCIABLE
        usual = np.minimum(usual, np.quantile(usual, CEILING))
        kept = np.exp(-1 / DRIFT_DAYS)
        drift = np.array([noise(SHARED_DRIFT, np.sqrt(1 - SHARED_DRIFT**2)) for _ in range(days)])
        for day in range(1, days):
            drift[day] = kept * drift[day - 1] + np.sqrt(1 - kept**2) * drift[day]
        levels = usual * np.exp(DRIFT * drift)
        return cls(graph, levels * DAILY_MEAN / levels.mean(), lift)

    def expected(self, days: slice, treated: np.ndarray) -> np.ndarray:
        """(days, N) events. Half of the lift comes through friends."""
        dose = (treated + self.graph.friends_mean(treated)) / 2
        return self.levels[days] * (1 + self.lift * dose)

    def counts(self, days: slice, treated: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """(days, N) events, drawn afresh."""
        return random.poisson(self.expected(days, treated))

    def launch_means(self, days: slice) -> tuple[float, float]:
        """The expected events per user in these days, with nobody treated and with everyone."""
        everyone = np.ones(self.graph.user_count, bool)
        untreated, launched = (self.expected(days, z).sum(0).mean() for z in (~everyone, everyone))
        return float(untreated), float(launched)
