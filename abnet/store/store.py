"""How a run joins the log in one step without a transaction.

A run reads the log, does its work, loads its rows under a random id and counts them. It is then
published by one row that takes the log's next number. If a run it clashes with took a number
since it read the log, it can never be published: its rows are swept and the work is done again.
Nor can a run that seems dead, once a run named `sweep` has taken a number.
"""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from datetime import UTC, datetime, timedelta
from importlib.metadata import version
from typing import Any, Protocol

import pyarrow as pa
import sqlalchemy as sa
from pydantic_core import to_json

from abnet.errors import AbnetError, DataError, WarehouseError
from abnet.progress import progress
from abnet.store.integrity import CheckedLog
from abnet.store.log import Attempt, OvertakenError, Run, ids_of, last_number
from abnet.store.migrations import bring_up_to_date, missing_timelines, restore_views
from abnet.store.serving import timeline_rows
from abnet.store.tables import FORMAT_VERSION, TRANSITIONS, Command
from abnet.warehouse.protocol import Warehouse, arrow_type

Rows = Mapping[sa.Table, pa.Table]
"""Rows for each table. A column that is left out is null."""

_TICK = timedelta(seconds=1)
"""The finest time that every warehouse keeps."""


class Bulk(Protocol):
    """Rows for one table that are staged elsewhere than in this process."""

    @property
    def count(self) -> int: ...

    def load(self, warehouse: Warehouse, table: sa.Table, run_id: int) -> None: ...


