"""One spec on every engine, against the same spec on files."""

from pkgutil import resolve_name

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import sqlalchemy as sa

from abnet.jobs.analyze import analyze
from abnet.jobs.assign import assign
from abnet.jobs.erase import erase
from abnet.warehouse.adapters import connect
from tests.job_fixtures import PEOPLE, SAMPLE, USERS
from tests.support.serving import live_and_compare
from tests.support.workspace import Workspace
from tests.warehouse_fixtures import put_table

RANDOM = np.random.default_rng(5)
STARTS = pd.Timestamp("2020-02-01", tz="UTC")
TABLES = {
    "edges": SAMPLE.edges.assign(weight=RANDOM.random(len(SAMPLE.edges))),
    "users": PEOPLE,
    "events": pd.DataFrame({
        "user_id": RANDOM.integers(USERS, size=9000),
        "event_at": STARTS + pd.to_timedelta(RANDOM.integers(-170, 170, 9000), "h"),
        "events": RANDOM.random(9000),
    }),
}  # fmt: skip


def run(workspace, source):
    spec = workspace.spec(
        graph=source("edges") | {"weight": "weight"},
        users=source("users") | {"baseline": "before", "covariates": ["country"]},
        outcomes=source("events") | {"time": "event_at"},
        metrics=[
            {"name": "events"},
            {"name": "large", "where": "events > 0.9", "aggregate": "any"},
        ],
        analysis={"permutations": 0},
        starts="2020-02-01",
        ends="2020-02-08",
    )
    assign(spec, as_of=STARTS.to_pydatetime())
    assigned = workspace.assignments()[["arm", "cluster_id", "community", "probability"]]
    effects = analyze(spec).results.effects
    assert len(workspace.read("abnet_results")) == len(effects)
    erase(spec, ["7"])
    assert len(workspace.assignments()) == USERS - 1
    return assigned, effects[["estimate", "std_error"]]


@pytest.fixture(scope="module")
def on_files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    for name, frame in TABLES.items():
        frame.sample(frac=1, random_state=0).to_csv(folder / f"{name}.csv", index=False)
    workspace = Workspace(folder, f"duckdb:///{folder}/abnet.duckdb")
    return run(workspace, lambda name: {"file": f"{name}.csv"})


def test_the_assignment_and_the_estimates_are_the_same(tmp_path, warehouse_url, on_files):
    workspace = Workspace(tmp_path, warehouse_url)
    for name, frame in TABLES.items():
        workspace.put(name, frame)
    assigned, effects = run(workspace, lambda name: {"table": name})
    pd.testing.assert_frame_equal(assigned, on_files[0], check_dtype=False, check_exact=True)
    pd.testing.assert_frame_equal(effects, on_files[1], rtol=1e-6)


def test_an_experiment_is_served_alike_to_its_end(each_workspace):
    live_and_compare(each_workspace, USERS, users={"table": "users"}, communities={"k": 1})


@pytest.fixture
def requests_made(request, warehouse_engine, monkeypatch):
    """A count of what reaches the server, from its log or its client."""
    if warehouse_engine == "postgresql":
        log = request.getfixturevalue("postgres_server").log
        return lambda: log.read_text().count("LOG: ")
    if warehouse_engine not in ("snowflake", "bigquery"):
        pytest.skip("there is no server to count statements")
    target = {
        "snowflake": "snowflake.connector.cursor.SnowflakeCursor",
        "bigquery": "google.cloud.bigquery._http.Connection",
    }
    owner, calls = resolve_name(target[warehouse_engine]), []
    name = "execute" if warehouse_engine == "snowflake" else "api_request"
    method = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *a, **k: calls.append(1) or method(*a, **k))
    return lambda: len(calls)


def test_statements_do_not_grow_with_the_rows(warehouse_url, warehouse_engine, requests_made):
    logged = "?options=-clog_statement%3Dall" * (warehouse_engine == "postgresql")
    used = {}
    with connect(warehouse_url + logged) as warehouse:
        table = put_table(warehouse, "things", {"n": [0], "label": ["0"]})
        for count in (1000, 1_000_000):
            numbers, before = pa.array(np.arange(count)), requests_made()
            warehouse.append(table, pa.table({"n": numbers, "label": numbers.cast(pa.string())}))
            used[count] = requests_made() - before
        total = warehouse.rows(sa.select(sa.func.count().label("found")).select_from(table))
    assert total == [{"found": 1_001_001}]
    assert 0 < used[1_000_000] == used[1000] <= 5
