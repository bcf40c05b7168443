"""Reading a spec from its YAML file."""

import os
import re
from pathlib import Path
from typing import Any, TypeVar

from pydantic import SecretStr, ValidationError
from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.constructor import SafeConstructor
from sqlalchemy import make_url
from sqlalchemy.exc import ArgumentError

from abnet.errors import SpecError
from abnet.options import describe_problems
from abnet.spec.experiment import Address, Spec

Model = TypeVar("Model", bound=Address)

MAX_BYTES = 2_000_000
MAX_VALUES = 200_000
"""Counted after aliases are expanded."""
_NAMES_TO_VALUES = ("arms", "pinned", "weights")
"""Their keys are the user's own names, so none has a default."""


class _TextConstructor(SafeConstructor):
    """Leaves scalars as written, so the id 042 and the arm 1.10 survive; the models type them."""


for _tag in ("int", "float", "bool", "timestamp"):
    _TextConstructor.add_constructor(f"tag:yaml.org,2002:{_tag}", SafeConstructor.construct_scalar)


def load_spec(path: str | Path) -> Spec:
    """The spec in a file, with `${VAR}` filled in and every path made absolute.

    Args:
        path: The YAML file.
    """
    path = Path(path)
    spec = _validated(Spec, _read_keys(path), path)
    if spec.engine and spec.engine.get_secret_value().startswith("spark://"):
        return spec.model_copy(update={"engine": _anchored(spec.engine, path.absolute().parent)})
    return spec


def load_address(path: str | Path) -> Address:
    """Only `name`, `warehouse` and `schema`, so that a mistake elsewhere cannot delay a stop.

    Args:
        path: The spec's YAML file.
    """
    path = Path(path)
    keys = [field.alias or name for name, field in Address.model_fields.items()]
    values = {key: value for key, value in _read_keys(path).items() if key in keys}
    return _validated(Address, values, path)


def _read_keys(path: Path) -> dict[str, Any]:
    values = _read_yaml(path)
    if not isinstance(values, dict):
        raise SpecError(f"{path} must hold keys such as `name:`. `abnet init` writes an example.")
    return values


def _validated(model: type[Model], values: dict[str, Any], path: Path) -> Model:
    folder = path.absolute().parent
    try:
        found = model.model_validate(_expand(values), context={"folder": folder})
    except ValidationError as error:
        raise SpecError(f"{path} is not a valid spec.\n{describe_problems(error)}") from None
    return found.model_copy(update={"warehouse": _anchored(found.warehouse, folder)})


def _read_yaml(path: Path) -> Any:
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _TextConstructor
    try:
        if path.stat().st_size > MAX_BYTES:
            raise SpecError(
                f"{path} is too large for a spec, which has at most {MAX_BYTES:,} bytes."
            )
        return yaml.load(path.read_bytes())
    except OSError as error:
        raise SpecError(f"Cannot read the spec {path}: {error.strerror}.") from None
    except RecursionError:
        raise SpecError(f"{path} is nested too deeply to be a spec.") from None
    except YAMLError as error:
        # The parser's own message quotes the line or value, which may hold a password.
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", None) or "it is not UTF-8 text"
        line = f", line {mark.line + 1}" if mark else ""
        raise SpecError(
            f"{path}{line} is not valid YAML: {problem.split(' with value')[0]}."
        ) from None


def _expand(document: dict[str, Any]) -> dict[str, Any]:
    """Fill in the environment, and let a key with no value take its default."""
    budget = iter(range(MAX_VALUES))

    def visit(value: Any, depth: int, has_defaults: bool = True) -> Any:
        if next(budget, None) is None or depth > 20:
            raise SpecError("The spec has too many values, or an alias that contains itself.")
        if isinstance(value, dict):
            return {
                key: visit(item, depth + 1, key not in _NAMES_TO_VALUES)
                for key, item in value.items()
                if item is not None or not _is_left_blank(key, has_defaults)
            }
        if isinstance(value, list):
            return [visit(item, depth + 1) for item in value]
        return re.sub(r"\$\{(\w+)\}", _variable, value) if isinstance(value, str) else value

    return visit(document, 0)


def _is_left_blank(key: Any, has_defaults: bool) -> bool:
    """YAML reads {traffic:0.1} and {traffic=0.1} as one key with no value, which is no blank."""
    if joined := re.match(r"(\w+)[:= ]", str(key)):
        # The rest is not shown, as it may hold a password.
        raise SpecError(f"Write `{joined[1]}: VALUE` in the spec, with a colon and then a space.")
    return has_defaults and str(key).isidentifier()


def _variable(match: re.Match[str]) -> str:
    if not os.environ.get(match[1]):
        raise SpecError(f"The spec uses {match[0]}, but that environment variable is not set.")
    return os.environ[match[1]]


def _anchored(warehouse: SecretStr, folder: Path) -> SecretStr:
    try:
        url = make_url(warehouse.get_secret_value())
    except (ArgumentError, ValueError):
        raise SpecError(
            "warehouse: expected a URL such as postgresql://user:password@host/database or "
            "duckdb:///abnet.duckdb."
        ) from None
    if url.get_backend_name() == "spark":
        own = folder / str(url.query.get("folder", "abnet-spark"))
        return SecretStr(url.update_query_dict({"folder": str(own)}).render_as_string(False))
    if url.get_backend_name() not in ("duckdb", "sqlite"):
        return warehouse
    if url.database in (None, "", ":memory:"):
        raise SpecError("warehouse: name a file. A database in memory would keep nothing.")
    if url.database.startswith(("md:", "motherduck:")):
        raise SpecError("warehouse: abnet opens DuckDB files, and cannot connect to MotherDuck.")
    url = url.set(database=str(folder / Path(url.database.removeprefix("file:")).expanduser()))
    return SecretStr(url.render_as_string(hide_password=False))
