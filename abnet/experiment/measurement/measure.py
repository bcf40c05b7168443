"""From an experiment's subjects and a window to results, with every check and note."""

from dataclasses import replace

import pandas as pd

from abnet.analysis.estimand import Estimand, Period, Window
from abnet.analysis.health.account import with_accounts
from abnet.analysis.metrics import is_of_events
from abnet.analysis.results import Results, worst_first
from abnet.experiment.backend import Backend
from abnet.experiment.measurement import checks
from abnet.experiment.measurement.loads import check_loads
from abnet.experiment.measurement.pre_period import doubt_pre_period
from abnet.experiment.measurement.subjects import Subjects
from abnet.experiment.measurement.triggers import Triggered, triggered_users
from abnet.experiment.phases import PhaseWindow
from abnet.sources.queries import OutcomeReader


def measure(
    backend: Backend, subjects: Subjects, window: PhaseWindow, *, over_time: bool
) -> Results:
    """With `over_time`, the first metric is also estimated up to some earlier days."""
    spec, cohort, plan = backend.spec, subjects.cohort, subjects.options
    reader = OutcomeReader(spec.outcomes, backend.open, spec.utc_offset, cohort.stage)
    doubt = doubt_pre_period(spec, backend.store.warehouse, cohort.assignment, window)
    # A quantile of events would take a query for each day.
    over_time = over_time and not is_of_events(spec.metrics[0])
    periods = tuple(Period(each, spec.metrics[:1]) for each in window.milestones() if over_time)
    asked = Estimand(spec.metrics, window.bounds, None if doubt else window.before, periods=periods)
    outcomes = reader.read(asked)
    accounts = [*cohort.accounts(outcomes), *subjects.accounts]
    outcomes.require_pre_period(
        cohort.add_traits([*outcomes.wanted_of_users, *(plan.covariates or ())])
    )
    met = Triggered()
    if spec.exposures:
        met = triggered_users(cohort, reader.read_log(spec.exposures, window.bounds), window)
    is_dated = window.start and window.end and (window.look or outcomes.spans)
    estimand = replace(
        outcomes.estimand, window=window.bounds if is_dated else Window(), population=met.population
    )
    results = cohort.estimate(replace(outcomes, estimand=estimand), plan, window.look, met.log)
    results = with_accounts(results, accounts)
    found = [
        *check_loads(outcomes.spans, window),
        *subjects.checks,
        *filter(None, [doubt]),
        *met.checks,
    ]
    return replace(
        results,
        health=worst_first([*found, *results.health]),
        notes=(
            *met.notes,
            *subjects.notes,
            *checks.untimed(outcomes.spans, window),
            *results.notes,
        ),
        rows=pd.concat([results.rows, met.rows], ignore_index=True),
    )
