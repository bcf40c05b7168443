"""`abnet erase`: remove users from all that abnet stores, in every experiment."""

import secrets
from collections.abc import Iterable
from dataclasses import dataclass

import pyarrow as pa
import sqlalchemy as sa

from abnet.errors import DataError, SpecError
from abnet.graph.ids import TEXT
from abnet.jobs.spec import Spec
from abnet.jobs.state.erased import digest_of, erasure_salt, is_erased
from abnet.jobs.state.store import Store, run_job

MAX_USERS = 5_000
"""The ids are written into statements, whose length some warehouses limit."""


@dataclass(frozen=True)
class Erased:
    requested: int
    found: int
    """How many of them abnet had stored."""
    experiments: list[str]
    namesakes: list[str]
    """Users who stay, with one of these ids on the other side of a two-sided graph."""


def erase(spec: Spec, user_ids: Iterable[str]) -> Erased:
    """Delete the users' ids, arms, traits and ties, and never assign them again.

    If it is cut short, running it again finishes the work.
    """
    ids = list(dict.fromkeys(map(str, user_ids)))
    if not 0 < len(ids) <= MAX_USERS:
        raise SpecError(f"Name from 1 to {MAX_USERS:,} users to erase at a time, not {len(ids):,}.")
    return run_job(spec, lambda store: _erase(store, ids))


def _erase(store: Store, ids: list[str]) -> Erased:
    if not store.log:
        raise DataError(
            f"abnet has stored nothing in {store.warehouse}. Check `warehouse` and `schema`."
        )
    # Publishing first stops every run in flight, and keeps later ones from storing these users.
    _record(store, ids)
    tables, warehouse = store.tables, store.warehouse
    found = [
        row
        for table in (tables.users, tables.members)
        for row in warehouse.rows(
            sa.select(table.c.run_id, table.c.user_id).where(table.c.user_id.in_(ids))
        )
    ]
    warehouse.execute(tables.members.delete().where(tables.members.c.user_id.in_(ids)))
    users, ties, traits = tables.users.c, tables.ties.c, tables.traits.c
    places = warehouse.read(
        sa.select(users.run_id, users.user_index).where(
            users.user_id.in_(ids), users.user_index.is_not(None)
        )
    )
    for place in places.group_by("run_id").aggregate([("user_index", "list")]).to_pylist():
        run_id, indices = place["run_id"], place["user_index_list"]
        touched = ties.src.in_(indices) | ties.dst.in_(indices)
        warehouse.execute(tables.ties.delete().where(ties.run_id == run_id, touched))
        warehouse.execute(
            tables.traits.delete().where(traits.run_id == run_id, traits.user_index.in_(indices))
        )
    # Last, because these rows are how a second try finds the rest.
    warehouse.execute(tables.users.delete().where(users.user_id.in_(ids)))
    runs = {row["run_id"] for row in found}
    experiments = {str(run.experiment) for run in store.log if run.run_id in runs}
    erased = len({row["user_id"] for row in found})
    return Erased(len(ids), erased, sorted(experiments), _namesakes(store, ids))


def _namesakes(store: Store, ids: list[str]) -> list[str]:
    users, found = store.tables.users.c, set()
    for side in ("source", "target"):
        is_namesake = users.user_id.in_([f"{side}:{user}" for user in ids])
        found |= set(
            store.warehouse.read(sa.select(users.user_id).where(is_namesake))[0].to_pylist()
        )
    return sorted(found)


def _record(store: Store, ids: list[str]) -> None:
    listed = pa.array(ids, TEXT)
    new = listed.filter(~is_erased(store, listed)).to_pylist()
    if new:
        salt = erasure_salt(store) or secrets.token_hex(16)
        rows = {store.tables.erased: pa.table({"digest": [digest_of(user, salt) for user in new]})}
        store.publish("erase", None, f"{len(new):,} users erased", {"salt": salt}, rows)
