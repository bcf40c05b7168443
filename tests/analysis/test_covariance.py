from dataclasses import replace

import numpy as np
import pytest

from abnet.analysis.estimand import Window
from abnet.analysis.estimators.difference import compare_arms
from abnet.analysis.estimators.protocol import ClusterErrors, Estimate
from abnet.analysis.estimators.spillover.variance import Doubt
from abnet.analysis.inference.covariance import change_p, weighted_sum
from abnet.analysis.inference.trend import early_and_late
from abnet.analysis.inference.weights import best_weights, working_covariance
from tests.support.ramp import START, Product, day, trend_looks, verdicts

CLUSTERS = 400
ARM, SIZE = np.arange(CLUSTERS) % 2, np.random.default_rng(0).integers(1, 9, CLUSTERS) * 1.0
FIELDS = "value", "variance", "control", "control_variance", "covariance"


def compared(means, clusters=CLUSTERS):
    size = SIZE * (np.arange(CLUSTERS) < clusters)
    return compare_arms(ARM, size, size * means, 2)[0]


def test_a_sum_of_estimates_is_the_estimate_of_the_sum():
    first, noise = np.random.default_rng(1).normal(5, 1, (2, CLUSTERS))
    second = first + noise + ARM
    found = weighted_sum([compared(first), compared(second)], np.array([2, 0.5]))
    expected = compared(2 * first + 0.5 * second)
    for name in (*FIELDS, "df"):
        assert getattr(found, name) == pytest.approx(getattr(expected, name))


def test_doubt_does_not_average_away_while_independent_errors_do():
    def in_cluster(number):
        errors = ClusterErrors(np.array([number]), np.array([2.0]), np.zeros(1))
        return Estimate(1, 4 + 9, 50, 1, 0, 0, outward=16, errors=errors)

    mean = weighted_sum([in_cluster(0), in_cluster(1)], np.array([0.5, 0.5]))
    assert (mean.variance, mean.outward) == pytest.approx((2 + 9, 16))


def test_a_sum_that_is_clearer_than_its_terms_pays_for_their_doubt():
    terms = [ClusterErrors(np.array([k]), np.ones(1), np.zeros(1)) for k in range(4)]
    phases = [Estimate(1.9, 1, 500, 1, 0, 0, outward=1, errors=each) for each in terms]
    mean = weighted_sum(phases, np.full(4, 0.25))
    alone = Doubt(*np.array([0.25, 1, 1, 1])).near(np.array(1.9), two_sided=False)
    assert alone > 0.35 and mean.variance == pytest.approx(alone)
    assert mean.variance + mean.outward == pytest.approx(1.25)


@pytest.mark.parametrize("share", [0.5, 1, 3])
def test_one_estimate_is_its_own_sum(share):
    one = compared(np.random.default_rng(2).normal(size=CLUSTERS))
    one = replace(one, variance=share * one.variance, control_variance=2 * one.control_variance)
    found = weighted_sum([one], np.ones(1))
    for name in FIELDS:
        assert getattr(found, name) == pytest.approx(getattr(one, name))


@pytest.mark.parametrize(("lasting", "expected"), [(0, [0.4, 0.6]), (30, [0, 1])])
def test_early_clusters_count_only_as_far_as_their_days_are_news(lasting, expected):
    level, *noise = np.random.default_rng(3).normal(size=(3, CLUSTERS))
    users, days = np.array([200.0, 400.0]), np.array([4.0, 3.0])
    phases = [
        compared(lasting * level + each / length**0.5, count)
        for each, length, count in zip(noise, days, users, strict=True)
    ]
    weights = best_weights(working_covariance(users, days, phases), np.ones(2, bool))
    assert weights == pytest.approx(expected, abs=0.05)


def test_a_phase_whose_variance_came_out_small_gets_no_more_weight():
    first, second = np.random.default_rng(4).normal(size=(2, CLUSTERS))
    users, days = np.array([8.0, 400.0]), np.array([7.0, 7.0])
    covariance = working_covariance(users, days, [compared(first / 100, 8), compared(second)])
    assert best_weights(covariance, np.ones(2, bool))[0] < 0.03


@pytest.mark.parametrize(
    ("baseline", "effect", "has_changed"),
    [(20, 2, False), (20, 4, False), (20, 3, False), (20, 6, True), (10, 1, True), (0, 2, False)],
)
def test_a_change_is_one_both_in_units_and_as_a_lift(baseline, effect, has_changed):
    level, first, second = np.random.default_rng(5).normal(0, 0.3, (3, CLUSTERS))
    early = compared(10 + level + first + 2 * ARM)
    late = compared(baseline + level + second + effect * ARM)
    assert (change_p(early, late) < 0.01) == has_changed


@pytest.mark.parametrize(("days", "length"), [(7, 0), (8, 1), (13.5, 6.5), (28, 7), (40, 14)])
def test_the_days_that_are_compared_are_the_same_weekdays(days, length):
    found = early_and_late(Window(START, day(days)))
    expected = (START, day(length)), (day(days - length), day(days))
    assert found == (expected if length else None)


@pytest.mark.parametrize("is_skewed", [False, True])
def test_weekdays_and_a_drifting_baseline_are_no_trend(is_skewed):
    product = Product(is_skewed, 1.0, lambda day: 1.0 + (day % 7 >= 5), drift=0.05, users=2000)
    said = verdicts(trend_looks(product, 17, [17], columns=40, seed=0)[0])
    assert len(said) == 40 and np.isin(said, ["growing", "fading", "reversed"]).sum() <= 5
