"""`abnet assign`: freeze the design on the first run; afterwards only add users and phases."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

import pyarrow as pa

from abnet.jobs.designing.settings import (
    analysis_plan,
    refuse_changes,
    refuse_external,
    settings_of,
)
from abnet.jobs.enrolment.layers import Neighbours, load_neighbours, with_layers_column
from abnet.jobs.enrolment.members import new_pins, pinned_rows, randomized_rows, stored_pins
from abnet.jobs.enrolment.newcomers import find_newcomers
from abnet.jobs.enrolment.roster import Clusters, Frozen, Roster
from abnet.jobs.enrolment.traffic import advance, reserve
from abnet.jobs.spec import Spec
from abnet.jobs.state.erased import is_erased
from abnet.jobs.state.experiment import (
    Experiment,
    arm_counts,
    find_experiment,
)
from abnet.jobs.state.snapshot import community_columns
from abnet.jobs.state.store import Store, run_job
from abnet.jobs.warehouse import MissingTableError


@dataclass(frozen=True)
class Assigned:
    experiment: str
    outcome: str
    """frozen, extended or unchanged."""
    added: int
    """Rows that this run added to `abnet_assignments`."""
    phase: int
    traffic: float
    arms: list[dict[str, Any]]
    """For each arm, how many users it has now: existing, new, pinned and in all."""
    design: dict[str, Any]
    notes: list[str]


def assign(spec: Spec, *, as_of: datetime | None = None) -> Assigned:
    """Bring `abnet_assignments` up to date. Safe to repeat, to kill and to run twice at once."""
    refuse_external(spec, "assign")
    return run_job(
        spec, lambda store: _assign(spec, store, as_of or datetime.now(UTC)), distributed=True
    )


def _assign(spec: Spec, store: Store, as_of: datetime) -> Assigned:
    stored, neighbours = checked_state(spec, store, as_of)
    pins = stored_pins(store, spec.name)
    added_pins = new_pins(spec, store, pins)
    start = _start(spec, store, stored, neighbours, list(added_pins), as_of)
    experiment = advance(start.experiment, spec, neighbours.experiments, as_of)
    arrived, clusters, notes = _admit(spec, store, start, neighbours, as_of)
    roster = start.roster + arrived
    known = (len(start.roster), len(stored.phases)) if stored else (0, 0)
    members = randomized_rows(experiment, roster, clusters, [*pins, *added_pins], *known)
    if stored:  # An erasure that is under way has not yet taken its users off the roster.
        members = members.filter(~is_erased(store, members["user_id"]))
    if added_pins:
        members = pa.concat_tables([members, pinned_rows(experiment, roster, added_pins)])
    if experiment == stored and not len(arrived) and not len(members):
        store.sweep()
        return _report(store, experiment, "unchanged", 0, notes)
    rows = _with_arrivals(store, start, experiment, arrived) | {
        store.tables.clusters: clusters.rows_from(len(start.clusters)),
        store.tables.members: members,
    }
    outcome, added = "extended" if stored else "frozen", len(members) - members["arm"].null_count
    bulk = dict(start.bulk)
    if start.remote and len(experiment.phases) > known[1]:
        pinned = [*pins, *added_pins]
        bulk[store.tables.members], more = start.remote.members(
            experiment, clusters, pinned, known[1]
        )
        added += more
    summary = f"{outcome}; {added:,} users added; phase {len(experiment.phases)}"
    details = start.details | {"experiment": experiment}
    store.publish(
        "assign", spec.name, summary, details, rows, as_of=as_of, layer=spec.design.layer, bulk=bulk
    )
    if not stored:
        store.discard(store.runs("communities", spec.name))
    return _report(store, experiment, outcome, added, notes)


def _start(
    spec: Spec,
    store: Store,
    stored: Experiment | None,
    neighbours: Neighbours,
    pins: list[str],
    as_of: datetime,
) -> Frozen:
    """Each way to begin has its own imports, so that a nightly run is spared the others'."""
    reopened = _reopen(spec, store, stored, as_of) if stored else None
    if store.engine:
        from abnet.jobs.distributed.freeze import start_on

        return start_on(store.engine, spec, store, reopened, neighbours, pins, as_of)
    if reopened:
        return reopened
    from abnet.jobs.designing.freeze import freeze

    frozen = freeze(with_layers_column(spec, neighbours), store, neighbours, as_of)
    as_written = frozen.experiment.model_copy(update={"settings": settings_of(spec)})
    return replace(frozen, experiment=as_written)


