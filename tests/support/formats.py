"""A stored warehouse of each format, as a SQLite dump that loads on any engine.

Each holds simulated users, a layer, two phases of three, a holdout, a pin, new users, an erasure,
LCANR and one analysis. The dump of a released format is never rewritten. To write the current one:

    python -m tests.support.formats
"""

import re
import sqlite3
import tempfile
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import pyarrow as pa
import sqlalchemy as sa
from click.testing import CliRunner

from abnet.cli.main import main as abnet
from abnet.store.tables import FORMAT_VERSION
from abnet.warehouse.adapters import connect
from abnet.warehouse.protocol import Definition, Warehouse
from tests.support.workspace import Workspace

NAME = "invites"
RAMP = [{"starts": "2026-02-08", "traffic": 0.7}, {"starts": "2026-02-15", "traffic": 0.875}]
KEYS = {
    "graph": {"table": "edges", "weight": "w"},
    "users": {"table": "users", "baseline": "before", "covariates": ["tier"]},
    "design": {
        "cluster": "team",
        "layer": "feed",
        "holdout": 0.125,
        "traffic": 0.4,
        "ramp": RAMP,
        "pinned": {"7": "treatment"},
    },
    "starts": "2026-02-01",
    "outcomes": {"table": "outcomes"},
    "metrics": [{"name": "y"}],
}
FIRST_NEW_USER = 100


def load_format(version: int, folder: Path, url: str) -> Workspace:
    """Copy a dump into an empty warehouse, with the tables and views that it had then."""
    with closing(sqlite3.connect(":memory:")) as dump, connect(url) as warehouse:
        dump.executescript(_dump_of(version).read_text())
        with sa.create_engine("sqlite://", creator=lambda: dump).connect() as reader:
            stored = sa.MetaData()
            stored.reflect(reader)
            for table in stored.tables.values():
                _copy(table, reader.execute(table.select()).mappings().all(), warehouse)
        for name, sql in dump.execute("SELECT name, sql FROM sqlite_master WHERE type = 'view'"):
            portable = re.sub(r"\b(eligible|is_launched) = 1", r"\1", sql)
            warehouse.execute(Definition(sa.table(name), portable))
    return Workspace(folder, url)


def run_story(workspace: Workspace, command: Callable[[list[str]], object]) -> None:
    """Give an empty warehouse the history of the dumps, through a command line."""
    with tempfile.TemporaryDirectory() as folder:
        first = load_format(1, Path(folder), f"sqlite:///{folder}/first.db")
        edges, users, outcomes = map(first.read, ["edges", "users", "outcomes"])
    spec = str(workspace.write_spec(**KEYS))
    workspace.put("edges", edges)
    workspace.put("outcomes", outcomes)
    workspace.put("users", users[users.user_id < FIRST_NEW_USER])
    command(["assign", spec, "--as-of", "2026-02-01"])
    workspace.put("users", users)
    command(["assign", spec, "--as-of", "2026-02-08"])
    command(["erase", spec, "11"])
    command(["analyze", spec, "--as-of", "2026-02-15", "--no-report"])


def _abnet(arguments: list[str]) -> None:
    result = CliRunner().invoke(abnet, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output


def _dump_of(version: int) -> Path:
    return Path(__file__).parents[1] / "jobs" / f"format_{version}.sql"


def _copy(stored: sa.Table, rows: list, warehouse: Warehouse) -> None:
    columns = []
    for column in stored.c:
        kind = sa.DateTime(timezone=True) if isinstance(column.type, sa.DateTime) else column.type
        columns.append(
            sa.Column(
                column.name, kind.as_generic(), primary_key=column.primary_key, autoincrement=False
            )
        )
    table = sa.Table(stored.name, sa.MetaData(), *columns)
    warehouse.create_table(table)
    warehouse.append(table, pa.table({c.name: [row[c.name] for row in rows] for c in columns}))


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        run_story(Workspace(Path(folder), f"sqlite:///{folder}/new.db"), _abnet)
        with closing(sqlite3.connect(f"{folder}/new.db")) as database:
            _dump_of(FORMAT_VERSION).write_text("\n".join(database.iterdump()) + "\n")


if __name__ == "__main__":
    main()
