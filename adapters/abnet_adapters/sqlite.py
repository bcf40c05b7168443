"""SQLite, through Python's own module.

A schema is a file beside the main one: schema `abnet` of shop.db is shop.abnet.db.
"""

import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from functools import wraps
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

import pyarrow as pa
import sqlalchemy as sa
from sqlalchemy.schema import CreateSchema
from sqlalchemy.sql.visitors import iterate

from abnet.errors import AbnetError, DataError, SpecError, WarehouseError
from abnet.warehouse.protocol import Expression, MissingTableError, Query, arrow_type
from abnet_adapters.database_file import database_file
from abnet_adapters.generic import BATCH_ROWS, Generic, as_arrow

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

LOCK_WAIT_SECONDS = 10
BUSY_WAIT_SECONDS = 60
"""For a holder that may be at work, as another run is while it reads or loads a large graph."""
NAIVE = pa.timestamp("us")


def _once_free(
    step: Callable[Concatenate["SQLite", Arguments], Result],
) -> Callable[Concatenate["SQLite", Arguments], Result]:
    """Each step is one transaction, so one that met a lock can be run again."""

    @wraps(step)
    def patient(self: "SQLite", /, *given: Arguments.args, **named: Arguments.kwargs) -> Result:
        began = time.monotonic()
        while True:
            tried = time.time()
            try:
                return step(self, *given, **named)
            except (sqlite3.Error, sa.exc.DBAPIError) as error:
                if not _is_busy(getattr(error, "orig", error)):
                    raise
            files, waited = list(self._files().values()), time.monotonic() - began
            idle = [file for file in files if _has_writer(file) and _written_at(file) < tried]
            if (idle and waited >= LOCK_WAIT_SECONDS) or waited >= BUSY_WAIT_SECONDS:
                raise WarehouseError(
                    f"{' or '.join(map(str, idle or files))} is locked by another connection, and "
                    f"abnet waited {waited:.0f} seconds. Commit or close it, as in a notebook or "
                    "a database browser, or let its job finish, and try again."
                )
            time.sleep(0.2)  # Readers who queued behind this step poll every tenth of a second.

    return patient


