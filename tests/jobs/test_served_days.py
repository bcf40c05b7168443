"""An analysis counts only the time in which the arms were served."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from abnet import Experiment
from abnet.analysis.estimand import Window
from abnet.errors import DataError
from tests.job_fixtures import USERS, overall
from tests.support.serving import arms_in, on, serving

KEYS = {
    "users": {"table": "users"},
    "communities": {"k": 1},
    "design": {"cluster": "school"},
    "outcomes": {"table": "events", "time": "at"},
    "metrics": [{"name": "n"}],
    "analysis": {"estimator": "difference", "permutations": 0},
    "starts": on(2),
    "ends": on(16),
}


@pytest.fixture
def start(workspace):
    def started(**keys):
        experiment = Experiment(workspace.spec(**KEYS | keys))
        experiment.assign(as_of=on(1))
        return experiment

    return started


def live(workspace, *, daily=False):
    """Each user has an event in every six hours, worth 1, or 2 while they are treated."""
    rows, random, events = serving(workspace), np.random.default_rng(0), []
    ids = pd.Series(np.arange(USERS)).astype(str)
    for moment in pd.date_range(on(1), on(20), freq="6h"):
        value = 1 + (ids.map(arms_in(rows, moment)) == "treatment") + random.normal(0, 0.01, USERS)
        at = moment + pd.to_timedelta(random.integers(21_600, size=USERS), "s")
        events.append(pd.DataFrame({"user_id": ids, "at": at, "n": value}))
    found = pd.concat(events)
    if daily:
        found = found.groupby(["user_id", found["at"].dt.floor("D")]).n.sum().reset_index()
    workspace.put("events", found)


def status_of(results, name):
    return next((check.status for check in results.health if check.name == name), None)


@pytest.mark.parametrize(("daily", "days"), [(False, 11.75), (True, 11)])
def test_paused_time_is_left_out_and_so_is_a_daily_total_that_it_cuts(
    workspace, start, daily, days
):
    experiment = start()
    experiment.pause(as_of=on(5, 12))
    experiment.resume(as_of=on(7, 18))
    live(workspace, daily=daily)
    results = experiment.analyze().results
    effect = overall(results)
    assert [effect.estimate, effect.control_mean] == pytest.approx([4 * days] * 2, rel=1e-3)
    assert results.healthy and not results.interim and status_of(results, "served_days") is None
    rows = results.rows[results.rows.source.str.contains("events")].groupby("status").rows.sum()
    assert rows["used"] == USERS * days * (1 if daily else 4)
    assert rows.sum() == len(workspace.read("events"))


def test_a_ramp_is_scaled_by_its_served_days_and_drops_a_phase_that_had_none(workspace, start):
    ramp = [{"starts": on(5), "traffic": 0.7}, {"starts": on(9), "traffic": 1}]
    experiment = start(design=KEYS["design"] | {"traffic": 0.4, "ramp": ramp})
    experiment.assign(as_of=on(5))
    experiment.pause(as_of=on(5))
    experiment.resume(as_of=on(10))
    experiment.assign(as_of=on(10))
    live(workspace)
    results = experiment.analyze().results
    assert overall(results).estimate == pytest.approx(4 * 9, rel=1e-3)
    assert set(results.phases.phase) == {1, 3}
    with pytest.raises(DataError, match="Phase 2 has no outcomes"):
        experiment.analyze(phase=2)


def test_a_step_counts_from_when_it_was_enrolled(workspace, start):
    experiment = start(design={"traffic": 0.5, "ramp": [{"starts": on(5), "traffic": 1}]})
    experiment.assign(as_of=on(9, 6))
    live(workspace)
    assert overall(experiment.analyze().results).estimate == pytest.approx(4 * 14, rel=1e-3)


def test_days_before_a_late_freeze_are_left_out(workspace):
    experiment = Experiment(workspace.spec(**KEYS))
    experiment.assign(as_of=on(6), late_start=True)
    live(workspace)
    results = experiment.analyze().results
    assert overall(results).estimate == pytest.approx(4 * 10, rel=1e-3)
    assert status_of(results, "late_enrolment") == "warn"


def test_a_start_that_is_moved_into_the_past_adds_no_days(workspace, start):
    start(starts=on(12))
    experiment = Experiment(workspace.spec(**KEYS))
    experiment.assign(as_of=on(8))
    live(workspace)
    assert overall(experiment.analyze().results).estimate == pytest.approx(4 * 8, rel=1e-3)


def test_a_stop_that_cuts_every_daily_total_leaves_nothing_to_read(workspace, start):
    experiment = start()
    experiment.stop(as_of=on(2, 12))
    live(workspace, daily=True)
    with pytest.raises(DataError, match="give finer rows"):
        experiment.analyze()


@pytest.mark.parametrize("end", [Experiment.stop, lambda e, **at: e.launch("treatment", **at)])
def test_an_early_end_closes_the_window_but_buys_no_narrower_interval(workspace, start, end):
    experiment = start()
    live(workspace)
    early = overall(experiment.analyze(as_of=on(6, 12)).results)
    experiment.analyze(as_of=on(9))
    end(experiment, as_of=on(6, 12))
    live(workspace)
    analyzed = experiment.analyze(as_of=on(8))
    effect = overall(analyzed.results)
    assert analyzed.period.end == on(6, 12) and early.is_interim and not effect.is_interim
    assert (effect.estimate, effect.ci_low) == pytest.approx((early.estimate, early.ci_low))
    assert effect.estimate == pytest.approx(4 * 4.5, rel=1e-3)
    assert set(workspace.read("abnet_results").query("is_latest").window_end) == {on(6, 12)}


def test_a_paused_experiment_is_read_up_to_its_pause_until_it_resumes(workspace, start):
    experiment = start()
    experiment.pause(as_of=on(2, 18))
    live(workspace)
    analyzed = experiment.analyze(as_of=on(5), report=workspace.folder / "report.html")
    assert analyzed.period.end == on(2, 18) and analyzed.results.interim
    assert overall(analyzed.results).estimate == pytest.approx(3, rel=1e-2)


def test_a_platform_gets_the_served_days_too(workspace, start):
    experiment = start()
    experiment.pause(as_of=on(4))
    experiment.resume(as_of=on(6))
    experiment.stop(as_of=on(9))
    live(workspace)
    experiment.export("eppo")
    totals = workspace.read("abnet_eppo_metrics")
    treated = (workspace.assignments().arm == "treatment").sum()
    assert totals.numerator.sum() == pytest.approx(4 * 5 * (USERS + treated), rel=1e-3)


def test_outcomes_with_no_time_cannot_be_kept_to_the_served_days(start):
    experiment = start(outcomes={"table": "users"}, metrics=[{"name": "before"}])
    assert status_of(experiment.analyze().results, "served_days") is None
    experiment.pause(as_of=on(4))
    experiment.resume(as_of=on(6))
    assert status_of(experiment.analyze().results, "served_days") == "warn"


def test_an_experiment_that_was_never_served_has_no_outcomes(workspace, start):
    experiment = start()
    experiment.stop(as_of=on(1, 12))
    assert serving(workspace).empty
    with pytest.raises(DataError, match="before its arms had been served"):
        experiment.analyze()


@given(st.lists(st.integers(1, 27), unique=True), st.integers(1, 27), st.integers(1, 27))
def test_what_gaps_leave_of_a_window_is_its_other_days(bounds, first, last):
    moments = sorted(map(on, bounds))
    gaps = list(map(Window, moments[::2], [*moments[1::2], None]))
    left = Window(on(first), on(last)).without(gaps)
    days = [day for start, end in left for day in range(start.day, end.day)]
    assert days == [d for d in range(first, last) if sum(b <= d for b in bounds) % 2 == 0]
