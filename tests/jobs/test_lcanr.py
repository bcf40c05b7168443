import pandas as pd

import abnet
from abnet.jobs.lcanr import lcanr
from tests.job_fixtures import PEOPLE, SAMPLE


def test_the_command_fits_what_python_does(workspace):
    short = {"covariates": ["before"], "ess": 20, "max_draws": 20}
    found = lcanr(workspace.spec(users={"table": "users"}, lcanr=short)).fit
    expected = abnet.fit_lcanr(abnet.Graph.from_edges(SAMPLE.edges, users=PEOPLE), **short)
    pd.testing.assert_frame_equal(found.to_frame(), expected.to_frame())
