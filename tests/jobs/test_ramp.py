import json
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
from pydantic_core import to_json

from abnet.analysis.inference.looks import share_of_error
from abnet.cli.text import analyzed as terminal_text
from abnet.experiment.designing.question import plan_arguments
from abnet.experiment.phases import window_of
from abnet.experiment.record import load_experiment
from abnet.jobs.analyze import analyze
from abnet.jobs.assign import assign
from abnet.jobs.warehouse import run_job
from abnet.sources.times import Grid
from tests.job_fixtures import overall
from tests.support.ramp import START, Product, day, global_rows, network, ramp_keys, run_ramp

GAUSSIAN = Product(effect=0.5, users=2000)
JUST_BEGUN = ramp_keys((4, 4, 1), (0.3, 0.6, 1))
TWO_PHASES = ramp_keys((4, 3), (0.5, 1))


def primary(rows):
    return rows[rows.is_primary]


def flat(text):
    return " ".join(text.replace("\N{NO-BREAK SPACE}", " ").split())


@pytest.mark.parametrize("is_skewed", [False, True])
def test_all_phases_cover_the_truth_and_beat_the_last_alone(workspace, is_skewed):
    product = Product(is_skewed, 0.3, drift=0.04, users=2000)
    spec, truth = run_ramp(workspace, product, JUST_BEGUN, columns=30)
    whole, last = analyze(spec).results, analyze(spec, phase=3).results
    assert whole.estimand.window == (START, day(9)) and not whole.interim
    rows = global_rows(whole)
    value, low, high = product.figures(rows, 9)
    assert ((low < truth) & (truth < high)).sum() >= 25
    assert value.mean() == pytest.approx(truth.mean(), rel=0.25)
    _, *alone = product.figures(global_rows(last), 1)
    assert np.mean(high - low) < 0.85 * np.diff(alone, axis=0).mean()
    np.testing.assert_allclose(rows.relative_lift, rows.estimate / rows.control_mean)
    assert (whole.tests.query("test == 'phases_differ'").p_value < 0.05).sum() <= 4


def test_every_row_is_the_weighted_average_of_the_phases_in_the_windows_units(workspace):
    metrics = [
        {"name": "y0"},
        {"name": "rate", "numerator": "y0", "denominator": "y1"},
        {"name": "active", "value": "y0", "aggregate": "any", "where": "y0 > 13"},
        {"name": "median day", "value": "y0", "quantile": 0.5, "of": "events"},
    ]
    keys = ramp_keys((4, 4, 1), (0.4, 0.7, 1), arms=["control", "a", "treatment"])
    result = analyze(run_ramp(workspace, GAUSSIAN, keys | {"metrics": metrics}, columns=2)[0])
    results, by = result.results, ["metric", "arm", "estimator"]
    phases = results.phases.dropna(subset="estimate")
    scale = np.where(phases.metric == "y0", 9 / (phases.end - phases.start).dt.days, 1)
    combined = results.effects[results.effects.community.isna()].dropna(subset="estimate")
    for column in ("estimate", "control_mean"):
        expected = phases.assign(part=phases[column] * phases.weight * scale).groupby(by).part.sum()
        pd.testing.assert_series_equal(
            combined.set_index(by)[column].sort_index(), expected, check_names=False
        )
    assert set(combined.metric) == {each["name"] for each in metrics}
    assert (phases.weight >= 0).all()
    np.testing.assert_allclose(phases.groupby(by).weight.sum(), 1)
    parts = results.parts.query("metric == 'y0' and arm == 'a'").set_index("part").estimate
    assert parts.direct + parts.spillover == pytest.approx(overall(results).estimate)
    communities = primary(results.effects).query("metric == 'y0'").dropna(subset="community")
    assert communities.control_mean.mean() == pytest.approx(overall(results).control_mean, rel=0.3)

    # Being active on one day is not being active in four, so that phase cannot count.
    assert not phases.query("metric == 'active' and phase == 3").weight.any()
    stored = workspace.read("abnet_results").drop_duplicates("metric").set_index("metric")
    windows = stored[["window_start", "window_end"]].T.to_dict("list")
    assert (windows["y0"], windows["active"]) == ([START, day(9)], [day(4), day(8)])
    shown = {row["metric"]: row["window_start"] for row in result.summary()["results"]}
    assert (shown["y0"], shown["active"]) == (START, day(4))
    assert "The figures for active are for 4 days" in flat(terminal_text(result))


def test_each_phase_is_shown_and_a_difference_between_them_is_said(workspace, tmp_path):
    product = Product(effect=1.0, course=lambda day: 1.0 if day < 4 else 0.2, users=2000)
    spec, _ = run_ramp(workspace, product, TWO_PHASES)
    result = analyze(spec, report=tmp_path / "report.html")
    phases = json.loads(to_json(result.summary(), inf_nan_mode="null"))["phases"]
    assert [each["estimate"] for each in phases] == pytest.approx([4, 0.6], abs=0.7)
    assert phases[0]["users"] == (workspace.assignments(spec.name).phase == 1).sum()
    page = result.report.read_text(encoding="utf-8")
    for text in (terminal_text(result), result.results.to_markdown(), page):
        assert "differs between the phases" in flat(text) and "By phase" in text
    assert "phases 1 and 2, 2026-02-02 to 2026-02-09" in terminal_text(result)


