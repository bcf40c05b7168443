"""The main metric before the experiment, which a plan takes its noise from."""

from datetime import UTC, datetime
from math import ceil
from typing import Any

from abnet.graph.graph import Graph
from abnet.jobs.sources.outcomes import Outcomes, load_outcomes, measures_of
from abnet.jobs.sources.times import DAY, midnight
from abnet.jobs.spec import OptionalSource, OutcomesSource, Spec, SpecMetric
from abnet.jobs.warehouse import MissingTableError, Warehouse

USUAL_DAYS = 14


def read_history(spec: Spec, warehouse: Warehouse, graph: Graph) -> dict[str, Any]:
    """Arguments for `abnet.plan`; none if only the baseline, or nothing, is known."""
    if not spec.metrics:
        return {}
    metric = spec.metrics[0]
    try:
        if metric.time or (spec.outcomes and spec.outcomes.time):
            events = _from_events(spec, warehouse, graph, metric)
            if events:
                return events
        return _from_before_columns(spec, warehouse, graph, metric)
    except MissingTableError:  # Outcomes often do not exist before the launch.
        return {}


def _from_events(
    spec: Spec, warehouse: Warehouse, graph: Graph, metric: SpecMetric
) -> dict[str, Any]:
    """The latest whole days before the start, adjusted for as many days before those."""
    automatic = metric.model_copy(update={each.before_key: None for each in measures_of(metric)})
    only = spec.model_copy(update={"metrics": (automatic,)})

    def load(end: datetime, days: int) -> Outcomes:
        start = end - days * DAY
        return load_outcomes(
            only, warehouse, graph.user_ids, window=(start, end), before=(start - days * DAY, start)
        )

    now, days = datetime.now(UTC), spec.plan.days or _planned_days(spec)
    end = midnight(min(now, spec.starts or now))
    outcomes = load(end, days)
    span = next(iter(outcomes.spans.values()), None)
    if span is None or span.latest is None or span.earliest is None or span.earliest >= end:
        return {}
    # Days that are not loaded, or that the table does not go back to, would pass for idle ones.
    if span.latest < end - DAY:
        end = midnight(span.latest)
    known = min(days, max((end - midnight(span.earliest)).days, 1))
    outcomes = load(end, known)
    found = {"metric": outcomes.metrics[0], "days": days}
    if known == days and spec.plan.unknown != "days":
        return found | {"history": outcomes.rows}
    if known == 1:
        return found | {"history": outcomes.rows, "days": 1}
    shorter = {length: load(end, length).rows for length in {ceil(known / 4), ceil(known / 2)}}
    return found | {"by_days": shorter | {known: outcomes.rows}}


def _from_before_columns(
    spec: Spec, warehouse: Warehouse, graph: Graph, metric: SpecMetric
) -> dict[str, Any]:
    """The outcome column itself may already hold the experiment's effect, so it is never read."""
    measures = measures_of(metric)
    columns = {each.key: getattr(metric, each.before_key) for each in measures}
    if not all(columns.values()):
        return {}
    changes = (
        columns
        | {each.before_key: None for each in measures}
        | {"missing": metric.missing or "drop"}
    )
    source = spec.outcomes
    if all(column in graph.attributes for column in columns.values()):
        rows = {key: getattr(spec.users, key) for key in (*OptionalSource.model_fields, "id")}
        source = OutcomesSource.model_validate(rows)
        changes |= dict.fromkeys(["table", "query", "file", "id", "time", "where", "aggregate"])
    earlier = spec.model_copy(
        update={"outcomes": source, "metrics": (metric.model_copy(update=changes),)}
    )
    outcomes = load_outcomes(earlier, warehouse, graph.user_ids)
    return {"history": outcomes.rows, "metric": outcomes.metrics[0]}


def _planned_days(spec: Spec) -> int:
    start = spec.design.ramp[-1].starts if spec.design.ramp else spec.starts
    return ceil((spec.ends - start) / DAY) if start and spec.ends else USUAL_DAYS
