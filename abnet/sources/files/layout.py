"""Finding the table among a file's cells: its header, and the rows that are not data."""

import re
from collections.abc import Sequence
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc

from abnet.errors import DataError, suggest
from abnet.sources.files.edge_lists import edge_list_names, refuse_lists
from abnet.spec.sources import GraphSource, OptionalSource

HEAD_ROWS = 200
"""How far down a header may be. A judgement."""

_NO_HEADER = " If it has no header, say `header: false`. Names with spaces need tabs between them."
_TOTAL = re.compile(r"(grand )?(total|totals|sum):?", re.IGNORECASE)


def find_header(rows: Sequence[Sequence[str]], keys: Sequence[str]) -> int | None:
    """The first of the fullest rows that name every key."""
    wanted = {key.casefold() for key in keys}
    fullness = {
        number: sum(map(bool, row[1:]))
        for number, row in enumerate(rows)
        if wanted <= {name.casefold() for name in _names(row, keys)}
    }
    return max(fullness, key=fullness.__getitem__, default=None)


def named_rows(cells: pa.Table, source: OptionalSource, keys: Sequence[str]) -> pa.Table:
    """The data rows under their names, trimmed, with null for an empty cell."""
    if not len(cells):
        raise DataError(f"{source.file} is empty.")
    head = [list(row.values()) for row in cells.slice(0, HEAD_ROWS).to_pylist()]
    header = None if getattr(source, "header", None) is False else find_header(head, keys)
    rows = _data_rows(cells.slice(0 if header is None else header + 1))
    names = None if header is None else _names(head[header], keys)
    if names is None and isinstance(source, GraphSource):
        names = edge_list_names(rows, source)
    elif names and isinstance(source, GraphSource):
        folded = [name.casefold() for name in names]
        users, targets = (rows[folded.index(key.casefold())] for key in keys)
        refuse_lists(users, targets, source)
    if names is None:
        fullest = _names(max(head, key=lambda row: sum(map(bool, row))), keys)
        key = min(keys, key=lambda key: key.casefold() in map(str.casefold, fullest))
        remedy = _NO_HEADER if isinstance(source, GraphSource) else ""
        raise DataError(
            f"There is no column {key!r} in {source.file}. {suggest(key, fullest)}{remedy}"
        )
    _refuse_strays(rows, head[header] if header is not None else None, source)
    return rows.rename_columns(names)


def _names(row: Sequence[str], keys: Sequence[str]) -> list[str]:
    names = [(cell or "").strip().strip('"') for cell in row]
    if names and names[0] not in keys and names[0].startswith(("#", "%")):
        names[0] = names[0].lstrip("#% ")  # Some tools write the header as a comment.
    return names


def _data_rows(cells: pa.Table) -> pa.Table:
    columns = [_trimmed(column) for column in cells.columns]
    is_data = reduce(pc.or_, [column.is_valid() for column in columns])
    for comment in ("# ", "% "):
        is_data = pc.and_not(is_data, pc.starts_with(columns[0], comment).fill_null(False))
    rows = pa.table(columns, cells.column_names)
    return rows if pc.all(is_data).as_py() else rows.filter(is_data)


def _trimmed(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if pc.all(pc.ascii_is_decimal(column)).as_py():  # As most of a large edge list is.
        return column
    if pc.any(pc.starts_with(column, ' "')).as_py():  # A quote counts only right at the separator.
        column = pc.replace_substring_regex(column, r'^ "(.*)"$', r"\1")
    column = pc.utf8_trim(column, " \t\u00a0\0")
    is_empty = pc.or_(pc.equal(column, ""), pc.equal(column, r"\N"))
    return pc.if_else(is_empty, None, column) if pc.any(is_empty).as_py() else column


def _refuse_strays(rows: pa.Table, header: list[str] | None, source: OptionalSource) -> None:
    if not len(rows):
        return
    label = next(cell for cell in (column[-1].as_py() for column in rows.columns) if cell)
    if _TOTAL.fullmatch(label) and all(
        pc.sum(pc.equal(column, label)).as_py() in (None, 0, 1) for column in rows.columns
    ):
        raise DataError(f"The last row of {source.file} starts with {label!r}. Remove the totals.")
    if header is not None:
        named = zip(rows.columns, header, strict=True)
        repeats = [pc.equal(column, name) for column, name in named if name]
        if pc.any(reduce(pc.and_, repeats)).as_py():
            raise DataError(f"The header of {source.file} occurs again among its rows. Remove it.")
