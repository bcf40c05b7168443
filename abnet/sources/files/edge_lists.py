"""Naming the columns of an edge list with no header, and refusing what only looks like one."""

import pyarrow as pa
import pyarrow.compute as pc

from abnet.errors import DataError
from abnet.sources.files.cells import SAMPLED_CELLS, all_match
from abnet.sources.files.formats import FROM_ADJACENCY_LIST, FROM_MATRIX
from abnet.spec.sources import GraphSource

KONECT_COLUMNS = 4
"""Source, target, weight and time."""
MOST_COLUMNS = 8
"""Rows of more numbers than this, with no header, are taken for a matrix. A judgement."""

_NUMBER_OR_TIME = r"^([+-]?\.?\d[\d.,:/eETZ +-]*|(?i:na|nan|null|none|true|false))$"
_ZERO = r"^(0(\.0*(e\+00)?)?|(?i:false))$"
_ZERO_OR_ONE = r"^[01](\.0*(e\+00)?)?$"


def edge_list_names(rows: pa.Table, source: GraphSource) -> list[str] | None:
    """Source and target come first, the weight third and the time last. None if it has a header."""
    first = [source.source, source.target, *filter(None, [source.weight])]
    last = [source.time] if source.time else []
    width, is_edge = rows.num_columns, _starts_with_an_edge(rows, source)
    spare = rows.columns[len(first) : width - len(last)]
    if width > 1:
        refuse_lists(rows[0], rows[1], source)
    if spare and _is_matrix(rows, is_edge):
        doubt = f"looks like an adjacency matrix. Convert it: {FROM_MATRIX}."
    elif not is_edge:
        return None
    elif len(first + last) > width:
        raise DataError(f"{source.file} has {width} columns, too few for {first + last}.")
    elif spare and _is_adjacency_list(rows, spare[0]):
        doubt = f"looks like an adjacency list. Convert it: {FROM_ADJACENCY_LIST}."
    elif any(_may_hold_ids(column, rows, source) for column in spare):
        doubt = (
            f"has {width} columns and no header, so its ids are in doubt: "
            f"{[column[0].as_py() for column in rows.columns]}. If names hold spaces, put tabs "
            "or commas between the columns."
        )
    elif source.header is None and _starts_with_counts(rows):
        doubt = f"may start with a count of its {len(rows) - 1} edges. Remove that line."
    else:
        return first + [""] * len(spare) + last
    raise DataError(
        f"{source.file} {doubt} If each row is an edge, add a header that names {first + last}."
    )


def refuse_lists(users: pa.ChunkedArray, targets: pa.ChunkedArray, source: GraphSource) -> None:
    """A cell such as `[2, 3]` or `bo;cy` would be read as one user."""
    targets = targets[:SAMPLED_CELLS]
    parts = pc.split_pattern_regex(pc.utf8_trim(targets, "[]{}'\""), r"['\"]?[,;| ]+['\"]?")
    is_list = pc.greater(pc.list_value_length(parts), 1)
    if (
        pc.any(is_list).as_py()
        and _mostly_in(pc.list_flatten(parts.filter(is_list)), users)
        and not _mostly_in(targets.filter(is_list), users)
    ):
        raise DataError(
            f"{source.file} looks like an adjacency list: one cell holds the users "
            f"{targets.filter(is_list)[0].as_py()[:200]!r}. Write one edge a row, as "
            "pandas.DataFrame.explode does."
        )


def _may_hold_ids(spare: pa.ChunkedArray, rows: pa.Table, source: GraphSource) -> bool:
    """As in `Ann Lee Bo Cy` or `1 -> 2`. After two whole numbers, anything may follow."""
    ends = rows.columns[:2]
    if all(pc.all(pc.ascii_is_decimal(end)).as_py() for end in ends):
        return False
    is_ids = not source.bipartite and any(_mostly_in(spare, end) for end in ends)
    return is_ids or not all_match(spare, _NUMBER_OR_TIME)


def _starts_with_an_edge(rows: pa.Table, source: GraphSource) -> bool:
    """A header is not numbers, nor do its names recur as ids."""
    if rows.num_columns < 2 or not len(rows) or source.header is not None:
        return rows.num_columns >= 2 and source.header is False
    ends = [rows[0][0].as_py(), rows[1][0].as_py()]
    return None not in ends and (all(map(str.isdigit, ends)) or _recurs(rows, ends))


def _starts_with_counts(rows: pa.Table) -> bool:
    """Users and edges, or rows, columns and edges as in Matrix Market."""
    edges, first = str(len(rows) - 1), [column[0].as_py() for column in rows.columns]
    count = first[-1] if first[0] == first[1] else first[1]
    return len(rows) > MOST_COLUMNS and count == edges and not _recurs(rows, [edges])


def _is_matrix(rows: pa.Table, is_edge: bool) -> bool:
    """The first row and the first column may be labels."""
    width, cells = rows.num_columns, rows.slice(1).columns[1:]
    if len(rows) < 3 or not all(
        all_match(column[:SAMPLED_CELLS], _NUMBER_OR_TIME) for column in cells
    ):
        return False
    if abs(len(rows) - width) <= 1:
        diagonal = [rows.columns[-n][-n].as_py() or "0" for n in range(1, min(len(rows), width))]
        if width > KONECT_COLUMNS or all_match(pa.array(diagonal), _ZERO):
            return True
    is_binary = all(all_match(column, _ZERO_OR_ONE) for column in cells)
    is_binary = is_binary and (width > KONECT_COLUMNS or all_match(rows[0][1:], _ZERO_OR_ONE))
    return is_binary or (is_edge and width > MOST_COLUMNS)


def _is_adjacency_list(rows: pa.Table, spare: pa.ChunkedArray) -> bool:
    """Each user has one row, and the spare column is as much a neighbour as the second is."""
    users, neighbours = rows[0], rows[1]
    return (
        len(rows) > KONECT_COLUMNS
        and not any(pc.any(pc.equal(spare, end)).as_py() for end in (users, neighbours))
        and all(len(pc.unique(part)) == len(part) for part in (users[:SAMPLED_CELLS], users))
        and 2 * len(pc.unique(spare)) > len(pc.unique(neighbours))
        and _mostly_in(spare, users)
    )


def _recurs(rows: pa.Table, ids: list[str]) -> bool:
    return any(pc.any(pc.is_in(end[1:], pa.array(ids))).as_py() for end in rows.columns[:2])


def _mostly_in(cells: pa.ChunkedArray, ids: pa.ChunkedArray) -> bool:
    distinct = pc.unique(cells[:SAMPLED_CELLS])
    return 2 * len(pc.unique(ids.filter(pc.is_in(ids, distinct)))) > len(distinct)
