"""Users' covariates as a standardised matrix, by one rule for each kind of value.

- Numbers are centred and scaled. Booleans count as 0 and 1, dates and durations as days.
- Text, and pandas categories, get an indicator for each level but the commonest. Levels past the
  `MAX_LEVELS` commonest, or held by fewer than two users or 1 in 200, are pooled as "(other)".
- A missing or infinite number takes the mean. Missing values, blank text included, also get an
  indicator of their own. Nobody is dropped.
- A column that is constant, or a linear combination of those before it, is left out.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from abnet.compiled import serial_blas
from abnet.errors import DataError
from abnet.graph.everyone import ALONE, Everyone
from abnet.graph.frames import as_array, as_numbers

# These constants are judgements.
MAX_LEVELS = 12
RARE_SHARE = 0.005
_COLLINEAR = 1e-8
"""The share of its variance that a column must have to itself."""

_Column = tuple[str, np.ndarray]
_DAYS_IN = (365.25 / 12, 1, 1 / 86_400e9)
"""An SQL interval's month, day and nanosecond."""


@dataclass(frozen=True, eq=False)
class Traits:
    """Column c of `matrix` is (value − `centres[c]`) / `scales[c]`, in the user's units."""

    matrix: np.ndarray
    """Users × columns, float64. It has no columns if no covariate varies."""
    names: tuple[str, ...]
    """Such as "age", "age (missing)", "country=FR" and "country=(other)"."""
    sources: tuple[str, ...]
    """The covariate that each column comes from."""
    centres: np.ndarray
    scales: np.ndarray
    notes: tuple[str, ...]
    """A sentence for each time that a rule filled in, pooled or left out something."""
    references: tuple[str, ...] = ()
    """A sentence for each level that has no column. Only a reader of coefficients needs them."""


class _Candidate(NamedTuple):
    source: str
    name: str
    values: np.ndarray
    largest: float


def encode_traits(
    columns: pd.DataFrame, rows: np.ndarray | None = None, everyone: Everyone = ALONE
) -> Traits:
    """Encode every column. If the mask `rows` is given, other users are ignored and get zeros."""
    counted = np.ones(len(columns), bool) if rows is None else np.asarray(rows, bool)
    notes: list[str] = []
    references: list[str] = []

    def encode(source: str) -> list[_Candidate]:
        values = as_array(columns.loc[counted, [source]].iloc[:, 0])
        encoded = list(_encode(str(source), values, notes, references, everyone))
        ranges = everyone.each(everyone.extremes, [values for _, values in encoded])
        varying = [
            _Candidate(str(source), *each, max(-low, high))
            for each, (low, high) in zip(encoded, ranges, strict=True)
            if low < high
        ]
        if not varying:
            notes.append(f"{source!r} is left out: it does not vary, or has no common level.")
        return varying

    found = list(chain(*everyone.each(encode, dict.fromkeys(columns.columns))))
    matrix = np.zeros((len(columns), len(found)), order="F")
    centres, scales = np.zeros((2, len(found)))

    def standardise(index: int) -> None:
        values, size = found[index].values, found[index].largest
        matrix[counted, index], centres[index], scales[index] = _standardise(values, size, everyone)

    everyone.each(standardise, range(len(found)))
    kept = _independent_columns(matrix, everyone)
    for index in np.setdiff1d(np.arange(len(found)), kept):
        notes.append(f"{found[index].name!r} is left out: the columns before it determine it.")
    return Traits(
        matrix if len(kept) == len(found) else matrix[:, kept],
        tuple(found[index].name for index in kept),
        tuple(found[index].source for index in kept),
        centres[kept],
        scales[kept],
        tuple(notes),
        tuple(references),
    )


