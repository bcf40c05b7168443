"""A roster that stays on the engine. Only new users and their edges come to the driver."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa

from abnet.design.newcomers import place_new_users
from abnet.errors import DataError
from abnet.graph.graph import Graph
from abnet.graph.ids import TEXT, locate
from abnet.jobs.distributed.engine import Bulk
from abnet.jobs.distributed.inputs import Inputs
from abnet.jobs.enrolment.members import randomized_rows
from abnet.jobs.enrolment.roster import Clusters, Frozen, Roster
from abnet.jobs.memory import require_room
from abnet.jobs.state.experiment import Experiment
from abnet.jobs.state.snapshot import numbered

_COLUMNS = ("user_id", "cluster_id", "community", "community_name", "user_index")


@dataclass(frozen=True)
class RemoteRoster:
    inputs: Inputs
    rows: sa.Subquery

    @classmethod
    def of(cls, inputs: Inputs, start: Frozen) -> "RemoteRoster":
        users, runs = inputs.store.tables.users, inputs.store.runs("assign", inputs.spec.name)
        columns = [users.c[name] for name in _COLUMNS]
        rows = inputs.stored(runs, *columns) if runs else start.bulk[users].rows
        query = sa.select(*(rows.c[name] for name in _COLUMNS))
        return cls(inputs, query.where(rows.c.cluster_id.is_not(None)).subquery())

    def among(self, ids: Any) -> Roster:
        """The users in a list, or in a query of one column."""
        rows = self.inputs.engine.read(sa.select(self.rows).where(self.rows.c.user_id.in_(ids)))
        return Roster(
            rows["user_id"].cast(TEXT).combine_chunks(),
            numbered(rows["cluster_id"]),
            numbered(rows["community"]),
            np.asarray(rows["user_index"].is_null()),
        )

    def members(
        self, experiment: Experiment, clusters: Clusters, pinned: list[str], known_phases: int
    ) -> Bulk:
        """`randomized_rows` for the phases past `known_phases`, by way of a stand-in for each kind
        of user in each cluster."""
        engine, users = self.inputs.engine, self.rows.c
        is_new, cluster = np.divmod(np.arange(2 * len(clusters), dtype=np.int32), len(clusters))
        stand_ins = Roster(pa.array(is_new).cast(TEXT), cluster, 0 * cluster, is_new == 1)
        rows = randomized_rows(experiment, stand_ins, clusters, [], len(stand_ins), known_phases)
        drawn = engine.upload(rows.to_reader()).c
        query = sa.select(
            *(users[name] for name in _COLUMNS[:4]),
            *(drawn[name] for name in ("arm", "probability", "phase", "kind")),
        ).where(
            users.cluster_id == drawn.cluster_id,
            sa.case((users.user_index.is_(None), "1"), else_="0") == drawn.user_id,
            users.user_id.not_in(pinned) if pinned else sa.true(),
            self.inputs.is_kept(users.user_id),
        )
        return Bulk(engine, query.subquery(), engine.count(query.subquery()))

    def newcomers(self, cluster_count: int, as_of: datetime) -> Roster:
        """As `find_newcomers`."""
        inputs, spec, engine = self.inputs, self.inputs.spec, self.inputs.engine
        assert spec.graph is not None
        column = spec.communities.column
        users, _ = inputs.users(spec.without_traits(), [column] if column else [])
        edges = inputs.edges(as_of)[0] if users is None else None
        if edges is not None:
            users = engine.stage(sa.union(sa.select(edges.c.src), sa.select(edges.c.dst)))
        assert users is not None
        new = self._unknown(users)
        if not (count := engine.count(new)):
            return Roster.empty()
        edges = inputs.edges(as_of)[0] if edges is None else edges
        src, dst, ids = edges.c.src, edges.c.dst, sa.select(new.c[0])
        theirs = sa.select(edges).where(src.in_(ids))
        towards = sa.select(edges).where(dst.in_(ids), ~ids.where(new.c[0] == src).exists())
        near = engine.stage(sa.union_all(theirs, towards))
        require_room(spec, engine.count(near), count, "The new users")
        arrived = engine.read(sa.select(new))
        graph = Graph.from_edges(
            engine.read(sa.select(near)),
            users=pa.table({"user_id": arrived[0]}),
            weight="weight" if spec.graph.weight else None,
            directed=spec.graph.directed,
        )
        friends = self.among(sa.union(sa.select(near.c.src), sa.select(near.c.dst)))
        cluster = place_new_users(graph, friends.clusters_of(graph.user_ids), cluster_count)
        names = arrived[0].cast(TEXT).combine_chunks()
        cluster = cluster[locate(names, graph.user_ids)]
        if column:
            same = users.c[0] == self.rows.c.user_id
            community = self._commonest(users.c[1], arrived[1], same)
        else:
            community = self._commonest(self.rows.c.cluster_id, pa.array(cluster))
        return Roster(names, cluster, community, np.ones(count, bool))

    def _unknown(self, users: Any) -> sa.TableClause:
        """The rows of eligible users who are not on the roster."""
        engine, own, known = self.inputs.engine, users.c[0], self.rows.c.user_id
        is_known = sa.select(known).where(known == own).exists()
        if not engine.rows(sa.select(own).where(is_known).limit(1)):
            for now in engine.read(sa.select(own).limit(1))[0].to_pylist():
                then = engine.read(sa.select(known).limit(1))[0].to_pylist()
                raise DataError(
                    f"No eligible user is one that was assigned: ids were like {then} and are now "
                    f"like {now!r}. Check that the kind of id has not changed."
                )
        query = sa.select(users).where(own.is_not(None), ~is_known, self.inputs.is_kept(own))
        return engine.stage(query)

    def _commonest(self, key: Any, asked: Any, *where: Any) -> np.ndarray:
        """The commonest community on the roster for each value of `key` that is asked, or -1."""
        community = self.rows.c.community
        query = sa.select(key, community).where(community.is_not(None), *where)
        query = query.group_by(key, community).order_by(sa.func.count().desc(), community)
        votes = self.inputs.engine.read(query)
        first = pc.index_in(asked, value_set=votes[0].combine_chunks())
        return numbered(votes[1].take(first))
