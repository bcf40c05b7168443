from decimal import Decimal
from uuid import UUID

import pandas as pd
import pyarrow as pa
import pytest

from abnet import DataError, Graph
from abnet.graph.ids import locate_numbers
from tests.support.data import read_table

BIG = [2**53, 2**53 + 1]
ONE_EDGE = pd.DataFrame({"src": [1], "dst": [2]})


def ids_of(edges, **options):
    return Graph.from_edges(edges, **options).user_ids.to_pylist()


@pytest.mark.parametrize(
    "column",
    [
        pd.array([*BIG, None], "Int64"),
        pd.Series([*BIG, None], dtype=object),
        pd.Series([*map(Decimal, BIG), None]),
        pd.Series([Decimal(f"{value}.00") for value in BIG] + [None]),
        pd.Categorical([*map(str, BIG), None]),
    ],
)
def test_large_ids_beside_a_null_stay_distinct(column):
    graph = Graph.from_edges(pd.DataFrame({"src": column, "dst": 1}))
    assert graph.user_ids.to_pylist() == ["1", *map(str, BIG)]
    assert graph.counts.missing_ids == 1


@pytest.mark.parametrize("value", [float(2**53), 1.5])
def test_a_float_that_may_have_lost_digits_is_refused(value):
    with pytest.raises(DataError, match="floating-point id"):
        ids_of(pd.DataFrame({"src": [value, None], "dst": 1}))


def test_42_joins_its_text_and_nothing_else():
    edges = pd.DataFrame({"src": [42], "dst": [7.0]})
    graph = Graph.from_edges(edges, users=["42", "042", "NA"])
    assert graph.user_ids.to_pylist() == ["042", "42", "7", "NA"]
    assert graph.degree.tolist() == [0, 1, 1, 0]


def test_users_are_in_byte_order():
    edges = pd.DataFrame({"src": ["é", "a", 10], "dst": ["Z", "b", 9]})
    assert ids_of(edges) == ["10", "9", "Z", "a", "b", "é"]


def test_uuids_become_their_usual_text():
    ids = [UUID(int=1), UUID(int=2)]
    source, target = (pa.array([each.bytes], pa.uuid()) for each in ids)
    assert ids_of(pa.table({"src": source, "dst": target})) == [*map(str, ids)]


def test_users_who_match_nobody_are_an_error():
    with pytest.raises(DataError, match="ids like 'u1'"):
        ids_of(ONE_EDGE, users=["u1", "u2"])


def test_a_column_matches_in_any_case_unless_that_is_ambiguous():
    assert ids_of(ONE_EDGE.rename(columns=str.upper)) == ["1", "2"]
    with pytest.raises(DataError, match="ambiguous"):
        ids_of(pd.DataFrame({"SRC": [1], "Src": [1], "dst": [2]}))
    with pytest.raises(DataError, match="Did you mean 'src'"):
        ids_of(ONE_EDGE, source="scr")


def test_identical_user_rows_collapse_and_conflicting_ones_name_the_user():
    users = pd.DataFrame({"user_id": [2, 1, 2, None], "age": [None, 30, None, 5]})
    graph = Graph.from_edges(ONE_EDGE, users=users)
    assert graph.attribute("age").fillna(0).tolist() == [30, 0]
    assert graph.users_without_id == 1
    with pytest.raises(DataError, match=r"User '2'.*'age'"):
        ids_of(ONE_EDGE, users=users.assign(age=[1, 30, 2, 5]))


def test_no_rows_are_an_error():
    with pytest.raises(DataError, match="no users"):
        ids_of(ONE_EDGE.head(0))


def test_a_real_file_that_lists_users_twice(public_data):
    edges, users = read_table("twitch_fr", "edges"), read_table("twitch_fr", "users")
    with pytest.raises(DataError, match="conflicting rows"):
        Graph.from_edges(edges, users=users)
    graph = Graph.from_edges(edges, users=users[["user_id", "partner"]])
    assert graph.user_count == users.user_id.nunique() < len(users)


@pytest.mark.parametrize("extra", [[], [4], [None], [-1], [2**62]])
@pytest.mark.parametrize("among", [[], [3, 0, 2], [3, -1], [2**62, 1]])
def test_numbers_are_found_whether_or_not_they_are_serial(extra, among):
    ids = [2, 0, 1, 3, 3, *extra]
    found = locate_numbers(pa.chunked_array([ids[:2], ids[2:]]), pa.array(among, pa.int64()))
    assert found.tolist() == [among.index(each) if each in among else -1 for each in ids]
