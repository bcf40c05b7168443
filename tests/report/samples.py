"""Small experiments to report on."""

from dataclasses import replace
from datetime import UTC, datetime
from functools import cache

import numpy as np
import pandas as pd

import abnet
from abnet.analysis.decision import decide
from abnet.analysis.estimand import Estimand, Window
from abnet.analysis.results import EFFECT_COLUMNS, Check, Results
from abnet.report.context import Context

MARKUP = '<img src=x onerror=alert(1)></style><script>alert(2)</script>$\\frac$ | *"&amp;'
ID_PREFIX = "member-"
CIRCLES, CIRCLE_SIZE = 12, 12


def made_up(*, total=(0.41, 0.05), spillover=(0.137, 0.02), level=10.0, row=None, **fields):
    """Results with chosen numbers, each an estimate and its standard error."""

    def interval(value, error):
        return {
            "estimate": value,
            "std_error": error,
            "ci_low": value - 2 * error,
            "ci_high": value + 2 * error,
            "p_value": 0.0001 if abs(value) > 2 * error else 0.5,
        }

    pair, whole = {"metric": "messages", "arm": "treatment"}, interval(*total)
    effect = {
        **pair,
        **whole,
        "community": None,
        "estimator": "exposure",
        "is_primary": True,
        "relative_lift": whole["estimate"] / level,
        "relative_ci_low": whole["ci_low"] / level,
        "relative_ci_high": whole["ci_high"] / level,
        "control_mean": level,
        "p_adjusted": whole["p_value"],
        "users": 2000,
        "df": 50,
        **(row or {}),
    }
    parts, tests = [], []
    if spillover:
        direct = total[0] - spillover[0], abs(total[1] ** 2 - spillover[1] ** 2) ** 0.5
        parts = [
            {**pair, "part": "direct", **interval(*direct)},
            {**pair, "part": "spillover", **interval(*spillover)},
        ]
        tests = [{**pair, "test": "spillover", "p_value": parts[1]["p_value"]}]
    defaults = {
        "effects": pd.DataFrame([effect], columns=list(EFFECT_COLUMNS)),
        "parts": pd.DataFrame(parts).assign(note=None),
        "tests": pd.DataFrame(tests),
        "exposure_curve": pd.DataFrame(),
        "estimand": Estimand((abnet.Mean(effect["metric"]),)),
        "health": (Check("sample_ratio", "pass", "The split fits the plan."),),
        "arms": pd.DataFrame({"arm": ["control", "treatment"], "users": 1000, "clusters": 50}),
    }
    results = Results(**defaults | fields)
    if results.interim:
        results = replace(results, look=abnet.Look(day=3, days=14))
    return replace(results, ruling=decide(results))


@cache
def graph_of(communities, mark=""):
    """Circles of friends within named communities."""
    random, count = np.random.default_rng(communities), communities * CIRCLES * CIRCLE_SIZE
    source = np.repeat(np.arange(count), 4)
    reach = random.choice(
        [CIRCLE_SIZE, CIRCLES * CIRCLE_SIZE, count], len(source), p=[0.8, 0.15, 0.05]
    )
    target = source // reach * reach + random.integers(reach)
    ids = np.char.add(ID_PREFIX, np.arange(count).astype(str))
    group = np.arange(count) // (CIRCLES * CIRCLE_SIZE)
    users = {
        "user_id": ids,
        "group": [f"{mark}group {number}" for number in group],
        "circle": np.arange(count) // CIRCLE_SIZE,
        f"age{mark}": random.normal(30 + 5 * (group % 4), 5),
        f"before{mark}": random.normal(10, 1, count),
    }
    edges = pd.DataFrame({"src": ids[source], "dst": ids[target]})
    return abnet.Graph.from_edges(edges, users=pd.DataFrame(users))


@cache
def analyzed(communities, metrics, mark="", arms=2):
    """Real results and a full context, with `mark` in every name."""
    graph, random = graph_of(communities, mark), np.random.default_rng(0)
    found = abnet.find_communities(graph, column="group")
    weights = {f"{mark}arm {number}": 1 for number in range(arms)}
    design = abnet.design_experiment(graph, communities=found, cluster="circle", arms=weights)
    assignment = design.assign("report")
    treated = (assignment.arm > 0).astype(float)
    gain = treated + graph.friends_mean(treated)
    values = {
        f"{mark}metric {number}": random.normal(10 + gain * np.cos(number) / 2)
        for number in range(metrics)
    }
    outcomes = pd.DataFrame({"user_id": graph.user_ids.to_pandas(), **values})
    results = abnet.analyze(assignment, outcomes, list(values), permutations=19)
    overall = results.effects.query("is_primary and community.isna()")
    start, *earlier, end = (datetime(2027, 2, day, tzinfo=UTC) for day in (1, 6, 11, 15))
    results = replace(
        results,
        estimand=replace(results.estimand, window=Window(start, end)),
        periods=pd.concat(overall.assign(start=start, end=each) for each in earlier),
    )
    context = Context(
        f"{mark}invites",
        phases=[2],
        communities=found.summary(),
        lcanr=coefficients(communities, mark),
        reproduce={f"{mark}Command": f"abnet analyze {mark}.yaml"},
        notes=[f"A note on {mark}."],
    )
    return results, context


def coefficients(communities, mark=""):
    rows = [
        {"covariate": f"age{mark}", "role": "both", "community": number, "other_community": None}
        | {"estimate": number / 10, "ci_low": number / 10 - 0.2, "ci_high": number / 10 + 0.2}
        for number in range(communities)
    ]
    fit = {"k": communities, "labels": "fixed", "converged": True, "notes": [f"On {mark}."]}
    return fit | {"coefficients": rows}
