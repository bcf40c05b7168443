import numpy as np
import pandas as pd
import polars as pl
import pytest

import abnet
from abnet import Assignment

FRAME = pd.DataFrame(
    {
        "user_id": range(12),
        "arm": ["on", "off", "on", "off", "off", "off"] * 2,
        "school": list("abcdef") * 2,
        "pair": [1, 1, 2, 2, 2, 2] * 2,
    }
)


def read(frame=FRAME, **options):
    return Assignment.from_frame(frame, **{"control": "off", **options})


def test_probabilities_are_each_blocks_observed_shares_unless_weights_are_given():
    assignment = read(cluster="school", block="pair")
    assert assignment.arms == ("off", "on")
    assert assignment.probability[:, 1].tolist() == [0.5, 0.5, 0.25, 0.25, 0.25, 0.25]
    planned = read(cluster="school", weights={"on": 1, "unused": 1, "off": 2})
    assert planned.arms == ("off", "on", "unused")
    assert planned.probability.tolist() == [[0.5, 0.25, 0.25]] * 6


def test_a_redraw_permutes_arms_within_blocks():
    assignment = read(cluster="school", block="pair")
    redrawn = np.array([assignment.redraw(number) for number in range(800)])
    assert np.all(redrawn[:, :2].sum(axis=1) == 1) and np.all(redrawn[:, 2:].sum(axis=1) == 1)
    assert redrawn.mean(axis=0) == pytest.approx(assignment.probability[:, 1], abs=0.06)


def test_repeated_rows_collapse_and_any_frame_library_works():
    expected = read().to_frame()
    assert read(pd.concat([FRAME, FRAME])[::-1]).to_frame().equals(expected)
    assert read(pl.from_pandas(FRAME)).to_frame().equals(expected)
    assert dict(zip(expected.user_id, expected.arm, strict=True))["10"] == "off"


@pytest.mark.parametrize(
    ("kind", "control"),
    [(int, 0), (float, 0), (bool, False), (int, "0"), (bool, 0), (bool, "False")],
)
def test_arms_need_not_be_text(kind, control):
    assignment = read(FRAME.assign(arm=(FRAME.arm == "on").astype(kind)), control=control)
    assert np.array_equal(assignment.arm, read().arm)


def test_users_in_two_arms_are_counted():
    with pytest.raises(abnet.AbnetError, match="2 users"):
        read(pd.concat([FRAME, FRAME[:3].assign(arm="off")]))


def test_users_missing_from_the_graph_have_no_friends():
    users = pd.DataFrame({"user_id": [1, 5, 99], "age": [10, 50, 90]})
    graph = abnet.Graph.from_edges({"src": [1, 5, 3], "dst": [5, 99, 1]}, users=users)
    assignment = read(graph=graph)
    joined = assignment.graph
    ids = joined.user_ids.to_pylist()
    pairs = {(ids[one], ids[other]) for one, other in zip(*joined.ties.nonzero(), strict=True)}
    assert {pair for pair in pairs if pair[0] < pair[1]} == {("1", "5"), ("5", "99"), ("1", "3")}
    assert joined.attribute("age")[ids.index("5")] == 50 and joined.eligible.all()
    assert assignment.arm[ids.index("99")] == -1 and len(assignment.to_frame()) == 12


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"control": "control"}, "no control arm 'control'"),
        ({"cluster": "pair"}, "more than one arm"),
        ({"weights": {"off": 1, "other": 1}}, "leaves out the arm 'on'"),
        ({"arm": "variant"}, "no column 'variant'"),
        ({"graph": abnet.Graph.from_edges({"src": ["a"], "dst": ["b"]})}, "No user of"),
        ({"frame": FRAME.assign(arm=FRAME.arm.where(FRAME.user_id > 0))}, "empty for 1"),
        ({"frame": FRAME[FRAME.arm == "off"]}, "1 arms"),
        ({"frame": FRAME[:0]}, "no rows"),
    ],
)
def test_a_bad_table_names_its_cause(options, message):
    with pytest.raises(abnet.AbnetError, match=message):
        read(**options)
