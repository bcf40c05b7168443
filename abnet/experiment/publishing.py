"""Storing an experiment's record, together with the timeline that `abnet_serving` reads."""

from datetime import datetime

from abnet.experiment.changes import Changes
from abnet.experiment.record import ExperimentRecord, find_experiment
from abnet.experiment.timeline import Timeline
from abnet.store.serving import timeline_rows
from abnet.store.store import Store
from abnet.store.tables import Command


def publish_record(
    store: Store,
    command: Command,
    experiment: ExperimentRecord,
    summary: str,
    changes: Changes,
    as_of: datetime,
) -> None:
    stored, timeline = find_experiment(store, experiment.name), Timeline(experiment).stored()
    is_same = stored is not None and Timeline(stored).stored() == timeline
    store.publish(
        command,
        experiment.name,
        summary,
        changes.details | {"experiment": experiment, "as_of": as_of},
        changes.rows | ({} if is_same else timeline_rows(store.tables, [timeline])),
        as_of=as_of,
        # Only `assign` takes clusters or traffic from a layer.
        layer=experiment.layer.name if command == Command.ASSIGN else None,
        bulk=changes.bulk,
    )
