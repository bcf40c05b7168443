"""Effects as tidy tables, with intervals, relative lifts and corrections for many comparisons."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from abnet.analysis.estimand import Window
from abnet.analysis.estimators.effects import Diagnostics, MetricEffects, Scope
from abnet.analysis.estimators.protocol import TOO_FEW, Estimate, Estimator
from abnet.analysis.estimators.registry import DEFAULT
from abnet.analysis.estimators.spillover.feedback import is_open_ended
from abnet.analysis.inference.looks import is_interim, share_of_error
from abnet.analysis.inference.pooling import pool
from abnet.analysis.options import Look
from abnet.analysis.prepare.groupings import Grouping
from abnet.analysis.prepare.sums import CURVE_BINS
from abnet.analysis.results import (
    EFFECT_COLUMNS,
    FEEDBACK_COLUMNS,
    PERIOD_COLUMNS,
    SEGMENT_COLUMNS,
    stack_frames,
)

Row = dict[str, Any]
Effects = dict[str, MetricEffects]
"""By the metric's name."""
Tests = dict[tuple[str, str], dict[str, float]]
"""By metric and arm, each test's p-value as if this were the only look."""
INTERVAL_COLUMNS = ["estimate", "std_error", "ci_low", "ci_high", "p_value", "df"]
CURVE_USERS = 10
"""A point on the exposure curve averages at least this many users. A judgement."""
INSEPARABLE = (
    "The direct effect and the effect through friends cannot be separated with this much data. "
    "Their sum is known better than either."
)
OPEN_ENDED = (
    "Friends' outcomes move together, as they would if they fed back, and the experiment cannot "
    "bound how far that carries the effect. The interval's far end rests on a model of feedback."
)


@dataclass(frozen=True)
class ResultTables:
    arms: dict[str, int | None]
    """Each treatment's place in the estimates, or None if it has too few clusters."""
    estimators: list[Estimator]
    primary: str
    alpha: float
    look: Look | None

    @property
    def error_share(self) -> float:
        """The part of `alpha` that this look may use."""
        return share_of_error(self.look)

    @property
    def interim(self) -> bool:
        return is_interim(self.look)

    def effect_frame(self, effects: Effects, grouping: Grouping) -> pd.DataFrame:
        """The rows of groups have their names in `community`."""
        rows = [
            {"metric": metric, "arm": arm, **row}
            for metric, each in effects.items()
            for arm in self.arms
            for row in self._rows(each, arm, grouping)
        ]
        frame = pd.DataFrame(rows, columns=list(EFFECT_COLUMNS), dtype=object)
        frame["note"] = pd.Series([row.get("note") for row in rows], dtype=object)
        return adjusted_together(frame.astype(EFFECT_COLUMNS))

    def period_frame(
        self, periods: Sequence[tuple[Window, Effects]], users: np.ndarray
    ) -> pd.DataFrame:
        frames = [
            self.effect_frame(effects, Grouping(users)).assign(start=start, end=end)
            for (start, end), effects in periods
        ]
        return stack_frames(frames, PERIOD_COLUMNS)

    def segment_frame(self, segments: dict[str, tuple[Effects, Grouping]]) -> pd.DataFrame:
        frames = []
        for segment, found in segments.items():
            rows = self.effect_frame(*found).dropna(subset="community")
            frames.append(rows.assign(segment=segment, value=rows.community, community=None))
        return adjusted_together(stack_frames(frames, SEGMENT_COLUMNS))

    def part_frame(self, effects: Effects) -> pd.DataFrame:
        rows = [
            {"metric": metric, "arm": arm, "part": part, **self.interval(estimate)}
            | {"note": None if found.findings[place].is_separable else INSEPARABLE}
            for metric, arm, place, found in estimated(effects, self.arms)
            for part, estimate in found.findings[place].parts.items()
        ]
        return pd.DataFrame(rows, columns=["metric", "arm", "part", *INTERVAL_COLUMNS, "note"])

    def test_frame(self, effects: Effects, *others: Tests) -> pd.DataFrame:
        rows = []
        for metric, arm, place, found in estimated(effects, self.arms):
            tests = {"spillover": found.findings[place].spillover_p}
            for each in others:
                tests |= each.get((metric, arm), {})
            rows += [
                (metric, arm, test, self.allowing_for_looks(p_value))
                for test, p_value in tests.items()
                if not np.isnan(p_value)
            ]
        return pd.DataFrame(rows, columns=["metric", "arm", "test", "p_value"])

    def feedback_frame(self, effects: Effects) -> pd.DataFrame:
        rows = [
            (metric, arm, *fit.autocorrelation, self._is_open_ended(effects[metric], place))
            for metric, arm, place, found in estimated(effects, self.arms)
            if (fit := found.findings[place]).autocorrelation.error
        ]
        return pd.DataFrame(rows, columns=list(FEEDBACK_COLUMNS)).astype(FEEDBACK_COLUMNS)

    def _is_open_ended(self, effects: MetricEffects, place: int) -> bool:
        if effects.diagnostics is None:
            return False
        found = effects.diagnostics.findings[place].autocorrelation
        return is_open_ended(found, effects.overall.estimates[DEFAULT.name][place])

    def curve_frame(self, effects: Effects) -> pd.DataFrame:
        rows = [
            (metric, arm, bool(treated), (step + 0.5) / CURVE_BINS, mean, int(users))
            for metric, arm, place, found in estimated(effects, self.arms)
            for (treated, step), mean in np.ndenumerate(found.curve_means[place])
            if (users := found.curve_users[place, treated, step]) >= CURVE_USERS
        ]
        return pd.DataFrame(rows, columns=["metric", "arm", "treated", "share", "mean", "users"])

    def allowing_for_looks(self, p_value: float) -> float:
        return min(p_value / self.error_share, 1.0)

    def _rows(self, effects: MetricEffects, arm: str, grouping: Grouping) -> Iterator[Row]:
        overall = replace(effects.overall, users=effects.overall.users or int(grouping.users.sum()))
        scopes = {None: overall} | {
            group: effects.groups.get(group)
            or Scope(int(grouping.users[group]), note=grouping.unreported.get(group, TOO_FEW))
            for group in grouping.names
        }
        if effects.unmeasured:
            scopes = dict.fromkeys(scopes, Scope())
        place, pooled = self.arms[arm], {}
        if place is not None:
            groups, estimates, variance = comparable(effects, arm, place)
            if len(estimates) > 1:
                pooled = dict(zip(groups, pool(estimates, variance), strict=True))
        for group, scope in scopes.items():
            why = effects.withheld.get((group, arm)) if scope.effective_clusters else None
            why = effects.unmeasured or (TOO_FEW if place is None else why or scope.note)
            found: dict[str, Row] = {}
            for estimator in self.estimators:
                if place is None or why or estimator.name not in scope.estimates:
                    found[estimator.name] = {"note": why or estimator.why_none}
                else:
                    found[estimator.name] = self.figures(scope.estimates[estimator.name][place])
            if group is None and place is not None and self._is_open_ended(effects, place):
                found[DEFAULT.name].setdefault("note", OPEN_ENDED)
            if group in pooled:
                found["pooled"] = self.figures(pooled[group])
            for name, row in found.items():
                yield row | {
                    "community": None if group is None else grouping.names[group],
                    "estimator": name,
                    "is_primary": name == self.primary,
                    "users": scope.users,
                    "effective_clusters": scope.effective_clusters,
                    "is_interim": self.interim,
                }

    def figures(self, estimate: Estimate) -> Row:
        return self.interval(estimate) | {"control_mean": estimate.control} | self._lift(estimate)

    def _critical(self, estimate: Estimate) -> float:
        return float(stdtrit(estimate.df, 1 - self.alpha * self.error_share / 2))

    def interval(self, estimate: Estimate) -> Row:
        below, above = np.sqrt(estimate.ends())
        critical = self._critical(estimate)
        return {
            "estimate": estimate.value,
            "std_error": (below + above) / 2,
            "ci_low": estimate.value - critical * below,
            "ci_high": estimate.value + critical * above,
            "p_value": self.allowing_for_looks(estimate.p_value),
            "df": estimate.df,
        }

    def _lift(self, estimate: Estimate) -> Row:
        """The effect over the size of the untreated mean, with Fieller's (1954) interval."""
        square = self._critical(estimate) ** 2
        level, effect = abs(estimate.control), estimate.value
        a = level**2 - square * estimate.control_variance
        b = effect * level - square * estimate.covariance * np.sign(estimate.control)
        c = effect**2 - square * np.array(estimate.ends())
        if a <= 1e-12 * effect**2:  # The untreated mean may be zero, so a lift has no bounds.
            return {}
        below, above = np.sqrt(np.maximum(b * b - a * c, 0))
        return {
            "relative_lift": effect / level,
            "relative_ci_low": (b - below) / a,
            "relative_ci_high": (b + above) / a,
        }


