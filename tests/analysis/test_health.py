import numpy as np
import pytest

import abnet
from abnet import Mean

HALVES = {"control": 1, "treatment": 1}


def status(results, name):
    return {check.name: check.status for check in results.health}[name]


def test_a_sound_experiment_passes(experiment):
    results = abnet.analyze(*experiment, ["y"])
    assert {check.status for check in results.health} == {"pass"}


def test_the_sample_ratio_counts_clusters_not_users(clustered, run):
    assert status(run(clustered([100, 20] * 30), weights=HALVES), "sample_ratio") == "pass"


@pytest.mark.parametrize(
    ("weights", "expected"),
    [({"control": 95, "treatment": 5}, "pass"), (HALVES, "fail"), (None, "warn")],
)
def test_an_uneven_split_is_judged_by_the_plan(weights, expected, clustered, run):
    frame = clustered([3] * 200, arms=["control"] * 19 + ["treatment"])
    assert status(run(frame, weights=weights), "sample_ratio") == expected


def test_an_empty_arm_fails_and_the_others_are_estimated(clustered, run, overall):
    results = run(clustered([5] * 40), weights=HALVES | {"lost": 0.02, "unused": 0})
    assert (results.health[0].name, results.healthy) == ("sample_ratio", False)
    assert overall(results).set_index("arm").estimate.notna().to_dict() == {
        "treatment": True,
        "lost": False,
    }


def test_too_few_clusters(clustered, run, overall):
    results = run(clustered([50] * 3))
    assert status(results, "cluster_count") == "fail"
    assert np.isnan(overall(results).estimate[0])


def test_a_pre_period_that_saw_the_treatment(clustered, run):
    frame = clustered([5] * 100)
    frame["before"] = frame.y + 2 * (frame.arm == "treatment")
    assert status(run(frame, [Mean("y", before="before")]), "covariate_balance") == "fail"


@pytest.mark.parametrize(("lost", "expected"), [((0.2, 0.2), "pass"), ((0.05, 0.4), "fail")])
def test_outcomes_missing_by_arm(lost, expected, clustered, run):
    frame = clustered([10] * 100)
    kept = np.random.default_rng(0).random(1000) > np.where(frame.arm == "control", *lost)
    assert (
        status(run(frame, [Mean("y", missing="drop")], frame[kept]), "missing_outcomes") == expected
    )


def test_a_small_cluster_whose_reach_dominates(clustered, run):
    frame = clustered([5] * 60)
    star = abnet.Graph.from_edges({"src": frame.user_id[1:], "dst": 0})
    assert status(run(frame, graph=star), "dominant_cluster") == "fail"


def test_further_history_adjusts_but_only_the_first_column_is_checked(clustered, run, overall):
    frame = clustered([5] * 100)
    noise = np.random.default_rng(1).standard_normal((2, len(frame)))
    frame = frame.assign(weak=noise[0], strong=frame.y + 0.3 * noise[1], uneven=frame.cluster % 2)
    one, two = (run(frame, [Mean("y", before=names)]) for names in ("weak", ["weak", "strong"]))
    errors = [overall(each, "adjusted").std_error[0] for each in (one, two)]
    assert errors[1] < errors[0] / 2
    for names, expected in ((["weak", "uneven"], "pass"), (["uneven", "weak"], "fail")):
        assert status(run(frame, [Mean("y", before=names)]), "covariate_balance") == expected
