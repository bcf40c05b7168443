"""Reading a spec from its YAML file."""

import logging
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from abnet.errors import SpecError
from abnet.jobs.spec_includes import AddressReader, Reader
from abnet.jobs.spec_keys import Keys, anchored, files_of, metric_name, plain
from abnet.options import describe_problems
from abnet.spec.experiment import Address, Spec

Model = TypeVar("Model", bound=Address)


def load_spec(path: str | Path) -> Spec:
    """The spec in a file, with its includes read, `${VAR}` filled in and every path made absolute.

    Args:
        path: The YAML file.
    """
    return _validated(Spec, Reader().keys(Path(path)), Path(path))


def load_address(path: str | Path) -> Address:
    """Only `name`, `warehouse` and `schema`, so that a mistake elsewhere cannot delay a stop.

    Args:
        path: The spec's YAML file.
    """
    path, reader = Path(path), AddressReader()
    keys = reader.keys(path)
    if reader.unread and "warehouse" not in keys:
        raise SpecError(
            f"{reader.unread[0]} That file may say where the experiment is stored. Mend it, or "
            f"give `warehouse`, and any `schema`, in {path}."
        )
    if reader.unread and "schema" not in keys:
        logging.getLogger(__name__).warning(
            "An include of %r cannot be read, so any `schema` in it is not used.", str(path)
        )
    return _validated(Address, keys, path)


def _validated(model: type[Model], keys: Keys, path: Path) -> Model:
    try:
        found = model.model_validate(plain(keys))._read_from(path)
    except ValidationError as error:
        lines = describe_problems(error).splitlines()
        origins = dict.fromkeys(_origin(each, keys, path) for each in error.errors())
        raise SpecError(
            "\n".join([f"{path} is not a valid spec.", *lines, *filter(None, origins)])
        ) from None
    if "warehouse" in keys:
        return found
    return found.model_copy(update={"warehouse": anchored(found.warehouse, path)})


def _origin(problem: ErrorDetails, keys: Keys, path: Path) -> str | None:
    """A sentence that says where to look, unless that is the spec alone."""
    node: Any = keys
    place = []
    for key in problem["loc"]:  # It also holds the kind of a metric, which is no key.
        if isinstance(node, list):
            node = node[int(key)]
            place.append(f"{key} ({metric_name(node)!r})" if metric_name(node) else str(key))
        elif isinstance(node, dict) and key in node:
            node = node[key]
            place.append(str(key))
    for key in node if isinstance(node, dict) else ():
        if f"unknown key {key!r}." in problem["msg"]:
            node = node[key]
            place.append(str(key))
            break
    files = files_of(node)
    if set(files) <= {path}:
        return None
    return f"{'.'.join(place) or 'The spec'} comes from {' and '.join(map(str, files))}."
