"""An estimand's estimates while they can still be combined with others, and then as results."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from abnet.analysis.estimand import Estimand, Window
from abnet.analysis.estimators.effects import MetricEffects, PanelTask, estimate_effects
from abnet.analysis.estimators.registry import ESTIMATORS
from abnet.analysis.inference.looks import is_interim, share_of_error
from abnet.analysis.inference.randomization import randomization_p, redraw_arms
from abnet.analysis.inference.tables import Effects, ResultTables, Tests, estimated
from abnet.analysis.inference.trend import find_trends
from abnet.analysis.metrics import Metric
from abnet.analysis.options import AnalysisOptions, Look
from abnet.analysis.results import Results
from abnet.analysis.study import Study
from abnet.design.assignment import Assignment

EXTRAPOLATION = 0.2
"""Below this share of spillover in the plain difference, the global effect is extrapolated. A
judgement."""


@dataclass(frozen=True)
class AnalysisRequest:
    """How an estimand is to be answered."""

    plan: AnalysisOptions
    look: Look | None = None
    keep_errors: bool = False
    """Whether the main estimates keep their errors by cluster, which may be as many as users."""


@dataclass(frozen=True, eq=False)
class Solution:
    estimand: Estimand
    study: Study
    tables: ResultTables
    arms: pd.DataFrame
    effects: list[Effects]
    """For each of the study's groupings."""
    periods: Sequence[tuple[Window, Effects]]
    tests: Tests
    """Those that do not follow from `effects`."""

    def results(self) -> Results:
        estimand, study, tables, headline = self.estimand, self.study, self.tables, self.effects[0]
        segments = {
            column: (self.effects[number], study.groupings[number])
            for number, column in enumerate(estimand.segments, start=1)
        }
        periods = tables.period_frame(self.periods, study.groupings[0].users)
        trends, trend_tests = find_trends(tables, headline, dict(self.periods), estimand.trend)
        fits = [fit for e in headline.values() if e.diagnostics for fit in e.diagnostics.findings]
        return Results(
            tables.effect_frame(headline, study.groupings[0]),
            tables.part_frame(headline),
            tables.test_frame(headline, self.tests, trend_tests),
            tables.curve_frame(headline),
            study.health,
            self.arms,
            study.notes,
            tables.alpha,
            tables.interim,
            extrapolated=any(fit.recovered < EXTRAPOLATION for fit in fits),
            estimand=estimand,
            periods=periods,
            segments=tables.segment_frame(segments),
            trends=trends,
            feedback=tables.feedback_frame(headline),
        )


def solve_tasks(
    assignment: Assignment,
    study: Study,
    tasks: Iterable[tuple[int, PanelTask]],
    estimand: Estimand,
    request: AnalysisRequest,
) -> Solution:
    """From each panel's task, with its grouping. Of `assignment`, only the clusters are read."""
    compared = {
        m for p in estimand.periods if p.window in (estimand.trend or ()) for m in p.metrics
    }
    found: list[dict[Metric, MetricEffects]] = [{} for _ in study.groupings]
    for number, task in tasks:
        grouping = study.groupings[number]
        found[number] |= estimate_effects(task, grouping.names.keys() - grouping.unreported.keys())
        for metric in {column.metric for column in task.columns} - compared:
            if not request.keep_errors:
                _drop_errors(found[number][metric])

    def effects(metrics: Iterable[Metric], grouping: int = 0) -> Effects:
        return {metric.name: found[grouping].get(metric, MetricEffects()) for metric in metrics}

    tables = _tables(assignment, study, request)
    main = [effects(estimand.metrics, number) for number in range(len(found))]
    tests: Tests = {}
    # An early look has too little of the error rate for so few redraws to reach.
    draws = redraw_arms(assignment, 0 if tables.interim else request.plan.permutations)
    if draws is not None:
        for name, arm, _, each in estimated(main[0], tables.arms):
            number = assignment.arms.index(arm)
            p_value = randomization_p(draws, number, each.cluster_users, each.cluster_totals)
            tests[name, arm] = {"randomization": p_value}
    periods = [(period.window, effects(period.metrics)) for period in estimand.periods]
    arms = _arm_frame(assignment, study.sizes)
    return Solution(estimand, study, tables, arms, main, periods, tests)


def _drop_errors(effects: MetricEffects) -> None:
    for scope in (effects.overall, *effects.groups.values()):
        for estimates in scope.estimates.values():
            estimates[:] = [replace(each, errors=None) for each in estimates]
    for pairs in effects.comparable.values():
        pairs[:] = [(replace(each, errors=None), own) for each, own in pairs]


def _tables(assignment: Assignment, study: Study, request: AnalysisRequest) -> ResultTables:
    plan, look = request.plan, request.look
    places = {
        name: study.arms.index(number) - 1 if number in study.arms else None
        for number, name in enumerate(assignment.arms)
        if number and (assignment.probability[:, number].any() or number in study.arms)
    }
    estimators = [
        each
        for each in ESTIMATORS.values()
        if study.has_graph or not each.surrounded_only or each.name == plan.estimator
    ]
    return ResultTables(
        places, estimators, plan.estimator, plan.alpha, share_of_error(look), is_interim(look)
    )


def _arm_frame(assignment: Assignment, sizes: np.ndarray) -> pd.DataFrame:
    arm, count = assignment.cluster_arm[sizes > 0], len(assignment.arms)
    return pd.DataFrame(
        {
            "arm": assignment.arms,
            "users": np.bincount(arm, sizes[sizes > 0], count).astype(int),
            "clusters": np.bincount(arm, minlength=count),
        }
    )
