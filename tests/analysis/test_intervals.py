import numpy as np
import pandas as pd
import pytest
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.oneway import anova_generic

import abnet
from abnet.analysis.estimates import Estimate
from abnet.analysis.looks import share_of_error
from abnet.analysis.options import Look
from abnet.analysis.pooling import differ, pool
from abnet.analysis.tables import holm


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
    assert overall(run(frame, block="block")).estimate[0] == pytest.approx(2)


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


@pytest.mark.parametrize("days", [1, 2, 14, 90])
def test_planned_looks_spend_the_error_rate_exactly(days):
    shares = [share_of_error(Look(day=day, days=days)) for day in range(1, days + 1)]
    assert sum(shares) == pytest.approx(1)
    assert shares[-1] >= 0.8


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
    assert differ(estimates, variances / counts) == pytest.approx(
        anova_generic(means, variances, counts).pvalue
    )


def test_pooling_moves_a_noisy_community_most():
    variance = np.array([0.01] * 5 + [4.0])
    values = [1.0, 1.1, 0.9, 1.05, 0.95, 4.0]
    pooled = pool([Estimate(*pair, 20) for pair in zip(values, variance, strict=True)], variance)
    assert pooled[-1].value == pytest.approx(1, abs=0.1)
    assert pooled[-1].variance < 0.5
    assert 1 < pooled[1].value < 1.1
