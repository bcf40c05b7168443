"""A migration may be repeated, killed or raced between any two of its statements."""

import hashlib
import sqlite3
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest
import sqlalchemy as sa
from pandas.testing import assert_frame_equal

from abnet.errors import DataError, WarehouseError
from abnet.jobs.analyze import analyze
from abnet.jobs.assign import assign
from abnet.jobs.check import check
from abnet.jobs.erase import erase
from abnet.jobs.export import export
from abnet.jobs.status import status
from abnet.jobs.warehouse import run_job
from abnet.spec.values import as_moment
from abnet.store.log import OvertakenError
from abnet.store.migrations import AS_IN_FORMAT_1
from abnet.store.platform_views import platform_views
from abnet.store.store import Store
from abnet.store.tables import FORMAT_VERSION, StoreTables
from abnet.store.views import public_views
from abnet.warehouse.adapters import connect
from abnet.warehouse.protocol import MissingTableError, Verbatim, Warehouse
from abnet_adapters.generic import as_arrow
from abnet_adapters.sqlite import SQLite
from tests.support.formats import KEYS, NAME, load_format
from tests.support.serving import serving
from tests.support.workspace import Workspace, moved_users

ADDED = ["window_start", "window_end", "pre_period_start", "pre_period_end", "population"]
BEFORE_PHASE_3, PHASE_3 = as_moment("2026-02-14"), as_moment("2026-02-15")


class Killed(BaseException):
    pass


@pytest.fixture
def new_old(tmp_path, new_warehouse_url):
    """Makes a warehouse of format 1, from before there was `abnet_totals`."""

    def make(engine):
        workspace = load_format(1, tmp_path, new_warehouse_url(engine))
        workspace.execute("DROP TABLE abnet_totals")
        return workspace

    return make


@pytest.fixture
def old(new_old, warehouse_engine):
    return new_old(warehouse_engine)


LATER_VIEWS = {"abnet_serving", "abnet_segments", "abnet_weeks", "abnet_new_users"}


def migrate(workspace):
    run_job(workspace.spec(**KEYS), Store.migrate)


def contents(workspace):
    """What a reader finds in each public view."""
    everything = sa.select(sa.literal_column("*"))
    with connect(workspace.url, read_only=True) as warehouse:
        frames = {
            name: warehouse.read(everything.select_from(sa.table(name))).to_pandas()
            for name in public_views(StoreTables(None)).keys() - LATER_VIEWS
        }
    return {name: rows.sort_values(list(rows), ignore_index=True) for name, rows in frames.items()}


def assert_keeps(workspace, before):
    for name, rows in contents(workspace).items():
        assert_frame_equal(rows[before[name].columns], before[name])


def assert_migrated(workspace):
    runs = workspace.read("abnet_runs")
    assert runs.format_version[runs.command == "migrate"].tolist() == [FORMAT_VERSION]
    assert set(ADDED) <= set(workspace.read("abnet_results"))
    assert "numerator" in workspace.read("abnet_totals")


@contextmanager
def before_each_write(workspace, action):
    """Calls `action` before each statement that writes, with a name that a rerun gives it too."""
    with connect(workspace.url) as warehouse:
        adapter = type(warehouse)

    def watched(method):
        def write(warehouse, subject, *rest):
            is_rows = getattr(subject, "is_dml", False)
            text = f"{type(subject).__name__} {subject.table}" if is_rows else str(subject)
            action(f"{method.__name__} {getattr(subject, 'name', text)}")
            return method(warehouse, subject, *rest)

        return write

    with pytest.MonkeyPatch.context() as patch:
        for name in ("_execute", "_insert_once", "_replace_view"):
            patch.setattr(adapter, name, watched(getattr(adapter, name)))
        yield


def test_an_old_experiment_is_migrated_extended_and_analyzed(old):
    spec, before, first = old.spec(**KEYS), contents(old), old.assignments()
    old.execute("CREATE VIEW theirs AS SELECT * FROM abnet_results WHERE is_primary")
    theirs = old.read("theirs")
    assert assign(spec, as_of=BEFORE_PHASE_3).outcome == "unchanged"
    assert_migrated(old)
    assert_keeps(old, before)
    served = old.read("abnet_serving").set_index("user_id").sort_index()
    assert served.arm.equals(first.arm) and served.valid_to.isna().all()
    assert served.valid_from.equals(first.assigned_at)
    assert old.read("abnet_results")[ADDED].isna().all(axis=None)
    assert sorted(old.read("theirs").estimator) == sorted(theirs.estimator)
    assert assign(spec, as_of=PHASE_3).added > 0
    analyze(spec, as_of=as_moment("2026-02-22"))
    assert moved_users(first, old.assignments()) == 0
    results, then = contents(old)["abnet_results"], before["abnet_results"]
    assert_frame_equal(
        results.loc[~results.is_latest.astype(bool), then.columns].drop(columns="is_latest"),
        then.drop(columns="is_latest"),
        check_dtype=False,
    )


