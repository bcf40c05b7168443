"""One YAML file of a spec's keys: reading it within limits, and filling in the environment."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.constructor import SafeConstructor

from abnet.errors import SpecError

MAX_BYTES = 2_000_000
MAX_VALUES = 200_000
"""Counted after aliases are expanded. Both limits are for a spec and all that it includes."""
NAMES_TO_VALUES = ("arms", "pinned", "weights")
"""Their keys are the user's own names, so none has a default."""


class _TextConstructor(SafeConstructor):
    """Leaves scalars as written, so the id 042 and the arm 1.10 survive; the models type them."""


for _tag in ("int", "float", "bool", "timestamp"):
    _TextConstructor.add_constructor(f"tag:yaml.org,2002:{_tag}", SafeConstructor.construct_scalar)


def parse_keys(content: bytes, path: Path) -> dict[str, Any]:
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _TextConstructor
    try:
        keys = yaml.load(content)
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
    if not isinstance(keys, dict):
        raise SpecError(
            f"{path} must hold keys such as `graph:` or `metrics:`. `abnet init` writes an example."
        )
    return keys


def check_shape(value: Any, path: Path, budget: Iterator[int], depth: int = 0) -> None:
    """Takes one from the budget for each value."""
    if next(budget, None) is None or depth > 20:
        raise SpecError(f"{path} gives the spec too many values, or an alias that contains itself.")
    if isinstance(value, dict):
        for key, item in value.items():
            # YAML reads {traffic:0.1} and {traffic=0.1} as one key with no value. The rest of it
            # is not shown, as it may hold a password.
            if item is None and (joined := re.match(r"(\w+)[:= ]", str(key))):
                raise SpecError(f"Write `{joined[1]}: VALUE` in {path}, with a colon and a space.")
        value = list(value.values())
    for item in value if isinstance(value, list) else ():
        check_shape(item, path, budget, depth + 1)


def filled(value: Any, path: Path, key: Any = None) -> Any:
    """With `${VAR}` read from the environment, and without the keys that take their default."""
    if isinstance(value, dict):
        kept = (name for name in value if not takes_default(key, name, value[name]))
        return {name: filled(value[name], path, name) for name in kept}
    if isinstance(value, list):
        return [filled(item, path) for item in value]
    if isinstance(value, str):
        return re.sub(r"\$\{(\w+)\}", lambda match: _variable(match, path), value)
    return value


def takes_default(parent: Any, key: Any, value: Any) -> bool:
    return value is None and parent not in NAMES_TO_VALUES and str(key).isidentifier()


def _variable(match: re.Match[str], path: Path) -> str:
    if not os.environ.get(match[1]):
        raise SpecError(f"{path} uses {match[0]}, but that environment variable is not set.")
    return os.environ[match[1]]