def read_values(name: str, values: pa.Array) -> np.ndarray | pa.DictionaryArray:
    """A covariate as floats with NaN for missing, or as text levels in byte order with nulls."""
    kind = values.type
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind) or pa.types.is_duration(kind):
        stamps = values.to_numpy(zero_copy_only=False)
        origin = np.timedelta64(0, "D") if pa.types.is_duration(kind) else np.datetime64(0, "D")
        return (stamps - origin) / np.timedelta64(1, "D")
    if pa.types.is_interval(kind):
        spans = values.to_pylist()
        return np.array(
            [np.nan if span is None else np.dot(span, _DAYS_IN) for span in spans], float
        )
    numeric = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean)
    if any(test(kind) for test in numeric):
        numbers = as_numbers(values, f"Covariate {name!r}")
        return np.where(np.isfinite(numbers), numbers, np.nan)
    try:
        text = pc.utf8_trim_whitespace(pc.cast(values, pa.large_string()))
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        raise DataError(
            f"Covariate {name!r} holds {kind}. Use numbers, booleans, dates or text."
        ) from None
    levels = pc.unique(text).drop_null().sort()
    levels = levels.filter(pc.not_equal(levels, ""))
    return pa.DictionaryArray.from_arrays(pc.index_in(text, levels), levels)


def _encode(
    name: str, raw: pa.Array, notes: list[str], references: list[str], everyone: Everyone
) -> Iterator[_Column]:
    values = read_values(name, raw)
    if isinstance(values, np.ndarray):
        missing = np.isnan(values)
        yield name, values
    else:
        missing = np.asarray(values.is_null())
        yield from _indicators(name, values, notes, references, everyone)
    lacking, users = everyone.total([missing.sum(), len(missing)])
    if 0 < lacking < users:
        notes.append(f"{name!r} is missing for {lacking:,} users, who get an indicator.")
        yield f"{name} (missing)", missing


def _indicators(
    name: str,
    values: pa.DictionaryArray,
    notes: list[str],
    references: list[str],
    everyone: Everyone,
) -> Iterator[_Column]:
    codes = np.asarray(values.indices.fill_null(-1))
    counts = np.bincount(codes[codes >= 0], minlength=len(values.dictionary))
    own = pa.table({"level": values.dictionary, "users": counts})
    kept, levels = everyone.combine(_common_levels, own)
    if not kept:
        return
    if levels > 1:
        references.append(f"Levels of {name!r} are compared with {kept[0]!r}.")
    places = pc.index_in(kept, values.dictionary).fill_null(-2).to_pylist()
    for level, place in sorted(zip(kept[1:], places[1:], strict=True)):
        yield f"{name}={level}", codes == place
    if pooled := levels - len(kept):
        notes.append(f"{name!r} has {levels:,} levels: the {pooled:,} rarest are pooled.")
        yield f"{name}=(other)", (codes >= 0) & ~np.isin(codes, places)


def _common_levels(parts: list[pa.Table]) -> tuple[list[str], int]:
    """The levels to keep, commonest first, and how many levels there are."""
    levels = pa.concat_tables(parts).group_by("level").aggregate([("users", "sum")])
    levels = levels.sort_by([("users_sum", "descending"), ("level", "ascending")])
    counts = np.asarray(levels["users_sum"])
    kept = np.count_nonzero(counts[:MAX_LEVELS] >= max(2, RARE_SHARE * counts.sum()))
    return levels["level"][:kept].to_pylist(), len(levels)


def _standardise(
    values: np.ndarray, size: float, everyone: Everyone
) -> tuple[np.ndarray, float, float]:
    shrunk = values / size  # Dividing first keeps squares of 1e200 finite.
    centre = everyone.mean(shrunk[~np.isnan(shrunk)])
    centred = np.nan_to_num(shrunk - centre, copy=False)
    spread = np.sqrt(everyone.mean(centred**2))
    return centred / spread, centre * size, spread * size


@serial_blas()
def _independent_columns(matrix: np.ndarray, everyone: Everyone) -> np.ndarray:
    """Gaussian elimination on the Gram matrix, skipping each column with nothing left."""
    left = everyone.total(matrix.T @ matrix).copy() if matrix.shape[1] else np.zeros((0, 0))
    whole = left.diagonal().copy()
    kept = []
    for index in range(len(left)):
        if left[index, index] > _COLLINEAR * whole[index]:
            kept.append(index)
            left -= np.outer(left[index], left[index]) / left[index, index]
    return np.array(kept, int)
