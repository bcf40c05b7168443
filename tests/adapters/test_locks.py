"""A warehouse that someone else holds is waited for, and then named."""

import sqlite3
import subprocess
import sys
import threading
import time
from contextlib import closing, contextmanager

import duckdb
import pytest
import sqlalchemy as sa
from click.testing import CliRunner

from abnet import WarehouseError
from abnet.cli.main import main
from abnet.warehouse.adapters import connect
from abnet.warehouse.protocol import Verbatim
from tests.job_fixtures import stocked
from tests.warehouse_fixtures import put_table

BRIEF = 0.2
HOLDS = {
    "duckdb": "import duckdb; held = duckdb.connect(path)",
    "duckdb, read-only": "import duckdb; held = duckdb.connect(path, read_only=True)",
    "sqlite": "import sqlite3; held = sqlite3.connect(path); held.execute('BEGIN EXCLUSIVE')",
}
HOLDS["sqlite, writing"] = HOLDS["sqlite"].replace("EXCLUSIVE", "IMMEDIATE")


@pytest.fixture
def wait(monkeypatch):
    def set_wait(engine, seconds):
        monkeypatch.setattr(f"abnet_adapters.{engine}.LOCK_WAIT_SECONDS", seconds)

    return set_wait


@contextmanager
def soon(release):
    """Releases a lock well after a brief wait would have ended."""
    timer = threading.Timer(4 * BRIEF, release)
    timer.start()
    try:
        yield
    finally:
        timer.join()


def run(command, spec, code):
    result = CliRunner().invoke(main, [command, str(spec)], catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result.stderr


@pytest.mark.parametrize("hold", HOLDS)
def test_a_file_that_another_process_holds(hold, tmp_path, wait):
    engine, path = hold.partition(",")[0], tmp_path / "held.db"
    spec = stocked(tmp_path, f"{engine}:///{path}").write_spec(design={"method": "user"})
    code = f"import sys; path = sys.argv[1]; {HOLDS[hold]}; print(flush=True); sys.stdin.read()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code, path], **pipes) as other:
        other.stdout.readline()
        wait(engine, BRIEF)
        message = run("assign", spec, 4)
        assert f"{path} is locked" in message and "try again" in message
        assert engine == "sqlite" or f"(PID {other.pid})" in message
        wait(engine, 30)
        with soon(other.stdin.close):
            run("assign", spec, 0)


@pytest.mark.parametrize(
    "hold",
    [
        lambda path: duckdb.connect(path, read_only=True),
        lambda path: duckdb.connect(path, config={"threads": 1}),
        lambda path: duckdb.connect().execute(f"ATTACH '{path}'"),
    ],
)
def test_a_duckdb_file_that_this_process_holds(hold, tmp_path, wait):
    duckdb.connect(path := tmp_path / "held.db").close()
    with hold(path) as held:
        wait("duckdb", BRIEF)
        with pytest.raises(WarehouseError, match=r"held\.db is locked.*this process.*close\(\)"):
            connect(path)
        wait("duckdb", 30)
        with soon(held.close):
            connect(path).close()


def test_a_reader_shares_the_connection_of_a_notebook(tmp_path):
    with duckdb.connect(path := tmp_path / "held.db") as notebook:
        notebook.execute("CREATE TABLE things (n INT)")
        with connect(path, read_only=True) as warehouse:
            assert warehouse.exists(sa.table("things"))


@pytest.mark.parametrize("work", ["INSERT INTO things VALUES (zeroblob(1e5))", "SELECT 1"])
def test_sqlite_outwaits_a_rival_that_is_at_work(work, tmp_path, wait):
    wait("sqlite", BRIEF)
    path = tmp_path / "held.db"
    with connect(f"sqlite:///{path}") as warehouse:
        table = put_table(warehouse, "things", {"n": [1]})
        with closing(sqlite3.connect(path, check_same_thread=False)) as rival:
            rival.executescript(f"PRAGMA cache_size = 1; BEGIN; SELECT * FROM things; {work}")

            def finish():
                for _ in range(80):
                    rival.execute(work)
                    time.sleep(BRIEF / 20)
                rival.commit()

            thread = threading.Thread(target=finish)
            thread.start()
            try:
                warehouse.execute(table.insert().values(n=2))
            finally:
                thread.join()
        assert len(warehouse.read(sa.select(table).where(table.c.n == 2))) == 1


@contextmanager
def transaction(url, sql):
    with connect(f"{url}?application_name=loader") as other:
        for step in ("BEGIN", sql):
            other.execute(Verbatim(step))
        yield lambda: other.execute(Verbatim("COMMIT"))


@pytest.mark.parametrize("source", ["edges", "ties"])
def test_a_postgresql_source_that_is_locked(source, tmp_path, new_warehouse_url, wait):
    workspace = stocked(tmp_path, new_warehouse_url("postgresql"))
    workspace.execute("CREATE VIEW ties AS SELECT * FROM edges")
    spec = workspace.write_spec(graph={"table": source}, design={"method": "user"})
    with transaction(workspace.url, "LOCK edges, users") as commit:
        wait("postgresql", BRIEF)
        message = run("assign", spec, 4)
        assert "public.edges is locked by process" in message and "role abnet, loader" in message
        assert ("public.users" in message) == (source == "ties")
        wait("postgresql", 30)
        with soon(commit):
            run("assign", spec, 0)


@pytest.mark.parametrize(("place", "setting"), [("url", "0"), ("url", "5min"), ("role", "5min")])
def test_a_users_own_lock_timeout_stands(place, setting, new_warehouse_url, wait):
    wait("postgresql", BRIEF)
    url = own = new_warehouse_url("postgresql")
    with connect(url) as warehouse:
        table = put_table(warehouse, "things", {"n": [1]})
        if place == "url":
            own += f"?options=-c%20lock_timeout%3D{setting}"
        else:
            role = f"abnet IN DATABASE {warehouse.url.database}"
            warehouse.execute(Verbatim(f"ALTER ROLE {role} SET lock_timeout = '{setting}'"))
    with transaction(url, "LOCK things") as commit, connect(own) as warehouse, soon(commit):
        assert len(warehouse.read(sa.select(table))) == 1


def test_a_sweep_outwaits_a_rival_and_the_limit_returns(new_warehouse_url, wait):
    wait("postgresql", BRIEF)
    with connect(url := new_warehouse_url("postgresql")) as warehouse:
        table = put_table(warehouse, "things", {"n": [1]})
        with transaction(url, "DELETE FROM things") as commit, soon(commit):
            warehouse.execute(table.delete())
        limit = sa.select(sa.func.current_setting("lock_timeout").label("limit"))
        assert warehouse.rows(limit) == [{"limit": "200ms"}]
        with transaction(url, "LOCK things IN SHARE MODE"), pytest.raises(WarehouseError) as caught:
            put_table(warehouse, "things", {"n": [2]})
        assert "public.things is locked" in str(caught.value)
