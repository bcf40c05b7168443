"""Results regrouped for reading: everything known about one metric in one arm."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import pandas as pd

from abnet.analysis.estimand import Window
from abnet.analysis.results import Results
from abnet.report.numbers import Interval


@dataclass(frozen=True)
class Effect:
    """One row of `Results.effects`."""

    community: str | None
    estimator: str
    is_primary: bool
    absolute: Interval
    lift: Interval
    std_error: float
    control_mean: float
    p_value: float
    p_adjusted: float
    users: int
    note: str | None

    @classmethod
    def of(cls, row: Any) -> "Effect":
        return cls(
            None if pd.isna(row.community) else str(row.community),
            row.estimator,
            row.is_primary,
            *_intervals(row),
            row.std_error,
            0.0 if abs(row.control_mean) < 1e-9 * abs(row.estimate) else row.control_mean,
            row.p_value,
            row.p_adjusted,
            row.users,
            row.note if isinstance(row.note, str) else None,
        )

    @property
    def shown(self) -> Interval:
        """The lift, or the effect in the metric's own units where there is no lift."""
        return self.lift if self.lift.known else self.absolute


def _intervals(row: Any) -> tuple[Interval, Interval]:
    """In the metric's own units, and as a lift."""
    return (
        Interval(row.estimate, row.ci_low, row.ci_high),
        Interval(row.relative_lift, row.relative_ci_low, row.relative_ci_high, relative=True),
    )


@dataclass(frozen=True)
class Stretch:
    """One row of `Results.trends`."""

    window: Window
    absolute: Interval
    lift: Interval


@dataclass(frozen=True)
class PhaseEffect:
    """One row of `Results.phases`."""

    phase: int
    window: Window
    weight: float
    effect: Effect


@dataclass(frozen=True)
class EffectPart:
    """One row of `Results.parts`."""

    effect: Interval
    std_error: float
    p_value: float
    note: str | None
    """Why the part is not to be read by itself."""


@dataclass(frozen=True, eq=False)
class Comparison:
    metric: str
    arm: str
    overall: Effect
    estimators: list[Effect]
    """The global effect by every estimator, the primary one first."""
    communities: list[Effect]
    """By the primary estimator."""
    parts: dict[str, EffectPart]
    tests: dict[str, float]
    phases: list[PhaseEffect]
    """By the primary estimator, if several are combined."""
    trend: str | None
    early_and_late: list[Stretch]
    is_open_ended: bool
    """Whether feedback may carry the launch effect further than the experiment can bound."""

    @property
    def estimated_communities(self) -> list[Effect]:
        """The largest first."""
        known = [effect for effect in self.communities if effect.absolute.known]
        return sorted(known, key=lambda effect: -effect.users)


def comparisons(results: Results) -> list[Comparison]:
    """A comparison for each metric and treatment, in the order of the metrics."""
    effects, parts, tests = map(rows_by_pair, (results.effects, results.parts, results.tests))
    phases, trends, feedback = map(rows_by_pair, (results.phases, results.trends, results.feedback))
    found = []
    for pair, rows in effects.items():
        overall = [Effect.of(row) for row in rows if pd.isna(row.community)]
        overall.sort(key=lambda effect: not effect.is_primary)
        found.append(
            Comparison(
                *pair,
                overall[0],
                overall,
                [Effect.of(row) for row in rows if row.is_primary and pd.notna(row.community)],
                {
                    row.part: EffectPart(
                        Interval(row.estimate, row.ci_low, row.ci_high),
                        row.std_error,
                        row.p_value,
                        row.note if isinstance(row.note, str) else None,
                    )
                    for row in parts[pair]
                },
                {row.test: row.p_value for row in tests[pair]},
                [
                    PhaseEffect(row.phase, Window(row.start, row.end), row.weight, Effect.of(row))
                    for row in phases[pair]
                    if row.is_primary
                ],
                next((row.trend for row in trends[pair] if isinstance(row.trend, str)), None),
                [Stretch(Window(row.start, row.end), *_intervals(row)) for row in trends[pair]],
                any(row.is_open_ended for row in feedback[pair]),
            )
        )
    return found


def rows_by_pair(frame: pd.DataFrame | None) -> defaultdict[tuple[str, str], list[Any]]:
    """A frame's rows by metric and arm. A pair with no rows has an empty list."""
    groups: defaultdict[tuple[str, str], list[Any]] = defaultdict(list)
    row: Any
    for row in () if frame is None else frame.itertuples(index=False):
        groups[row.metric, row.arm].append(row)
    return groups
