"""Layers that take traffic back and holdouts across experiments, on either backend."""

import numpy as np
import pandas as pd
import pytest

from abnet import Experiment
from abnet.errors import DataError, SpecError
from tests.job_fixtures import MEASURED, PEOPLE, SAMPLE, USERS, join, outcomes_of, overall
from tests.support.serving import on, served

HOLDOUT = {"arms": {"control": 0.25, "treatment": 0.75}}
NEWCOMERS = {5000 + n: [20 * n] for n in range(80)}


@pytest.fixture(params=["local", "small://"])
def new(request, workspace, small_engine):
    def experiment(name, design, **keys):
        usual = {"users": {"table": "users"}, "communities": {"k": 1}, "engine": request.param}
        return Experiment(workspace.spec(name=name, design=design, **usual | keys))

    return experiment


def held(workspace):
    return set(workspace.assignments("q1").query("arm == 'control'").index)


def test_a_stopped_experiment_hands_on_its_traffic_with_its_arms_balanced(workspace, new):
    design = {"layer": "feed", "traffic": 0.5, "cluster": "school"}
    first, second, third = (new(name, design, ends=on(9)) for name in ("a", "b", "c"))
    first.assign(as_of=on(1))
    second.assign(as_of=on(1))
    first.stop(as_of=on(5))
    with pytest.raises(SpecError, match="has room for 0,"):
        third.assign(as_of=on(4))
    third.assign(as_of=on(5))
    then, now = (workspace.assignments(name).groupby("cluster_id").arm.first() for name in "ac")
    counts = pd.crosstab(then, now)
    assert then.index.equals(now.index) and counts.diff(axis=1).abs().max(axis=None) <= 2
    with pytest.raises(SpecError, match=r"'b' has 0\.5, 'c' has 0\.5"):
        new("d", design).assign(as_of=on(10))
    assert workspace.read("abnet_ties").run_id.nunique() == 1


def test_untouched_traffic_is_taken_first_and_the_rest_in_pieces(workspace, new):
    def users(name, traffic):
        experiment = new(name, {"layer": "feed", "traffic": traffic, "cluster": "school"})
        experiment.assign(as_of=on(1))
        return experiment, set(workspace.assignments(name).index)

    (first, stopped), (_, running) = users("a", 0.25), users("b", 0.25)
    first.stop(as_of=on(1))
    fresh = users("c", 0.25)[1]
    assert not fresh & (stopped | running)
    assert users("d", 0.5)[1] == set(map(str, range(USERS))) - running - fresh


def test_a_run_for_a_date_before_traffic_was_handed_on_takes_none_of_it(workspace, new):
    def assigned(name, traffic, moment):
        experiment = new(name, {"layer": "feed", "traffic": traffic, "cluster": "school"})
        experiment.assign(as_of=moment)
        return experiment

    assigned("a", 0.75, on(1)).stop(as_of=on(2, 10))
    assigned("b", 0.5, on(2, 11))
    with pytest.raises(SpecError, match="has room for 0,"):
        assigned("c", 0.25, on(2))


@pytest.mark.parametrize("clusters", [{}, {"cluster": "school"}])
def test_a_holdout_is_kept_out_of_other_clusters_ramps_and_estimates(workspace, new, clusters):
    new("q1", HOLDOUT).assign(as_of=on(1))
    keys = {"holdout": "q1", "traffic": 0.5, "ramp": [{"starts": on(3), "traffic": 1}]}
    experiment = new("invites", keys | clusters, seed=3, **MEASURED)
    experiment.assign(as_of=on(1))
    experiment.assign(as_of=on(3))
    table = workspace.assignments()
    assert set(table.index) == set(map(str, range(USERS))) - held(workspace)
    workspace.put("outcomes", outcomes_of(table))
    results = experiment.analyze(phase=2).results
    effect = overall(results)
    assert results.healthy and effect.users == len(table) and effect.ci_low < 2 < effect.ci_high


def test_new_users_join_the_holdout_first_whichever_job_runs(workspace, new):
    holdout, experiment = new("q1", HOLDOUT), new("invites", {"holdout": "q1"})
    holdout.assign(as_of=on(1))
    experiment.assign(as_of=on(1))
    join(workspace, NEWCOMERS)
    experiment.assign(as_of=on(2))
    assert holdout.assign(as_of=on(2)).outcome == "unchanged"
    arms = workspace.assignments("q1").arm
    assert all(arms[str(user)] == arms[str(friend)] for user, (friend,) in NEWCOMERS.items())
    assert set(workspace.assignments().index) == set(arms.index) - held(workspace)
    assert any(int(user) >= 5000 for user in held(workspace))


