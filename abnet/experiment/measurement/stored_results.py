"""Results as the warehouse keeps them."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
import pyarrow as pa

from abnet.analysis.estimand import Window
from abnet.analysis.results import Results
from abnet.experiment.phases import PhaseWindow
from abnet.experiment.record import find_experiment
from abnet.experiment.timeline import Timeline
from abnet.spec.experiment import Spec, as_moment
from abnet.store.store import Store
from abnet.store.tables import Command
from abnet.warehouse.protocol import TIMESTAMP

WINDOW_KEYS = ("window_start", "window_end")


def has_latest_data(spec: Spec, store: Store, window: PhaseWindow, *, is_one_phase: bool) -> bool:
    """Whether no stored analysis reads later outcomes or, of a phase that was asked for, the same
    ones with other phases. Only such a one is `is_latest`."""
    for run in store.runs(Command.ANALYZE, spec.name)[-1:]:
        details = store.details(run)
        end = as_moment(details["window"]["end"] or run.as_of)
        experiment = find_experiment(store, spec.name)
        served = Window(None, min(end, spec.ends or end))
        # A stop may be dated before days that were analyzed.
        end = served.without(Timeline(experiment).gaps if experiment else ())[-1].end or end
        if is_one_phase and details.get("phases") and window.end == end:
            return False
        return window.end is None or window.end >= end
    return True


def effect_rows(results: Results, phase: int, communities: Mapping[str, Any] | None) -> pa.Table:
    """For `abnet_effects`. `communities` is their summary, which numbers those that have names."""
    effects, estimand = results.effects, results.estimand
    described = (communities or {}).get("communities", [])
    named = [value if isinstance(value, str) else None for value in effects["community"]]
    numbers = {each["name"]: each["community"] for each in described if each["name"] is not None}
    labelled = effects.assign(
        community=pd.array([numbers.get(value, value) for value in effects["community"]], "Int32"),
        community_name=pd.array(named, "string"),
        note=effects["note"].astype("string"),
        phase=phase,
        is_healthy=results.healthy,
        population=pd.array([estimand.population] * len(effects), "string"),
    )
    rows = pa.Table.from_pandas(labelled, preserve_index=False)
    before = estimand.pre_period or Window()
    moments = [(*estimand.window_of(metric), *before) for metric in effects["metric"]]
    names = *WINDOW_KEYS, "pre_period_start", "pre_period_end"
    for place, name in enumerate(names):
        rows = rows.append_column(name, pa.array([each[place] for each in moments], TIMESTAMP))
    return rows
