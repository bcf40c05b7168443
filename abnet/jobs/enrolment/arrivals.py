"""Who has become eligible since the last run, and the edges around them. The rest is not kept."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa

from abnet.compiled import over_chunks
from abnet.errors import DataError
from abnet.graph.edges import Side
from abnet.graph.graph import Graph
from abnet.graph.ids import TEXT, as_text, locate
from abnet.graph.users import read_user_rows
from abnet.jobs.sources.graphs import edge_pieces, graph_of
from abnet.jobs.sources.users import read_users
from abnet.jobs.spec import Spec
from abnet.jobs.state.erased import is_erased
from abnet.jobs.state.store import Store


def read_arrivals(
    spec: Spec, store: Store, known: pa.Array, columns: Sequence[str], as_of: datetime
) -> tuple[pa.Array, Graph] | None:
    """The new ids and a graph with all their ties, or None if nobody is new.

    With `columns`, the graph has those for every eligible user.
    """
    source, warehouse = spec.graph, store.warehouse
    assert source is not None
    users = read_users(spec.without_traits(), warehouse, columns)
    if source.bipartite:  # A user is placed by their neighbours' neighbours.
        sided = source.model_copy(update={"side": source.side or _frozen_side(spec, store)})
        graph = graph_of(spec.model_copy(update={"graph": sided}), warehouse, users, cut=as_of)
        new = _new_among(store, graph.user_ids.filter(graph.eligible), known)
        return (new, graph) if len(new) else None
    if users is None:
        beyond, listed = _edges_beyond(spec, store, known, as_of)
    else:
        listed = read_user_rows(users, spec.users.id, "the users", []).ids
    new = _new_among(store, listed, known)
    if not len(new):
        return None
    pieces = [beyond] if users is None else edge_pieces(spec, warehouse, cut=as_of, touching=new)
    edges = pa.concat_tables(
        piece.filter(np.logical_or(*_ends_among(piece, new))) for piece in pieces
    )
    eligible = users if columns else pa.table({spec.users.id: new})
    return new, Graph.from_edges(
        edges, source.source, source.target, users=eligible, user_id=spec.users.id,
        weight=source.weight, directed=source.directed,
    )  # fmt: skip


def _frozen_side(spec: Spec, store: Store) -> Side | None:
    """The side that the design was found to run on: the other's ids were stored with a prefix."""
    users, first = store.tables.users.c, store.runs("assign", spec.name)[:1]
    outsiders = sa.select(users.user_id).where(
        users.run_id.in_([run.run_id for run in first]), ~users.eligible
    )
    sides: dict[str, Side] = {"source:": "target", "target:": "source"}
    for prefix, side in sides.items() if first else ():
        if store.warehouse.rows(outsiders.where(users.user_id.like(f"{prefix}%")).limit(1)):
            return side
    return None


def _edges_beyond(
    spec: Spec, store: Store, known: pa.Array, as_of: datetime
) -> tuple[pa.Table, pa.Array]:
    """The edges with an end that is not known, and their ids. Others add one known id, if any."""
    kept, ids = [], []
    for piece in edge_pieces(spec, store.warehouse, cut=as_of):
        is_settled = np.logical_and(*_ends_among(piece, known))
        kept.append(piece.filter(~is_settled))
        ids += [as_text(end, "An id column of the edges") for end in kept[-1].columns[:2]]
        ids.append(known[: int(is_settled.any())])
    return pa.concat_tables(kept), pc.unique(pa.chunked_array(ids, TEXT)).drop_null()


def _ends_among(edges: pa.Table, ids: pa.Array) -> list[np.ndarray]:
    def is_among(end: int, _: int) -> np.ndarray:
        column = edges[end]
        if pa.types.is_integer(column.type):
            with suppress(pa.ArrowInvalid):
                numbers = ids.cast(column.type)
                if numbers.cast(TEXT).equals(ids):  # "042" is not 42.
                    return np.asarray(pc.is_in(column, numbers))
        return locate(as_text(column, "An id column of the edges"), ids) >= 0

    return over_chunks(is_among, 2, size=1)


def _new_among(store: Store, eligible: pa.Array, known: pa.Array) -> pa.Array:
    new = eligible.filter(locate(eligible, known) < 0)
    if len(known) and 0 < len(new) == len(eligible):
        raise changed_ids(known[0].as_py(), new[0].as_py())
    return new.filter(~is_erased(store, new))


def changed_ids(then: str, now: str) -> DataError:
    return DataError(
        f"No eligible user is one that was assigned: ids were like {then!r} and are now like "
        f"{now!r}. Check that the kind of id has not changed."
    )
