"""`abnet demo`: a whole experiment on a made-up product, where the truth is known."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import sqlalchemy as sa

from abnet.errors import SpecError
from abnet.graph.graph import Graph
from abnet.graph.ids import locate
from abnet.jobs.analyze import Analyzed, analyze
from abnet.jobs.assign import Assigned, assign
from abnet.jobs.plan import Planned, plan
from abnet.jobs.spec_file import load_spec
from abnet.simulation.activity import ActivityWorld
from abnet.simulation.graphs import social_graph
from abnet.store.store import Store
from abnet.warehouse.adapters import connect
from abnet.warehouse.protocol import Warehouse

NAME = "group-invites"
USERS, EDGES = 20_000, 120_000
HISTORY_DAYS, DAYS = 56, 14
BEFORE, DURING = slice(HISTORY_DAYS), slice(HISTORY_DAYS, None)
STARTS = datetime(2026, 2, 2, tzinfo=UTC)
LIFT = 0.2
SPEC = f"""\
# Written by `abnet demo`. The tables are in abnet.duckdb, beside this file.
name: {NAME}
graph:
  table: friendships
users:
  table: users
starts: {STARTS:%Y-%m-%d}
ends: {STARTS + timedelta(DAYS):%Y-%m-%d}
outcomes:
  table: messages
  time: sent_at
metrics:
  - name: messages
    aggregate: count
