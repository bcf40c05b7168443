"""A quarter of a product team's work, through the command line.

A holdout covers it all. `ranking` ramps, is paused and is resumed. `stories` crashes and is
stopped, and `stories-2` takes its place in the layer. With `invites`, three features are then
launched at once. Users keep arriving, and their outcomes follow what `abnet_serving` gave them.
"""

import json
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np
import pandas as pd
from click.testing import CliRunner

from abnet.cli.main import main as abnet
from abnet.graph.graph import Graph
from abnet.simulation.graphs import social_graph
from abnet_adapters.openfeature import AbnetProvider
from tests.support.serving import arms_in, at_moment, provided, serving
from tests.support.workspace import Workspace

GAINS = {"ranking": 0.2, "stories": -0.5, "stories-2": 0.15, "invites": 0.1}
"""A day's gain from a user's own arm; as much again comes through their friends'."""
LAUNCHED = ["ranking", "stories-2", "invites"]
STOP, PAUSE, RESUME, LAUNCH, SINCE, END = 5.5, 10.5, 13, 49, 56, 84


def day(number: float) -> datetime:
    return datetime(2026, 1, 5, tzinfo=UTC) + timedelta(number)


FEED = {"layer": "feed", "holdout": "q1", "traffic": 0.5}
SPECS: dict[str, dict[str, Any]] = {
    "q1": {
        "design": {"arms": {"control": 0.1, "treatment": 0.9}},
        "analysis": {"since": day(SINCE)},
        "days": (0, END),
    },
    "ranking": {
        "design": FEED | {"traffic": 0.25, "ramp": [{"starts": day(7), "traffic": 0.5}]},
        "days": (0, 28),
    },
    "stories": {"design": FEED, "days": (0, 28)},
    "stories-2": {"design": FEED, "days": (7, 35)},
    "invites": {"design": {"holdout": "q1"}, "seed": 1, "days": (14, 42)},
}


