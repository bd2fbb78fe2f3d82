"""The spec's JSON Schema, for editors."""

from typing import Any

from featmill.spec.model import Spec
from featmill.steps.table import STEPS

# The forms of one option may overlap, which `oneOf` forbids. And pydantic leaves a bound that follows a validator
# under its own name, which JSON Schema doesn't know.
_KEYWORDS = {"oneOf": "anyOf", "le": "maximum", "lt": "exclusiveMaximum", "ge": "minimum", "gt": "exclusiveMinimum"}
_HOLD_NAMES = ("properties", "$defs")


def spec_schema() -> dict[str, Any]:
    schema = _standard(Spec.model_json_schema()) | _own_steps_without_plugins()
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema, "title": "featmill spec"}


def _own_steps_without_plugins() -> dict[str, Any]:
    names = {"enum": list(STEPS)}
    step = {"anyOf": [names, {"type": "object", "propertyNames": names}]}
    features = {"additionalProperties": {"properties": {"steps": {"anyOf": [step, {"type": "array", "items": step}]}}}}
    return {"if": {"required": ["plugins"]}, "else": {"properties": {"features": features, "derive": features}}}


def _standard(schema: Any) -> Any:
    if isinstance(schema, list):
        return list(map(_standard, schema))
    if not isinstance(schema, dict):
        return schema
    standard = {}
    for key, value in schema.items():
        if key in _HOLD_NAMES:
            standard[key] = {name: _standard(one) for name, one in value.items()}
        elif key == "min_length":
            standard |= {"minItems": value, "minProperties": value}
        else:
            standard[_KEYWORDS.get(key, key)] = value if key == "default" else _standard(value)
    return standard