def test_a_look_at_one_phase_does_not_replace_the_answer_from_all(workspace):
    spec, _ = run_ramp(workspace, GAUSSIAN, TWO_PHASES)

    def latest():
        return primary(workspace.read("abnet_results").query("is_latest")).window_start.iloc[0]

    analyze(spec, as_of=day(6))
    analyze(spec, phase=2)
    assert latest() == day(4)
    analyze(spec)
    analyze(spec, phase=2)
    assert latest() == START


def windows_of(workspace, keys, moments, **more):
    spec = workspace.spec(**keys | {"design": keys["design"] | {"cluster": "school"}} | more)
    for start in (START, *(step.starts for step in spec.design.ramp)):
        assign(spec, as_of=start)
    experiment = run_job(spec, lambda store: load_experiment(store, spec.name))
    return [window_of(spec, experiment, None, day(moment)) for moment in moments]


def test_the_looks_are_counted_over_the_whole_ramp(workspace):
    windows = windows_of(workspace, JUST_BEGUN, range(1, 10))
    assert [(each.look.day, each.look.days) for each in windows] == [(k, 9) for k in range(1, 10)]
    assert [len(each.split()) for each in windows] == [1] * 4 + [2] * 4 + [3]


@pytest.mark.parametrize(
    ("lengths", "since", "ends"),
    [
        ((3.6, 3.4, 2), 0, {1: 4, 2: 7, 3: 9}),
        ((0.25, 0.25, 8.5), 0, {1: 0.25, 2: 0.5, 3: 9}),
        ((4, 4, 1), 5, {2: 8, 3: 9}),
    ],
)
def test_phases_are_cut_at_whole_days_and_at_since(workspace, lengths, since, ends):
    keys = ramp_keys(lengths, (0.3, 0.6, 1))
    (window,) = windows_of(workspace, keys, [9], analysis={"since": day(since)})
    assert (window.start, window.before.end) == (day(since), START)
    assert {each.phase: (each.end - START) / timedelta(1) for each in window.split()} == ends


def test_a_failed_check_in_an_early_phase_fails_the_analysis(workspace):
    keys = TWO_PHASES | {"metrics": [{"name": "y0", "missing": "drop"}]}
    spec, _ = run_ramp(workspace, GAUSSIAN, keys)
    events, served = workspace.read("events"), workspace.assignments(spec.name)
    lost = served.index[served.arm == "treatment"][::2].astype(int)
    workspace.put(
        "events", events[~(events.user_id.isin(lost) & events["at"].between(START, day(3)))]
    )
    assert "missing_outcomes" not in [
        each.name for each in analyze(spec, phase=2).results.health if each.status == "fail"
    ]
    failed = [each for each in analyze(spec).results.health if each.status == "fail"]
    assert any(e.name == "missing_outcomes" and e.message.startswith("Phase 1: ") for e in failed)


def test_a_first_phase_of_a_few_clusters_is_left_out_and_fails_nothing(workspace):
    spec, truth = run_ramp(workspace, GAUSSIAN, ramp_keys((4, 3), (0.03, 1)))
    assert not analyze(spec, phase=1).healthy
    results = analyze(spec).results
    assert results.healthy and any("Phase 1 is left out" in note for note in results.notes)
    assert overall(results).estimate == pytest.approx(7 * truth[0], rel=0.3)


def test_a_metric_with_no_time_is_of_the_last_phase(workspace):
    metrics = [{"name": "y0"}, {"name": "before", "table": "survey"}]
    workspace.put("survey", workspace.read("users"))
    results = analyze(run_ramp(workspace, GAUSSIAN, TWO_PHASES | {"metrics": metrics})[0]).results
    assert results.estimand.windows == {"before": (day(4), day(7))}
    assert global_rows(results).control_mean.iloc[1] == pytest.approx(10, abs=0.3)
    assert any("of 'before' have no `time`" in note for note in results.notes)


@pytest.mark.parametrize("is_logged_early", [True, False])
def test_each_phase_has_its_own_exposure_log(workspace, is_logged_early):
    keys = ramp_keys((3, 3), (0.6, 1)) | {"exposures": {"table": "met", "time": "at"}}
    spec, _ = run_ramp(workspace, GAUSSIAN, keys)
    events = workspace.read("events")
    is_met = events.user_id % 4 > 0
    workspace.put("met", events[is_met & (is_logged_early | (events["at"] >= day(3)))])
    results = analyze(spec).results
    assert results.estimand.population and overall(results).users == 1500
    assert set(results.phases.phase) == ({1, 2} if is_logged_early else {2})
    check = next(each for each in results.health if each.name == "exposure_log")
    assert ("Phase 1 is left out" in check.message) != is_logged_early


