"""A simulated quarter: is everyone served what they should be, and do the estimates cover?

    python -m benchmarks.quarter [--engine duckdb] [--quarters 1] [--users 4000]

In the first quarter the view, the provider and the export are compared after each step.
"""

import argparse
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pandas as pd

from tests.support.postgres_server import PostgresServer
from tests.support.quarter import Quarter
from tests.support.workspace import Workspace


def new_url(engine: str, folder: Path, stack: ExitStack) -> str:
    if engine == "postgresql":
        return stack.enter_context(PostgresServer(fsync="off")).new_database()
    if engine == "spark":
        from tests.support.spark_server import QUICK, classic_spark

        return stack.enter_context(classic_spark(folder / "spark", "local[2]", QUICK))
    return f"{engine}:///{folder}/quarter.db"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    engines = ["duckdb", "sqlite", "postgresql", "spark"]
    parser.add_argument("--engine", choices=engines, default="duckdb")
    parser.add_argument("--quarters", type=int, default=1)
    parser.add_argument("--users", type=int, default=4000)
    options, found = parser.parse_args(), []
    for seed in range(options.quarters):
        with ExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            workspace = Workspace(folder, new_url(options.engine, folder, stack))
            quarter = Quarter(workspace, options.users, seed, compares=seed == 0)
            found.append(quarter.run())
            if quarter.compares:
                print(f"The view, the provider and the export agree {quarter.compared:,} times.")
    effects = pd.concat(found)
    effects["ratio"] = effects.estimate / effects.truth
    effects["covered"] = effects.truth.between(effects.ci_low, effects.ci_high)
    effects["doubted"] = effects.doubts.astype(bool)
    columns = {"ratio": ["mean", "sem"], "covered": "mean", "doubted": "mean"}
    print(effects.groupby(level=0).agg(columns).round(3))


if __name__ == "__main__":
    main()
