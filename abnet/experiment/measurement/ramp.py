"""Which phases of a ramp an analysis can use, and what their checks and notes add up to."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from abnet.analysis.metrics import Mean, Ratio, is_of_events
from abnet.analysis.ramp import Scaling
from abnet.analysis.results import Check, worst_first
from abnet.analysis.solution import Solution
from abnet.spec.metrics import SpecMetric

SIZE_CHECKS = ("cluster_count", "dominant_cluster")
"""These follow from the design alone, so leaving a phase out for them cannot bias the rest."""


def scaling_of(metric: SpecMetric, *, is_timed: bool, users_vary: bool) -> Scaling:
    """With `users_vary`, whom the metric covers depends on the window, as with an exposure log."""
    if metric.window:
        return "entry"
    is_flag = metric.funnel or metric.aggregate in ("any", "distinct")
    if not is_timed or is_flag or metric.missing == "drop":
        return "fixed"
    if is_of_events(metric) or isinstance(metric, Ratio):
        return "rate"
    return "total" if isinstance(metric, Mean) and not users_vary else "fixed"


def large_enough(phases: Mapping[int, Solution]) -> tuple[dict[int, Solution], list[str]]:
    """The last phase and those that have clusters enough for an interval; and notes on the rest."""
    last, kept, notes = max(phases), {}, []
    for number, phase in phases.items():
        is_small = phase.study.arms != phases[last].study.arms or any(
            check.name in SIZE_CHECKS and check.status == "fail" for check in phase.study.health
        )
        if is_small and number != last:
            notes.append(f"Phase {number} is left out: it has too few clusters for an interval.")
        else:
            kept[number] = phase
    return kept, notes


def checks_of(phases: Mapping[int, Solution]) -> tuple[Check, ...]:
    """Every check that a phase did not pass, with the phase named. Passes are the last phase's."""
    last = max(phases)
    doubts = [
        replace(check, message=f"Phase {number}: {check.message}{_way_out(check, number < last)}")
        for number, phase in phases.items()
        for check in phase.study.health
        if check.status != "pass"
    ]
    named = {check.name for check in doubts}
    return worst_first([*doubts, *(c for c in phases[last].study.health if c.name not in named)])


def _way_out(check: Check, is_early: bool) -> str:
    if check.status == "fail" and is_early:
        return " To leave this phase out, set `analysis.since` to the next one's start."
    return ""


def notes_of(phases: Mapping[int, Solution]) -> Iterator[str]:
    """A note that is not true of every phase names its own."""
    for number, phase in phases.items():
        for note in phase.study.notes:
            if not all(note in other.study.notes for other in phases.values()):
                yield f"Phase {number}: {note}"
            elif number == max(phases):
                yield note
