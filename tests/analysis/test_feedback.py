import numpy as np
import pandas as pd
import pytest

import abnet
from abnet.simulation.feedback import complex_contagion, linear_in_means
from abnet.simulation.graphs import social_graph


@pytest.fixture(scope="module")
def dense():
    edges = social_graph(3000, 40_000, communities=2, within_circle=0.4, seed=2).edges
    return abnet.design_experiment(abnet.Graph.from_edges(edges))


def analyzed(assignment, outcomes):
    frame = pd.DataFrame({"user_id": assignment.graph.user_ids.to_pandas(), **outcomes})
    return abnet.analyze(assignment, frame, list(outcomes), permutations=0)


@pytest.mark.parametrize("rate", [0.01, 0.5, 0.8])
def test_the_rate_is_read_from_the_residuals(rate, design):
    noise = np.random.default_rng(0).normal(size=design.graph.user_count)
    results = analyzed(design.assign("rate"), {"y": linear_in_means(design.graph, noise, rate)})
    (found,) = results.feedback.itertuples()
    assert found.std_error < 0.04
    assert found.rate == pytest.approx(rate, abs=3 * found.std_error)


def test_a_gap_between_communities_is_no_feedback(design):
    assignment = design.assign("gap")
    noise = np.random.default_rng(0).normal(size=design.graph.user_count)
    results = analyzed(assignment, {"y": noise + 3 * assignment.community + 0.3 * assignment.arm})
    assert results.feedback.rate.item() < 0.1
    assert "at least" not in repr(results)


def test_viral_effects_are_covered_where_the_plain_difference_misses_most(dense, overall):
    graph, random, covered = dense.graph, np.random.default_rng(1), []
    models = {
        "linear": lambda dose, noise: linear_in_means(graph, 0.3 * dose + noise, 0.8),
        "contagion": lambda dose, noise: complex_contagion(graph, 0.3 * dose + noise - 1, 1.5),
    }
    for draw in range(15):
        assignment, noise = dense.assign(f"viral {draw}"), random.normal(size=graph.user_count)
        dose = (assignment.arm + graph.friends_mean(assignment.arm)) / 2
        results = analyzed(assignment, {name: each(dose, noise) for name, each in models.items()})
        truth = [np.mean(each(1, noise) - each(0, noise)) for each in models.values()]
        rows = overall(results), overall(results, "adjusted")
        covered.append([(each.ci_low < truth) & (truth < each.ci_high) for each in rows])
    default, adjusted = np.mean(covered, axis=0)
    assert default.min() > 0.85
    assert adjusted.max() < 0.2


def test_feedback_that_the_graph_cannot_bound_is_given_as_at_least(dense, overall):
    assignment = dense.assign("floor")
    noise = np.random.default_rng(2).normal(size=dense.graph.user_count)
    y = 10 + linear_in_means(dense.graph, 0.4 * assignment.arm + noise, 0.8)
    results = analyzed(assignment, {"y": y})
    row = overall(results).iloc[0]
    assert results.feedback.is_open_ended.item()
    assert "cannot bound" in row.note
    assert f"by at least {row.relative_ci_low:.0%}" in " ".join(results.to_markdown().split())
