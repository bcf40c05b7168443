"""One estimate from all the phases of a ramp.

Each phase is estimated by itself. A metric's effects, and its untreated means, are then put in the
same units and averaged with the same weights, so a lift that is the same in every phase is kept
whatever the baseline does. The errors allow for the clusters that the phases share.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from abnet.analysis.estimand import Estimand, Window
from abnet.analysis.estimators.effects import Diagnostics, MetricEffects, Scope
from abnet.analysis.estimators.protocol import Estimate
from abnet.analysis.estimators.spillover.findings import CLEAR
from abnet.analysis.inference.covariance import change_p, weighted_sum
from abnet.analysis.inference.tables import Tests, global_estimate
from abnet.analysis.inference.trend import TESTED
from abnet.analysis.inference.weights import best_weights, working_covariance
from abnet.analysis.results import PHASE_COLUMNS, Results, stack_frames
from abnet.analysis.solution import Solution

Scaling = Literal["total", "rate", "fixed", "entry"]
"""What more days do to a metric. A total grows in proportion to them, and a rate stays as it is.
One that is fixed to its window, such as having done something at all, changes in an unknown way.
One with a window from entry is of other users in each phase: those who entered in it."""


class Days(NamedTuple):
    """Those that a metric's rows cover. Totals of days or weeks may reach past a window's end."""

    whole: float
    by_phase: Mapping[int, float]


def combine_phases(
    phases: Mapping[int, Solution],
    estimand: Estimand,
    scalings: Mapping[str, Scaling],
    days: Mapping[str, Days],
) -> Results:
    """`phases` are by number, in order, and compare the same arms. `estimand` spans them all."""
    solutions = list(phases.values())
    last = solutions[-1]
    metrics = {
        name: _MetricRamp.of(name, phases, estimand.window, scalings[name], days[name])
        for name in (metric.name for metric in estimand.metrics)
    }
    estimand = replace(
        estimand,
        periods=tuple(period for each in solutions for period in each.estimand.periods),
        windows={name: m.window for name, m in metrics.items() if m.window != estimand.window},
    )
    combined = replace(
        last,
        estimand=estimand,
        effects=[
            {name: metric.effects(grouping) for name, metric in metrics.items()}
            for grouping in range(len(last.effects))
        ],
        periods=[period for each in solutions for period in each.periods],
        tests={key: found for each in metrics.values() for key, found in each.tests().items()},
        last_phase=(last.estimand.window, last.effects[0]),
    )
    frames = [_phase_frame(number, each, metrics) for number, each in phases.items()]
    return replace(combined.results(), phases=stack_frames(frames, PHASE_COLUMNS))


def _phase_frame(
    number: int, phase: Solution, metrics: Mapping[str, "_MetricRamp"]
) -> pd.DataFrame:
    found = [(phase.estimand.window, phase.effects[0])]
    rows = phase.tables.period_frame(found, phase.study.groupings[0].users)
    weights = [
        metrics[metric].weight_of(number, estimator, arm)
        for metric, estimator, arm in zip(rows.metric, rows.estimator, rows.arm, strict=True)
    ]
    return rows.assign(phase=number, weight=weights)


@dataclass(frozen=True)
class _MetricRamp:
    """One metric, in the K phases that can be put in the same units."""

    name: str
    numbers: list[int]
    phases: list[Solution]
    window: Window
    """What the combined figures are of."""
    scale: np.ndarray
    """(K,) turns a phase's figures into those."""
    covariance: np.ndarray
    """(K, K) from which the weights follow."""
    has_own_users: bool = False
    """Whether no user is in two phases, which then count by their users."""
    _solved: dict[bytes, np.ndarray] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        name: str,
        ramp: Mapping[int, Solution],
        window: Window,
        scaling: Scaling,
        counted: Days,
    ) -> "_MetricRamp":
        measured = [number for number, each in ramp.items() if name in each.effects[0]]
        if scaling == "entry":
            phases = [ramp[number] for number in measured]
            sizes = np.array([max(each.effects[0][name].overall.users, 1) for each in phases])
            return cls(
                name, measured, phases, window, np.ones(len(sizes)), np.diag(1 / sizes), True
            )
        # Weekly rows have none in a short phase. With none in any, the load's check fails.
        numbers = np.array([number for number in measured if counted.by_phase[number]] or measured)
        days = np.array([counted.by_phase[number] or 1.0 for number in numbers])
        users = np.array([ramp[number].study.sizes.sum() for number in numbers], float)
        if scaling == "fixed":
            is_as_long = days == days[:, None]
            chosen = is_as_long[np.argmax(is_as_long @ (users * days))]
            numbers, days, users = numbers[chosen], days[chosen], users[chosen]
            window = ramp[numbers[-1]].estimand.window
        phases = [ramp[number] for number in numbers]
        tables = phases[-1].tables
        arm, place = next((pair for pair in tables.arms.items() if pair[1] == 0), ("", None))
        primary = [global_estimate(p.effects[0][name], tables.primary, arm, place) for p in phases]
        scale = counted.whole / days if scaling == "total" else np.ones(len(days))
        covariance = working_covariance(users, days, primary)
        return cls(name, numbers.tolist(), phases, window, scale, covariance)

    @property
    def arms(self) -> dict[str, int]:
        """The treatments that have estimates, with their places."""
        return {arm: k for arm, k in self.phases[-1].tables.arms.items() if k is not None}

    def effects(self, grouping: int) -> MetricEffects:
        found = [phase.effects[grouping][self.name] for phase in self.phases]
        combined = MetricEffects(unmeasured=found[-1].unmeasured)
        combined.overall = self._scope(found, None, combined)
        for group in sorted({group for each in found for group in each.groups}):
            combined.groups[group] = self._scope(found, group, combined)
            if any(group in each.comparable for each in found):
                combined.comparable[group] = [
                    self._comparable(found, group, arm) for arm in self.arms
                ]
        if any(each.diagnostics for each in found):
            combined.diagnostics = self._diagnostics(found)
        return combined

    def weight_of(self, number: int, estimator: str, arm: str) -> float:
        """Of a phase, in a global effect."""
        found = self._global(estimator, arm)
        if number not in self.numbers or not any(found):
            return 0.0
        return float(self._weights(found)[self.numbers.index(number)])

    def tests(self) -> Tests:
        tests: Tests = {}
        for arm in self.arms:
            tests[self.name, arm] = found = {}
            own = [each.tests.get((self.name, arm), {}) for each in self.phases]
            found["randomization"] = self._any([each.get("randomization", np.nan) for each in own])
            known = [
                (e, s) for e, s in zip(self._global(TESTED, arm), self.scale, strict=True) if e
            ]
            pairs = [change_p(a, b, t / s) for (a, s), (b, t) in combinations(known, 2)]
            if pairs:
                found["phases_differ"] = min(pairs) * len(pairs)
        return tests

    def _global(self, estimator: str, arm: str) -> list[Estimate | None]:
        place = self.arms.get(arm)
        return [
            global_estimate(p.effects[0][self.name], estimator, arm, place) for p in self.phases
        ]

    def _weights(self, has: Sequence[object], is_withheld: Sequence[bool] = ()) -> np.ndarray:
        """Over the phases that have an estimate, and that stand by it if any does."""
        usable = np.array([bool(each) for each in has])
        if len(is_withheld) and (usable & ~np.array(is_withheld)).any():
            usable &= ~np.array(is_withheld)
        if (key := usable.tobytes()) not in self._solved:
            self._solved[key] = best_weights(self.covariance, usable)
        return self._solved[key]

    def _sum(self, weights: np.ndarray, estimate: Callable[[int], Estimate]) -> Estimate:
        used = np.flatnonzero(weights).tolist()
        return weighted_sum([estimate(k) for k in used], (weights * self.scale)[used])

    def _scope(self, found: list[MetricEffects], group: int | None, into: MetricEffects) -> Scope:
        """What every phase withholds is added to `into`."""
        scopes = [e.overall if group is None else e.groups.get(group, Scope()) for e in found]
        estimates: dict[str, list[Estimate]] = {}
        for arm, place in self.arms.items():
            why = [each.withheld.get((group, arm)) for each in found]
            given = [reason for reason, scope in zip(why, scopes, strict=True) if scope.estimates]
            if all(given) and (reason := next(filter(None, reversed(why)), None)):
                into.withheld[group, arm] = reason
            for name in dict.fromkeys(name for scope in scopes for name in scope.estimates):
                own = [scope.estimates.get(name, []) for scope in scopes]
                weights = self._weights(own, [bool(reason) for reason in why])
                picked = {k: each[place] for k, each in enumerate(own) if each}
                estimates.setdefault(name, []).append(self._sum(weights, picked.__getitem__))
        widest = max(scopes, key=lambda scope: (bool(scope.estimates), scope.users))
        if self.has_own_users and estimates:
            used = [scope for scope in scopes if scope.estimates]
            widest = replace(widest, users=sum(scope.users for scope in used))
        return replace(widest, estimates=estimates)

    def _comparable(
        self, found: list[MetricEffects], group: int, arm: str
    ) -> tuple[Estimate, float]:
        own = [each.comparable.get(group) for each in found]
        weights = self._weights(own, [(group, arm) in each.withheld for each in found])
        pairs = {k: each[self.arms[arm]] for k, each in enumerate(own) if each}
        apart = self._sum(weights, lambda k: replace(pairs[k][0], variance=pairs[k][1]))
        return self._sum(weights, lambda k: pairs[k][0]), apart.variance

    def _diagnostics(self, found: list[MetricEffects]) -> Diagnostics:
        """The exposure curve is that of the phase which counts most, as traffic moves it."""
        own = {k: each.diagnostics for k, each in enumerate(found) if each.diagnostics}
        has, findings = [k in own for k in range(len(found))], []
        for arm, place in self.arms.items():
            weights = self._weights(has, [(None, arm) in each.withheld for each in found])
            fits = {k: own[k].findings[place] for k in np.flatnonzero(weights).tolist()}
            main = fits[int(weights.argmax())]
            parts = {
                part: self._sum(weights, {k: f.parts[part] for k, f in fits.items()}.__getitem__)
                for part in main.parts
                if all(part in fit.parts for fit in fits.values())
            }
            p_values = [fits[k].spillover_p if k in fits else np.nan for k in range(len(found))]
            is_separable = all(fit.is_separable for fit in fits.values())
            findings.append(
                replace(
                    main,
                    parts=parts,
                    spillover_p=self._any(p_values),
                    recovered=sum(weights[k] * fit.recovered for k, fit in fits.items()),
                    is_separable=is_separable or parts["spillover"].p_value <= CLEAR,
                )
            )
        most = int(self._weights(has).argmax())
        curve = own[most].curve_means * self.scale[most]
        return replace(own[most], findings=findings, curve_means=curve)

    def _any(self, p_values: Sequence[float]) -> float:
        """That some phase shows it: Bonferroni's rule, with the error rate split by weight."""
        values = np.array(p_values)
        if np.isnan(values).all():
            return np.nan
        weights = self._weights((~np.isnan(values)).tolist())
        return float((values[weights > 0] / weights[weights > 0]).min())
