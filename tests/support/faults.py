"""Faults for `abnet assign` in real processes, and what a reader finds after each."""

import signal
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from abnet.jobs.assign import assign
from abnet.jobs.spec_file import load_spec
from abnet.simulation.graphs import social_graph
from abnet.spec.values import as_moment
from tests.support.postgres_server import PostgresServer
from tests.support.processes import Job
from tests.support.workspace import NO_ASSIGNMENTS, Workspace

NIGHTS = ("2026-02-01", "2026-02-08")
SPEC = {
    "users": {"table": "users"},
    "communities": {"column": "true_community"},
    "design": {"cluster": "circle", "traffic": 0.5, "ramp": [{"starts": NIGHTS[1], "traffic": 1}]},
    "starts": NIGHTS[0],
}
"""Clusters come from a column, as searching for them only delays the writing."""

Fault = Callable[[Path, int], str]
"""Runs a night's job with something going wrong, and says what happened."""


@dataclass
class Trials:
    new_workspace: Callable[[], Workspace]
    users: int

    def __post_init__(self) -> None:
        """One run with no fault gives the right tables, and how long reading and writing take."""
        self.random = np.random.default_rng(0)
        self.graph = social_graph(self.users, 6 * self.users, circle_size=25)
        self.tables, self.seconds = [NO_ASSIGNMENTS], []
        for workspace, spec, night in self._nights():
            job, start = Job("assign", spec, "--as-of", NIGHTS[night]), time.perf_counter()
            job.starts_writing()
            writing = time.perf_counter()
            assert job.exit_code() == 0
            self.seconds.append((writing - start, time.perf_counter() - writing))
            self.tables.append(workspace.assignments())

    def run(self, fault: Fault, count: int) -> Counter[str]:
        """What happened, and what a reader then found. Anything wrong is marked WRONG."""
        found: Counter[str] = Counter()
        for _ in range(count // len(NIGHTS)):
            for workspace, spec, night in self._nights():
                happened = fault(spec, night)
                table = workspace.assignments()
                states = zip(("old", "new"), self.tables[night:], strict=False)
                state = next((name for name, right in states if table.equals(right)), "WRONG")
                assign(load_spec(spec), as_of=as_moment(NIGHTS[night]))
                is_mended = workspace.assignments().equals(self.tables[night + 1])
                is_mended &= len(workspace.read("abnet_runs")) == night + 1
                found[
                    f"{happened}: {state} table{'' if is_mended else ', WRONG after a rerun'}"
                ] += 1
        return found

    def kill(self, spec: Path, night: int) -> str:
        job = Job("assign", spec, "--as-of", NIGHTS[night])
        if self.random.random() < 1 / 3:
            time.sleep(self.random.uniform(0, sum(self.seconds[night])))
        else:
            self._into_writing(job, night)
        job.process.kill()
        code = job.exit_code()
        return {0: "finished first", -signal.SIGKILL: "killed"}.get(
            code or 0, f"WRONG exit code {code}"
        )

    def race(self, spec: Path, night: int) -> str:
        jobs = [Job("assign", spec, "--as-of", NIGHTS[night]) for _ in range(2)]
        writers = sum(job.starts_writing() for job in jobs)
        codes = [job.exit_code() for job in jobs]
        return f"{writers} wrote" if codes == [0, 0] else f"WRONG exit codes {codes}"

    def stop(self, server: PostgresServer, spec: Path, night: int) -> str:
        job = Job("assign", spec, "--as-of", NIGHTS[night])
        self._into_writing(job, night)
        server.stop()
        code = job.exit_code()
        server.start()
        return f"exit code {code}" if code in (0, 4) else f"WRONG exit code {code}"

    def _into_writing(self, job: Job, night: int) -> None:
        job.starts_writing()
        time.sleep(self.random.uniform(0, self.seconds[night][1]))

    def _nights(self) -> Iterator[tuple[Workspace, Path, int]]:
        workspace = self.new_workspace()
        spec = workspace.write_spec(**SPEC)
        workspace.put("edges", self.graph.edges)
        workspace.put("users", self.graph.users)
        yield workspace, spec, 0
        friends = np.arange(self.users // 20)
        workspace.put(
            "edges", pd.DataFrame({"src": self.users + friends, "dst": friends}), append=True
        )
        joined = self.graph.users.head(len(friends)).assign(user_id=self.users + friends)
        workspace.put("users", joined, append=True)
        yield workspace, spec, 1
