"""Stage one of an analysis: each user's exposure to each arm, in batches.

Every feature is centred on its expectation under the design, which leaves only the part that the
draw decided (Borusyak & Hull 2023). Nothing here depends on outcomes.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from abnet.analysis.neighbourhoods import Influence, distant_means, treatments
from abnet.analysis.shapes import Surroundings, expected_features, features
from abnet.compiled import over_chunks
from abnet.design.assignment import Assignment

BATCH_USERS = 16_384
REDRAWS = 16
"""Coins for each cluster, to find the expectation of a curved feature."""
HUB = 3.0
"""Users with more than this many times the mean degree count less in choosing a shape."""
MOSTLY = 0.75
"""The share of friends in a user's own arm that admits them to the Hájek estimate."""


@dataclass(frozen=True)
class Coins:
    """The randomization, by cluster. Arms are the A that can be compared, the control first."""

    arm: np.ndarray
    """(C,) -1 for a cluster in none of them."""
    chance: np.ndarray
    """(C, A) of each arm; a cluster outside the traffic is sure to act as a control."""
    weight: np.ndarray
    """(C,) the arm's mean probability over this cluster's; 0 if the arm was not left to chance."""
    redrawn: np.ndarray
    """(A - 1, C, REDRAWS) independent coins for each treatment."""
    block: np.ndarray | None = None
    """(C,) if errors are to be measured within blocks."""

    @classmethod
    def of(cls, assignment: Assignment, arms: list[int]) -> Self:
        drawn = assignment.cluster_arm
        place = np.full(len(assignment.arms) + 1, -1)
        place[arms] = np.arange(len(arms))
        arm, enrolled = place[drawn], drawn >= 0
        chance = np.where(enrolled[:, None], assignment.probability[:, arms], 0.0)
        chance[~enrolled, 0] = 1
        own = chance[np.arange(len(arm)), arm]
        random = (arm >= 0) & (own < 1)
        weight = np.zeros(len(arm))
        if random.any():
            weight[random] = np.round(chance[random].mean(axis=0)[arm[random]] / own[random], 12)
        # Evenly spaced, shuffled uniforms make the redraws' mean all but exact.
        generator = np.random.default_rng(0)
        spaced = np.arange(REDRAWS, dtype=np.float32) + generator.random((len(arm), 1), np.float32)
        uniform = generator.permuted(spaced, axis=1) / REDRAWS
        upper = np.cumsum(chance[:, 1:], axis=1).T[:, :, None]
        redrawn = (uniform < upper) & (uniform >= upper - chance[:, 1:].T[:, :, None])
        block = assignment.block if assignment.matched_elsewhere else None
        return cls(arm, chance, weight, redrawn.astype(np.float32), block)

    @property
    def treatment_count(self) -> int:
        return self.chance.shape[1] - 1


@dataclass(frozen=True)
class Neighbours:
    """What the graph says of n users of one community, for T treatments."""

    cluster: np.ndarray
    degree: np.ndarray
    strength: np.ndarray
    """Over the mean strength of all users."""
    hub: np.ndarray
    """The greater of degree and strength, each over its mean."""
    shares: csr_array
    """(n, C) the share of each user's friends in each cluster."""
    means: np.ndarray
    """(5, 2T + 1, n) for each column of `treatments`: its mean over friends, then the four of
    `Surroundings.distant`."""


@dataclass(frozen=True)
class Batch:
    """n users of one community, with T treatments and F shapes. Users are on the last axis."""

    community: int
    users: np.ndarray
    cluster: np.ndarray
    arm: np.ndarray
    weight: np.ndarray
    damping: np.ndarray
    centred: np.ndarray
    """(T, F, n) features less their expectation."""
    expected: np.ndarray
    """(T, F, n)"""
    launch: np.ndarray
    """(F, n) features with every eligible user treated."""
    position: np.ndarray
    """(3, n) log degree, purity, and whether the user has no friends."""
    touched: np.ndarray
    """The clusters that these users or their friends are in."""
    own: np.ndarray
    """(n,) the place of each user's cluster in `touched`."""
    shares: csr_array
    """(n, touched)"""
    hajek: np.ndarray
    """(n,) one over the chance of having mostly friends of one's own arm, for those who do."""


