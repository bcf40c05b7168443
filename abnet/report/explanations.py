"""What an analysis report says about its methods."""

from collections.abc import Sequence

from abnet.analysis.estimators.registry import ESTIMATORS
from abnet.analysis.results import Results
from abnet.report.answers import friends_matter, is_launch, pre_period
from abnet.report.comparisons import Comparison
from abnet.report.numbers import amount, p_clause
from abnet.report.over_time import combination

PARTS = {
    "direct": ("Direct", "from a user's own treatment"),
    "spillover": ("Through friends", "from having treated friends"),
    "spillover_within": ("… in the same community", ""),
    "spillover_between": ("… in other communities", ""),
}


def describe_estimator(name: str, comparison: Comparison) -> tuple[str, str]:
    if ESTIMATORS[name].models_spillover and not comparison.parts:
        return "Regression", "Adjusts for earlier data; there are no friends to follow"
    return ESTIMATORS[name].label, ESTIMATORS[name].summary


def overview_detail(results: Results, comparison: Comparison) -> str:
    effect = comparison.overall
    if not effect.absolute.known:
        return ""
    detail = f"{effect.absolute.point} from {amount(effect.control_mean)}"
    if effect.absolute.direction and effect.p_adjusted >= results.alpha:
        return f"{detail} · may be chance, adjusted {p_clause(effect.p_adjusted)}"
    return f"{detail} · {p_clause(effect.p_value)}"


def spillover_test(results: Results, comparison: Comparison) -> str | None:
    note = comparison.parts["spillover"].note if comparison.parts else None
    if "spillover" not in comparison.tests:
        return note
    found = friends_matter(results, comparison)
    sized = bool(comparison.parts["spillover"].effect.direction)
    caveat = {
        (True, False): " Telling it apart from the direct effect is harder, so its range is wide.",
        (False, True): " The split below leans on the regression's model, so read it with care.",
    }.get((found, sized), "")
    caveat = f" {note}" if note else caveat
    return (
        "A test that assumes no shape for the response finds "
        f"{'that' if found else 'no clear sign that'} friends' treatment matters "
        f"({p_clause(comparison.tests['spillover'])}).{caveat}"
    )


def why_estimators_differ(results: Results, comparison: Comparison) -> str:
    if "spillover" not in comparison.parts:
        return "With no graph, all of these measure the same thing, and differ only in their noise."
    if comparison.parts["spillover"].effect.direction or friends_matter(results, comparison):
        return (
            "Some control users had treated friends, and some treated users had untreated ones. "
            "So comparing the arms misses part of what comes through friends. Exposure regression "
            "puts that part back."
        )
    return (
        "No effect through friends is clear here, so these differ mostly in their noise. "
        "Only exposure regression allows for an effect that crosses between the arms."
    )


def assumptions(results: Results, found: Sequence[Comparison]) -> list[str]:
    lines = [
        "Each cluster got the arm that it was assigned, and nothing else set the arms apart.",
        "The effect is on the users who were eligible, while the experiment ran. It leaves out "
        "people whom a launch would bring in, and effects that build up or wear off later.",
    ]
    if any(map(is_launch, found)):
        lines += [
            "Users affect each other along the ties that the graph held before the experiment. "
            "An effect that travels another way, such as a shared feed or budget, is missed.",
            "The response to treated friends, as seen in the experiment, carries on to a launch. "
            "The interval allows for several shapes of response, but not for a tipping point "
            "that the experiment never reached.",
        ]
    else:
        lines.append(
            "This is a comparison of the arms as they ran. If users affect each other across "
            "arms, a launch to everyone would have a different effect."
        )
    if len(found) > 1:
        lines.append(
            "Each interval stands alone. Among many, a few will exclude zero by chance; "
            "the report says so where a result does not survive Holm's adjustment."
        )
    return [*lines, *combination(results), *pre_period(results), *results.notes]
