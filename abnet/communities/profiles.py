"""A few phrases for each community, on how its members differ from users at large."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from abnet.errors import DataError
from abnet.graph.frames import as_array
from abnet.graph.graph import Graph
from abnet.graph.traits import read_values

# These constants are judgements.
PHRASES = 3
LEAST_DIFFERENCE = 0.2
"""In standard deviations."""
LEAST_Z = 4.0
LEAST_MEMBERS = 10
"""A phrase rests on at least this many members, so that it never describes one person."""
LEAST_SHARE = 0.1


class Contrast(NamedTuple):
    community: int
    difference: float
    phrase: str
    level: str | None = None
    """The value that all of the community's members have, to the nearest percent."""


def profile_communities(
    graph: Graph, labels: np.ndarray, k: int, names: Sequence[str] | None
) -> list[list[Contrast]]:
    """The largest differences that chance does not explain, at most one for each covariate."""
    found: list[Contrast] = []
    for name in graph.attributes.columns:
        column = as_array(graph.attributes[name])
        try:
            values = read_values(name, column)
        except DataError:  # Lists and the like have no mean to compare.
            continue
        if names and (codes := _as_codes(column, labels, names)) is not None:
            values = codes
        if isinstance(values, np.ndarray):
            found += _numbers(name, column.type, values, labels, k)
        else:
            found += _levels(name, values, labels, k)
    profiles: list[list[Contrast]] = [[] for _ in range(k)]
    for contrast in sorted(found, key=lambda contrast: -contrast.difference):
        profiles[contrast.community].append(contrast)
    return [contrasts[:PHRASES] for contrasts in profiles]


def _as_codes(
    column: pa.Array, labels: np.ndarray, names: Sequence[str]
) -> pa.DictionaryArray | None:
    """Numbers that name the communities, as countries' codes may, are levels and have no mean."""
    if not (pa.types.is_integer(column.type) or pa.types.is_floating(column.type)):
        return None
    coded = column.dictionary_encode()
    codes, labels = np.asarray(coded.indices.drop_null()), labels[np.asarray(coded.is_valid())]
    home = np.zeros(len(coded.dictionary), labels.dtype)
    home[codes] = labels
    if len(home) * LEAST_MEMBERS > len(codes) or (home[codes] != labels).any():
        return None
    levels = coded.dictionary.cast(pa.string())
    is_named = any(each == names[own] for each, own in zip(levels.to_pylist(), home, strict=True))
    return pa.DictionaryArray.from_arrays(coded.indices, levels) if is_named else None


def _numbers(
    name: str, kind: pa.DataType, values: np.ndarray, labels: np.ndarray, k: int
) -> Iterator[Contrast]:
    present = ~np.isnan(values)
    values, labels = values[present], labels[present]
    if not len(values) or values.min() == values.max():
        return
    sizes = np.bincount(labels, minlength=k)
    means, overall = np.bincount(labels, values, k) / np.maximum(sizes, 1), values.mean()
    largest = np.abs(values).max()
    differences = np.abs(means - overall) / (largest * (values / largest).std())
    yes_or_no = bool(((values == 0) | (values == 1)).all())

    def show(value: float) -> str:
        if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
            return str(np.datetime64(round(value), "D"))
        text = format(value, ".0%" if yes_or_no else ",.0f" if abs(value) >= 100 else ".3g")
        return f"{text} days" if pa.types.is_duration(kind) else text

    for label in np.flatnonzero(_stands_out(differences, sizes) & (sizes >= LEAST_MEMBERS)):
        phrase = (
            f"{name}: {'' if yes_or_no else 'mean '}{show(means[label])} (all: {show(overall)})"
        )
        yield Contrast(int(label), differences[label], phrase)


def _levels(
    name: str, values: pa.DictionaryArray, labels: np.ndarray, k: int
) -> Iterator[Contrast]:
    present = np.asarray(values.is_valid())
    codes, labels = np.asarray(values.indices.drop_null(), np.int64), labels[present]
    cells, counts = np.unique(codes * k + labels, return_counts=True)
    level, label = np.divmod(cells[counts >= LEAST_MEMBERS], k)
    sizes = np.bincount(labels, minlength=k)[label]
    share, overall = counts[counts >= LEAST_MEMBERS] / sizes, np.bincount(codes)[level] / len(codes)
    differences = (share - overall) / np.sqrt(overall * (1 - overall) + 1e-12)
    notable = np.flatnonzero(_stands_out(differences, sizes) & (share >= LEAST_SHARE))
    notable = notable[np.argsort((overall - share)[notable], kind="stable")]
    for cell in notable[np.unique(label[notable], return_index=True)[1]]:
        value = values.dictionary[level[cell]].as_py()
        phrase = f"{name} is {value}: {share[cell]:.0%} (all: {overall[cell]:.0%})"
        shared = value if share[cell] >= 0.995 else None
        yield Contrast(int(label[cell]), differences[cell], phrase, shared)


def _stands_out(differences: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    return (differences >= LEAST_DIFFERENCE) & (differences * np.sqrt(sizes) >= LEAST_Z)
