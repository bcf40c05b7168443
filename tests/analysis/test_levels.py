import numpy as np
import pandas as pd
import pytest

import abnet
from abnet.analysis.prepare.levels import fit_levels
from abnet.analysis.prepare.prediction import predict
from abnet.graph.everyone import ALONE

WEEKS = [f"week {number}" for number in range(6)]


def counts(level, random):
    return random.poisson(level * random.gamma(2, 0.5, len(level))).astype(float)


def skewed(users, seed):
    """Each user's level, and a frame of their earlier weeks."""
    random = np.random.default_rng(seed)
    level = 3 * random.lognormal(0, 1.2, users)
    return level, pd.DataFrame({week: counts(level, random) for week in WEEKS}), random


def by_user(frame, arm, metrics):
    frame = frame.assign(user_id=range(len(frame)), arm=np.array(["control", "treatment"])[arm])
    rows = abnet.analyze(abnet.Assignment.from_frame(frame), frame, metrics, permutations=0).effects
    return rows[rows.is_primary & rows.community.isna()].set_index("metric")


def levels_of(outcome, history, arm):
    earlier = [history[week].to_numpy() for week in WEEKS]
    found = predict(outcome, earlier, np.zeros((0, len(arm))), arm, ALONE)
    return fit_levels(outcome, found, arm, ALONE)


@pytest.mark.parametrize("power", [0, 0.5, 1])
def test_the_data_choose_how_an_effect_grows_with_level(power):
    level, history, random = skewed(60_000, 0)
    arm = random.integers(2, size=len(level))
    gain = arm * level**power / np.mean(level**power) * 3
    found = levels_of(counts(level, random) + random.poisson(gain), history, arm)
    slope = np.polyfit(np.log(found.level), np.log(found.scale), 1)[0] if found else 0
    assert slope == pytest.approx(power, abs=0.26)


def test_an_outcome_of_either_sign_has_no_levels():
    level, history, random = skewed(5000, 0)
    outcome = counts(level, random)
    arm = random.integers(2, size=len(level))
    assert levels_of(outcome, history, arm)
    assert levels_of(outcome - outcome.mean() / 2, history, arm) is None


def test_more_history_gives_a_narrower_interval():
    level, history, random = skewed(20_000, 1)
    arm = random.integers(2, size=len(level))
    frame = history.assign(y=counts(level * (1 + 0.2 * arm), random))
    metrics = [
        abnet.Mean(name, value="y", before=WEEKS[:n]) for name, n in (("one", 1), ("six", 6))
    ]
    rows = by_user(frame, arm, metrics)
    assert rows.std_error["six"] < 0.95 * rows.std_error["one"]
    assert rows.relative_ci_low["six"] < 0.2 < rows.relative_ci_high["six"]


def test_negating_an_amount_negates_its_effect():
    level, history, random = skewed(3000, 2)
    arm = random.integers(2, size=len(level))
    frame = history.assign(y=counts(level * (1 + 0.2 * arm), random))
    plus, minus = (by_user(each, arm, [abnet.Mean("y", before=WEEKS)]) for each in (frame, -frame))
    assert -minus.loc["y", ["estimate", "ci_high", "ci_low"]].to_numpy() == pytest.approx(
        plus.loc["y", ["estimate", "ci_low", "ci_high"]].to_numpy()
    )


def test_heavy_users_losing_what_the_rest_gain_is_no_win():
    found = []
    for seed in range(12):
        level, history, random = skewed(4000, seed)
        arm, is_heavy = random.integers(2, size=len(level)), level > np.quantile(level, 0.9)
        gain = np.where(is_heavy, -0.2 * level, 0.2 * level[is_heavy].sum() / (~is_heavy).sum())
        outcomes = {f"y{k}": counts(level + gain * arm, random) for k in range(10)}
        metrics = [abnet.Mean(name, before=WEEKS[0]) for name in outcomes]
        found += list(by_user(history.assign(**outcomes), arm, metrics).ci_low > 0)
    assert np.mean(found) < 0.09


def test_many_columns_in_a_small_experiment_raise_no_false_alarms():
    random, found = np.random.default_rng(0), []
    before, names = [f"x{k}" for k in range(12)], [f"y{k}" for k in range(10)]
    for _ in range(30):
        frame = pd.DataFrame(random.normal(size=(40, 22)), columns=before + names)
        metrics = [abnet.Mean(name, before=before) for name in names]
        found += list(by_user(frame, np.arange(40) % 2, metrics).p_value < 0.05)
    assert np.mean(found) < 0.085


def test_a_lift_through_friends_is_right_in_communities_of_unlike_levels(world, design):
    graph, assignment = world.graph, design.assign("levels")
    level, _, random = skewed(graph.user_count, 3)
    size = 20.0 * 10 ** (assignment.community % 2)
    treated = 1.0 * assignment.arm
    lift = 0.25 * (treated + graph.friends_mean(treated))
    level *= size
    frame = pd.DataFrame({"before": level, "y": random.poisson(level * (1 + lift))})
    frame["user_id"] = graph.user_ids.to_pandas()
    rows = abnet.analyze(assignment, frame, [abnet.Mean("y", before="before")]).effects
    rows = rows[rows.is_primary]
    means = [level.mean(), *pd.Series(level).groupby(assignment.community).mean()]
    assert len(means) > 2
    assert rows.control_mean.to_numpy() == pytest.approx(means, rel=0.02)
    assert rows.relative_lift.to_numpy() == pytest.approx(0.5, abs=0.02)


def test_a_bursty_community_counts_for_less_but_keeps_its_part_in_the_untreated_mean(world, design):
    graph, assignment = world.graph, design.assign("levels")
    level, history, random = skewed(graph.user_count, 4)
    is_bursty = assignment.community == 0
    frame = history.assign(y=counts(level, random), user_id=graph.user_ids.to_pandas())
    for column in [*WEEKS, "y"]:
        frame[column] *= np.where(is_bursty, 5 * random.gamma(0.3, 1 / 0.3, len(level)), 1)
    rows = abnet.analyze(assignment, frame, [abnet.Mean("y", before=WEEKS)], permutations=0).effects
    overall, *communities = rows[rows.is_primary].itertuples()
    assert overall.std_error < 0.95 * communities[0].std_error * is_bursty.mean()
    assert abs(overall.control_mean - frame.y.mean()) < abs(overall.estimate)