"""

_ABSOLUTE = ("estimate", "ci_low", "ci_high")
_RELATIVE = ("relative_lift", "relative_ci_low", "relative_ci_high")
_SAMPLE = sa.MetaData()
_FRIENDSHIPS = sa.Table(
    "friendships", _SAMPLE, sa.Column("src", sa.BigInteger), sa.Column("dst", sa.BigInteger)
)
_USERS = sa.Table("users", _SAMPLE, sa.Column("user_id", sa.BigInteger))
_MESSAGES = sa.Table(
    "messages",
    _SAMPLE,
    sa.Column("user_id", sa.BigInteger),
    sa.Column("sent_at", sa.DateTime(timezone=True)),
)


@dataclass(frozen=True, eq=False)
class Demonstrated:
    spec: Path
    planned: Planned
    assigned: Assigned
    analyzed: Analyzed
    true_effect: float
    true_lift: float
    abnet: dict[str, float]
    """The estimate, ci_low and ci_high; and relative_lift, relative_ci_low and relative_ci_high."""
    user_level: dict[str, float]
    """The same from an ordinary A/B test of the same feature."""

    def summary(self) -> dict[str, Any]:
        keys = ("spec", "true_effect", "true_lift", "abnet", "user_level")
        return {key: getattr(self, key) for key in keys} | self.analyzed.summary()


def demo(folder: str | Path) -> Demonstrated:
    """Build a sample warehouse and spec, and run each step on them.

    Args:
        folder: Where they and the reports go.
    """
    return _demonstrate(Path(folder), seed=0)


def _demonstrate(folder: Path, seed: int) -> Demonstrated:
    path, database = _prepare(folder)
    spec = load_spec(path)
    random = np.random.default_rng(seed)
    sample = social_graph(
        USERS,
        EDGES,
        communities=4,
        circle_size=50,
        within_circle=0.7,
        within_community=0.25,
        seed=seed,
    )
    graph = Graph.from_edges(sample.edges, users=sample.users[["user_id"]])
    world = ActivityWorld.draw(graph, HISTORY_DAYS + DAYS, LIFT, random)
    before = world.counts(BEFORE, np.zeros(USERS, bool), random)
    with connect(database) as warehouse:
        for table in _SAMPLE.tables.values():
            warehouse.create_table(table)
        warehouse.append(_FRIENDSHIPS, pa.table(sample.edges))
        warehouse.append(_USERS, pa.table({"user_id": graph.user_ids}))
        warehouse.append(_MESSAGES, _log(graph, before, STARTS - timedelta(HISTORY_DAYS), random))
    planned = plan(spec, report=folder / f"{NAME}-plan.html")
    assigned = assign(spec, as_of=STARTS)
    with connect(database) as warehouse:
        during = world.counts(DURING, _treated(warehouse, graph), random)
        warehouse.append(_MESSAGES, _log(graph, during, STARTS, random))
    analyzed = analyze(spec, report=folder / f"{NAME}-report.html")
    effects = analyzed.results.effects
    overall = effects[effects.is_primary & effects.community.isna()].iloc[0]
    untreated, launched = world.launch_means(DURING)
    return Demonstrated(
        path,
        planned,
        assigned,
        analyzed,
        true_effect=launched - untreated,
        true_lift=launched / untreated - 1,
        abnet={key: float(overall[key]) for key in _ABSOLUTE + _RELATIVE},
        user_level=_user_level(world, before[-DAYS:].sum(0), random),
    )


def _prepare(folder: Path) -> tuple[Path, Path]:
    """An earlier demo is replaced, unless it has been put to other use."""
    path, database = folder / f"{NAME}.yaml", folder / "abnet.duckdb"
    try:
        if path.exists() or database.exists():
            if not (
                path.exists() and path.read_bytes() == SPEC.encode() and _is_only_demo(database)
            ):
                raise SpecError(
                    f"{folder} holds work that the demo would replace. Name another folder."
                )
            for stale in (database, database.with_suffix(".duckdb.wal")):
                stale.unlink(missing_ok=True)
        folder.mkdir(parents=True, exist_ok=True)
        path.write_bytes(SPEC.encode())
    except OSError as error:
        raise SpecError(
            f"Cannot write to {folder}: {error.strerror}. Name another folder."
        ) from None
    return path, database


def _is_only_demo(database: Path) -> bool:
    with connect(database, read_only=True) as warehouse:
        listed = sa.table("tables", sa.column("table_name", sa.Text), schema="information_schema")
        names = warehouse.read(listed.select())[0].to_pylist()
        is_ours = all(name in _SAMPLE.tables or name.startswith("abnet_") for name in names)
        return is_ours and all(run.experiment == NAME for run in Store(warehouse, None).log)


def _log(
    graph: Graph, counts: np.ndarray, start: datetime, random: np.random.Generator
) -> pa.Table:
    """A row for each message of `counts` (days, N), at some second of its day."""
    day, user = (np.repeat(index, counts[counts > 0]) for index in np.nonzero(counts))
    seconds = int(start.timestamp()) + day * 86_400 + random.integers(86_400, size=len(day))
    sent_at = pa.array(seconds * 1_000_000, pa.timestamp("us", "UTC"))
    return pa.table({"user_id": graph.user_ids.take(user), "sent_at": sent_at})


def _treated(warehouse: Warehouse, graph: Graph) -> np.ndarray:
    """Whom the product would show the feature to, read as it would read it."""
    view = sa.table("abnet_assignments", sa.column("user_id", sa.Text), sa.column("arm", sa.Text))
    ids = warehouse.read(sa.select(view.c.user_id).where(view.c.arm == "treatment"))[0]
    return locate(graph.user_ids, ids.combine_chunks()) >= 0


def _user_level(
    world: ActivityWorld, before: np.ndarray, random: np.random.Generator
) -> dict[str, float]:
    """A coin for each user, and the difference in means adjusted for the pre-period."""
    treated = random.random(USERS) < 0.5
    messages = world.counts(DURING, treated, random).sum(0)
    adjusted = messages - np.polyfit(before, messages, 1)[0] * (before - before.mean())
    arms = adjusted[treated], adjusted[~treated]
    estimate = float(arms[0].mean() - arms[1].mean())
    margin = 1.96 * float(np.sqrt(sum(arm.var(ddof=1) / len(arm) for arm in arms)))
    found = [estimate, estimate - margin, estimate + margin]
    lifts = [each / float(arms[1].mean()) for each in found]
    return dict(zip(_ABSOLUTE + _RELATIVE, found + lifts, strict=True))