@dataclass
class Quarter:
    workspace: Workspace
    users: int
    seed: int
    compares: bool = True
    """Whether the provider and the export are compared with the view after each step."""

    def __post_init__(self) -> None:
        self.random, self.count = np.random.default_rng(self.seed), self.users
        self.edges = social_graph(
            self.users, 6 * self.users, circle_size=25, within_circle=0.75, within_community=0.15,
            seed=self.seed,
        ).edges  # fmt: skip
        self.names = {name: f"{name} {self.seed}" for name in SPECS}
        self.assigned: list[str] = []
        self.now, self.compared = day(0), 0
        self.provider = AbnetProvider(self.workspace.url, clock=lambda: self.now)
        self.arrive(0)

    def run(self) -> pd.DataFrame:
        """Each analysis beside its truth. Whatever is served wrongly raises an AssertionError."""
        self.night(-2, "q1", "ranking", "stories")
        self.check(-1, treating=[])
        self.check(0, treating=["ranking", "stories"])
        self.command("stop", "stories", STOP, "--reason", "Crashes on Android")
        self.check(STOP, treating=["ranking"])
        self.arrive(self.users // 50)
        self.night(7, "stories-2", "stories", "ranking", "q1")
        self.command("pause", "ranking", PAUSE)
        self.check(PAUSE, treating=["stories-2"])
        self.command("resume", "ranking", RESUME)
        self.night(RESUME, "invites")
        self.check(14, treating=LAUNCHED)
        self.arrive(self.users // 50)
        assert self.night(43, "q1", *LAUNCHED)[1:] == [0, 0, 0], "Users were added after `ends`."
        for name in LAUNCHED:
            self.command("launch", name, LAUNCH, "--arm", "treatment")
        self.check(LAUNCH, treating=LAUNCHED, everyone=True)
        self.arrive(self.users // 20)
        self.night(LAUNCH + 1, *LAUNCHED)
        self.check(LAUNCH + 1, treating=LAUNCHED, everyone=True)
        effects = self.analyze()
        for name in GAINS:
            self.command("retire", name, END)
        self.command("stop", "q1", END + 1)
        self.check(END + 1, treating=LAUNCHED, everyone=True)
        self.check(PAUSE + 1, treating=["stories-2"])
        return effects

    def arrive(self, count: int) -> None:
        new = pd.DataFrame({"src": self.count + np.arange(count)})
        self.edges = pd.concat([self.edges, new.assign(dst=self.random.choice(self.users, count))])
        self.count += count
        self.edges.to_parquet(self.workspace.folder / "edges.parquet", index=False)
        users = pd.DataFrame({"user_id": np.arange(self.count)})
        users.to_parquet(self.workspace.folder / "users.parquet")

    def command(self, command: str, name: str, at: float, *options: str) -> dict[str, Any]:
        keys = dict(SPECS[name])
        starts, ends = map(day, keys.pop("days"))
        if "holdout" in keys["design"]:
            keys["design"] = keys["design"] | {"holdout": self.names["q1"]}
        spec = self.workspace.write_spec(
            name=self.names[name], graph={"file": "edges.parquet"}, users={"file": "users.parquet"},
            outcomes={"file": "events.parquet", "time": "at"}, metrics=[{"name": "minutes"}],
            starts=starts, ends=ends, **keys,
        )  # fmt: skip
        arguments = [command, str(spec), "--as-of", day(at).isoformat(), "--json", *options]
        result = CliRunner().invoke(abnet, arguments, catch_exceptions=False)
        assert result.exit_code in (0, 3), result.output
        return json.loads(result.stdout)

    def night(self, at: float, *names: str) -> list[int]:
        self.assigned += [name for name in names if name not in self.assigned]
        return [self.command("assign", name, at)["added"] for name in names]

    def serving(self) -> pd.DataFrame:
        rows, short = serving(self.workspace), {long: name for name, long in self.names.items()}
        return rows.assign(experiment=rows.experiment.map(short))

    def check(self, at: float, *, treating: list[str], everyone: bool = False) -> None:
        """That these experiments treat somebody; or `everyone` but those who are held out."""
        rows, drawn = self.serving(), self.workspace.assignments(self.names["q1"])
        held, ids = set(drawn.index[drawn.arm == "control"]), list(map(str, range(self.count)))
        treated = rows[(rows.arm == "treatment") & (rows.experiment != "q1")]
        assert not (treated.user_id.isin(held) & (treated.valid_from <= day(END))).any()
        now = at_moment(treated, day(at))
        assert set(now.experiment) == set(treating)
        if everyone:
            assert set(drawn.index) == set(ids), "New users did not join the holdout."
            for _, users in now.groupby("experiment").user_id:
                assert set(users) == set(ids) - (held if at <= END else set())
        else:
            assert not now[now.experiment != "invites"].user_id.duplicated().any()
        if self.compares:
            self.now = day(at)
            self.provider.refresh()
            for name in self.assigned:
                self.compare(name, at, arms_in(rows, day(at), name), ids)

    def compare(self, name: str, at: float, served: dict[str, str], ids: list[str]) -> None:
        assert provided(self.provider, self.names[name], ids) == served
        file = pd.read_parquet(self.command("export", name, at, "--to", "parquet")["path"])
        assert dict(zip(file.user_id, file.arm, strict=True)) == served and len(file) == len(served)
        self.compared += len(ids)

    def analyze(self) -> pd.DataFrame:
        """Each user has one session a day, in its first half or its second."""
        graph = Graph.from_edges(self.edges, users=np.arange(self.count))
        ids, rows = graph.user_ids.to_pandas(), self.serving()
        treated = rows[(rows.arm == "treatment") & (rows.experiment != "q1")]
        treated = treated.assign(
            place=pd.Index(ids).get_indexer(treated.user_id), gain=treated.experiment.map(GAINS)
        )
        level, events = self.random.normal(10, 2, self.count), []
        for start in np.arange(SINCE - END, END, 0.5):
            if start % 1 == 0:
                half = start + self.random.integers(2, size=self.count) / 2
            now = at_moment(treated, day(start))
            own = np.bincount(now.place, now.gain, self.count)
            minutes = level + own + graph.friends_mean(own) + self.random.normal(0, 1, self.count)
            seconds = pd.to_timedelta(self.random.integers(43_200, size=self.count), "s")
            times = (day(start) + seconds).as_unit("us")
            everyones = pd.DataFrame({"user_id": ids, "at": times, "minutes": minutes})
            events.append(everyones[half == start])
        pd.concat(events).to_parquet(self.workspace.folder / "events.parquet", index=False)
        reach = 1 + (graph.degree > 0)[ids.astype(int) < self.users].mean()
        totals = {
            "q1": (END - SINCE) * sum(GAINS[name] for name in LAUNCHED),
            "ranking": (28 - RESUME + PAUSE) * GAINS["ranking"],
            "stories": STOP * GAINS["stories"],
            "stories-2": 28 * GAINS["stories-2"],
        }
        found = {name: self.estimate(name) | {"truth": reach * totals[name]} for name in totals}
        return pd.DataFrame.from_dict(found, orient="index")

    def estimate(self, name: str) -> dict[str, Any]:
        found = self.command("analyze", name, END, "--no-report")
        row = next(r for r in found["results"] if r["is_primary"] and r["community"] is None)
        doubts = [check["name"] for check in found["health"] if check["status"] != "pass"]
        return {key: row[key] for key in ("estimate", "ci_low", "ci_high")} | {"doubts": doubts}
