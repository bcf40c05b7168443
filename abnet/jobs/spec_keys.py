"""The keys of several files as one spec, in which each value knows the file that gave it.

A file's own keys win over those that it includes. Files that are included side by side must agree,
so the order of `include` never decides a value, and no file that is lost can have changed one.
"""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pydantic import SecretStr
from sqlalchemy import make_url
from sqlalchemy.exc import ArgumentError

from abnet.errors import SpecError, suggest
from abnet.jobs.spec_yaml import filled, takes_default

_RIVALS = ({"table", "query", "file"}, {"design", "assignment"}, {"effect", "lift"})
"""A spec takes one key of each set, so one of them replaces all."""


@dataclass(frozen=True, eq=False)
class Given:
    """A value that is replaced whole, as it is written."""

    value: Any
    file: Path
    others: tuple["Given", ...] = ()
    """What other included files give for the same key."""


Keys = dict[Any, Any]
"""Its values are `Given`, or `Keys` for a section, or a list of either for the metrics."""


def keys_of(values: dict[str, Any], file: Path) -> Keys:
    def section(value: Any) -> Any:
        if not isinstance(value, dict):
            return Given(value, file)
        # Arms and weights are whole: they are shares of each other, and the first is the control.
        return {
            key: section(item) if key == "pinned" else Given(item, file)
            for key, item in value.items()
        }

    return {
        key: list(map(section, value))
        if key == "metrics" and isinstance(value, list)
        else section(value)
        for key, value in values.items()
        if not takes_default(None, key, value)
    }


def side_by_side(first: Any, second: Any) -> Any:
    """Of two included files. Where they differ is found late, as the spec may replace both."""
    if isinstance(first, dict) and isinstance(second, dict):
        shared = {key: side_by_side(first[key], second[key]) for key in first if key in second}
        return first | second | shared
    if isinstance(first, list) and isinstance(second, list):
        earlier = _by_name(first)
        for name, metric in _by_name(second).items():
            if name in earlier and plain(metric) != plain(earlier[name]):
                files = " and ".join(map(str, files_of([earlier[name], metric])))
                raise SpecError(
                    f"metrics: {files} define {name!r} differently. Keep one, or rename the other."
                )
        return first + [metric for metric in second if metric_name(metric) not in earlier]
    if isinstance(first, Given) and isinstance(second, Given):
        others = {each.file: each for each in (*first.others, second, *second.others)}
        return replace(first, others=tuple(others.values()))
    return first if isinstance(first, Given) else second  # It is no section, and will be refused.


def laid_over(own: Keys, included: Keys) -> Keys:
    keys = _merged(own, included)
    if isinstance(own.get("metrics"), list):
        shared = included.get("metrics", [])
        is_list = isinstance(shared, list)
        keys["metrics"] = _metrics(own["metrics"], shared) if is_list else shared
    return keys


def _merged(own: Any, included: Any) -> Any:
    if not (isinstance(own, dict) and isinstance(included, dict)):
        return own
    given = {key for key in own if getattr(own[key], "value", True) is not None}
    replaced = {key for rivals in _RIVALS if rivals & given for key in rivals - given}
    kept = {key: value for key, value in included.items() if key not in replaced}
    return kept | {key: _merged(value, kept.get(key)) for key, value in own.items()}


def _metrics(own: list[Any], included: list[Any]) -> list[Any]:
    """A file's own come first, so that it says which is the goal."""
    shared, named, metrics = _by_name(included), _by_name(own), []
    for metric in own:
        name = metric_name(metric)
        if not isinstance(metric, Given) or name is None:
            metrics.append(_merged(metric, shared.get(name)))
        elif name in shared:
            metrics.append(shared[name])
        else:
            hint = f" {suggest(name, map(str, shared))}" if shared else ""
            raise SpecError(
                f"{metric.file}: metrics: no included file defines {name!r}.{hint} For the mean of "
                "a column, write {name: COLUMN}."
            )
    return metrics + [metric for metric in included if metric_name(metric) not in named]


def metric_name(metric: Any) -> str | None:
    name = getattr(metric.get("name") if isinstance(metric, dict) else metric, "value", None)
    return name if isinstance(name, str) else None


def _by_name(metrics: list[Any]) -> dict[str | None, Any]:
    found: dict[str | None, Any] = {}
    for metric in metrics:
        if (name := metric_name(metric)) in found:
            raise SpecError(f"{files_of(metric)[0]}: metrics: two are named {name!r}.")
        if name is not None:
            found[name] = metric
    return found


def files_of(node: Any) -> list[Path]:
    return list(dict.fromkeys(each.file for each in _leaves(node)))


def _leaves(node: Any) -> Iterator[Given]:
    if isinstance(node, Given):
        yield node
    else:
        for child in node.values() if isinstance(node, dict) else node:
            yield from _leaves(child)


def plain(node: Any, place: Sequence[Any] = ()) -> Any:
    """The values for the models, with each path made to start at its own file's folder."""
    if isinstance(node, list):
        return [plain(metric, (*place, None)) for metric in node]
    if isinstance(node, dict):
        values = {key: plain(child, (*place, key)) for key, child in node.items()}
        parent = place[-1] if place else None
        return {key: each for key, each in values.items() if not takes_default(parent, key, each)}
    value = _resolved(node, place)
    for other in node.others:
        if _resolved(other, place) != value:
            raise SpecError(
                f"{'.'.join(map(str, place))}: {node.file} and {other.file} give different values. "
                "Remove one, or set the key in the file that includes them."
            )
    return value


def _resolved(given: Given, place: Sequence[Any]) -> Any:
    key = place[-1] if place else None
    value = filled(given.value, given.file, key)
    if not (value and isinstance(value, str)) or "pinned" in place:
        return value
    if key == "file":
        return beside(given.file, value)
    is_url = key == "warehouse" or (key == "engine" and value.startswith("spark://"))
    return anchored(SecretStr(value), given.file) if is_url and len(place) == 1 else value


def beside(file: Path, name: str) -> Path:
    # Path.expanduser raises for a name that only starts with a tilde.
    return file.absolute().parent / os.path.expanduser(name)  # noqa: PTH111


def anchored(warehouse: SecretStr, file: Path) -> SecretStr:
    """A URL in which a path starts at this file's folder."""
    try:
        url = make_url(warehouse.get_secret_value())
    except (ArgumentError, ValueError):
        raise SpecError(
            f"{file}: warehouse: expected a URL such as postgresql://user:password@host/database "
            "or duckdb:///abnet.duckdb."
        ) from None
    if url.get_backend_name() == "spark":
        own = file.absolute().parent / str(url.query.get("folder", "abnet-spark"))
        return SecretStr(url.update_query_dict({"folder": str(own)}).render_as_string(False))
    if url.get_backend_name() not in ("duckdb", "sqlite"):
        return warehouse
    if url.database in (None, "", ":memory:"):
        raise SpecError(f"{file}: warehouse: name a file. A database in memory would keep nothing.")
    if url.database.startswith(("md:", "motherduck:")):
        raise SpecError(
            f"{file}: warehouse: abnet opens DuckDB files, and cannot connect to MotherDuck."
        )
    url = url.set(database=str(beside(file, url.database.removeprefix("file:"))))
    return SecretStr(url.render_as_string(hide_password=False))
