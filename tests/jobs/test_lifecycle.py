"""Pausing, stopping and launching, and what is then served."""

import json
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from unittest.mock import Mock

import pandas as pd
import pytest
from click.testing import CliRunner

from abnet import Experiment
from abnet.cli.main import main
from abnet.errors import DataError, SpecError
from abnet.jobs.warehouse import run_job
from abnet.store.log import OvertakenError
from abnet.store.store import Store
from abnet_adapters.openfeature import AbnetProvider
from tests.job_fixtures import USERS, join
from tests.support.serving import on, provided, served, serving
from tests.support.workspace import moved_users

KEYS = {"users": {"table": "users"}, "communities": {"column": "country"}, "starts": on(2)}
HALF = {"cluster": "school", "traffic": 0.5}
EVERYONE = list(map(str, range(USERS)))


@pytest.fixture
def start(workspace):
    def started(**keys):
        experiment = Experiment(workspace.spec(**KEYS | {"design": HALF} | keys))
        experiment.assign(as_of=on(1))
        return experiment

    return started


def treated(workspace, moment=None, name="invites"):
    arms = served(workspace, moment or datetime.now(UTC), name)
    return {user for user in arms if arms[user] == "treatment"}


def soon(hours):
    return datetime.now(UTC) + timedelta(hours=hours)


def test_a_stop_needs_neither_the_sources_nor_a_valid_spec(workspace, start):
    start()
    workspace.execute("DROP TABLE edges")
    path = workspace.write_spec(design={"traffic": 0}, typo=1, outcomes={"query": "${UNSET}"})
    assert (
        "abnet stop"
        in CliRunner()
        .invoke(main, ["check", str(workspace.write_spec("zero.yaml", design={"traffic": 0}))])
        .output
    )
    result = CliRunner().invoke(main, ["stop", str(path), "--reason", "Crashes", "--json"])
    found = json.loads(result.stdout)
    assert (result.exit_code, found["outcome"], found["reason"]) == (0, "stopped", "Crashes")
    assert not treated(workspace) and treated(workspace, on(3))
    assert "nothing to change" in CliRunner().invoke(main, ["stop", str(path)]).output
    assert workspace.read("abnet_runs").command.tolist() == ["assign", "stop"]
    export = ["export", str(path), "--to", "csv"]
    assert [CliRunner().invoke(main, export).exit_code for _ in range(2)] == [0, 0]
    assert set(pd.read_csv(workspace.folder / "spec-assignments.csv").arm) == {"control"}
    (source := workspace.folder / "edges.csv").write_text("src,dst\n1,2\n")
    assert "may read" in CliRunner().invoke(main, [*export, "-o", str(source)]).output


def test_nothing_undoes_a_stop(workspace, start):
    experiment = start(design=HALF | {"ramp": [{"starts": on(4), "traffic": 1}]})
    first = workspace.assignments()
    experiment.stop(as_of=on(5))
    join(workspace, {5000: [1], 5001: [900]})
    for moment in (on(4), None):
        assert experiment.assign(as_of=moment).outcome == "unchanged"
        assert experiment.pause(as_of=moment).outcome == "unchanged"
        for refused in (experiment.resume, lambda **at: experiment.launch("treatment", **at)):
            with pytest.raises(SpecError, match="stopped for good"):
                refused(as_of=moment)
    assert workspace.assignments().equals(first) and not treated(workspace, on(5))


def test_an_assign_that_began_before_a_stop_is_not_published(workspace, start):
    experiment = start()

    def overtaken(store):
        experiment.stop()
        with pytest.raises(OvertakenError):
            store.publish("assign", "invites", "", {}, {})

    run_job(experiment.spec, overtaken)
    assert not treated(workspace)


def test_a_late_or_repeated_command_changes_no_history(workspace, start):
    experiment = start()
    experiment.pause(as_of=on(3))
    experiment.resume(as_of=on(4))
    assert experiment.pause(as_of=on(3)).outcome == "unchanged"
    assert treated(workspace)
    experiment.pause(as_of=on(6))
    assert experiment.resume(as_of=on(4)).state == "paused"
    with pytest.raises(SpecError, match="before 'invites' was paused"):
        experiment.resume(as_of=on(5))
    assert experiment.stop(as_of=on(5)).at == on(6)
    assert [bool(treated(workspace, on(day))) for day in range(1, 7)] == [0, 1, 0, 1, 1, 0]


