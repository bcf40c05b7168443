"""An exposure log: analyzing only the users who met the feature, or would have in control.

That is sound only if the arms, a user's own or their friends', had no say in who met it. So
meeting it is first analyzed as an outcome. If it moved, the analysis covers everyone.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from abnet.analysis.analyze import analyze
from abnet.analysis.exposure import Coins
from abnet.analysis.health import uneven
from abnet.analysis.results import Check
from abnet.design.assignment import Assignment
from abnet.graph.traits import encode_traits
from abnet.jobs.measurement import checks
from abnet.jobs.measurement.periods import Period
from abnet.jobs.sources.outcomes import load_outcomes
from abnet.jobs.spec import MeanMetric, Spec
from abnet.jobs.warehouse import Warehouse

ALARM = 0.02
"""The error rate of each of the two tests. Setting a sound log aside costs only power."""
MARGIN = 0.25
"""A log is used only if its interval rules out a relative change of this size in who met it."""

_MET = "met the feature"


@dataclass(frozen=True)
class Triggered:
    among: np.ndarray | None
    """(N,) who is analyzed; None for everyone."""
    checks: list[Check]
    notes: list[str]


def triggered_users(
    spec: Spec, warehouse: Warehouse, assignment: Assignment, period: Period
) -> Triggered:
    log = spec.exposures
    if log is None:
        return Triggered(None, [], [])
    metric = MeanMetric.model_validate({"name": _MET, "aggregate": "count", "where": log.where})
    as_outcomes = spec.model_copy(update={"outcomes": log, "metrics": (metric,)})
    ids, window = assignment.graph.user_ids, (period.start, period.end)
    found = load_outcomes(as_outcomes, warehouse, ids, window=window)
    met = np.asarray(found.rows[1]) > 0
    late = [check for check in checks.late_events(found.spans, period) if check.status == "fail"]
    if doubt := (late[0].message if late else _doubt(assignment, met)):
        message = f"The exposure log is not used, and the estimate covers everyone. {doubt}"
        return Triggered(None, [Check("exposure_log", "warn", message)], [])
    enrolled = met[assignment.arm >= 0]
    note = (
        f"The estimate is among the {enrolled.sum():,} users ({enrolled.mean():.1%}) who met the "
        "feature. It leaves out any effect that reached the others through their friends."
    )
    check = Check("exposure_log", "pass", "The arms did not change who met the feature.")
    return Triggered(met, [check], [note])


def _doubt(assignment: Assignment, met: np.ndarray) -> str | None:
    """Why the users in the log may not be comparable between arms."""
    arm, names = assignment.arm, assignment.arms
    used = np.unique(arm[arm >= 0])
    shares = {names[number]: met[arm == number].mean() for number in used}
    rates = ", ".join(f"{share:.1%} in {name}" for name, share in shares.items())
    if min(shares.values()) == 1:
        return None
    if min(shares.values()) == 0:
        return f"It holds {rates}. Log control users where they would have met the feature."
    outcomes = {"user_id": assignment.graph.user_ids, _MET: met}
    effects = analyze(assignment, pa.table(outcomes), [_MET], permutations=0).effects
    overall = effects[effects.community.isna()]
    tested = overall[overall.estimator.isin(["adjusted", "exposure"])]
    if (tested.p_value < ALARM / len(tested)).any():
        return f"The treatment changed who met the feature: {rates}."
    plain = overall[overall.estimator == "adjusted"]
    if not (plain[["ci_low", "ci_high"]].abs() < MARGIN * shares.get(names[0], 0)).all(axis=None):
        return f"Too few users met the feature to show that the arms had no say in who: {rates}."
    if traits := _uneven_traits(assignment, met):
        return f"Those who met the feature differ between arms in {traits}."
    return None


def _uneven_traits(assignment: Assignment, met: np.ndarray) -> str:
    """As many users may meet the feature in each arm, and yet be different users."""
    graph = assignment.graph
    names = dict.fromkeys([*filter(None, [assignment.baseline]), *assignment.covariates])
    columns = {name: graph.attribute(name) for name in names}
    traits = encode_traits(pd.DataFrame({"friends": np.log1p(graph.degree)} | columns), met)
    among = dict(zip(traits.names, np.where(met, traits.matrix.T, np.nan), strict=True))
    coins = Coins.of(assignment, np.unique(assignment.arm[assignment.arm >= 0]).tolist())
    return uneven(assignment, coins, among, ALARM)
