import numpy as np
import pandas as pd
import pytest

import abnet
from abnet.analysis.analyze import solve
from abnet.analysis.estimand import Estimand, Window
from abnet.analysis.options import AnalysisOptions
from abnet.analysis.ramp import Days, combine_phases
from abnet.analysis.solution import AnalysisRequest
from tests.job_fixtures import PEOPLE, SAMPLE
from tests.support.ramp import day

EFFECTS = {"DE": 1.0, "FR": 2.0, "NA": 3.0}


@pytest.mark.parametrize("edges", [SAMPLE.edges, SAMPLE.edges[:0]], ids=["graph", "no graph"])
def test_segments_are_combined_and_scaled_like_the_whole(edges):
    graph = abnet.Graph.from_edges(edges, users=PEOPLE)
    design, random = abnet.design_experiment(graph, cluster="school"), np.random.default_rng(0)
    daily = graph.attribute("country").map(EFFECTS).to_numpy(float)
    whole, phases = Estimand((abnet.Mean("y"),), Window(day(0), day(8)), segments=("country",)), {}
    for number, (traffic, start, end) in enumerate([(0.5, 0, 6), (1, 6, 8)], 1):
        assignment, days = design.assign("ramp", traffic=traffic), end - start
        y = days * daily * (assignment.arm == 1) + random.normal(0, days**0.5, len(daily))
        outcomes = pd.DataFrame({"user_id": graph.user_ids.to_pandas(), "y": y})
        own = Estimand(whole.metrics, Window(day(start), day(end)), segments=whole.segments)
        request = AnalysisRequest(AnalysisOptions(), keep_errors=True)
        phases[number] = solve(assignment, outcomes, own, request)
    results = combine_phases(phases, whole, {"y": "total"}, {"y": Days(8, {1: 6, 2: 2})})
    combined, first, last = (
        each.segments.query("is_primary").estimate.to_numpy()
        for each in (results, phases[1].results(), phases[2].results())
    )
    weights = results.phases.query("is_primary").weight.to_numpy()
    assert weights.all() and combined == pytest.approx(8 * weights @ [first / 6, last / 2])
    assert combined / 8 == pytest.approx(list(EFFECTS.values()), abs=0.3)