def test_an_old_run_that_was_dated_far_ahead_is_served_all_the_same(old):
    old.execute("UPDATE abnet_runs SET as_of = (SELECT max(published_at) FROM abnet_runs)")
    old.execute("UPDATE abnet_runs SET published_at = (SELECT min(published_at) FROM abnet_runs)")
    migrate(old)
    assert set(serving(old).valid_from) == {
        pd.to_datetime(old.read("abnet_runs").published_at, utc=True).min()
    }


def test_a_death_after_any_statement_loses_nothing(old):
    before, reached = contents(old), set()

    def die_at_a_new_statement(statement):
        if statement not in reached:
            reached.add(statement)
            raise Killed

    while True:
        with before_each_write(old, die_at_a_new_statement), suppress(Killed):
            run_job(old.spec(**KEYS), Store.sweep)
            break
        assert_keeps(old, before)
    assert len(reached) > len(ADDED) + len(before)
    assert_migrated(old)
    assert_keeps(old, before)
    assert old.read("abnet_attempts").empty


@pytest.mark.parametrize(
    "moment", ["CREATE TABLE", "pre_period_start", "_replace_view abnet_results", "_insert_once"]
)
def test_a_rival_may_migrate_and_assign_meanwhile(old, moment):
    spec, first, outcomes, pending = old.spec(**KEYS), old.assignments(), [], [moment]

    def rival(statement):
        if pending and moment in statement:
            pending.clear()
            outcomes.append(assign(spec, as_of=PHASE_3).outcome)

    with before_each_write(old, rival):
        outcomes.append(assign(spec, as_of=PHASE_3).outcome)
    assert outcomes == ["extended", "unchanged"]
    assert_migrated(old)
    table = old.assignments()
    assert moved_users(first, table) == 0 and len(table) > len(first)
    assert old.read("abnet_members").run_id.nunique() == 3


def test_a_migration_does_not_hide_that_an_older_version_got_there_first(old):
    with connect(old.url) as warehouse:
        stale = Store(warehouse, None)
        assign(old.spec(**KEYS), as_of=PHASE_3)
        old.execute("DELETE FROM abnet_runs WHERE command = 'migrate'")
        old.execute("UPDATE abnet_runs SET format_version = 1")
        with pytest.raises(OvertakenError):
            stale.publish("assign", NAME, "", {}, {})


def test_readers_leave_the_old_format_as_it_is(old):
    from abnet_adapters.openfeature import AbnetProvider

    spec, file = old.spec(**KEYS), old.folder / "arms.csv"
    assert len(status(spec).runs) == 4
    check(spec)
    export(spec, "csv", path=file)
    assert len(file.read_text().splitlines()) == len(old.assignments()) + 1
    assert AbnetProvider(old.url).refresh() == [NAME]
    assert "population" not in old.read("abnet_effects") and len(old.read("abnet_runs")) == 4


def test_an_erasure_migrates_first(old):
    assert erase(old.spec(**KEYS), [old.assignments().index[0]]).found == 1
    assert_migrated(old)


def test_only_the_platforms_in_use_have_their_views_replaced(old):
    users = platform_views(StoreTables(None), "eppo")["abnet_eppo_users"]
    with connect(old.url) as warehouse:
        warehouse.create_view("abnet_eppo_users", users.where(sa.false()))
    migrate(old)
    assert len(old.read("abnet_eppo_users")) == (old.assignments().kind == "existing").sum()
    assert old.read("abnet_statsig_users").columns.empty


def test_a_view_that_a_later_version_began_to_migrate_is_left(old):
    later = public_views(StoreTables(None))["abnet_assignments"].add_columns(
        sa.literal(1).label("more")
    )
    with connect(old.url) as warehouse:
        warehouse.create_view("abnet_assignments", later, replace=True)
    migrate(old)
    assert "more" in old.read("abnet_assignments")