def expose(near: Neighbours, coins: Coins, community: int, users: np.ndarray) -> Batch:
    """Turn what the graph says of some users into their features."""
    count, size = coins.treatment_count, len(users)
    arm, shares = coins.arm[near.cluster], near.shares
    row = np.repeat(np.arange(size), np.diff(shares.indptr))
    at_home = shares.indices == near.cluster[row]
    purity = np.bincount(row[at_home], shares.data[at_home], size).astype(np.float32)
    degree = near.degree.astype(np.float32)

    def around(own: np.ndarray, column: int) -> Surroundings:
        means = near.means[:, column]
        return Surroundings(own, means[0], degree, near.strength, purity, means[1:])

    centred, expected, given_own_arm = [], [], []
    for treatment in range(count):
        treated = arm == treatment + 1
        average = around(coins.chance[near.cluster, treatment + 1], count + treatment)
        own = np.ascontiguousarray(coins.redrawn[treatment, near.cluster].T)
        share = np.ascontiguousarray((shares @ coins.redrawn[treatment]).T)
        # Friends pinned to the arm are in no cluster, and have it in every redraw.
        pinned = average.share - shares @ coins.chance[:, treatment + 1]
        share += np.where(pinned > 1e-5, pinned, 0).astype(np.float32)
        expected.append(expected_features(average, replace(average, own=own, share=share)))
        centred.append(features(around(treated, treatment)) - expected[-1])
        given_own_arm.append(
            np.vstack([near.means[0, treatment], share + purity * (treated - own)])
        )
    touched, places = _renumber(np.concatenate([near.cluster, shares.indices]), len(coins.arm))
    return Batch(
        community,
        users,
        near.cluster,
        arm,
        coins.weight[near.cluster],
        (HUB / np.maximum(near.hub, HUB)) ** 2,
        np.array(centred),
        np.array(expected),
        features(around(np.ones(size, np.float32), 2 * count)),
        np.array([np.log1p(degree), purity, degree == 0]),
        touched,
        places[:size],
        csr_array((shares.data, places[size:], shares.indptr), shape=(size, len(touched))),
        _hajek_weights(np.array(given_own_arm), arm, near.means[0, -1]),
    )


def build_batches(
    assignment: Assignment,
    influence: Influence,
    arms: list[int],
    coins: Coins,
    group: np.ndarray,
    among: np.ndarray | None = None,
) -> list[Batch]:
    """Batches of everyone who is in a cluster, enrolled or not, by their reporting `group`.

    The mask `among` limits them to a sample of users.
    """
    graph, cluster = assignment.graph, assignment.cluster
    treated = treatments(assignment, arms[1:], coins.chance[:, 1:])
    members, everyone = np.flatnonzero(cluster >= 0), graph.everyone
    means, by_cluster, between, mean_degree, mean_strength = everyone.together(
        partial(distant_means, influence, treated),
        partial(influence.groups, cluster, len(coins.arm)),
        lambda: influence.mean_across(treated, group).astype(np.float32),
        lambda: everyone.mean(graph.degree[members]) or 1.0,
        lambda: everyone.mean(graph.strength[members]) or 1.0,
    )
    members = members if among is None else members[among[members]]
    members = members[np.argsort(group[members], kind="stable")]
    pieces = [
        users[start : start + BATCH_USERS]
        for users in np.split(members, np.flatnonzero(np.diff(group[members])) + 1)
        for start in range(0, len(users), BATCH_USERS)
    ]

    def build(piece: int, _: int) -> Batch:
        users = pieces[piece]
        degree, strength = graph.degree[users], graph.strength[users] / mean_strength
        rows = means[:, users]
        near = Neighbours(
            cluster[users],
            degree,
            strength.astype(np.float32),
            np.maximum(degree / mean_degree, strength),
            influence.shares(users, by_cluster),
            np.array([rows[0].T, rows[1].T, between[users].T, rows[2].T, rows[3].T], np.float32),
        )
        return expose(near, coins, int(group[users[0]]), users)

    return over_chunks(build, len(pieces), size=1)


def _renumber(clusters: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    seen = np.zeros(count, bool)
    seen[clusters] = True
    return np.flatnonzero(seen), (np.cumsum(seen, dtype=np.int32) - 1)[clusters]


def _hajek_weights(shares: np.ndarray, arm: np.ndarray, eligible: np.ndarray) -> np.ndarray:
    """`shares` is (T, 1 + REDRAWS, n): the draw that was made, then redraws of other clusters."""
    alike = eligible - shares.sum(axis=0)
    for treatment, share in enumerate(shares):
        alike = np.where(arm == treatment + 1, share, alike)
    mostly = alike >= MOSTLY * eligible - 1e-5
    # Counting the real draw among the redraws bounds the weight, and all but unbiases it.
    return np.where(mostly[0], len(mostly) / np.maximum(mostly.sum(axis=0), 1), 0.0)
