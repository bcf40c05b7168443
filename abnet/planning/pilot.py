"""One draw of a design, taken through the first stages of the real analysis with no noise.

It shows what the regression will have to work with: how far each feature of exposure varies, and
how each shape of spillover appears in the sums. Those sums hardly change from draw to draw.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self, cast

import numpy as np

from abnet.analysis.exposure import HUB, Batch, Coins, build_batches
from abnet.analysis.neighbourhoods import Influence
from abnet.analysis.regression import Fit, Terms
from abnet.analysis.shapes import SHAPES as FEATURES
from abnet.analysis.sums import Layout, Products, sum_products
from abnet.compiled import over_chunks
from abnet.design.assignment import Assignment
from abnet.design.design import Design
from abnet.graph.graph import Graph
from abnet.graph.ties import multiply
from abnet.planning.history import History
from abnet.simulation.outcomes import SHAPES

SAMPLE_USERS = 30_000
"""The pilot's sums come from about this many users, scaled up."""


@dataclass(frozen=True, eq=False)
class Setting:
    """What the pilots of every design share."""

    graph: Graph
    history: History

    @cached_property
    def influence(self) -> Influence:
        return Influence.of(self.graph)

    @cached_property
    def damping(self) -> np.ndarray:
        """(N,) how much each user counts in choosing a shape."""
        graph = self.graph
        relative = [
            size / (size[graph.eligible].mean() or 1) for size in (graph.degree, graph.strength)
        ]
        return (HUB / np.maximum(np.maximum(*relative), HUB)) ** 2

    def spread_back(self, values: np.ndarray) -> np.ndarray:
        """For each user, the sum of `values` over those they influence, by their share in each."""
        graph = self.graph
        for _ in range(1 + self.influence.two_steps):
            values = multiply(graph.reverse_ties, values / np.maximum(graph.strength, 1e-300))
        return values

    def responses(self, treated: np.ndarray) -> np.ndarray:
        """(shapes, N) each user's gain, under shapes whose global effect is 1."""
        return self._unscaled(treated) / self._at_launch[:, None]

    @cached_property
    def _at_launch(self) -> np.ndarray:
        return self._unscaled(self.graph.eligible)[:, self.graph.eligible].mean(axis=1)

    def _unscaled(self, treated: np.ndarray) -> np.ndarray:
        treated = treated.astype(float)
        if not self.graph.edge_count:
            return np.tile(treated, (len(SHAPES), 1))
        reach = cast(Graph, _Reach(self.influence, treated, self.influence.mean(treated)))
        return np.array([shape(reach, treated, np.ones(1)) for shape in SHAPES.values()])


@dataclass(frozen=True, eq=False)
class _Reach:
    """A graph as a shape sees it: friends are whoever the analysis takes them to be."""

    influence: Influence
    treated: np.ndarray
    share_treated: np.ndarray

    @property
    def strength(self) -> np.ndarray:
        return self.influence.graph.strength

    def friends_mean(self, values: np.ndarray) -> np.ndarray:
        return self.share_treated if values is self.treated else self.influence.mean(values)


@dataclass(frozen=True, eq=False)
class Pilot:
    """The control against the smallest treatment, as an experiment of two arms."""

    assignment: Assignment
    layout: Layout
    terms: list[Terms]
    """For each shape."""
    products: dict[int, Products]
    """By community."""
    squares: dict[int, np.ndarray]
    """By community, as `Scores.squares` for the history's residual."""
    plain_effects: np.ndarray
    """For each shape, the difference in means when the global effect is 1."""

    @classmethod
    def run(cls, setting: Setting, design: Design) -> Self:
        assignment, history = _typical_draw(design), setting.history
        enrolled = assignment.arm >= 0
        responses = setting.responses(assignment.arm == 1)
        panel = replace(history.panel, outcomes=responses)
        layout = Layout(1, len(FEATURES) * (design.graph.edge_count > 0), len(panel.covariates))
        rate = _sampling_rate(assignment)
        sample = (
            np.random.default_rng(0).random(len(enrolled)) < rate[design.community, enrolled * 1]
        )
        coins = Coins.of(assignment, [0, 1])
        batches = build_batches(
            assignment, setting.influence, [0, 1], coins, design.community, among=sample
        )

        def total(place: int, _: int) -> tuple[Products, np.ndarray]:
            batch = batches[place]
            values = panel.values(batch)
            scale = 1 / rate[batch.community, (batch.arm >= 0) * 1]
            sums = sum_products(replace(batch, weight=batch.weight * scale), values, layout)
            weight = values.target * scale
            launch = np.append(weight.sum(), batch.launch[: layout.shapes] @ weight)
            squares = _squares(batch, layout, values.present * scale, history.residual)
            return replace(sums, launch=launch), squares

        parts: dict[int, list[tuple[Products, np.ndarray]]] = {}
        for batch, part in zip(batches, over_chunks(total, len(batches), size=1), strict=True):
            parts.setdefault(batch.community, []).append(part)
        column = panel.columns[0]
        others = column.traits + column.friends
        means = [responses.mean(axis=1, where=assignment.arm == arm) for arm in (0, 1)]
        return cls(
            assignment,
            layout,
            [Terms.of(layout, 0, shape, column.main, others) for shape in range(len(SHAPES))],
            {label: Products.total([sums for sums, _ in each]) for label, each in parts.items()},
            {label: np.sum([sums for _, sums in each], axis=0) for label, each in parts.items()},
            means[1] - means[0],
        )

    def fits(self, strata: list[list[int]]) -> list[Fit]:
        """The regression for each shape, on strata of communities."""
        stacked = Products.stacked(self.products, strata)
        return [Fit.of(stacked, terms) for terms in self.terms]


def _typical_draw(design: Design) -> Assignment:
    """Of a few draws, the one that enrols the median number of users."""
    control, *others = design.options.shares
    treatment = min(share for share in others if share)
    traffic = min(design.options.traffic * (control + treatment), 1.0)
    arms = {"control": control, "treatment": treatment}
    pair = replace(design, options=design.options.model_copy(update={"arms": arms}))
    count = 1 if traffic == 1 or design.effective_clusters * traffic > 2000 else 9
    draws = [pair.assign(f"plan {number}", traffic=traffic) for number in range(count)]
    return sorted(draws, key=lambda draw: design.cluster_sizes @ (draw.cluster_arm >= 0))[
        count // 2
    ]


def _sampling_rate(assignment: Assignment) -> np.ndarray:
    """(communities, 2) the chance of sampling a user outside the traffic, and one inside."""
    member = assignment.cluster >= 0
    cell = assignment.community[member] * 2 + (assignment.arm[member] >= 0)
    users = np.bincount(cell, minlength=2 * assignment.community.max() + 2).reshape(-1, 2)
    wanted = np.array([SAMPLE_USERS / 6, SAMPLE_USERS]) * np.maximum(
        users / users.sum(0).clip(1), 0.02
    )
    return np.minimum(wanted / users.clip(1), 1)


def _squares(batch: Batch, layout: Layout, weight: np.ndarray, residual: np.ndarray) -> np.ndarray:
    spread = np.vstack([batch.centred[0, : layout.shapes] ** 2, np.ones(len(weight))])
    spread *= weight * batch.damping
    return np.array([spread.sum(axis=1), spread @ residual[batch.users] ** 2])[:, :, None, None]
