import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm, ttest_rel
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.oneway import anova_generic

import abnet
from abnet.analysis.estimators.protocol import Estimate
from abnet.analysis.inference.looks import share_of_error
from abnet.analysis.inference.pooling import pool, welch_test
from abnet.analysis.inference.tables import holm
from abnet.analysis.options import Look


def test_three_arms_in_twelve_clusters(clustered, run, overall):
    frame = clustered([4] * 12, arms=("control", "one", "two"))
    results = run(frame.assign(y=frame.cluster % 3))
    for estimator in "exposure", "difference", "adjusted":
        rows = overall(results, estimator)
        assert dict(zip(rows.arm, rows.estimate, strict=True)) == pytest.approx(
            {"one": 1, "two": 2}
        )


def test_cloning_users_does_not_shrink_the_error(clustered, run):
    frame = clustered([3, 9, 4, 6, 12, 5, 7, 2])
    clones = frame.loc[frame.index.repeat(50)].assign(user_id=range(50 * len(frame)))
    np.testing.assert_allclose(run(clones).to_frame().std_error, run(frame).to_frame().std_error)


def test_one_huge_cluster_widens_the_interval(clustered, run, overall):
    frame = clustered([10] * 99 + [5000])
    random = np.random.default_rng(1)
    for metric in range(60):
        frame[f"m{metric}"] = random.standard_normal(100)[frame.cluster] + random.standard_normal(
            5990
        )
    results = run(frame, [f"m{metric}" for metric in range(60)])
    assert (overall(results).p_value < 0.05).mean() <= 0.05
    assert overall(results).df[0] < 5
    assert results.health[0].status == "fail"


