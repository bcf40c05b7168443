"""`abnet_serving` for readers outside the warehouse: its audience, and its rows at one moment.

They are made of the view's own parts, and so need no migration and no view.
"""

from datetime import datetime
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa

from abnet.experiment.record import ExperimentRecord
from abnet.experiment.timeline import Timeline
from abnet.store.serving import date_of_run, drawn_users, undrawn_users
from abnet.store.store import Store
from abnet.store.views import assignments_view


def audience(store: Store, experiment: ExperimentRecord) -> list[sa.Select[Any]]:
    """Queries for `user_id`, the arm that was `drawn` and `since` when, of all whom it serves."""
    drawn = _of(experiment, drawn_users(store.tables, has_dates=store.is_up_to_date))
    return [drawn, *_undrawn(store, experiment)]


def served_rows(
    store: Store, experiment: ExperimentRecord, moment: datetime, phase: int | None
) -> pa.Table:
    """The columns of `abnet_assignments`, with the arm that is served in place of the one drawn.
    A `phase` leaves out the users who had none by then."""
    since = date_of_run(store.tables, has_dates=store.is_up_to_date).label("since")
    drawn = assignments_view(store.tables).add_columns(since)
    drawn = drawn.where(store.tables.members.c.phase <= phase) if phase else drawn
    parts = [store.warehouse.read(_of(experiment, drawn))]
    for query in () if phase else _undrawn(store, experiment):
        rows = store.warehouse.read(query).drop_columns("drawn")
        parts.append(rows.append_column("kind", pa.repeat("launched", len(rows))))
    rows, arms = (
        pa.concat_tables(parts, promote_options="default"),
        Timeline(experiment).arms_at(moment),
    )
    place = pc.index_in(rows["arm"], pa.array(arms, pa.string()))
    served = pa.array(arms.values(), pa.string()).take(place)
    rows = rows.set_column(rows.schema.get_field_index("arm"), "arm", served)
    rows = rows.filter(pc.field("arm").is_valid() & (pc.field("since") <= moment))
    return rows.drop_columns("since").sort_by("user_id")


def _undrawn(store: Store, experiment: ExperimentRecord) -> list[sa.Select[Any]]:
    is_launched = Timeline(experiment).is_launched
    return [_of(experiment, undrawn_users(store.tables))] if is_launched else []


def _of(experiment: ExperimentRecord, query: sa.Select[Any]) -> sa.Select[Any]:
    rows = query.subquery("audience")
    return sa.select(rows).where(rows.c.experiment == experiment.name)