def test_a_retry_at_the_very_time_of_a_pause_does_not_undo_it(workspace, start):
    experiment = start()
    for _ in range(2):
        experiment.launch("treatment", as_of=on(3))
        assert experiment.pause(as_of=on(3)).state == "paused"
    assert not treated(workspace) and len(workspace.read("abnet_runs")) == 3


def test_a_date_ahead_delays_no_stop_and_brings_nothing_forward(workspace, start):
    experiment = start(ends=soon(1))
    for early in (experiment.retire, experiment.resume, partial(experiment.launch, "treatment")):
        with pytest.raises(SpecError, match="cannot be set for later"):
            early(as_of=soon(2))
    with pytest.raises(SpecError, match="cannot be set for later"):
        experiment.stop(as_of="2072-01-01")
    assert treated(workspace)
    assert experiment.stop(as_of=soon(2)).state == "stopped" and not treated(workspace)


def test_a_control_that_is_not_first_is_refused_or_if_frozen_is_what_a_stop_serves(
    workspace, start, monkeypatch
):
    design = HALF | {"arms": ["treatment", "control"]}
    with pytest.raises(SpecError, match="Put 'control' first"):
        start(design=design)
    monkeypatch.setattr("abnet.experiment.enrolment.standing.refuse_misplaced_control", Mock())
    assert start(design=design).stop().arm == "control" and not treated(workspace)


def test_a_pause_holds_the_ramp_and_new_users_wait_in_the_control(workspace, start):
    experiment = start(design=HALF | {"ramp": [{"starts": on(4), "traffic": 1}]})
    friend = min(treated(workspace))
    experiment.pause(as_of=on(3))
    workspace.put(
        "users",
        workspace.read("users").query(f"user_id == {friend}").assign(user_id=5000),
        append=True,
    )
    assert experiment.assign(as_of=on(4)).phase == 1
    assert served(workspace, on(4))["5000"] == "control"
    experiment.resume(as_of=on(5))
    assert "5000" in treated(workspace, on(5))
    assert experiment.assign(as_of=on(6)).phase == 2
    assert len(served(workspace, on(5, 23))) < len(served(workspace, on(6))) == USERS + 1


def test_after_the_end_arms_hold_and_a_launch_reaches_all_who_came(workspace, start):
    design = {"traffic": 0.5, "layer": "feed", "holdout": 0.25}
    experiment = start(design=design, ends=on(9))
    first = workspace.assignments()
    join(workspace, {5000 + n: [10 * n] for n in range(60)})
    assert experiment.assign(as_of=on(10)).added == 0
    assert served(workspace, on(11)) == first.arm.to_dict()
    experiment.launch("treatment", as_of=on(12))
    experiment.retire()
    join(workspace, {6000 + n: [10 * n] for n in range(60)})
    assert experiment.assign(as_of=on(13)).healthy
    held, users = set(workspace.read("abnet_holdouts").user_id), workspace.read("users").user_id
    assert {user[0] for user in held if len(user) == 4} >= {"5", "6"}
    assert treated(workspace, on(13)) == set(users.astype(str)) - held
    assert treated(workspace, on(12)) == set(users[users < 6000].astype(str)) - held
    assert workspace.assignments().equals(first)


def test_a_launch_can_be_paused_changed_and_taken_back(workspace, start):
    experiment = start(design=HALF | {"arms": ["control", "a", "b"], "pinned": {"staff": "a"}})
    first = workspace.assignments()
    with pytest.raises(SpecError, match="no arm 'treatment'"):
        experiment.launch("treatment")
    experiment.launch("a", as_of=on(3))
    assert experiment.launch("a").outcome == "unchanged"
    experiment.pause(as_of=on(4))
    assert experiment.resume(as_of=on(5)).arm == "a"
    experiment.launch("b", as_of=on(6))
    experiment.stop(as_of=on(7))
    for day, arm in enumerate(["a", "control", "a", "b", "control"], 3):
        assert served(workspace, on(day)) == dict.fromkeys([*EVERYONE, "staff"], arm)
    assert moved_users(first, workspace.assignments()) == 0


def test_serving_follows_starts_when_it_moves(workspace, start):
    start()
    for day, starts in [(1, on(4)), (5, on(7))]:
        Experiment(workspace.spec(**KEYS | {"design": HALF, "starts": starts})).assign(
            as_of=on(day)
        )
    assert [bool(treated(workspace, on(day))) for day in range(2, 8)] == [0, 0, 1, 0, 0, 1]


