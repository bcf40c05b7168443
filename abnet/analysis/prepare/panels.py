"""Metrics that share their users, laid out with their covariates to be analyzed in one pass."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from hashlib import sha256
from typing import Any, Self

import numpy as np

from abnet.analysis.linearize.linearized import Withheld
from abnet.analysis.metrics import PANEL_METRICS, Metric
from abnet.analysis.prepare.autocorrelation import Autocorrelation, autocorrelation
from abnet.analysis.prepare.exposure import Batch
from abnet.analysis.prepare.levels import Levels, fit_levels
from abnet.analysis.prepare.neighbourhoods import Influence
from abnet.analysis.prepare.outcomes import Measured
from abnet.analysis.prepare.prediction import Prediction, predict
from abnet.analysis.prepare.sums import Values, add_up
from abnet.compiled import over_chunks
from abnet.graph.everyone import Everyone

WAVE = 32
"""Batches whose sums are held at once. Each may have a row for nearly every cluster."""

FAINT_RATE = 0.1
"""A lower autocorrelation explains too little of the noise to be worth its columns."""


@dataclass(frozen=True)
class Column:
    """One outcome of a panel. A ratio or a quantile has two, one for each scope."""

    metric: Metric
    overall: bool
    by_group: bool
    centre: float
    """Taken off the outcome, so that its sums of squares keep their digits."""
    main: list[int]
    """The covariate that the metric's own pre-period values predict, if it has any."""
    further: list[int]
    """Traits, that prediction's means over friends and over theirs, and functions of the level."""
    autocorrelation: Autocorrelation
    echo: list[int]
    """If they are correlated, the residuals and their means over friends. They are no controls."""
    leaning: float
    """`Levels.bias`"""
    undefined: frozenset[int] = frozenset()
    """Groups where a ratio's denominator is zero in some arm."""
    withheld: Withheld = field(default_factory=dict)
    tail: float | None = None
    """For a quantile, about what share of users have a value beyond it."""


@dataclass(frozen=True)
class Panel:
    columns: list[Column]
    covariates: np.ndarray
    """(P, N)"""
    outcomes: np.ndarray
    """(M, N), as is `predicted`."""
    predicted: np.ndarray
    dropped: np.ndarray | None
    levels: Levels | None
    """A panel that has them holds one metric."""

    def values(self, batch: Batch) -> Values:
        present, target = batch.arm >= 0, np.ones(len(batch.users), bool)
        if self.dropped is not None:
            present = target = present & ~self.dropped[batch.users]
        covariates, outcomes, predicted = (
            rows.take(batch.users, axis=1)
            for rows in (self.covariates, self.outcomes, self.predicted)
        )
        if self.levels is None:
            return Values(covariates, outcomes, predicted, present, target, outcomes)
        scale, centre = self.levels.scale[batch.users], self.columns[0].centre
        scaled = np.divide(
            outcomes + centre * (1 - scale), scale, out=np.zeros_like(outcomes), where=scale > 0
        )
        precision = self.levels.precision[batch.users]
        return Values(covariates, outcomes, predicted, present, target, scaled, scale, precision)

    def sum_over(
        self, batches: list[Batch], work: Callable[[Batch, Values], Any]
    ) -> dict[int, Any]:
        """The total of `work` in each group where it gives anything, made on threads."""

        def run(wave: list[Batch], place: int, _: int) -> Any:
            return work(wave[place], self.values(wave[place]))

        parts: dict[int, list[Any]] = {}
        for first in range(0, len(batches), WAVE):
            wave = batches[first : first + WAVE]
            found = over_chunks(partial(run, wave), len(wave), 1)
            for batch, sums in zip(wave, found, strict=True):
                if sums is not None:
                    parts.setdefault(batch.group, []).append(sums)
            parts = {group: [add_up(each)] for group, each in parts.items()}
        return {group: total for group, (total,) in parts.items()}


def sharing_users(metrics: list[Measured], everyone: Everyone) -> Iterator[list[Measured]]:
    """The metrics of each panel."""

    def digest(measured: Measured) -> bytes:
        if measured.dropped is None:
            return b""
        return everyone.combine(b"".join, sha256(np.packbits(measured.dropped).tobytes()).digest())

    alike: dict[bytes, list[Measured]] = {}
    for measured, users in zip(metrics, everyone.each(digest, metrics), strict=True):
        alike.setdefault(users, []).append(measured)
    for members in alike.values():
        for start in range(0, len(members), PANEL_METRICS):
            yield members[start : start + PANEL_METRICS]


def build_panels(
    metrics: list[Measured],
    traits: np.ndarray,
    influence: Influence,
    arm: np.ndarray,
    group: np.ndarray,
) -> list[Panel]:
    """One for the metrics that treat users alike, and one for each that goes by their levels.

    `traits` (T, N) adjust every metric. `arm` is -1 for users who are in none.
    """
    dropped, everyone = metrics[0].dropped, influence.graph.everyone
    arm = arm if dropped is None else np.where(dropped, -1, arm)
    fit = partial(_Fitted.of, traits=traits, arm=arm, group=group, everyone=everyone)
    fitted = everyone.each(fit, metrics)
    if influence.graph.edge_count:
        fitted = _with_friends(fitted, influence, arm >= 0)
    alike = [each for each in fitted if each.levels is None]
    apart = [[each] for each in fitted if each.levels is not None]
    return [_panel(members, traits, dropped) for members in (alike, *apart) if members]


