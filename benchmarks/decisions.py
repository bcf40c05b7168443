"""How often the decision is wrong over daily looks, and how soon harm shows.

    python -m benchmarks.decisions [--draws 40] [--experiments 25] [--harm-draws 20]

Activity is skewed, and half of each lift comes through friends. An experiment ends at its first
`launch` or `stop`. Those of one draw share an assignment, and with no effect one's guardrail is the
next one's goal.
"""

import argparse
from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd

import abnet
from abnet.analysis.analyze import solve
from abnet.analysis.decision import decide
from abnet.analysis.estimand import Estimand
from abnet.analysis.inference.guardrails import guardrail_frame
from abnet.analysis.options import AnalysisOptions
from abnet.analysis.solution import AnalysisRequest
from abnet.design.assignment import Assignment
from abnet.design.design import Design
from benchmarks.targets import Target, show

DAYS, MARGIN, GAIN = 14, 0.02, 0.3
CRASHES = 0.02
"""A user's on an average day."""


def design_for(users: int) -> Design:
    edges = abnet.social_graph(users, 6 * users, circle_size=25, seed=11).edges
    return abnet.design_experiment(abnet.Graph.from_edges(edges), seed=0)


def counts(random: np.random.Generator, usual: float, lift: np.ndarray, days: int) -> np.ndarray:
    """(1 + days, users) four weeks before, and then the totals up to each day."""
    level = usual * random.lognormal(-0.5, 1, len(lift))
    during = random.poisson(level * (1 + lift), (days, len(lift))).cumsum(axis=0)
    return np.vstack([random.poisson(28 * level), during])


def frame_on(day: int, assignment: Assignment, columns: dict[str, np.ndarray]) -> pd.DataFrame:
    found = {name: each[day] for name, each in columns.items()}
    found |= {f"{name} before": each[0] for name, each in columns.items()}
    return pd.DataFrame(found | {"user_id": assignment.graph.user_ids.to_pandas()})


def metric(name: str, margin: float | None = None) -> abnet.Mean:
    rule = {"better": "lower", "guardrail": margin} if margin else {}
    return abnet.Mean(name, before=f"{name} before", **rule)


def endings(design: Design, draw: int, experiments: int) -> Counter[tuple[str, str]]:
    """One analysis a day serves all of a draw's experiments, whose rules then go separately."""
    assignment, random = design.assign(salt=f"decisions {draw}"), np.random.default_rng(draw)
    treated = 1.0 * (assignment.arm == 1)
    dose = (treated + design.graph.friends_mean(treated)) / 2
    lifts = {"gains": GAIN} | {f"flat {number}": 0.0 for number in range(experiments)}
    lifts |= {f"at margin {number}": MARGIN for number in range(experiments)}
    columns = {name: counts(random, 1.0, lift * dose, DAYS) for name, lift in lifts.items()}
    flat = [metric(f"flat {number}", MARGIN) for number in range(experiments)]
    running = {
        ("nothing", number): (flat[number - 1], flat[number]) for number in range(experiments)
    }
    running |= {
        ("margin", number): (metric("gains"), metric(f"at margin {number}", MARGIN))
        for number in range(experiments)
    }
    found: Counter[tuple[str, str]] = Counter()
    for day in range(1, DAYS + 1):
        request = AnalysisRequest(AnalysisOptions(permutations=0), abnet.Look(day=day, days=DAYS))
        estimand = Estimand(
            tuple(dict.fromkeys(each for pair in running.values() for each in pair))
        )
        solved = solve(assignment, frame_on(day, assignment, columns), estimand, request)
        results = solved.results()
        results = replace(results, effects=results.effects.query("is_primary and community.isna()"))
        for key, pair in list(running.items()):
            guardrails = guardrail_frame(solved.tables, solved.effects[0], pair[1:])
            action = decide(replace(results, estimand=Estimand(pair), guardrails=guardrails)).action
            if action != "continue":
                found[key[0], action] += 1
                del running[key]
    return found


def day_of_breach(design: Design, draw: int) -> int:
    """When crashes double on a platform with a third of the users; 0 if not within a week."""
    assignment, random = design.assign(salt=f"harm {draw}"), np.random.default_rng([draw, 1])
    is_hit = (assignment.arm == 1) & (random.random(design.graph.user_count) < 1 / 3)
    columns = {"goal": counts(random, 1.0, 0.0 * is_hit, 7)}
    columns["crashes"] = counts(random, CRASHES, 1.0 * is_hit, 7)
    metrics = [metric("goal"), metric("crashes", MARGIN)]
    for day in range(1, 8):
        frame, look = frame_on(day, assignment, columns), abnet.Look(day=day, days=DAYS)
        if abnet.analyze(assignment, frame, metrics, look=look, permutations=0).is_breached:
            return day
    return 0


def targets(draws: int = 40, experiments: int = 25, harm_draws: int = 20) -> list[Target]:
    design = design_for(3000)
    found = sum((endings(design, draw, experiments) for draw in range(draws)), Counter())
    print(*(f"{key}: {count}" for key, count in sorted(found.items())), sep="\n")
    design = design_for(30_000)
    days = np.array([day_of_breach(design, draw) for draw in range(harm_draws)])
    print("Breaches shown by day, after those that were not:", np.bincount(days))

    def rate(name: str, case: str, action: str) -> Target:
        count, total = found[case, action], draws * experiments
        return Target(name, 100 * count / total, f"{count} of {total:,}", most=6, unit="%")

    early = 100 * np.isin(days, [1, 2, 3]).mean()
    return [
        rate("Launches with no effect", "nothing", "launch"),
        rate("Launches with a guardrail at its margin", "margin", "launch"),
        rate("Stops with no harm", "nothing", "stop"),
        Target("Doubled crashes on a third, shown by day 3", early, least=90, unit="%"),
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {"draws": 40, "experiments": 25, "harm-draws": 20}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    show(targets(**vars(parser.parse_args())))
