"""Results regrouped for reading: everything known about one metric in one arm."""

from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from abnet.analysis.decision import goal_rows
from abnet.analysis.estimand import Window
from abnet.analysis.results import Results
from abnet.report.numbers import Interval


@dataclass(frozen=True)
class Effect:
    """One row of `Results.effects`."""

    group: str | None
    """A community, or a segment's value."""
    estimator: str
    is_primary: bool
    absolute: Interval
    lift: Interval
    std_error: float
    control_mean: float
    """The mean of each treatment's own estimate of it, since they share one control."""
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
class WeekEffect:
    """One row of `Results.weeks`."""

    week: int
    window: Window
    effect: Effect


@dataclass(frozen=True)
class Breakdown:
    """The primary effects in the communities, or in one segment's values."""

    segment: str | None
    effects: list[Effect]
    scale: str | None
    """That of the test of whether they differ, if there is one."""
    p_adjusted: float

    @property
    def estimated(self) -> list[Effect]:
        """The largest first."""
        known = [effect for effect in self.effects if effect.absolute.known]
        return sorted(known, key=lambda effect: -effect.users)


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
    breakdowns: list[Breakdown]
    """The communities, if there are several, and then each segment."""
    weeks: list[WeekEffect]
    guardrail: Any
    """Its row of `Results.guardrails`, or None."""
    total: Interval | None
    """The effect summed over the users, if the metric adds up."""
    parts: dict[str, EffectPart]
    tests: dict[str, float]
    phases: list[PhaseEffect]
    """By the primary estimator, if several are combined."""
    trend: str | None
    early_and_late: list[Stretch]
    is_open_ended: bool
    """Whether feedback may carry the launch effect further than the experiment can bound."""

    @property
    def is_breached(self) -> bool:
        return self.guardrail is not None and self.guardrail.status == "breached"


def comparisons(results: Results) -> list[Comparison]:
    """A comparison for each metric and treatment: the goal's, then the rest in their order."""
    effects = rows_by_pair(_one_level(results.effects, "community"))
    segments = rows_by_pair(_one_level(results.segments, "segment", "value"))
    phases = rows_by_pair(_one_level(results.phases, "phase"))
    parts, tests, trends = map(rows_by_pair, (results.parts, results.tests, results.trends))
    weeks, feedback, totals = map(rows_by_pair, (results.weeks, results.feedback, results.totals))
    guardrails, differences = map(rows_by_pair, (results.guardrails, results.differences))
    goals, found = rows_by_pair(goal_rows(results)), []
    for pair, rows in effects.items():
        overall = [Effect.of(row) for row in rows if pd.isna(row.community)]
        overall.sort(key=lambda effect: not effect.is_primary)
        for row in goals[pair]:
            overall[0] = replace(overall[0], p_adjusted=row.p_adjusted)
        found.append(
            Comparison(
                *pair,
                overall[0],
                overall,
                _breakdowns(rows, segments[pair], differences[pair]),
                [
                    WeekEffect(row.week, Window(row.start, row.end), Effect.of(row))
                    for row in weeks[pair]
                    if row.is_primary
                ],
                next(iter(guardrails[pair]), None),
                next((Interval(row.total, row.ci_low, row.ci_high) for row in totals[pair]), None),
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
    return sorted(found, key=lambda each: each.metric != results.estimand.goal.name)


def new_user_effects(results: Results) -> list[tuple[str, str, Effect]]:
    """With each one's metric and arm."""
    rows: Any = _one_level(results.new_users).itertuples()
    return [(row.metric, row.arm, Effect.of(row)) for row in rows]


def _one_level(rows: pd.DataFrame, *keys: str) -> pd.DataFrame:
    levels = rows.groupby(["metric", "estimator", *keys], dropna=False, sort=False).control_mean
    return rows.assign(control_mean=levels.transform("mean"))


def _breakdowns(effects: list[Any], segments: list[Any], tests: list[Any]) -> list[Breakdown]:
    groups: dict[str | None, list[Effect]] = {
        None: [Effect.of(row) for row in effects if row.is_primary and pd.notna(row.community)]
    }
    for row in segments:
        if row.is_primary:
            groups.setdefault(row.segment, []).append(replace(Effect.of(row), group=row.value))
    tested = {
        None if pd.isna(row.segment) else row.segment: (row.scale, row.p_adjusted) for row in tests
    }
    return [
        Breakdown(segment, found, *tested.get(segment, (None, 1.0)))
        for segment, found in groups.items()
        if segment is not None or len(found) > 1
    ]


def rows_by_pair(frame: pd.DataFrame | None) -> defaultdict[tuple[str, str], list[Any]]:
    """A frame's rows by metric and arm. A pair with no rows has an empty list."""
    groups: defaultdict[tuple[str, str], list[Any]] = defaultdict(list)
    row: Any
    for row in () if frame is None else frame.itertuples(index=False):
        groups[row.metric, row.arm].append(row)
    return groups
