"""The shapes that a response to treatment may take, beyond a constant effect of one's own arm.

Each is an exposure mapping (Aronow & Samii 2017): a feature of who is treated that is zero when
nobody is. `averaging` weighs small sets of them by how well they fit. The list is broad on purpose.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Surroundings:
    """Who is treated around each user. Arrays broadcast, with users on the last axis."""

    own: np.ndarray
    """1 if the user is treated."""
    degree: np.ndarray
    strength: np.ndarray
    """Over the mean strength of all users."""
    purity: np.ndarray
    """The share of their friends in their own cluster."""
    share: np.ndarray
    """The share of their friends who are treated, by tie weight."""
    popular: np.ndarray
    """The same with friends weighted by their popularity."""
    between: np.ndarray
    """The part of `share` that is in other communities."""
    two_hops: np.ndarray
    """The treated share of friends of friends."""
    cascade: np.ndarray
    """That of everyone two to four steps away, with the weight halving at each."""
    remote: np.ndarray
    """That of users so far away that it is the same in every draw."""


@dataclass(frozen=True)
class Feature:
    of: Callable[[Surroundings], np.ndarray]
    spillover: bool = True
    linear: bool = True
    """Whether its expectation follows from each cluster's chance of treatment alone."""


def _curve(feature: Callable[[Surroundings], np.ndarray]) -> Feature:
    return Feature(feature, linear=False)


def _threshold(at: float) -> Feature:
    return _curve(lambda s: np.clip((s.share - at) * 4 + 0.5, 0, 1))


FEATURES = {
    "share": Feature(lambda s: s.share),
    "count": Feature(lambda s: s.share * s.strength),
    "share by root degree": Feature(lambda s: s.share * np.sqrt(s.degree)),
    "popular friends": Feature(lambda s: s.popular),
    "other communities": Feature(lambda s: s.between),
    "friends of friends": Feature(lambda s: s.two_hops),
    "cascade": Feature(lambda s: s.cascade),
    "concave": _curve(lambda s: np.sqrt(s.share)),
    "convex": _curve(lambda s: s.share * s.share),
    "any friend": _curve(lambda s: (s.share > 0).astype(np.float32)),
    "a few friends": _curve(lambda s: 1 - 2 / (s.share * s.degree + 2)),
    "log count": _curve(lambda s: np.log(1 + s.share * s.degree)),
    "both treated": _curve(lambda s: s.own * s.share),
    **{f"threshold at {at}": _threshold(at) for at in (0.2, 0.4, 0.6, 0.8)},
    # A direct effect that varies like these would otherwise be taken for spillover.
    "direct by degree": Feature(lambda s: s.own * s.strength, spillover=False),
    "direct by root degree": Feature(lambda s: s.own * np.sqrt(s.degree), spillover=False),
    "direct by purity": Feature(lambda s: s.own * s.purity, spillover=False),
    # No experiment sees this one. It comes last, and only the models of feedback use it.
    "remote": Feature(lambda s: s.remote),
}
REMOTE = len(FEATURES) - 1
SHARE, COUNT, BETWEEN, TWO_HOPS, CASCADE = map(
    list(FEATURES).index, ("share", "count", "other communities", "friends of friends", "cascade")
)
IS_SPILLOVER = np.array([shape.spillover for shape in FEATURES.values()])


def features(surroundings: Surroundings) -> np.ndarray:
    """(shapes, users) every shape's feature."""
    return np.array([shape.of(surroundings) for shape in FEATURES.values()], np.float32)


def curved_means(redrawn: Surroundings) -> np.ndarray:
    """(curved shapes, users) the means over redraws of the features that are not linear."""
    curved = [shape for shape in FEATURES.values() if not shape.linear]
    return np.array([shape.of(redrawn).mean(axis=0) for shape in curved], np.float32)


def expected_features(on_average: Surroundings, curved: np.ndarray) -> np.ndarray:
    """(shapes, users) the features' means over the design: exact, or else from `curved_means`."""
    means = iter(curved)
    return np.array(
        [shape.of(on_average) if shape.linear else next(means) for shape in FEATURES.values()],
        np.float32,
    )