@pytest.mark.parametrize(
    ("trend", "course", "late"),
    [("growing", lambda day: day / 10, -1.0), ("fading", lambda day: 1 - day / 12, -1 / 6)],
)
def test_an_effect_that_grows_or_fades_is_said_everywhere(workspace, tmp_path, trend, course, late):
    product = Product(effect=-1.0, course=course, users=2000)
    spec, _ = run_ramp(workspace, product, ramp_keys((14,), (1,)))
    result = analyze(spec)
    row = result.summary()["trends"][1]
    assert (row["trend"], row["part"], row["start"]) == (trend, "late", day(7))
    assert row["ci_low"] < 7 * late < row["ci_high"]
    assert result.results.tests.query("test == 'trend'").p_value.item() < 0.001
    page = analyze(spec, report=tmp_path / "report.html").report.read_text(encoding="utf-8")
    for text in (terminal_text(result), result.results.to_markdown(), page):
        assert f"{trend} (p" in text and "From 2026-02-09 to 2026-02-16 UTC it was" in flat(text)


@pytest.mark.parametrize("turn", [7, 14])
def test_an_effect_that_changes_sign_has_reversed(workspace, turn):
    product = Product(effect=1.0, course=lambda day: 1.0 if day < turn else -1.2, users=2000)
    results = analyze(run_ramp(workspace, product, ramp_keys((21,), (1,)))[0]).results
    assert set(results.trends.trend) == {"reversed"}
    assert "on y0 has reversed (p" in flat(results.to_markdown())


def test_only_the_latest_days_are_tested_for_a_trend(workspace):
    product = Product(effect=1.0, course=lambda day: day / 7 * (day < 14), users=2000)
    spec, _ = run_ramp(workspace, product, ramp_keys((14, 7), (0.5, 1)))
    assert "still growing" in analyze(spec, as_of=day(14)).results.to_markdown()
    for phase in (None, 1):
        results = analyze(spec, phase=phase).results
        assert results.trends.empty and "growing" not in results.to_markdown()


def by_week(events):
    week = START + (events["at"] - START) // timedelta(7) * timedelta(7)
    return events.assign(at=week).groupby(["user_id", "at"], as_index=False).sum()


@pytest.mark.parametrize(
    ("is_weekly", "moment", "counted"), [(False, 8.25, 9), (False, 8.5, 9), (True, 9, 14)]
)
def test_a_total_is_scaled_by_the_rows_that_count(workspace, is_weekly, moment, counted):
    spec, _ = run_ramp(workspace, GAUSSIAN, ramp_keys((7, 7), (0.3, 1)))
    if is_weekly:
        workspace.put("events", by_week(workspace.read("events")))
    early, whole = (overall(analyze(spec, as_of=day(each)).results) for each in (moment, counted))
    assert early.control_mean == pytest.approx(whole.control_mean, rel=0.01)
    assert early.estimate == pytest.approx(whole.estimate, rel=0.05)


@pytest.mark.parametrize(
    ("lengths", "is_weekly", "ends"),
    [
        ((0.25, 0.25, 8.5), False, {1: 1, 3: 9}),
        ((3, 0.5, 5.5), False, {1: 3, 2: 4, 3: 9}),
        ((3, 8, 3), True, {1: 7, 2: 14}),
    ],
)
def test_steps_are_rounded_to_the_rows_periods(workspace, lengths, is_weekly, ends):
    spec, _ = run_ramp(workspace, GAUSSIAN, ramp_keys(lengths, (0.4, 0.7, 1)))
    if is_weekly:
        workspace.put("events", by_week(workspace.read("events")))
    phases = analyze(spec).period.split()
    assert {each.phase: (each.end - START) / timedelta(1) for each in phases} == ends


@pytest.mark.parametrize("shift", [-1 / 24, 1 / 24])
def test_summer_time_adds_no_day_to_a_phase(shift):
    grid = Grid(timedelta(1), tuple(day(k + shift * (k > 2)) for k in range(7)))
    assert grid.length(START, day(7 + shift)) == timedelta(7)
    assert grid.next_start(day(2.5)) == day(3 + shift)


@pytest.mark.parametrize("ends", [day(20), None])
def test_the_plan_is_for_the_error_rate_that_the_analysis_will_have(workspace, ends):
    keys = JUST_BEGUN | {"ends": ends, "plan": {"days": 5}, "outcomes": None}
    (window,) = windows_of(workspace, keys, [8 + 5])
    spec, graph = workspace.spec(**keys), network(2000)[1]
    look = run_job(spec, lambda store: plan_arguments(spec, store.warehouse, graph, None, START))[0]
    assert share_of_error(look["look"]) == share_of_error(window.look)
