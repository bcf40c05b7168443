"""The spec's JSON Schema, for editors: `python -m abnet.spec.schema > schemas/spec.json`."""

import json
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue

from abnet.spec.experiment import Spec
from abnet.spec.metrics import SPEC_METRICS


class _ForYaml(GenerateJsonSchema):
    """Says what a YAML file may hold, which is more than the types that it is read into."""

    def str_schema(self, schema: Any) -> JsonSchemaValue:
        return super().str_schema(schema) | {"type": ["string", "number", "boolean"]}

    def dict_schema(self, schema: Any) -> JsonSchemaValue:
        found = super().dict_schema(schema)
        is_arms = found.get("minProperties") == 2
        return {"anyOf": [found, {"type": "array", "minItems": 2}]} if is_arms else found

    def tagged_union_schema(self, schema: Any) -> JsonSchemaValue:
        return {"anyOf": super().tagged_union_schema(schema)["oneOf"]}

    def default_schema(self, schema: Any) -> JsonSchemaValue:
        found = super().default_schema(schema)
        if "$ref" in found or found.get("format") == "password":
            found.pop("default", None)
        return found

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def _allow_includes(schema: dict[str, Any]) -> None:
    """A file's includes are resolved before the model sees it, so the model knows none of this."""
    keys, path = schema["properties"], {"type": "string"}
    keys["include"] = {
        "anyOf": [path, {"type": "array", "items": path}],
        "description": "YAML files of keys that specs share, relative to this one, whose own win.",
    }
    keys["metrics"]["items"]["anyOf"].append(
        {"type": "string", "description": "The name of a metric that an included file defines."}
    )
    for model in SPEC_METRICS.values():
        schema["$defs"][model.__name__]["required"] = ["name"]


def spec_schema() -> str:
    schema = Spec.model_json_schema(schema_generator=_ForYaml)
    _allow_includes(schema)
    return json.dumps({"$schema": _ForYaml.schema_dialect, **schema}, indent=2) + "\n"


if __name__ == "__main__":
    print(spec_schema(), end="")
