"""One stored copy of a graph for all the experiments that were frozen on it, and deleting it.

A copy's rows bear the id of the run that wrote them, which may be another experiment's. They stay
until every experiment that reads them is retired.
"""

from dataclasses import dataclass
from datetime import datetime

import sqlalchemy as sa

from abnet.errors import DataError, SpecError
from abnet.experiment.changes import Changes
from abnet.experiment.lifecycle import effective_date
from abnet.experiment.publishing import publish_record
from abnet.experiment.record import ExperimentRecord, all_experiments, load_experiment
from abnet.experiment.timeline import Timeline
from abnet.store.log import Run, ids_of
from abnet.store.snapshot import writer_of
from abnet.store.store import Store
from abnet.store.tables import Command


@dataclass(frozen=True)
class Retired:
    experiment: str
    outcome: str
    """retired or unchanged."""
    deleted: int
    """Rows of ties and traits."""
    shared_with: list[str]
    """The experiments that keep some of its snapshot in use."""
    reason: str | None


def share_snapshot(store: Store, changes: Changes) -> None:
    """Of a new design's ties and traits, leave out those that are stored already."""
    graph, frozen = changes.details["graph"], _first_runs(store, retired=False).values()
    for table in _tables(store):
        for run in frozen if table in {**changes.rows, **changes.bulk} else ():
            digest = store.details(run)["graph"].get("digests", {}).get(table.name)
            writer = writer_of(store, run, table)
            if digest == graph["digests"][table.name] and not store.has_lost_rows([writer], table):
                graph.setdefault("shared", {})[table.name] = writer.run_number
                changes.rows.pop(table, None)
                changes.bulk.pop(table, None)
                break


def require_snapshot(experiment: ExperimentRecord) -> None:
    if experiment.is_retired:
        raise DataError(
            f"{experiment.name!r} is retired, so the graph that an analysis needs is gone. Its "
            "results are in abnet_results."
        )


def retire(store: Store, name: str, as_of: datetime | None, reason: str | None) -> Retired:
    """The record is published first, so no run reads or shares rows that are about to go."""
    stored, at = load_experiment(store, name), effective_date(Command.RETIRE, as_of, reason)
    if not stored.is_retired:
        timeline = Timeline(stored)
        if not timeline.is_over(at, timeline.dates[-1].ends):
            raise SpecError(
                f"{name!r} is {timeline.state_at(at)}, and cannot be analyzed once it is retired. "
                "Run `abnet stop` or `abnet launch` first, or wait until `ends`."
            )
        experiment = stored.model_copy(update={"is_retired": True})
        changes = Changes(details={"reason": reason})
        publish_record(store, Command.RETIRE, experiment, "retired", changes, at)
    own, live = store.runs(Command.ASSIGN, name)[0], _first_runs(store, retired=False)
    deleted, shared_with = 0, set()
    for table in _tables(store):
        readers = {other: writer_of(store, run, table) for other, run in live.items()}
        shared_with |= {
            other for other in readers if readers[other] == writer_of(store, own, table)
        }
        written = {
            writer_of(store, run, table) for run in _first_runs(store, retired=True).values()
        }
        unused = list(written - set(readers.values()))
        if count := store.count(unused, table):
            store.warehouse.execute(table.delete().where(table.c.run_id.in_(ids_of(unused))))
            deleted += count
    outcome = "unchanged" if stored.is_retired and not deleted else "retired"
    return Retired(name, outcome, deleted, sorted(shared_with), reason)


def _tables(store: Store) -> tuple[sa.Table, ...]:
    return store.tables.ties, store.tables.traits


def _first_runs(store: Store, *, retired: bool) -> dict[str, Run]:
    names = (each.name for each in all_experiments(store) if each.is_retired == retired)
    return {name: store.runs(Command.ASSIGN, name)[0] for name in names}