class SQLite(Generic):
    engine = "SQLite"

    def as_id(self, column: Expression, kind: pa.DataType) -> Expression:
        # A column may hold 42, 42.0 and '42' side by side. Larger floats fail in abnet_id.
        is_float = sa.func.typeof(column) == "real"
        text = sa.case((is_float, sa.func.abnet_id(column)), else_=sa.cast(column, sa.Text))
        return text.collate("BINARY")

    def as_number(self, column: Expression) -> Expression:
        # CAST would turn any text into 0.
        is_text = sa.func.typeof(column) == "text"
        number = sa.case((is_text, sa.func.abnet_number(column)), else_=column)
        return sa.cast(number, sa.Double)

    def as_time(self, text: Expression) -> Expression:
        # SQLAlchemy writes times with six decimals, and they are compared as text.
        millisecond = sa.func.strftime("%Y-%m-%d %H:%M:%f", text, type_=sa.Text)
        return sa.type_coerce(millisecond + "000", sa.DateTime(timezone=True))

    def _create_engine(self, folder: Path) -> sa.Engine:
        database = (self.url.database or "").removeprefix("file:")
        if database in ("", ":memory:"):
            raise SpecError("warehouse: name a SQLite file, such as sqlite:///abnet.db.")
        self._path = database_file(folder, database)
        self._schemas: set[str] = set()
        self._creates = False
        self._refusal: str | None = None
        return sa.create_engine(
            "sqlite://", creator=self._open, poolclass=sa.NullPool, paramstyle="named"
        )

    def _open(self) -> sqlite3.Connection:
        # A reader opens read-write too, or it could not undo what a killed writer left.
        location = self._path if self._creates or self._path.exists() else ":memory:"
        client = sqlite3.connect(location, timeout=LOCK_WAIT_SECONDS)
        for schema, path in self._files().items():
            if schema != "main":
                client.execute("ATTACH ? AS ?", (str(path), schema))
        client.create_function("abnet_id", 1, self._whole_number, deterministic=True)
        client.create_function("abnet_number", 1, self._number, deterministic=True)
        return client

    def _files(self) -> dict[str, Path]:
        """Those that the present statement opens, by schema."""
        main = self._path
        paths = {name: main.parent / f"{main.stem}.{name}{main.suffix}" for name in self._schemas}
        return {
            schema: path
            for schema, path in sorted((paths | {"main": main}).items())
            if path.parent == main.parent and (self._creates or path.exists())
        }

    def _whole_number(self, value: float) -> str:
        if not value.is_integer() or abs(value) >= 2**53:
            self._refusal = f"The floating-point id {value} may have lost digits."
            raise DataError(self._refusal)
        return str(int(value))

    def _number(self, text: str) -> float | None:
        try:
            return float(text) if text else None
        except ValueError:
            self._refusal = f"SQLite holds the text {text!r} where a number is needed."
            raise

    def _connect(self, statement: Any, *, writes: bool) -> sa.Connection:
        self._schemas = set(_schemas_in(statement))
        self._creates = writes
        return self._engine.connect()

    @_once_free
    def _stream(self, query: Query) -> pa.RecordBatchReader:
        with self._connect(query, writes=False) as connection:
            self._refusal = None
            try:
                result = connection.exec_driver_sql(self.sql(query))
                batches = iter(lambda: result.cursor.fetchmany(BATCH_ROWS), [])
                table = as_arrow(list(result.keys()), batches)
            finally:
                # The module reports an error in a function without its message.
                if self._refusal:
                    raise DataError(self._refusal)
        for index, column in enumerate(query.selected_columns):
            if pa.types.is_timestamp(arrow_type(column) or pa.null()):
                table = table.set_column(index, table.field(index).name, table[index].cast(NAIVE))
        return table.to_reader()

    @_once_free
    def _execute(self, statement: sa.Executable) -> None:
        if not isinstance(statement, CreateSchema):
            super()._execute(statement)

    @_once_free
    def _replace_view(self, view: sa.TableClause, select: str) -> None:
        name = self.name_of(view)
        with self._connect(view, writes=True) as connection:
            for sql in ("BEGIN IMMEDIATE", f"DROP VIEW {name}", f"CREATE VIEW {name} AS {select}"):
                connection.exec_driver_sql(sql)
            connection.commit()

    @_once_free
    def _append(self, table: sa.Table, rows: pa.Table) -> None:
        names = ", ".join(map(self.dialect.identifier_preparer.quote, rows.column_names))
        marks = ", ".join("?" * rows.num_columns)
        with self._connect(table, writes=True) as connection:
            client: Any = connection.connection.driver_connection
            with client:
                sql = f"INSERT INTO {self.name_of(table)} ({names}) VALUES ({marks})"
                client.executemany(sql, _as_tuples(rows))

    @_once_free
    def _purge(self, table: sa.Table) -> None:
        schema = self.dialect.identifier_preparer.quote(table.schema or "main")
        with self._connect(table, writes=True) as connection:
            client: Any = connection.connection.driver_connection
            client.execute(f"VACUUM {schema}")
            if client.execute(f"PRAGMA {schema}.wal_checkpoint(TRUNCATE)").fetchone()[0]:
                raise WarehouseError(f"A reader keeps the log of {self._path} in use. Try again.")

    @staticmethod
    def _error_kind(error: Exception) -> type[AbnetError] | None:
        cause = getattr(error, "orig", error)
        if not isinstance(cause, sqlite3.Error):
            return None
        if str(cause).startswith(("no such table", "unknown database")):
            return MissingTableError
        passing = ("SQLITE_BUSY", "SQLITE_LOCKED", "SQLITE_IOERR", "SQLITE_FULL")
        code = getattr(cause, "sqlite_errorname", "")
        return WarehouseError if code.startswith(passing) else DataError


def _is_busy(error: object) -> bool:
    return getattr(error, "sqlite_errorname", "").startswith("SQLITE_BUSY")


def _has_writer(path: Path) -> bool:
    with closing(sqlite3.connect(path, timeout=0)) as probe:
        try:
            probe.execute("BEGIN IMMEDIATE")
        except sqlite3.Error as error:
            return _is_busy(error)
    return False


def _written_at(path: Path) -> float:
    times = [0.0]
    for suffix in ("", "-journal", "-wal"):
        with suppress(OSError):
            times.append(Path(f"{path}{suffix}").stat().st_mtime)
    return max(times)


def _schemas_in(statement: Any) -> Iterator[str]:
    for part in iterate(getattr(statement, "target", statement)):
        table = getattr(part, "table", part)
        if isinstance(table, sa.TableClause) and table.schema:
            yield table.schema


def _as_tuples(rows: pa.Table) -> Iterator[tuple[Any, ...]]:
    for batch in rows.to_batches(BATCH_ROWS):
        columns = [
            column.cast(NAIVE).cast(pa.string()) if pa.types.is_timestamp(column.type) else column
            for column in batch.columns
        ]
        yield from zip(*(column.to_pylist() for column in columns), strict=True)