def test_a_dropped_view_comes_back_and_nothing_else_is_defined_again(old, monkeypatch):
    migrate(old)
    old.execute("DROP VIEW abnet_holdouts")
    monkeypatch.delattr(Warehouse, "column_names")
    assign(old.spec(**KEYS), as_of=PHASE_3)
    assert len(old.read("abnet_holdouts"))


def test_a_role_that_cannot_alter_is_told_who_can(new_old):
    old = new_old("postgresql")
    url = sa.make_url(old.url)
    role, before = f"job_{url.database}", contents(old)
    old.execute(f"CREATE ROLE {role} LOGIN PASSWORD 'job'")
    old.execute(f"GRANT ALL ON ALL TABLES IN SCHEMA public TO {role}")
    old.execute(f"ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO {role}")
    job = Workspace(old.folder, url.set(username=role, password="job").render_as_string(False))
    with pytest.raises(DataError, match=r"from format 1 to .* role that owns .* must be owner"):
        assign(job.spec(**KEYS), as_of=PHASE_3)
    assert_keeps(job, before)
    assign(old.spec(**KEYS), as_of=BEFORE_PHASE_3)
    assert_keeps(job, before)
    assert assign(job.spec(**KEYS), as_of=PHASE_3).added > 0


def test_a_migration_does_not_hold_up_readers_behind_an_open_transaction(new_old, monkeypatch):
    old = new_old("postgresql")
    monkeypatch.setattr("abnet_adapters.postgresql.LOCK_WAIT_SECONDS", 0.1)
    with connect(old.url) as dashboard:
        for sql in ("BEGIN", "LOCK abnet_results IN ACCESS SHARE MODE"):
            dashboard.execute(Verbatim(sql))
        with pytest.raises(WarehouseError, match=r"Try again.*lock timeout"):
            migrate(old)
    migrate(old)
    assert_migrated(old)


def test_a_failed_replacement_leaves_sqlites_view(new_old):
    old = new_old("sqlite")
    with connect(old.url) as warehouse, pytest.raises(DataError, match="syntax"):
        warehouse.create_view("abnet_results", sa.select(sa.text("FROM")), replace=True)
    assert len(old.read("abnet_results"))


class Minimal(Warehouse):
    """Only the members that docs/warehouses.md asks for, and only what a migration needs."""

    engine = "Minimal"
    dialect = sa.create_engine("sqlite://").dialect

    def _stream(self, query):
        with closing(sqlite3.connect(self.url.database)) as client:
            cursor = client.execute(self.sql(query))
            rows = as_arrow([column[0] for column in cursor.description], [cursor.fetchall()])
        for name in {"as_of", "published_at"} & set(rows.column_names):
            place = rows.column_names.index(name)
            rows = rows.set_column(place, name, rows[name].cast(pa.timestamp("us")))
        return rows.to_reader()

    def _execute(self, statement):
        with closing(sqlite3.connect(self.url.database, isolation_level=None)) as client:
            client.execute(self.sql(statement))

    def _append(self, table, rows):
        self._execute(table.insert().values(rows.to_pylist()))

    def _insert_once(self, table, row):
        self._execute(table.insert().values(row))
        return True

    @staticmethod
    def _error_kind(error):
        return MissingTableError if "no such table" in str(error) else SQLite._error_kind(error)

    def close(self):
        pass


def test_an_adapter_with_only_the_documented_members_migrates(new_old):
    old = new_old("sqlite")
    before = contents(old)
    Store(Minimal(sa.make_url(old.url), Path(), False), None).migrate()
    assert_migrated(old)
    assert_keeps(old, before)


def test_a_replaced_view_keeps_its_security_options(new_old):
    old = new_old("postgresql")
    query = sa.select(sa.cast(sa.column("reloptions"), sa.Text).label("options"))
    query = query.select_from(sa.table("pg_class")).where(sa.column("relname") == "abnet_results")
    with connect(old.url) as warehouse:
        warehouse.execute(Verbatim("alter view abnet_results set (security_barrier = true)"))
        Store(warehouse, None).migrate()
        assert warehouse.rows(query) == [{"options": "{security_barrier=true}"}]
    assert "population" in old.read("abnet_results")


def test_the_views_that_no_migration_replaces_are_still_those_of_format_1():
    views = public_views(StoreTables(None))
    texts = (
        str(views[name].compile(compile_kwargs={"literal_binds": True}))
        for name in sorted(AS_IN_FORMAT_1)
    )
    assert [hashlib.md5(text.encode()).hexdigest()[:6] for text in texts] == ["2b0e07", "7f33a7"]