def estimated(
    effects: Effects, arms: Mapping[str, int | None]
) -> Iterator[tuple[str, str, int, Diagnostics]]:
    """Each metric and treatment that has a global effect, with the treatment's place."""
    for metric, each in effects.items():
        for arm, place in arms.items():
            if place is not None and each.diagnostics and (None, arm) not in each.withheld:
                yield metric, arm, place, each.diagnostics


def global_estimate(
    effects: MetricEffects, estimator: str, arm: str, place: int | None
) -> Estimate | None:
    """One estimator's, if it is to be reported."""
    found = effects.overall.estimates.get(estimator)
    return None if place is None or not found or (None, arm) in effects.withheld else found[place]


def adjusted_together(rows: pd.DataFrame) -> pd.DataFrame:
    """With `p_adjusted` for each estimator's rows, those of communities apart."""
    adjusted, p_values = np.empty(len(rows)), rows.p_value.to_numpy()
    for family in rows.groupby([rows.estimator, rows.community.isna()]).indices.values():
        adjusted[family] = holm(p_values[family])
    return rows.assign(p_adjusted=adjusted)


def holm(p_values: np.ndarray) -> np.ndarray:
    """Holm's (1979) step-down adjustment, which holds under any dependence. NaN stays NaN."""
    order = np.argsort(p_values)[: np.count_nonzero(~np.isnan(p_values))]
    adjusted = np.full(len(p_values), np.nan)
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)


def comparable(
    effects: MetricEffects, arm: str, place: int
) -> tuple[list[int], list[Estimate], np.ndarray]:
    """The groups that the regression estimated, and the errors that they do not share."""
    found = {
        group: each[place]
        for group, each in effects.comparable.items()
        if each[place][1] > 0 and (group, arm) not in effects.withheld
    }
    pairs = found.values()
    return list(found), [pair[0] for pair in pairs], np.array([pair[1] for pair in pairs])
