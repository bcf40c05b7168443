"""The base of every option model, shared by the Python interface and the spec."""

from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from abnet.errors import SpecError, suggest

_PLAIN_WORDS = {
    "missing": "required",
    "model_type": "expected keys with values, as in {key: value}",
    "tuple_type": "expected a list, as in [a, b]",
    "float_parsing": "expected a number, such as 0.1",
    "float_type": "expected a number, such as 0.1",
}
"""In place of pydantic's messages that speak of Python's types."""


class Options(BaseModel):
    """Frozen settings that refuse an unknown key and suggest the nearest one."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True
    )

    def __init__(self, /, **values: Any) -> None:
        try:
            super().__init__(**values)
        except ValidationError as error:
            raise SpecError(describe_problems(error)) from None

    # Nested models are validated without this constructor, so a problem keeps its full path.
    __init__.__pydantic_base_init__ = True  # type: ignore[attr-defined]

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, values: Any) -> Any:
        if isinstance(values, dict):
            known = [field.alias or name for name, field in cls.model_fields.items()]
            for key in values:
                if key not in known:
                    raise ValueError(f"unknown key {key!r}. {suggest(str(key), known)}")
        return values


def describe_problems(error: ValidationError) -> str:
    """One line for each problem. Values are left out, as one may be a credential."""
    lines = []
    for problem in error.errors():
        where = ".".join(map(str, problem["loc"]))
        message = _PLAIN_WORDS.get(problem["type"], problem["msg"].removeprefix("Value error, "))
        lines.append(f"{where}: {message}" if where else message)
    return "\n".join(lines)