@dataclass(frozen=True)
class _Fitted:
    """A metric, with what is learned of it before the regression."""

    measured: Measured
    scopes: list[tuple[np.ndarray, bool, bool, float, frozenset[int]]]
    """As `_scopes` and `_centred` give them."""
    prediction: Prediction
    levels: Levels | None
    friends: tuple[np.ndarray, ...] = ()
    echo: tuple[np.ndarray, ...] = ()
    autocorrelation: Autocorrelation = field(default_factory=Autocorrelation)

    @classmethod
    def of(
        cls,
        measured: Measured,
        traits: np.ndarray,
        arm: np.ndarray,
        group: np.ndarray,
        everyone: Everyone,
    ) -> Self:
        outcome, scopes = measured.overall, _scopes(measured)
        prediction, *centred = everyone.together(
            partial(predict, outcome, [*measured.before.values()], traits, arm, everyone),
            *(partial(_centred, values, arm >= 0, group, everyone) for values, _, _ in scopes),
        )
        has_levels = measured.metric.is_linear and (measured.before or len(traits))
        return cls(
            measured,
            [
                (values * (arm >= 0), overall, by_group, centre, gaps)
                for (_, overall, by_group), (values, centre, gaps) in zip(
                    scopes, centred, strict=True
                )
            ],
            prediction,
            fit_levels(outcome, prediction, arm, everyone) if has_levels else None,
        )


def _with_friends(
    fitted: list[_Fitted], influence: Influence, present: np.ndarray
) -> list[_Fitted]:
    """With the means of the earlier values over friends and theirs, and the autocorrelation."""
    everyone, count = influence.graph.everyone, len(fitted)
    residuals = [
        each.prediction.residual / (np.sqrt(each.levels.level) if each.levels else 1)
        for each in fitted
    ]
    earlier = [np.log(f.levels.level) if f.levels else f.prediction.earlier for f in fitted]
    once = influence.mean(np.column_stack([*earlier, *residuals]))
    once[:, count:] *= present[:, None]
    twice = influence.mean(once)

    def described(place: int) -> _Fitted:
        each, spread = fitted[place], (once[:, count + place], twice[:, count + place])
        if each.measured.before:
            each = replace(each, friends=(once[:, place], twice[:, place]))
        if influence.graph.bipartite:  # Two steps lead back to the user, which is no feedback.
            return each
        found = autocorrelation(residuals[place], *spread, everyone)
        if found.rate - 2 * found.error > 0 and found.rate > FAINT_RATE:
            error = np.sqrt(each.levels.level) if each.levels else 1
            each = replace(each, echo=(each.prediction.residual, spread[0] * error))
        return replace(each, autocorrelation=found)

    return everyone.each(described, range(count))


def _panel(members: list[_Fitted], traits: np.ndarray, dropped: np.ndarray | None) -> Panel:
    covariates, levels = list(traits), members[0].levels

    def placed(*rows: np.ndarray) -> list[int]:
        covariates.extend(rows)
        return list(range(len(covariates) - len(rows), len(covariates)))

    columns, outcomes, predicted = [], [], []
    for each in members:
        measured, prediction = each.measured, each.prediction
        main, further = [prediction.earlier] * bool(measured.before), list(each.friends)
        echo = list(each.echo)
        if levels:
            unit = np.divide(
                1, levels.scale, out=np.zeros_like(levels.scale), where=levels.scale > 0
            )
            main = [prediction.value * unit - prediction.mean]
            further += [unit - 1, np.log(levels.level)]
            echo = [row * unit for row in echo]
        places = placed(*main), [*range(len(traits)), *placed(*further)]
        echoed = placed(*echo)
        for values, overall, by_group, centre, gaps in each.scopes:
            outcomes.append(values)
            predicted.append(prediction.arm_blind)
            columns.append(
                Column(
                    measured.metric,
                    overall,
                    by_group,
                    centre,
                    *places,
                    each.autocorrelation,
                    echoed,
                    levels.bias if levels else 0.0,
                    gaps if measured.tail is None else frozenset(),
                    measured.withheld,
                    measured.tail,
                )
            )
    stacked = np.array(covariates).reshape(len(covariates), len(outcomes[0]))
    return Panel(columns, stacked, np.array(outcomes), np.array(predicted), dropped, levels)


def _scopes(measured: Measured) -> list[tuple[np.ndarray, bool, bool]]:
    """Values, and whether they serve overall and by group."""
    if measured.by_group is measured.overall:
        return [(measured.overall, True, True)]
    return [(measured.overall, True, False), (measured.by_group, False, True)]


def _centred(
    values: np.ndarray, present: np.ndarray, group: np.ndarray, everyone: Everyone
) -> tuple[np.ndarray, float, frozenset[int]]:
    """Values less their mean (0 if unknown), that mean, and the groups where any is unknown."""
    known = ~np.isnan(values)
    centre, unknown = everyone.together(
        partial(everyone.mean, values[known & present]),
        partial(everyone.total, np.bincount(group[present & ~known])),
    )
    return np.where(known, values - centre, 0), centre, frozenset(np.flatnonzero(unknown).tolist())
