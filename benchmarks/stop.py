"""How soon a stop takes effect on a million users: whole commands, and the provider's refresh.

python -m benchmarks.stop [--engine postgresql] [--users 1000000]
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd

from abnet_adapters.openfeature import AbnetProvider
from benchmarks.quarter import new_url
from benchmarks.targets import Target, show
from tests.support.serving import provided
from tests.support.workspace import Workspace

REPEATS = 3


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def command(*arguments: object) -> float:
    line = [sys.executable, "-m", "abnet.cli", *map(str, arguments)]
    return seconds(partial(subprocess.run, line, check=True, stdout=subprocess.DEVNULL))


def targets(engine: str = "postgresql", users: int = 1_000_000) -> list[Target]:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        workspace, ids = Workspace(folder, new_url(engine, folder, stack)), np.arange(users)
        workspace.put("edges", pd.DataFrame({"src": ids, "dst": np.roll(ids, 1)}))
        workspace.put("users", pd.DataFrame({"user_id": ids, "team": ids // 200}))
        keys = {"users": {"table": "users"}, "communities": {"k": 1}}
        spec = workspace.write_spec(**keys, design={"cluster": "team", "traffic": 0.5})
        command("assign", spec)
        provider, sample = AbnetProvider(workspace.url), list(map(str, ids[::97]))
        print(f"The provider loads in {seconds(provider.refresh):.2f} s.")
        assert "treatment" in provided(provider, "invites", sample).values()
        status = median(command("status", spec) for _ in range(REPEATS))
        stop = command("stop", spec)
        print(f"It refreshes after a stop in {seconds(provider.refresh):.2f} s.")
        assert set(provided(provider, "invites", sample).values()) == {"control"}

        spec = workspace.write_spec(**keys, name="b", design={"cluster": "team", "traffic": 0.5})
        command("assign", spec)
        print(f"`launch` takes {command('launch', spec, '--arm', 'treatment'):.2f} s.")
        print(f"The provider then loads it in {seconds(provider.refresh):.2f} s.")
        print(f"`export` takes {command('export', spec, '--to', 'parquet'):.2f} s.")
        now = "SELECT count(*) FROM abnet_serving WHERE experiment = 'b' AND valid_to IS NULL"
        print(f"The view counts its users in {seconds(partial(workspace.execute, now)):.2f} s.")
    detail = f"{stop:.2f} s and {status:.2f} s"
    return [Target(f"`stop` on {users:,} users, over `status`", stop / status, detail, most=2)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--engine", choices=["postgresql", "duckdb", "sqlite"], default="postgresql"
    )
    parser.add_argument("--users", type=int, default=1_000_000)
    show(targets(**vars(parser.parse_args())))
