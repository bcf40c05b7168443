"""Ramps and trends with a known truth: coverage, width against the last phase alone, and how often
an effect is said to be growing, fading or reversed.

    python -m benchmarks.ramp [--assignments 8] [--parts ramps trends]
"""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from abnet.jobs.analyze import analyze
from tests.support.ramp import Product, global_rows, ramp_keys, run_ramp, trend_looks, verdicts
from tests.support.workspace import Workspace

DRAWS = 20
"""Of the outcomes, for each assignment."""
DRIFT = 0.02
PRODUCTS = {
    "Gaussian": Product(effect=0.3, drift=DRIFT),
    "Skewed": Product(is_skewed=True, effect=0.3, drift=DRIFT),
}
TRAFFIC = 0.2, 0.5, 1
LENGTHS = (7, 7, 7), (7, 7, 1)
DAYS = 21
COURSES = {
    "None": lambda day: 0.0,
    "Constant": lambda day: 1.0,
    "On weekends only": lambda day: 3.5 * (day % 7 >= 5),
    "Builds up": lambda day: (day + 1) / DAYS,
    "Halves each week": lambda day: 0.5 ** (day / 7),
    "Reverses": lambda day: 1.0 if day < 14 else -1.2,
}
LOOKED_AT_DAILY = "None", "Constant"


def ramp(product: Product, lengths: tuple[int, ...], assignments: int) -> dict[str, float]:
    found: dict[str, list[pd.DataFrame]] = {"all": [], "last": []}
    differ = []
    for seed in range(assignments):
        with tempfile.TemporaryDirectory() as folder:
            workspace = Workspace(Path(folder), f"duckdb:///{folder}/ramp.duckdb")
            keys = ramp_keys(lengths, TRAFFIC) | {"analysis": {"permutations": 0}}
            spec, truth = run_ramp(workspace, product, keys, DRAWS, seed)
            whole, last = analyze(spec).results, analyze(spec, phase=len(lengths)).results
        differ += list(whole.tests[whole.tests.test == "phases_differ"].p_value < whole.alpha)
        for name, results, days in (("all", whole, sum(lengths)), ("last", last, lengths[-1])):
            rows = global_rows(results)
            value, low, high = product.figures(rows, days)
            covered = (low < truth) & (truth < high)
            figures = {"covered": covered, "square": (value - truth) ** 2, "width": high - low}
            found[name].append(pd.DataFrame(figures))
    ours, alone = (pd.concat(found[name]).mean() for name in found)
    return {
        "coverage": ours.covered,
        "coverage, last alone": alone.covered,
        "error ratio": np.sqrt(ours.square / alone.square),
        "width ratio": ours.width / alone.width,
        "phases differ": float(np.mean(differ)),
    }


def trend(product: Product, course: str, assignments: int) -> dict[str, float]:
    looks = range(8, DAYS + 1) if course in LOOKED_AT_DAILY else [DAYS]
    product = replace(product, course=COURSES[course])
    said = np.hstack(
        [
            [verdicts(each) for each in trend_looks(product, DAYS, looks, DRAWS, seed)]
            for seed in range(assignments)
        ]
    )
    return {name: (said == name).any(axis=0).mean() for name in ("growing", "fading", "reversed")}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--assignments", type=int, default=8)
    parser.add_argument("--parts", nargs="*", default=["ramps", "trends"])
    options = parser.parse_args()
    for part, run, cases in (("ramps", ramp, LENGTHS), ("trends", trend, COURSES)):
        if part in options.parts:
            table = {
                (name, str(case)): run(product, case, options.assignments)
                for name, product in PRODUCTS.items()
                for case in cases
            }
            print(pd.DataFrame(table).T.round(3).to_string(), flush=True)


if __name__ == "__main__":
    main()
