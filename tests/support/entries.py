"""Events around an experiment, and plain figures from them for metrics that count from entry."""

import numpy as np
import pandas as pd

from abnet import Experiment
from tests.job_fixtures import PEOPLE, USERS
from tests.support.serving import on

_RANDOM, _COUNT = np.random.default_rng(0), 12 * USERS
EVENTS = pd.DataFrame({
    "user_id": _RANDOM.integers(USERS, size=_COUNT),
    "at": on(2) + pd.to_timedelta(_RANDOM.choice(25 * 86_400, _COUNT, False) - 864_000, "s"),
    "kind": _RANDOM.choice(["view", "cart", "order"], _COUNT),
    "n": _RANDOM.normal(1, 1, _COUNT),
})  # fmt: skip
D3 = {"name": "d3", "aggregate": "any", "window": {"from": "3 days", "to": "4 days"}}
FUNNEL = ["kind = 'view'", "kind = 'cart'", "kind = 'order'"]
KEYS = {
    "users": {"table": "users"},
    "communities": {"k": 1},
    "design": {"cluster": "school"},
    "outcomes": {"table": "events", "time": "at"},
    "metrics": [D3],
    "analysis": {"estimator": "difference", "permutations": 0},
    "starts": on(2),
    "ends": on(16),
}
RAMP = KEYS["design"] | {
    "traffic": 0.4,
    "ramp": [{"starts": on(4), "traffic": 0.7}, {"starts": on(9), "traffic": 1}],
}


def in_window(entry, first, last, events=EVENTS):
    """The events from `first` up to `last` days after their users' `entry`."""
    days = (events["at"] - pd.to_datetime(events.user_id.map(entry))) / pd.Timedelta(days=1)
    return events[days.between(first, last, "left")]


def difference(workspace, values, users=None):
    """Treatment less control, and control, of values by user in which the absent have zero."""
    arm = workspace.assignments().arm.rename(int)
    arm = arm if users is None else arm[users]
    means = values.astype(float).reindex(arm.index).fillna(0).groupby(arm).mean()
    return means["treatment"] - means["control"], means["control"]


def rows_of(effects):
    return effects[effects.is_primary & effects.community.isna()].set_index("metric")


def arrive(workspace, alike, first_id):
    """Adds users who are like these, and in their schools. Returns their ids."""
    ids = first_id + np.arange(len(alike))
    workspace.put("users", alike.assign(user_id=ids), append=True)
    return ids


def with_arrivals(workspace, count=300, **keys):
    """An experiment that gains users twice, each one's entry, and events from before it too."""
    experiment, entries = Experiment(workspace.spec(**KEYS | keys)), []
    experiment.assign(as_of=on(1))
    for wave, moment in enumerate([on(4, 6), on(7)]):
        ids = arrive(workspace, PEOPLE.sample(count, random_state=wave), USERS + wave * count)
        entries.append(pd.Series(moment, ids))
        experiment.assign(as_of=moment)
    theirs = EVENTS[EVENTS.user_id < 2 * count]
    events = pd.concat([EVENTS, theirs.assign(user_id=theirs.user_id + USERS)], ignore_index=True)
    workspace.put("events", events)
    return experiment, pd.concat(entries), events
