"""The readout of users who came after the freeze."""

import numpy as np
import pytest

from abnet import Experiment
from tests.job_fixtures import PEOPLE, USERS
from tests.support.entries import D3, KEYS, arrive, difference, in_window, rows_of, with_arrivals
from tests.support.serving import on

METRICS = [{"name": "n"}, D3, {"name": "before", "table": "old"}]


def check_of(results):
    return next((check for check in results.health if check.name == "new_users"), None)


def test_new_users_count_from_their_own_entry_and_change_nothing_else(each_workspace):
    workspace = each_workspace
    workspace.put("old", PEOPLE)
    experiment, entry, events = with_arrivals(workspace, metrics=METRICS)
    analyzed = experiment.analyze(as_of=on(10))
    results, rows = analyzed.results, rows_of(analyzed.results.new_users)
    total = in_window(entry, 0, 99, events[events["at"] < on(10)]).groupby("user_id").n.sum()
    active = in_window(entry, 3, 4, events).groupby("user_id").size() > 0
    expected = (
        difference(workspace, total, entry.index)[0],
        difference(workspace, active, entry.index[entry == on(4, 6)])[0],
    )
    assert rows.estimate.tolist() == pytest.approx(expected)
    assert rows.users.tolist() == [600, 300] and rows.note.isna().all()
    assert (rows.effective_clusters <= PEOPLE.school.nunique()).all()
    assert check_of(results).status == "pass" and "no readout of 'before'" in " ".join(
        results.notes
    )
    stored = workspace.read("abnet_new_users").set_index("metric").loc[rows.index]
    assert stored.estimate.tolist() == pytest.approx(expected)
    assert {*stored.population, analyzed.summary()["new_users"][0]["population"]} == {"new users"}
    assert workspace.read("abnet_results").population.isna().all()
    assert set(rows_of(results.effects).users) == {USERS}


@pytest.mark.parametrize(
    ("shares", "gap", "words"),
    [((0.1, 0.3), 0, "For every 100 existing"), ((0.2, 0.2), 2, "in 'before'")],
)
def test_arms_that_choose_the_new_users_are_caught(workspace, shares, gap, words):
    users = {"table": "users"}
    analysis = KEYS["analysis"] | {"covariates": ["before"]}
    experiment = Experiment(
        workspace.spec(
            **KEYS
            | {"users": users, "analysis": analysis, "outcomes": users}
            | {"metrics": [{"name": "user_id"}]}
        )
    )
    experiment.assign(as_of=on(1))
    is_treated = workspace.assignments().arm.rename(int).sort_index() == "treatment"
    inviters = PEOPLE[np.random.default_rng(0).random(USERS) < np.take(shares, 1 * is_treated)]
    arrive(workspace, inviters.assign(before=inviters.before + gap * is_treated), USERS)
    experiment.assign(as_of=on(4))
    results = experiment.analyze().results
    assert check_of(results).status == "warn" and words in check_of(results).message
    assert results.healthy and results.new_users.note.str.contains("may have chosen").all()
    assert results.new_users.users.tolist() == [len(inviters)]


def test_one_new_user_has_no_estimate_and_none_have_no_rows(workspace):
    experiment, *_ = with_arrivals(workspace, count=1, metrics=METRICS[:2])
    results = experiment.analyze(as_of=on(4)).results
    assert results.new_users.empty and check_of(results) is None
    results = experiment.analyze(as_of=on(6)).results
    assert results.healthy and results.new_users.estimate.isna().all()
    assert "2026-02-08 06:00" in rows_of(results.new_users).note["d3"]
