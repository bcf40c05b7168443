"""Columns of text from a file as ids, numbers and times. What is ambiguous is refused."""

import warnings
from contextlib import suppress
from typing import Literal

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.tseries.api import guess_datetime_format

from abnet.errors import DataError
from abnet.graph.ids import Column

Role = Literal["id", "label", "number", "time", "value", "group"]
"""What a column is used as. A label stays as written; a value is whatever its cells suggest; a
group is a value that names something, such as a cluster, so it is never a fraction or a stray."""

FORMULA_START = r"'*[=+\-@\t\r\n]"
"""An export puts an apostrophe before text that starts so, and reading takes it off."""
NO_NUMBER = pa.array(["na", "n/a", "#n/a", "nan", "null", "none", "<na>"])
TRUTH = {"true": True, "false": False, "t": True, "f": False, "yes": True, "no": False}
MOSTLY = 0.9
RARELY = 0.01
SAMPLE = 1000

_SPACES = " \u00a0\u202f'"
_DAY_AND_MONTH = r"(\d\d?[./-]\d\d?|\d\d?[ -][A-Za-z]{3,9}|[A-Za-z]{3,9} \d\d?,)"
_WRITTEN_DATE = rf"^({_DAY_AND_MONTH}[ ./-](19|20)\d\d|(19|20)\d\d/\d\d?/\d\d?)( \d\d?:\d\d.*)?$"
_NUMBER = {
    mark: rf"^[+-]?((\d+|[1-9]\d{{0,2}}([{other}{_SPACES}]\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+)"
    r"([eE][+-]?\d+)?$"
    for mark, other in (".,", ",.")
}


def typed(cells: Column, role: Role, what: str, decimal: str | None, likely: str | None) -> Column:
    """`decimal` is the stated decimal mark, and `likely` the one to assume if both would fit."""
    if role == "id":
        ids = _ids(cells, what)
        if pa.types.is_string(ids.type):
            _refuse_thousands_marks(cells, what)
        return ids
    if role == "group":
        with suppress(DataError):
            if not pa.types.is_floating(
                (values := typed(cells, "value", what, decimal, likely)).type
            ):
                return values
        return _ids(cells, what)
    if role == "label" or (role == "value" and cells.null_count == len(cells)):
        return _unescaped(cells)
    if (plain := _as_machines_write(cells, role, decimal or likely)) is not None:
        return plain
    encoded = pc.dictionary_encode(cells).combine_chunks()
    distinct = encoded.dictionary
    known = pc.if_else(pc.is_in(pc.utf8_lower(distinct), NO_NUMBER), None, distinct)
    if role == "value" and _any_match(known, r"^0\d+$"):  # A code, such as a postal one.
        return cells
    values = _truths(known, role)
    if values is None:
        fits = {mark: _matches(known, _NUMBER[mark]) for mark in decimal or ".,"}
        values = _numbers(known, fits, what, likely)
        if values is None and role != "time":
            best = max(fits.values(), key=lambda fit: fit.true_count)
            _refuse_strays(encoded, best, role, what)
    if values is None and role == "time":
        values = _times(known, what)
    elif (
        values is None and _matches(known, r"^\d{4}-\d\d-\d\d([T ]\d\d:\d\d.*)?$").false_count == 0
    ):
        values = _parse_times(known, "ISO8601")
    elif values is None and _matches(known, _WRITTEN_DATE).false_count == 0:
        values = _times(known, what)
    return _unescaped(cells) if values is None else values.take(encoded.indices)


def _as_machines_write(cells: Column, role: Role, decimal: str | None) -> Column | None:
    """Plain numbers and ISO times need none of the patterns, which are slow on many values."""
    kinds = []
    if role == "number" and decimal == ".":
        kinds = [pa.float64()]
    elif role == "time" and _any_match(cells[:SAMPLE], ":"):
        kinds = [pa.timestamp("us"), pa.timestamp("us", "UTC")]
    for kind in kinds:
        with suppress(pa.ArrowInvalid):
            cells[:SAMPLE].cast(kind)  # A cast that fails still reads every cell.
            values = cells.cast(kind)
            if role == "time" or pc.all(pc.is_finite(values)).as_py():
                return values
    return None


def _matches(cells: Column, pattern: str) -> Column:
    return pc.match_substring_regex(cells, pattern)


def _any_match(cells: Column, pattern: str) -> bool:
    return bool(pc.any(_matches(cells, pattern)).as_py())


def _unescaped(cells: Column) -> Column:
    if not pc.any(pc.starts_with(cells, "'")).as_py():
        return cells
    return pc.replace_substring_regex(cells, f"^'({FORMULA_START})", r"\1")


