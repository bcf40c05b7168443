import numpy as np
import pandas as pd
import pytest

import abnet

USERS = pd.DataFrame({"user_id": range(1000), "arm": ["control", "treatment"] * 500})
ARMS = abnet.Assignment.from_frame(USERS)
REFUNDS = [-9000, -30, -20, -10]


def analyzed(values, *metrics):
    rows = USERS.assign(y=values, one=1)
    return abnet.analyze(ARMS, rows, metrics, estimator="difference", permutations=0)


@pytest.mark.parametrize(
    ("values", "keys", "low", "high", "whose"),
    [
        (np.arange(1000) - 500, {"winsorize": 0.99}, -490.01, 489.01, "all users"),
        ([*REFUNDS, *[0] * 896, *[50] * 100], {}, -30, 50, "the users below 0"),
        ([*REFUNDS, *range(996)], {}, -30, 995, "the users below 0"),
        ([0] * 900 + [50] * 100, {}, 0, 50, "all users"),
        ([1, 2, 3, *[5] * 995, 8, 9], {"winsorize": 0.99}, 2, 5, "the users below 5"),
    ],
)
def test_a_lower_cap_tames_refunds_and_never_erases_them(values, keys, low, high, whose):
    results = analyzed(values, abnet.Mean("y", winsorize_low=0.01, **keys))
    capped = np.clip(values, low, high)
    row = results.effects.query("is_primary").iloc[0]
    assert row.control_mean == pytest.approx(capped[::2].mean())
    assert row.estimate == pytest.approx(capped[1::2].mean() - capped[::2].mean(), abs=1e-9)
    assert f"from below at {low:g}, the 0.01 quantile of {whose}." in " ".join(results.notes)


def test_totals_are_of_plain_means_over_the_users_that_they_cover():
    values = np.random.default_rng(0).normal(size=1000) + (USERS.arm == "treatment")
    values[:100] = np.nan
    results = analyzed(
        values,
        abnet.Mean("y", missing="drop"),
        abnet.Mean("capped", value="y", missing="drop", winsorize=0.99),
        abnet.Ratio("rate", numerator="y", denominator="one", missing="drop"),
        abnet.Quantile("median", value="y", missing="drop"),
    )
    (total,) = results.totals.itertuples()
    assert (total.metric, total.arm, total.users) == ("y", "treatment", 900)
    assert total.total == pytest.approx(2 * (values[1::2].sum() - values[::2].sum()))
    assert total.ci_high - total.ci_low == pytest.approx(2 * 1.96 * 2 * 900**0.5, rel=0.1)
