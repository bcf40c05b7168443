"""Designs for tests of clusters and blocks."""

import numpy as np
import pandas as pd

import abnet
from abnet.communities.result import Communities


def design_for(graph, **options):
    """With the true communities, or one, so that these tests do not wait for a fit."""
    labels = graph.attributes.get("true_community", pd.Series(np.zeros(graph.user_count)))
    communities = Communities.from_labels(graph, labels.fillna(0).to_numpy(int))
    return abnet.design_experiment(graph, **{"communities": communities, **options})
