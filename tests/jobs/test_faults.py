"""A few of the faults of benchmarks/faults.py, on real processes and a real server."""

from functools import partial

from tests.support.faults import Trials
from tests.support.rivals import Rivals
from tests.support.workspace import Workspace


def test_a_kill_a_race_and_a_stopped_server_leave_a_whole_table(tmp_path, postgres_server):
    trials = Trials(lambda: Workspace(tmp_path, postgres_server.new_database()), users=1000)
    for fault in (trials.kill, trials.race, partial(trials.stop, postgres_server)):
        found = trials.run(fault, 2)
        assert found.total() == 2 and not any("WRONG" in outcome for outcome in found), found


def test_kills_and_races_among_commands_leave_one_state(tmp_path, postgres_server):
    rivals = Rivals(lambda: Workspace(tmp_path, postgres_server.new_database()), 1000, wait=30)
    found = rivals.kills(1) + rivals.races(1)
    assert found.total() >= 5 and not any("WRONG" in outcome for outcome in found), found
