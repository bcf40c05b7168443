"""Outcomes that feed back: each user's depends on their friends' outcomes, not only their arms."""

import numpy as np

from abnet.graph.graph import Graph

SETTLED = 1e-4
"""Rounds of feedback stop when this share of it is left."""


def linear_in_means(graph: Graph, own: np.ndarray, rate: float) -> np.ndarray:
    """The y for which y = own + rate W y (Manski 1993), with W the mean over friends."""
    outcome = own
    for _ in range(int(np.log(SETTLED) / np.log(rate))):
        outcome = own + rate * graph.friends_mean(outcome)
    return outcome


def complex_contagion(graph: Graph, own: np.ndarray, pull: float) -> np.ndarray:
    """The fewest adopters for whom y = 1 wherever own + pull W y > 0."""
    adopted = np.zeros(graph.user_count)
    while ((now := own + pull * graph.friends_mean(adopted) > 0) != adopted).any():
        adopted = 1.0 * now
    return adopted