def checked_state(
    spec: Spec, store: Store, as_of: datetime
) -> tuple[Experiment | None, Neighbours]:
    """The stored experiment and its layer, once it is clear that the spec fits both."""
    stored = find_experiment(store, spec.name)
    if stored:
        refuse_changes(stored, spec)
    neighbours = load_neighbours(spec, store)
    if stored:
        advance(stored, spec, neighbours.experiments, as_of)
    else:
        reserve(spec, None, neighbours.experiments)
    return stored, neighbours


def _admit(
    spec: Spec, store: Store, start: Frozen, neighbours: Neighbours, as_of: datetime
) -> tuple[Roster, Clusters, list[str]]:
    """The new users, every cluster with its draw, and the run's notes."""
    experiment, roster = start.experiment, start.roster
    block = max(start.block, neighbours.block, key=len)
    count = max(len(block), start.cluster_count, roster.cluster.max(initial=-1) + 1)
    arrived, notes = Roster.empty(), start.notes
    if experiment.phases or _edges_were_cut(spec, as_of):
        try:
            arrived = (
                start.remote.newcomers(experiment.layer, neighbours, count, as_of)
                if start.remote
                else find_newcomers(
                    spec, store, experiment, roster, neighbours.roster, count, as_of
                )
            )
        except MissingTableError as error:
            notes = [*notes, f"No new users were added, as a source is gone. {error}"]
    count = max(count, arrived.cluster.max(initial=-1) + 1)
    return arrived, start.clusters.extended(experiment, block, count), notes


def _reopen(spec: Spec, store: Store, stored: Experiment, as_of: datetime) -> Frozen:
    """The stored experiment. Until it starts, its analysis plan follows the spec."""
    runs, starts = store.runs("assign", spec.name), stored.plan.starts
    seen = [as_of, *(run.as_of for run in runs + store.runs("analyze", spec.name))]
    if starts and max(seen) < starts:
        stored = stored.model_copy(update={"plan": analysis_plan(spec)})
    clusters = Clusters.load(store, runs)
    return Frozen(
        stored, Roster.load(store, [] if store.engine else runs), clusters.block, clusters
    )


def _edges_were_cut(spec: Spec, as_of: datetime) -> bool:
    """Whether a first run can already meet users who came after the start."""
    is_late = spec.starts is not None and spec.starts < as_of
    return is_late and bool(spec.graph and spec.graph.time) and not spec.users.has_source


def _with_arrivals(
    store: Store, start: Frozen, experiment: Experiment, arrived: Roster
) -> dict[Any, pa.Table]:
    users = pa.table({
        "user_id": arrived.ids,
        "cluster_id": arrived.cluster,
        "eligible": arrived.is_new,
        **community_columns(arrived.community, experiment.community_names),
    })  # fmt: skip
    parts = [part for part in (start.rows.get(store.tables.users), users) if part is not None]
    return {**start.rows, store.tables.users: pa.concat_tables(parts, promote_options="default")}


def _report(
    store: Store, experiment: Experiment, outcome: str, added: int, notes: list[str]
) -> Assigned:
    arms = arm_counts(store, experiment)
    for arm, weight in zip(arms, experiment.weights, strict=True):
        if weight and not arm["existing"]:
            notes = [*notes, f"No cluster of the traffic so far is in {arm['arm']!r}."]
    design = store.details(store.runs("assign", experiment.name)[0])["design"]
    phases = experiment.phases
    return Assigned(
        experiment.name, outcome, added, len(phases), phases[-1].traffic, arms, design, notes
    )
