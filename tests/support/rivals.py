"""Kills and races among `assign`, `pause`, `stop` and `launch`, in real processes.

After each, what `abnet_serving` and the export say must follow from the published runs alone.
"""

import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pandas as pd

from abnet.jobs.export import export
from abnet.jobs.spec_file import load_spec
from abnet.simulation.graphs import social_graph
from tests.support.faults import NIGHTS, SPEC
from tests.support.processes import Job
from tests.support.serving import served
from tests.support.workspace import Workspace, moved_users

OPTIONS = {"assign": [], "pause": [], "stop": [], "launch": ["--arm", "treatment"], "resume": []}
COMMANDS = ["assign", "pause", "stop", "launch"]
REFUSED = 2


@dataclass
class Rivals:
    new_workspace: Callable[[], Workspace]
    users: int
    wait: float
    """For how long a racer holds its write for the others to catch up. DuckDB lets in only one."""

    def __post_init__(self) -> None:
        """Runs with no fault show how long each command takes to write."""
        self.random = np.random.default_rng(0)
        self.graph, self.seconds = social_graph(self.users, 6 * self.users, circle_size=25), {}
        _, spec = self._running()
        for command in ("assign", "pause", "launch", "stop"):
            job = _job(command, spec)
            job.starts_writing()
            start = time.perf_counter()
            assert job.exit_code() == 0
            self.seconds[command] = time.perf_counter() - start

    def kills(self, count: int) -> Counter[str]:
        """Each command in turn is killed while it writes, and is then run again. A trial in which
        it finishes first is not one of the `count`, and brings that command's kills forward."""
        found: Counter[str] = Counter()
        while sum(times for outcome, times in found.items() if "killed" in outcome) < count:
            workspace, spec = self._running()
            first = workspace.assignments()
            for command in ("assign", *self.random.permutation(["pause", "launch"]), "stop"):
                before = len(_published(workspace))
                job = _job(command, spec)
                job.starts_writing()
                time.sleep(self.random.uniform(0, self.seconds[command]))
                job.process.kill()
                fate = "finished first" if job.exit_code() == 0 else "killed"
                self.seconds[command] *= 1.05 if fate == "killed" else 0.7
                state = "new" if len(_published(workspace)) > before else "old"
                is_sound = self._is_consistent(workspace, spec, first)
                is_sound &= _job(command, spec).exit_code() == 0
                is_sound &= _published(workspace)[before:] == [command]
                is_sound &= self._is_consistent(workspace, spec, first)
                found[f"{command} {fate}: {state} state{'' if is_sound else ', WRONG'}"] += 1
        return found

    def races(self, count: int) -> Counter[str]:
        """All read the same state and then write at once. Every fourth race has no `stop`."""
        found: Counter[str] = Counter()
        for number in range(count):
            workspace, spec = self._running()
            first = workspace.assignments()
            commands = [each for each in COMMANDS if each != "stop" or number % 4 != 3]
            jobs = {each: _job(each, spec, self.wait) for each in self.random.permutation(commands)}
            for job in jobs.values():
                job.starts_writing()
            for job in jobs.values():
                job.release()
            codes = {command: job.exit_code() for command, job in jobs.items()}
            order = _published(workspace)[1:]
            is_refused = "stop" in order and "launch" not in order
            is_sound = codes == dict.fromkeys(commands, 0) | {"launch": REFUSED * is_refused}
            is_sound &= self._is_consistent(workspace, spec, first)
            if "stop" in commands:
                later = [_job(each, spec).exit_code() for each in ("resume", "launch", "assign")]
                is_sound &= later == [REFUSED, REFUSED, 0] and _published(workspace)[-1] == "stop"
                is_sound &= self._is_consistent(workspace, spec, first)
            found[f"race: {', '.join(order)}{'' if is_sound else ', WRONG'}"] += 1
        return found

    def _running(self) -> tuple[Workspace, Path]:
        """At half of the traffic, with new users and a ramp step due."""
        workspace, new = self.new_workspace(), np.arange(self.users // 20)
        spec = workspace.write_spec(**SPEC)
        workspace.put("edges", self.graph.edges)
        workspace.put("users", self.graph.users)
        assert Job("assign", spec, "--as-of", NIGHTS[0]).exit_code() == 0
        workspace.put("edges", pd.DataFrame({"src": self.users + new, "dst": new}), append=True)
        joined = self.graph.users.head(len(new)).assign(user_id=self.users + new)
        workspace.put("users", joined, append=True)
        return workspace, spec

    def _is_consistent(self, workspace: Workspace, spec: Path, first: pd.DataFrame) -> bool:
        order, drawn = _published(workspace), workspace.assignments()
        last = [each for each in order if each != "assign"][-1:]
        if "stop" in order or last == ["pause"]:
            expected = set()
        elif last == ["launch"]:
            arrived = self.users // 20 * (order.count("assign") > 1)
            expected = set(map(str, range(self.users + arrived)))
        else:
            expected = set(drawn.index[drawn.arm == "treatment"])
        arms = served(workspace, datetime.now(UTC))
        file = export(load_spec(spec), "parquet", path=spec.with_name("arms.parquet")).path
        return (
            {user for user in arms if arms[user] == "treatment"} == expected
            and pd.read_parquet(file).set_index("user_id").arm.to_dict() == arms
            and not moved_users(first, drawn)
        )


def _job(command: str, spec: Path, wait: float = 0) -> Job:
    return Job(command, spec, *OPTIONS[command], wait=wait)


def _published(workspace: Workspace) -> list[str]:
    return workspace.read("abnet_runs").sort_values("run_number").command.tolist()
