"""The Hájek estimator over the users whose friends are mostly in their own arm.

Such users are the nearest that an experiment has to a launch, or to none. With p a user's chance
of being so surrounded, an arm's mean over them is (Ugander et al. 2013; Aronow & Samii 2017)

    sum(outcome / p) / sum(1 / p)
"""

import numpy as np

from abnet.analysis.estimators.difference import compare_arms
from abnet.analysis.estimators.protocol import Estimate, Estimator, ScopeSums
from abnet.analysis.linearize.quantiles import FEWEST_VALUES


class Hajek(Estimator):
    name = "hajek"
    label = "Surrounded users (Hájek)"
    summary = "Only users with most friends in their arm"
    surrounded_only = True
    why_none = "Too few users, or their clusters, have friends who are mostly in their own arm."

    def solve(self, sums: ScopeSums) -> list[Estimate] | None:
        scores, arm = sums.scores, sums.arm.clip(0)
        weight, total = scores.hajek_weight, scores.hajek_outcome[:, sums.outcome]
        if sums.tail is not None:
            # These users are few and unevenly weighted, so their tail alone may be empty.
            weights, squares = np.bincount(arm, weight), np.bincount(arm, scores.hajek_squares)
            if (np.round(sums.tail * weights**2, 6) < FEWEST_VALUES * squares).any():
                return None
        return compare_arms(sums.arm, weight, total, sums.arm_count, cluster=scores.clusters)
