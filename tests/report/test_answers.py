import numpy as np
import pandas as pd
import pytest

from abnet import Mean
from abnet.analysis.estimand import Estimand
from abnet.report.answers import answer
from abnet.report.comparisons import comparisons
from tests.report.samples import made_up

CAPPED = Mean("messages", winsorize=0.99)
LAUNCH = "Launching to everyone would"
THREE_ARMS = pd.DataFrame({"arm": ["control", "treatment", "bold"], "users": 9, "clusters": 3})


def said(**numbers):
    """Of a metric that has no total, unless the estimand is given."""
    results = made_up(**{"estimand": Estimand((CAPPED,))} | numbers)
    return " ".join(answer(results, comparisons(results)[0])).replace("\xa0", " ")


def test_a_rise():
    assert said(total=(0.41, 0.06)) == (
        f"{LAUNCH} raise existing users' messages by 4.1%, between 2.9% and 5.3%; "
        "about a third of that comes through friends."
    )


def test_a_fall_has_no_minus_signs_and_its_smaller_bound_first():
    assert said(total=(-0.4, 0.05), spillover=(-0.2, 0.02)) == (
        f"{LAUNCH} lower existing users' messages by 4.0%, between 3.0% and 5.0%; "
        "about half of that comes through friends."
    )


def test_no_clear_effect_gives_the_range_and_no_share():
    assert said(total=(0.05, 0.05), spillover=(0.02, 0.02)) == (
        "There is no clear effect on messages: launching to everyone could move it by anything "
        "from -0.5% to +1.5%."
    )


@pytest.mark.parametrize(
    ("spillover", "ending"),
    [
        ((0.05, 0.04), "and 5.1%."),
        ((0.2, 0.09), "; at least part of that comes through friends."),
        ((-0.2, 0.02), "; the effect through friends runs the other way, and is already counted."),
        ((0.41, 0.02), "; nearly all of that comes through friends."),
        ((0.7, 0.02), "as a user's own treatment works against it."),
        ((0.01, 0.002), "; a little of that comes through friends."),
    ],
)
def test_the_share_through_friends_claims_only_what_is_known(spillover, ending):
    assert said(spillover=spillover).endswith(ending)


def test_spillover_that_only_the_test_finds_gets_no_size():
    tests = made_up().tests.assign(p_value=0.01)
    assert said(spillover=(0.05, 0.04), tests=tests).endswith("though its size is unclear.")


def test_spillover_that_cancels_the_direct_effect_is_mentioned():
    assert said(total=(0.0, 0.05), spillover=(-0.3, 0.02)).endswith("treated friends do lower it.")


def test_without_a_lift_the_effect_is_in_the_metrics_units():
    assert "messages by 0.41 in its own units, between 0.31 and 0.51" in said(level=np.nan)


def test_an_estimate_says_whom_it_covers():
    estimand = Estimand((CAPPED,), population="those who met the feature")
    assert said(estimand=estimand).startswith("Among those who met the feature, launching")


def test_an_early_look_says_so():
    assert said(interim=True).startswith("So far, launching")
    assert "early look" in str(made_up(interim=True))


@pytest.mark.parametrize(
    ("spillover", "opening"),
    [
        ((0.2, 0.02), "Having treated friends changes a user's messages (p < 0.001)."),
        ((0.01, 0.02), "There is no clear sign that having treated friends changes"),
    ],
)
def test_an_extrapolation_leads_with_the_spillover_test(spillover, opening):
    text = said(extrapolated=True, spillover=spillover)
    assert text.startswith(opening)
    assert "is an extrapolation" in text
    assert "through friends" not in text


def test_an_extrapolation_with_no_test_leads_with_what_was_measured():
    adjusted = made_up(total=(0.2, 0.01), row={"estimator": "adjusted", "is_primary": False})
    effects = pd.concat([made_up().effects, adjusted.effects])
    assert said(extrapolated=True, tests=pd.DataFrame(), effects=effects) == (
        "Compared with control, treatment raised messages by 2.0%, between 1.8% and 2.2%. "
        "Few users had nearly all or none of their friends treated, so the effect of a launch is "
        "an extrapolation: +4.1%, in a range of +3.1% to +5.1%."
    )


@pytest.mark.parametrize("numbers", [{"spillover": None}, {"row": {"estimator": "difference"}}])
def test_a_comparison_of_arms_promises_nothing_about_a_launch(numbers):
    assert said(**numbers) == (
        "Compared with control, treatment raised messages by 4.1%, between 3.1% and 5.1%."
    )


def test_among_several_arms_the_arm_is_named():
    assert said(arms=THREE_ARMS).startswith("Launching the treatment arm to everyone")


def test_no_estimate_gives_the_reason():
    text = said(total=(np.nan, np.nan), spillover=None, row={"note": "It never varies."})
    assert text == "The effect on messages cannot be estimated. It never varies."


def test_a_result_that_many_comparisons_could_explain_says_so():
    estimand = Estimand((Mean("another"), Mean("messages")))
    text = said(row={"p_adjusted": 0.2}, estimand=estimand)
    assert text.endswith("could be chance (adjusted p = 0.20).") and "more messages" not in text


def test_the_goal_pays_for_no_other_metric_as_the_decision_does_not():
    assert "chance" not in said(row={"p_adjusted": 0.2})


@pytest.mark.parametrize(
    ("total", "ending"),
    [
        ((0.865, 0.1), "about 1,730 more messages, between 1,330 and 2,130."),
        ((-0.865, 0.1), "about 1,730 fewer messages, between 1,330 and 2,130."),
    ],
)
def test_a_total_stands_beside_a_mean(total, ending):
    text = said(total=total, estimand=Estimand((Mean("messages"),)))
    assert text.endswith(f"Over the 2,000 users measured, that is {ending}")