def test_blocks_with_different_probabilities_are_weighted(clustered, run, overall):
    frame = clustered([1] * 2000).assign(block=lambda rows: rows.user_id // 1000)
    treated = frame.user_id % 10 < np.where(frame.block == 0, 1, 5)
    frame["arm"] = np.where(treated, "treatment", "control")
    frame["y"] = 10 * frame.block + treated * (1 + 2 * frame.block)
    results = run(frame, block="block")
    for estimator in "exposure", "adjusted":
        assert overall(results, estimator).estimate[0] == pytest.approx(2)
    assert any("`difference`" in note for note in results.notes)


def test_blocks_that_depart_from_the_plan_fail_though_the_total_fits(clustered, run):
    frame = clustered([1] * 2000).assign(block=lambda rows: rows.user_id // 1000)
    weights = {"control": 1, "treatment": 1}
    assert run(frame, block="block", weights=weights).healthy
    treated = frame.user_id % 10 < np.where(frame.block == 0, 1, 9)
    frame["arm"] = np.where(treated, "treatment", "control")
    check = run(frame, block="block", weights=weights).health[0]
    assert (check.name, check.status) == ("sample_ratio", "fail")


def test_matched_pairs_get_the_paired_t_test(clustered, run, overall):
    frame = clustered([1] * 400).assign(pair=lambda rows: rows.user_id // 2)
    frame["y"] += np.random.default_rng(5).normal(scale=5, size=200)[frame.pair]
    found = overall(run(frame, block="pair")).iloc[0]
    paired = ttest_rel(frame.y[frame.arm == "treatment"], frame.y[frame.arm == "control"])
    assert [found.ci_low, found.ci_high] == pytest.approx(paired.confidence_interval(), abs=2e-3)
    assert found.df == pytest.approx(paired.df)


@pytest.mark.parametrize(("size", "treated"), [(2, 1), (4, 1), (50, 25)])
def test_errors_within_blocks_of_unequal_clusters_cover(clustered, run, overall, size, treated):
    random = np.random.default_rng(6)
    frame = clustered(random.integers(1, 20, 100).tolist())
    frame["block"] = frame.cluster // size
    frame["arm"] = np.where(frame.cluster % size < treated, "treatment", "control")
    noise = random.normal(size=(100, 150))[frame.cluster]
    noise += random.normal(scale=3, size=(100, 150))[frame.block]
    metrics = pd.DataFrame(noise).add_prefix("m")
    rows = overall(run(frame.join(metrics), list(metrics), block="block"))
    assert (rows.p_value < 0.05).mean() < 0.09
    assert rows.std_error.mean() == pytest.approx(rows.estimate.std(), rel=0.25)


@pytest.mark.parametrize("size", [1, 3, 10])
def test_blocks_that_miss_the_planned_split_by_chance_cover(clustered, run, overall, size):
    random = np.random.default_rng(7)
    frame = clustered([1] * 60 * size).assign(block=lambda rows: rows.user_id // size)
    frame["arm"] = random.choice(["control", "treatment"], len(frame))
    noise = random.normal(size=(len(frame), 150))
    noise += random.normal(scale=3, size=(60, 150))[frame.block]
    metrics, weights = pd.DataFrame(noise).add_prefix("m"), {"control": 1, "treatment": 1}
    rows = overall(run(frame.join(metrics), list(metrics), block="block", weights=weights))
    assert (rows.p_value < 0.05).mean() < 0.09
    assert rows.std_error.mean() == pytest.approx(rows.estimate.std(), rel=0.2)


def test_an_arm_is_compared_only_in_blocks_that_have_it(clustered, run, overall):
    frame = clustered([1] * 120).assign(block=lambda rows: rows.user_id // 60)
    frame["arm"] = np.array(["control", "one", "two"])[frame.user_id % (3 - frame.block)]
    results = run(frame.assign(y=10 * frame.block + (frame.arm != "control")), block="block")
    assert list(overall(results).estimate) == pytest.approx([1, 1])
    assert any("lack an arm" in note for note in results.notes)


def test_rows_without_an_estimate_say_why_and_the_rest_stand(clustered, run):
    frame = clustered([5] * 23).assign(flat=0.1)
    frame["side"] = np.where(frame.cluster < 20, "large", "small")
    rows = run(frame, ["y", "flat"], community="side").to_frame().query("is_primary")
    rows = rows.set_index(["metric", rows.community.fillna("all")])
    assert rows.estimate.notna().tolist() == [True, True, False, False, False, False]
    assert "fewer than two clusters" in rows.note["y", "small"]
    assert "same value" in rows.note["flat", "all"]
    assert rows.note["y", "all"] is None


def test_relative_lift_covers_with_a_strong_covariate(overall):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"user_id": range(400), "arm": ["control", "treatment"] * 200})
    metrics = [abnet.Mean(f"y{k}", before=f"x{k}") for k in range(200)]
    before = 10 + 5 * random.standard_normal((400, 200))
    after = (
        before
        + 4 * (frame[["arm"]] == "treatment").to_numpy()
        + 0.3 * random.standard_normal((400, 200))
    )
    frame = pd.concat(
        [frame, pd.DataFrame(before).add_prefix("x"), pd.DataFrame(after).add_prefix("y")], axis=1
    )
    results = abnet.analyze(abnet.Assignment.from_frame(frame), frame, metrics, permutations=0)
    for estimator in "exposure", "adjusted":
        rows = overall(results, estimator)
        assert 0.91 <= ((rows.relative_ci_low < 0.4) & (rows.relative_ci_high > 0.4)).mean() <= 0.99


def chance_of_any_error(levels):
    """For the running sum of independent days, by Armitage's recursion on a grid."""
    total = np.linspace(-6, 6, 1201) * np.sqrt(len(levels))
    step = total[1] - total[0]
    day, running = norm.pdf(total) * step, 1.0 * (np.abs(total) < step / 2)
    for days, level in enumerate(levels, start=1):
        inside = (norm.isf(level / 2) * np.sqrt(days) - np.abs(total)) / step + 0.5
        running = np.convolve(running, day, "same") * inside.clip(0, 1)
    return 1 - running.sum()


@pytest.mark.parametrize("alpha", [0.001, 0.05, 0.2])
@pytest.mark.parametrize("days", [1, 2, 3, 7, 28, 90])
def test_planned_looks_spend_nearly_all_of_the_error_rate(days, alpha):
    levels = [alpha * share_of_error(Look(day=day, days=days)) for day in range(1, days + 1)]
    assert 0.85 < chance_of_any_error(levels) / alpha < 1.001


def test_a_last_phase_of_one_day_pays_for_every_earlier_look():
    earlier = sum(share_of_error(Look(day=day, days=15)) for day in range(1, 15))
    assert earlier + share_of_error(Look(day=1, days=1, earlier_days=14)) == pytest.approx(1)


def test_endless_looks_never_overspend():
    assert 0.99 < sum(share_of_error(Look(day=day)) for day in range(1, 5000)) < 1


def test_an_early_look_is_wider_and_labelled(clustered, run, overall):
    frame = clustered([5] * 40)
    early, single = run(frame, look=Look(day=3, days=14)), run(frame)
    assert early.interim and overall(early).is_interim[0] and not single.interim
    assert overall(early).ci_high[0] > overall(single).ci_high[0]
    assert not run(frame, look=Look(day=14, days=14)).interim


def test_holm_agrees_with_statsmodels():
    p_values = np.array([0.04, 0.001, np.nan, 0.3, 0.012, 0.9])
    known = ~np.isnan(p_values)
    assert np.isnan(holm(p_values)[~known]).all()
    np.testing.assert_allclose(
        holm(p_values)[known], multipletests(p_values[known], method="holm")[1]
    )


def test_the_test_that_communities_differ_is_welchs():
    means, variances, counts = np.array([[0.2, 0.9, 0.4], [1.0, 2.0, 0.5], [12, 30, 9]])
    estimates = [
        Estimate(mean, np.nan, count - 1) for mean, count in zip(means, counts, strict=True)
    ]
    assert welch_test(estimates, variances / counts) == pytest.approx(
        anova_generic(means, variances, counts).pvalue
    )


def test_pooling_moves_a_noisy_community_most():
    variance = np.array([0.01] * 5 + [4.0])
    values = [1.0, 1.1, 0.9, 1.05, 0.95, 4.0]
    pooled = pool([Estimate(*pair, 20) for pair in zip(values, variance, strict=True)], variance)
    assert pooled[-1].value == pytest.approx(1, abs=0.1)
    assert pooled[-1].variance < 0.5
    assert 1 < pooled[1].value < 1.1
