"""What a report says of time: the phases of a ramp, and an effect that is changing."""

from abnet.analysis.results import Results
from abnet.report.comparisons import Comparison, Stretch
from abnet.report.context import dates, days_text, phases_text
from abnet.report.numbers import Interval, p_clause

TRENDS = {
    "growing": ("is still growing", "so the lasting effect is probably larger than the estimate"),
    "fading": ("is fading", "as a novelty does, so the lasting effect is probably smaller"),
    "reversed": ("has reversed", "so the estimate is an average of effects with opposite signs"),
}


def caveats(results: Results, comparison: Comparison) -> list[str]:
    """Sentences to follow the answer."""
    return [
        *_own_window(results, comparison),
        *_phases_differ(results, comparison),
        *_trend(results, comparison),
    ]


def _own_window(results: Results, comparison: Comparison) -> list[str]:
    """Of a metric whose figures are not of the whole ramp's days."""
    window = results.estimand.windows.get(comparison.metric)
    if window is None or not (used := [each.phase for each in comparison.phases if each.weight]):
        return []
    return [
        f"The figures for {comparison.metric} are for {days_text(window)}, from "
        f"{phases_text(used)}: they cannot be scaled to another length."
    ]


def _phases_differ(results: Results, comparison: Comparison) -> list[str]:
    p_value = comparison.tests.get("phases_differ", 1.0)
    if p_value >= results.alpha:
        return []
    return [
        f"The effect{_of(results, comparison)} differs between the phases of the ramp "
        f"({p_clause(p_value)}), so the estimate is an average of unlike effects."
    ]


def _trend(results: Results, comparison: Comparison) -> list[str]:
    if comparison.trend is None:
        return []
    (state, meaning), (early, late) = TRENDS[comparison.trend], comparison.early_and_late
    first, last = _on_one_scale(early, late)
    return [
        f"The effect{_of(results, comparison)} {state} ({p_clause(comparison.tests['trend'])}), "
        f"{meaning}. From {dates(late.window)} it was "
        f"{last.point}{'' if last.relative else ' in its own units'} ({last.bounds}), against "
        f"{first.point} from {dates(early.window)}."
    ]


def combination(results: Results) -> list[str]:
    """What the figures of several phases are."""
    if results.phases.empty:
        return []
    return [
        "The phases of the ramp are combined, each by how much it tells. A total is their average "
        "for a day, times the days that are counted in the whole window."
    ]


def _of(results: Results, comparison: Comparison) -> str:
    return f"{f' of {comparison.arm}' * (len(results.arms) > 2)} on {comparison.metric}"


def _on_one_scale(*stretches: Stretch) -> list[Interval]:
    has_lifts = all(each.lift.known for each in stretches)
    return [each.lift if has_lifts else each.absolute for each in stretches]
