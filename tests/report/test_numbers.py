import pytest
from hypothesis import given
from hypothesis import strategies as st

from abnet.report.forest import Forest, ForestRow
from abnet.report.numbers import Interval, percent, tick_labels


@pytest.mark.parametrize(
    ("interval", "point", "bounds"),
    [
        (Interval(0.041, 0.029, 0.053, relative=True), "+4.1%", "+2.9% to +5.3%"),
        (Interval(12345.6, 11000.2, 13691.0), "+12,346", "+11,000 to +13,691"),
        (Interval(0.01, 0.00002, 0.02, relative=True), "+1.0%", "+0.002% to +2.0%"),
        (Interval(-2e-5, -0.003, 0.003, relative=True), "0.0%", "-0.3% to +0.3%"),
        (Interval(3e-9, 1e-9, 5e-9), "+3e-09", "+1e-09 to +5e-09"),
        (Interval(1.0, 1.0, 1.0), "+1.0", "+1.0 to +1.0"),
        (Interval(2.0, 2 - 1e-15, 2 + 1e-15), "+2", "+2 to +2"),
        (Interval(*[float("nan")] * 3), "n/a", "n/a"),
    ],
)
def test_an_interval_is_as_precise_as_its_width(interval, point, bounds):
    assert (interval.point, interval.bounds) == (point, bounds)


def test_a_share_never_rounds_to_none_or_all():
    assert [percent(share) for share in (0, 1e-5, 0.049, 0.5, 0.998, 1)] == [
        *("0%", "<0.1%", "4.9%", "50%", "99.8%", "100%")
    ]


def test_ticks_share_their_decimals_and_unit():
    assert tick_labels([10.8, 11.0, 11.2]) == ["10.8", "11.0", "11.2"]
    assert tick_labels([-0.05, 1e-18, 0.05], relative=True, sign="+") == ["-5%", "0", "+5%"]
    assert tick_labels([37_500, 38_000]) == ["37.5k", "38.0k"]


@given(st.lists(st.tuples(st.floats(-1e9, 1e9), st.floats(0, 1e9)), min_size=1, max_size=6))
def test_a_forest_shows_zero_and_every_estimate(pairs):
    rows = [ForestRow("", Interval(value, value - half, value + half)) for value, half in pairs]
    forest = Forest.of(rows)
    assert all(0 < forest.place(value) < 100 for value in [0, *dict(pairs)])
    assert "0" in dict(forest.ticks).values()


def test_one_hopeless_interval_does_not_squash_the_others():
    rows = [ForestRow("", Interval(1, 1 - half, 1 + half)) for half in (1, 1, 1000)]
    forest = Forest.of(rows)
    assert forest.place(2) - forest.place(0) > 25
    assert (forest.place(-999), forest.place(1001)) == (0, 100)
