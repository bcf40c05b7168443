"""A quantile of events on an engine, against one machine's."""

import numpy as np
import pandas as pd
import pytest

from abnet.jobs.assign import assign
from abnet.sources import histograms
from abnet.spec.values import as_moment
from tests.job_fixtures import USERS, stocked
from tests.spark.test_jobs import assert_same_analysis


@pytest.mark.parametrize("exact", [10**6, 0])
def test_an_engine_finds_the_same_quantile(
    tmp_path, new_warehouse_url, small_engine, exact, monkeypatch
):
    monkeypatch.setattr(histograms, "EXACT_EVENTS", exact)
    workspace, random = stocked(tmp_path, new_warehouse_url("duckdb")), np.random.default_rng(0)
    events = pd.DataFrame({
        "user_id": random.integers(USERS, size=20_000),
        "at": pd.Timestamp("2026-02-01") + pd.to_timedelta(random.integers(-168, 168, 20_000), "h"),
        "ms": random.lognormal(5, 0.5, 20_000).round(1),
    })  # fmt: skip
    workspace.put("events", events)
    keys = {
        "starts": "2026-02-01",
        "ends": "2026-02-08",
        "outcomes": {"table": "events", "time": "at"},
        "metrics": [{"name": "ms", "quantile": 0.9, "of": "events"}],
    }
    assign(workspace.spec(**keys), as_of=as_moment("2026-01-31"))
    row = assert_same_analysis(workspace, small_engine, keys).effects.iloc[0]
    assert row.control_mean == pytest.approx(events.ms.quantile(0.9), rel=0.05)
