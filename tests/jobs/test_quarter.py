import pytest

from tests.support.quarter import Quarter
from tests.support.workspace import Workspace


@pytest.mark.parametrize("engine", ["duckdb", "postgresql"])
def test_a_quarter_is_served_as_meant_and_its_effects_are_recovered(
    engine, tmp_path, new_warehouse_url
):
    effects = Quarter(Workspace(tmp_path, new_warehouse_url(engine)), 2000, seed=0).run()
    assert effects.truth.between(effects.ci_low, effects.ci_high).all()
    assert (effects.estimate / effects.truth).between(0.7, 1.3).all()
    assert set(effects.doubts.sum()) <= {"cluster_count"}