class Store(CheckedLog):
    """abnet's state in a warehouse, as it stood when this object was made."""

    def publish(
        self,
        command: str,
        experiment: str | None,
        summary: str,
        details: Mapping[str, Any],
        rows: Rows,
        *,
        as_of: datetime | None = None,
        layer: str | None = None,
        bulk: Mapping[sa.Table, Bulk] | None = None,
    ) -> None:
        """Make the rows visible all at once, or raise OvertakenError."""
        # Begun first, since a migration reads runs that this work has not seen.
        attempt = self._attempt(command, experiment, layer)
        if self.log:
            self.migrate()
            restore_views(self.warehouse, self.tables)
        else:
            bring_up_to_date(self.warehouse, self.tables, has_runs=False)
        self._publish(attempt, summary, details, rows, bulk or {}, as_of)
        if command not in TRANSITIONS:  # These must not wait for a large run's rows to be deleted.
            self.sweep()

    def migrate(self) -> None:
        """Bring an older format up to date. A run then says so, which stops older versions."""
        if self.is_up_to_date:
            return
        change = f"from format {self.log[-1].format_version} to format {FORMAT_VERSION}"
        try:
            bring_up_to_date(self.warehouse, self.tables, has_runs=True)
        except (DataError, WarehouseError) as error:
            remedy = "Run `abnet assign` once as the role that owns abnet's tables and views."
            raise type(error)(
                f"abnet could not bring {self.warehouse} {change}. Nothing is lost. "
                f"{remedy if isinstance(error, DataError) else 'Try again.'} {error}"
            ) from None
        while not self.is_up_to_date:
            rows = timeline_rows(self.tables, missing_timelines(self))
            try:
                self._publish(self._attempt(Command.MIGRATE, None, None), change, {}, rows, {})
            except OvertakenError:  # By another migration, or by an older version's last run.
                self.log = self._read_log()

    def sweep(self) -> None:
        """Remove what was left by runs that died or lost, once they can no longer be published."""
        self.migrate()
        attempts = [Attempt(**row) for row in self.warehouse.rows(self.tables.attempts.select())]
        published = set(ids_of(self.log))
        self._delete([self.tables.attempts], [a for a in attempts if a.run_id in published])
        waiting = [attempt for attempt in attempts if attempt.run_id not in published]
        lost = [a for a in waiting if any(map(a.is_overtaken_by, self.log))]
        self.discard(lost)
        if dead := {a.run_id for a in waiting if a.seems_dead} - set(ids_of(lost)):
            with suppress(OvertakenError):  # By another sweep, which does as well.
                self.publish(Command.SWEEP, None, f"unfinished runs cleared: {len(dead)}", {}, {})

    def discard(self, runs: Sequence[Attempt]) -> None:
        """Delete the rows of runs that nothing will read again."""
        self._delete([*self.tables.loaded, self.tables.attempts], runs)

    def _publish(
        self,
        attempt: Attempt,
        summary: str,
        details: Mapping[str, Any],
        rows: Rows,
        bulk: Mapping[sa.Table, Bulk],
        as_of: datetime | None = None,
    ) -> None:
        self._announce(attempt)
        counts = {table.name: len(part) for table, part in rows.items()}
        for table, staged in bulk.items():
            counts[table.name] = counts.get(table.name, 0) + staged.count
        record = asdict(attempt) | {
            "summary": summary,
            "details": to_json(details, inf_nan_mode="null").decode(),
            "row_counts": json.dumps(counts),
            "format_version": FORMAT_VERSION,
            "abnet_version": version("abnet"),
        }
        log = self.log
        try:
            complete = self._load(attempt, rows, bulk, counts)
            while attempt.run_id not in ids_of(log := self._read_log()):
                is_overtaken = any(map(attempt.is_overtaken_by, log))
                if is_overtaken or not complete:
                    break
                now = datetime.now(UTC)
                date = as_of or now
                stamp = _stamp(attempt.command, date, log)
                times = {"as_of": stamp, "dated": date, "published_at": now}
                number = last_number(log) + 1
                self.warehouse.insert_once(
                    self.tables.runs, record | times | {"run_number": number}
                )
        except Exception:
            # An insert that failed here may yet commit, so the rows stay until its number is taken.
            with suppress(AbnetError):
                self._announce(
                    replace(attempt, command=Command.FAILED.value, parent=last_number(log))
                )
            raise
        if attempt.run_id not in ids_of(log):
            self.discard([attempt])
            if is_overtaken:
                raise OvertakenError
            raise WarehouseError("The warehouse did not keep every row. Nothing was published.")
        self.log = log

    def _announce(self, attempt: Attempt) -> None:
        self.warehouse.execute(self.tables.attempts.insert().values(asdict(attempt)))

    def _delete(self, tables: Sequence[sa.Table], runs: Sequence[Attempt]) -> None:
        for table in tables if runs else ():
            self.warehouse.execute(table.delete().where(table.c.run_id.in_(ids_of(runs))))

    def _load(
        self, run: Attempt, rows: Rows, bulk: Mapping[sa.Table, Bulk], counts: Mapping[str, int]
    ) -> bool:
        """Append the rows, and say whether the warehouse holds exactly as many."""
        with progress("Writing", total=sum(counts.values()), unit="row") as bar:
            for table in (table for table in {**rows, **bulk} if counts[table.name]):
                if table in bulk:
                    bulk[table].load(self.warehouse, table, run.run_id)
                if table in rows:
                    self.warehouse.append(table, _filled(table, rows[table], run.run_id))
                if self.count([run], table) != counts[table.name]:
                    return False
                bar.update(counts[table.name])
        return True


def repeated(value: Any, kind: pa.DataType, count: int) -> pa.ChunkedArray:
    """A constant column whose chunks share one buffer."""
    chunk = pa.repeat(pa.scalar(value, kind), min(count, 1_000_000) or 1)
    return pa.chunked_array([chunk] * (count // len(chunk) + 1)).slice(0, count)


def _filled(table: sa.Table, rows: pa.Table, run_id: int) -> pa.Table:
    for column in table.columns:
        if column.name not in rows.column_names:
            value = run_id if column.name == "run_id" else None
            rows = rows.append_column(column.name, repeated(value, arrow_type(column), len(rows)))
    return rows


def _stamp(command: str, as_of: datetime, log: Sequence[Run]) -> datetime:
    """`assigned_at` rises from run to run, or a sync that asks for later rows would miss some."""
    last = max((run.as_of for run in log if run.command == command == Command.ASSIGN), default=None)
    return last + _TICK if last and as_of <= last else as_of
