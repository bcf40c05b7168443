"""One experiment's whole life, which must be served alike on every engine."""

from datetime import UTC, datetime

import pandas as pd
import sqlalchemy as sa
from openfeature.evaluation_context import EvaluationContext

from abnet.jobs.api import Experiment
from abnet.warehouse.adapters import connect
from abnet_adapters.openfeature import AbnetProvider
from tests.support.workspace import Workspace


def on(day: int, hour: int = 0) -> datetime:
    return datetime(2026, 2, day, hour, tzinfo=UTC)


def serving(workspace: Workspace) -> pd.DataFrame:
    """Snowflake's stand-in sends a NULL time as 1970, so the engine says which rows are open."""
    names = "experiment", "user_id", "arm", "valid_from", "valid_to"
    view = sa.table("abnet_serving", *map(sa.column, names))
    is_open = sa.case((view.c.valid_to.is_(None), 1), else_=0).label("is_open")
    with connect(workspace.url, read_only=True) as warehouse:
        rows = warehouse.read(sa.select(view, is_open)).to_pandas()
    starts, ends = (pd.to_datetime(rows[name], utc=True) for name in names[-2:])
    return rows.assign(valid_from=starts, valid_to=ends.mask(rows.is_open == 1))


def at_moment(rows: pd.DataFrame, moment: datetime) -> pd.DataFrame:
    """Of `serving`."""
    return rows[(rows.valid_from <= moment) & ~(rows.valid_to <= moment)]


def arms_in(rows: pd.DataFrame, moment: datetime, name: str = "invites") -> dict[str, str]:
    own = at_moment(rows[rows.experiment == name], moment)
    assert own.user_id.is_unique
    return dict(zip(own.user_id, own.arm, strict=True))


def served(workspace: Workspace, moment: datetime, name: str = "invites") -> dict[str, str]:
    return arms_in(serving(workspace), moment, name)


def provided(provider: AbnetProvider, name: str, ids: list[str]) -> dict[str, str]:
    """The arms of those who do not get the default."""
    resolve = provider.resolve_string_details
    found = {user: resolve(name, "", EvaluationContext(user)).value for user in ids}
    return {user: arm for user, arm in found.items() if arm}


def live_and_compare(workspace: Workspace, count: int, **keys: object) -> None:
    """Under a holdout, it is paused, resumed, launched, retired and stopped."""
    design = {"arms": {"control": 0.2, "treatment": 0.8}}
    holdout = Experiment(workspace.spec(**keys, name="q1", design=design))
    holdout.assign(as_of=on(1))
    design = {"traffic": 0.5, "holdout": "q1"}
    experiment = Experiment(workspace.spec(**keys, design=design, starts=on(2)))
    experiment.assign(as_of=on(1))
    experiment.pause(as_of=on(3), reason="It's 100% \\ broken; --")
    experiment.resume(as_of=on(4))
    experiment.launch("treatment", as_of=on(5))
    assert experiment.retire().shared_with == ["q1"]
    holdout.stop(as_of=on(6))
    assert holdout.retire().deleted > count and workspace.read("abnet_ties").empty
    experiment.stop(as_of=on(7))

    ids, drawn = list(map(str, range(count))), workspace.assignments().arm.to_dict()
    held = set(workspace.assignments("q1").query("arm == 'control'").index)
    assert held and set(drawn.values()) == {"control", "treatment"} and not held & set(drawn)
    expected = {
        1: {},
        2: drawn,
        3: dict.fromkeys(drawn, "control"),
        4: drawn,
        5: dict.fromkeys(set(ids) - held, "treatment"),
        6: dict.fromkeys(ids, "treatment"),
        7: dict.fromkeys(ids, "control"),
    }
    rows, clock = serving(workspace), []
    provider = AbnetProvider(workspace.url, experiments=["invites"], clock=lambda: clock[-1])
    provider.refresh()
    for day, arms in expected.items():
        clock.append(on(day))
        assert arms_in(rows, on(day)) == provided(provider, "invites", ids) == arms
    file = experiment.export("parquet", path=workspace.folder / "arms.parquet", as_of=on(5)).path
    assert pd.read_parquet(file).set_index("user_id").arm.to_dict() == expected[5]