def test_a_holdout_takes_in_users_whom_its_own_source_lacks(workspace, new):
    few = {"query": "SELECT * FROM users WHERE user_id % 10 > 0"}
    (holdout := new("q1", HOLDOUT | {"cluster": "school"}, users=few)).assign(as_of=on(1))
    ids = {"query": "SELECT user_id FROM users"}
    new("invites", {"holdout": "q1"}, users=ids).assign(as_of=on(1))
    with pytest.raises(SpecError, match="is a holdout"):
        holdout.pause()
    assert workspace.assignments("q1").kind.value_counts()["new"] == USERS // 10
    assert not held(workspace) & set(workspace.assignments().index)


def test_a_uuid_is_held_out_in_any_case(workspace, new):
    ids = np.array([f"{n:08x}-abcd-4000-8000-00000000abcd" for n in range(USERS)])
    workspace.put("edges", SAMPLE.edges.map(ids.__getitem__))
    workspace.put("users", PEOPLE.assign(user_id=ids))
    new("q1", HOLDOUT).assign(as_of=on(1))
    workspace.put("users", PEOPLE.assign(user_id=np.char.upper(ids)))
    experiment = new("invites", {"holdout": "q1", "traffic": 0.5})
    experiment.assign(as_of=on(1))
    experiment.launch("treatment", as_of=on(2))
    assert set(served(workspace, on(2))) == {user.upper() for user in set(ids) - held(workspace)}


def test_ids_of_another_kind_do_not_join_a_holdout(workspace, new):
    new("q1", HOLDOUT).assign(as_of=on(1))
    workspace.put("edges", SAMPLE.edges.map("app:{}".format))
    workspace.put("users", PEOPLE.assign(user_id=PEOPLE.user_id.map("app:{}".format)))
    with pytest.raises(DataError, match="kind of id"):
        new("invites", {"holdout": "q1"}).assign(as_of=on(1))
    assert len(workspace.read("abnet_runs")) == 1


def test_a_layer_keeps_its_holdout_unless_told_otherwise(workspace, new):
    (holdout := new("q1", HOLDOUT)).assign(as_of=on(1))
    design = {"layer": "feed", "traffic": 0.25, "cluster": "school"}
    for name, keys in {"a": {"holdout": "q1"}, "b": {}, "c": {"holdout": 0}}.items():
        new(name, design | keys).assign(as_of=on(1))
        assert bool(held(workspace) & set(workspace.assignments(name).index)) == (name == "c")
    holdout.stop(as_of=on(2))
    with pytest.raises(SpecError, match="is stopped or launched, and keeps nobody out"):
        new("d", design | {"holdout": "q1"}).assign(as_of=on(2))


def test_no_pin_or_later_change_treats_a_user_who_is_held_out(workspace, new):
    design = HOLDOUT | {"traffic": 0.8}
    new("q1", design).assign(as_of=on(1))
    with pytest.raises(SpecError, match="are in the holdout 'q1'"):
        pins = {min(held(workspace)): "treatment"}
        new("invites", {"holdout": "q1", "pinned": pins}).assign(as_of=on(1))
    pins = dict.fromkeys(map(str, NEWCOMERS), "treatment")
    new("invites", {"holdout": "q1", "pinned": pins}).assign(as_of=on(1))
    join(workspace, NEWCOMERS)
    new("q1", design).assign(as_of=on(2))
    assert not held(workspace) & set(pins)
    for change, problem in [
        ({"traffic": 1}, "is a holdout, and more traffic"),
        ({"pinned": {"staff": "control"}}, "is a holdout in use"),
    ]:
        with pytest.raises(SpecError, match=problem):
            new("q1", design | change).assign(as_of=on(2))
    with pytest.raises(SpecError, match="holdout was q1 and is now 0"):
        new("invites", {"holdout": 0, "pinned": pins}).assign(as_of=on(2))


@pytest.mark.parametrize(
    ("design", "keys", "problem"),
    [
        (None, {}, "has no experiment 'q1'"),
        ({"traffic": 0.5, "ramp": [{"starts": on(9), "traffic": 1}]}, {}, "has a ramp to come"),
        ({"layer": "feed"}, {}, "is in a layer"),
        ({}, {"starts": on(5)}, "takes the days before to be untreated"),
    ],
)
def test_an_experiment_that_cannot_be_a_holdout_is_refused(workspace, design, keys, problem):
    if design is not None:
        design = design | {"method": "user"}
        Experiment(workspace.spec(name="q1", design=design, **keys)).assign(as_of=on(1))
    with pytest.raises(SpecError, match=problem):
        Experiment(workspace.spec(design={"holdout": "q1"})).assign(as_of=on(1))


def test_a_plan_leaves_the_holdout_out(workspace):
    keys = {"users": {"table": "users", "baseline": "before"}, "communities": {"k": 1}}
    Experiment(workspace.spec(name="q1", design=HOLDOUT, **keys)).assign()
    experiment = Experiment(workspace.spec(design={"holdout": "q1"}, **keys))
    assert experiment.plan().plan.design.summary()["users"] == USERS - len(held(workspace))
    assert experiment.assign().added == USERS - len(held(workspace))