def test_experiments_assigned_out_of_order_are_each_served_from_their_own_date(workspace, start):
    Experiment(workspace.spec(**KEYS | {"name": "later", "starts": on(20)})).assign(as_of=on(20))
    start()
    assert serving(workspace).groupby("experiment").valid_from.max().tolist() == [on(2), on(20)]


def test_a_file_before_the_start_is_empty_and_says_how_to_get_the_next(workspace, start):
    experiment = start(starts=(starts := soon(100)))
    path = workspace.folder / "arms.csv"
    exported = experiment.export("csv", path=path)
    assert exported.rows == 0 and f"--as-of {starts.isoformat()}" in exported.notes[0]
    experiment.export("csv", path=path, as_of=starts)
    file, drawn = pd.read_csv(path, dtype=str), workspace.assignments()
    assert list(file) == list(workspace.read("abnet_assignments"))
    assert file.set_index("user_id").arm.to_dict() == drawn.arm.to_dict()


def test_the_provider_serves_a_stop_without_reading_the_users(workspace, start, monkeypatch):
    experiment, provider = start(), AbnetProvider(workspace.url)
    provider.refresh()
    assert "treatment" in provided(provider, "invites", EVERYONE).values()
    experiment.stop()
    monkeypatch.delattr("abnet_adapters.openfeature._read_users")
    assert provider.refresh() == ["invites"] and provider.refresh() == []
    assert set(provided(provider, "invites", EVERYONE).values()) == {"control"}


def test_an_erased_user_is_not_served_a_launch(workspace, start):
    experiment, provider = start(), AbnetProvider(workspace.url)
    experiment.launch("treatment")
    provider.refresh()
    outside = min(set(EVERYONE) - set(workspace.assignments().index))
    experiment.erase(outside)
    provider.refresh()
    assert set(provided(provider, "invites", EVERYONE)) == set(EVERYONE) - {outside}
    assert treated(workspace) == set(EVERYONE) - {outside}


def test_experiments_on_one_graph_share_it_until_the_last_is_retired(workspace, start):
    users = {"table": "users", "baseline": "before"}
    measured = {"outcomes": {"table": "users"}, "metrics": [{"name": "before"}], "ends": on(9)}
    first, second = (start(name=name, users=users, **measured) for name in ("first", "second"))
    sizes = [len(workspace.read(name)) for name in ("abnet_ties", "abnet_traits")]
    assert workspace.read("abnet_ties").run_id.nunique() == 1 and sizes[1] == USERS
    with pytest.raises(SpecError, match="is running"):
        first.retire(as_of=on(8))
    first.analyze()
    stored = workspace.read("abnet_results")
    assert (first.retire().deleted, first.retire().shared_with) == (0, ["second"])
    with pytest.raises(DataError, match="is retired"):
        first.analyze()
    assert workspace.read("abnet_results").equals(stored) and treated(workspace, name="first")
    second.erase("7")
    assert second.analyze().results.arms.users.sum() == len(workspace.assignments("second"))
    assert sum(sizes) - 50 < second.retire().deleted < sum(sizes)
    assert workspace.read("abnet_ties").empty and workspace.read("abnet_traits").empty


def test_another_graph_or_other_ids_get_a_snapshot_of_their_own(workspace, start):
    start(name="first")
    workspace.put("edges", workspace.read("edges").iloc[100:])
    start(name="second")
    for table, columns in {"edges": ["src", "dst"], "users": ["user_id"]}.items():
        rows = workspace.read(table)
        workspace.put(table, rows.assign(**{key: "u" + rows[key].astype(str) for key in columns}))
    start(name="third")
    assert workspace.read("abnet_ties").run_id.nunique() == 3


def test_a_retire_that_was_cut_short_is_finished_by_the_next(workspace, start, monkeypatch):
    experiment = start(ends=on(9))
    with monkeypatch.context() as patch, suppress(KeyboardInterrupt):
        patch.setattr(Store, "sweep", Mock(side_effect=KeyboardInterrupt))
        experiment.retire()
    assert workspace.read("abnet_runs").command.iloc[-1] == "retire"
    assert experiment.retire().deleted > 0 and workspace.read("abnet_ties").empty
    assert experiment.retire().outcome == "unchanged"
