"""Kill `abnet assign`, race it and stop its server: a reader must find the old table or the new.

Each trial hits a first run and then a nightly run that adds users and a phase. Most of a run only
reads, so two faults in three are aimed at a random moment of its writing. Then `assign`,
`pause`, `stop` and `launch` are killed as often, and raced against each other.

    python -m benchmarks.faults [--engine postgresql] [--kills 100] [--races 20] [--stops 20]
"""

import argparse
import contextlib
import tempfile
from collections import Counter
from functools import partial
from pathlib import Path

from tests.support.faults import Trials
from tests.support.postgres_server import PostgresServer
from tests.support.rivals import Rivals
from tests.support.workspace import Workspace

PARTS = ["assign", "rivals"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--engine", choices=["postgresql", "duckdb", "sqlite"], default="postgresql"
    )
    for name, default in {"kills": 100, "races": 20, "stops": 20, "users": 5_000}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    options = parser.parse_args()
    with contextlib.ExitStack() as stack:
        root = stack.enter_context(tempfile.TemporaryDirectory())
        server = (
            stack.enter_context(PostgresServer(fsync="off"))
            if options.engine == "postgresql"
            else None
        )

        def new_workspace() -> Workspace:
            folder = Path(tempfile.mkdtemp(dir=root))
            return Workspace(
                folder, server.new_database() if server else f"{options.engine}:///{folder}/w.db"
            )

        found: Counter[str] = Counter()
        if "assign" in options.parts:
            trials = Trials(new_workspace, options.users)
            found += trials.run(trials.kill, options.kills) + trials.run(trials.race, options.races)
            if server:
                found += trials.run(partial(trials.stop, server), options.stops)
        if "rivals" in options.parts:
            wait = 0 if options.engine == "duckdb" else 30
            rivals = Rivals(new_workspace, options.users, wait)
            found += rivals.kills(options.kills) + rivals.races(options.races)
    for outcome, count in sorted(found.items()):
        print(f"{count:4} {outcome}")
    if any("WRONG" in outcome for outcome in found):
        raise SystemExit(1)


if __name__ == "__main__":
    main()