def _ids(cells: Column, what: str) -> Column:
    if pc.all(pc.ascii_is_decimal(cells)).as_py() is not False:
        is_padded = pc.and_(pc.starts_with(cells, "0"), pc.not_equal(cells, "0"))
        is_short = (pc.max(pc.binary_length(cells)).as_py() or 0) <= 18
        # Integers are quicker to number, and these read back as the same text.
        return cells.cast(pa.int64()) if is_short and not pc.any(is_padded).as_py() else cells
    rounded = cells.filter(_matches(cells, r"^\d(\.\d+)?[eE]\+\d+$|^\d{16,}\.0$"))
    if len(rounded):
        raise DataError(
            f"{what} holds the id {rounded[0]}, which was saved as a floating-point number and "
            "may have lost digits. Export the ids as text."
        )
    if pc.all(_matches(cells, r"^-?(0|[1-9]\d*)(\.0+)?$")).as_py():
        return pc.replace_substring_regex(cells, r"\.0+$", "")
    return _unescaped(cells)


def _refuse_thousands_marks(ids: Column, what: str) -> None:
    """Ids under 1,000 would still match those in other files, and hide that the rest do not."""
    pattern = rf"^(0|[1-9]\d{{0,2}}([.,{_SPACES}]\d{{3}})*)$"
    fits = all(pc.all(_matches(part, pattern)).as_py() for part in (ids[:SAMPLE], ids))
    if not fits or pc.all(pc.ends_with(ids, ".000")).as_py():  # Whole numbers, with three decimals.
        return
    for marked in ids.filter(_matches(ids, r"\D"))[:1].to_pylist():
        raise DataError(
            f"{what} holds the id {marked!r}, which looks like a number with thousands marks. "
            "Export the ids without them or, if they belong, as Parquet."
        )


def _truths(cells: pa.Array, role: Role) -> pa.Array | None:
    # Among traits, "f" and "no" may as well be a sex and a country.
    words = list(TRUTH) if role == "number" else ["true", "false"]
    found = pc.index_in(pc.utf8_lower(cells), pa.array(words))
    if found.null_count > cells.null_count or found.null_count == len(found):
        return None
    return pa.array([TRUTH[word] for word in words]).take(found)


def _refuse_strays(cells: pa.DictionaryArray, is_number: pa.Array, role: Role, what: str) -> None:
    """Text among numbers is a mistake, unless it is as common as a level such as "5+" is."""
    share = is_number.true_count / (is_number.true_count + is_number.false_count)
    is_rare = is_number.take(cells.indices).false_count <= max(1, RARELY * len(cells))
    if role == "number" or share >= MOSTLY or (share > 0.5 and is_rare):
        stray = cells.dictionary.filter(pc.invert(is_number))[0].as_py()
        raise DataError(
            f"{what} holds {stray!r}, which is not a number. Correct it, or leave the cell empty."
        )


def _numbers(
    cells: pa.Array, fits: dict[str, pa.Array], what: str, likely: str | None
) -> pa.Array | None:
    """`fits` says, for each decimal mark, which cells are numbers with that mark."""
    marks = [mark for mark in fits if fits[mark].false_count == 0]
    if not marks:
        return None
    if len(marks) == 2 and _any_match(cells, "[.,]"):
        example = cells.filter(_matches(cells, "[.,]"))[0].as_py()
        if likely is None or "," in example:
            raise DataError(
                f"{what} holds {example!r}, whose mark may set off decimals or thousands. "
                'Name the decimal mark beside `file`: `decimal: "."` or `decimal: ","`.'
            )
    thousands = "," if marks[0] == "." else "."
    plain = pc.replace_substring_regex(cells, rf"^\+|[{thousands}{_SPACES}]", "")
    plain = pc.replace_substring(plain, ",", ".")
    try:
        return plain.cast(pa.int64())
    except pa.ArrowInvalid:
        return plain.cast(pa.float64())


def _times(cells: pa.Array, what: str) -> pa.Array:
    if (times := _parse_times(cells, "ISO8601")) is not None:
        return times
    example = cells.drop_null()[0].as_py()
    with warnings.catch_warnings(action="ignore"):  # pandas warns when it overrules `dayfirst`.
        forms = [guess_datetime_format(example, dayfirst=first) for first in (False, True)]
    forms = [form for form in forms if form and not form.startswith(("%Y-%d", "%Y/%d"))]
    readings = [times for form in forms if (times := _parse_times(cells, form)) is not None]
    if readings and readings[0].equals(readings[-1]):
        return readings[0]
    if readings:
        cause = "in which day and month could be either way round"
    else:
        read = pd.to_datetime(
            cells.to_pandas(), format=(forms or ["ISO8601"])[0], utc=True, errors="coerce"
        )
        example = cells.filter(pa.array(read.isna())).drop_null()[0].as_py()
        cause = "which is not a time like the others"
    raise DataError(f"{what} holds {example!r}, {cause}. Write times like 2027-02-01 09:00:00.")


def _parse_times(cells: pa.Array, form: str) -> pa.Array | None:
    try:
        times = pa.array(pd.to_datetime(cells.to_pandas(), format=form, utc=True))
    except ValueError:
        return None
    if _any_match(cells, r":|\dT\d"):
        return times.cast(pa.timestamp("us", "UTC"), safe=False)
    return times.cast(pa.date32())
