"""Whether an effect differs between communities, or between the values of a segment.

Groups with different levels cannot have both the same effect and the same lift. So they are said to
differ only if they do on both scales, and are otherwise shown on one where they agree.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from abnet.analysis.estimators.protocol import Estimate
from abnet.analysis.inference.covariance import has_lift
from abnet.analysis.inference.pooling import welch_test
from abnet.analysis.inference.tables import Effects, ResultTables, comparable, estimated, holm
from abnet.analysis.results import DIFFERENCE_COLUMNS, stack_frames


def difference_frame(
    tables: ResultTables, groupings: Mapping[str | None, Effects], goal: str
) -> pd.DataFrame:
    """`Results.differences`. The communities' effects are under None."""
    rows = []
    for segment, effects in groupings.items():
        for metric, arm, place, _ in estimated(effects, tables.arms):
            _, estimates, variance = comparable(effects[metric], arm, place)
            if len(estimates) > 1:
                tests = {"lift": _lifts_differ, "absolute": welch_test}
                if not all(map(has_lift, estimates)):
                    del tests["lift"]
                found = {
                    scale: tables.allowing_for_looks(test(estimates, variance))
                    for scale, test in tests.items()
                }
                agreeing = [scale for scale in found if found[scale] >= tables.alpha]
                rows.append((metric, arm, segment, [*agreeing, *found][0], max(found.values()), 1))
    frame = pd.DataFrame(rows, columns=list(DIFFERENCE_COLUMNS), dtype=object)
    frame = stack_frames([frame], DIFFERENCE_COLUMNS)
    # The goal's tests have half of the error rate to themselves, however many metrics there are.
    families = frame.groupby(frame.metric == goal).p_value
    adjusted = families.transform(lambda family: holm(family.to_numpy())) * families.ngroups
    return frame.assign(p_adjusted=adjusted.clip(upper=1))


def _lifts_differ(estimates: list[Estimate], variance: np.ndarray) -> float:
    """`variance` is each group's own share of its effect's, and scales its lift's alike."""
    lifts, variances = [], []
    for each, own in zip(estimates, variance, strict=True):
        lift = each.value / each.control
        whole = each.variance - 2 * lift * each.covariance + lift**2 * each.control_variance
        lifts.append(replace(each, value=each.value / abs(each.control)))
        variances.append(max(whole / each.variance, np.finfo(float).eps) * own / each.control**2)
    return welch_test(lifts, np.array(variances))
