"""The common keywords of JSON Schema: checking a value, and fitting a judge's values leniently."""

import contextlib
import math
import re
from typing import Any

TYPES: dict[str, Any] = {
    "null": type(None),
    "boolean": bool,
    "integer": int,
    "number": (int, float),
    "string": str,
    "array": list,
    "object": dict,
}
TRUE = ("true", "yes", "on", "t", "y", "1", "1.0")
FALSE = ("false", "no", "off", "f", "n", "0", "0.0")


class ValidationError(ValueError):
    """A value does not fit its schema."""


def resolved(schema: Any, root: Any) -> dict[str, Any]:
    if not isinstance(schema, dict):
        return {}
    if not schema.get("$ref", "").startswith("#"):
        return schema
    target = root
    for key in schema["$ref"].split("/")[1:]:
        target = target[key]
    return resolved(target, root)


def is_closed(schema: Any) -> bool:
    """Whether each object in it requires all its properties and no other, as strict mode needs."""
    if not isinstance(schema, dict):
        return not isinstance(schema, list) or all(map(is_closed, schema))
    if schema.get("type") == "object" and (
        schema.get("additionalProperties") is not False
        or set(schema.get("required", [])) != set(schema.get("properties", {}))
    ):
        return False
    return all(map(is_closed, schema.values()))


def has_type(value: Any, name: str) -> bool:
    if isinstance(value, bool):
        return name == "boolean"
    is_whole = name == "integer" and isinstance(value, float) and value.is_integer()
    return is_whole or isinstance(value, TYPES[name])


def fits(schema: Any, value: Any, root: Any) -> bool:
    try:
        validate(schema, value, root)
    except ValidationError:
        return False
    return True


def validate(schema: Any, value: Any, root: Any = None, at: str = "") -> None:
    root = root or schema
    schema = resolved(schema, root)

    def require(is_met: object, keyword: str) -> None:
        if keyword in schema and not is_met:
            raise ValidationError(f"{at or 'the value'} breaks `{keyword}: {schema[keyword]}`")

    def require_between(size: float, lowest: str, highest: str) -> None:
        require(size >= schema.get(lowest, -math.inf), lowest)
        require(size <= schema.get(highest, math.inf), highest)

    types = schema.get("type", [])
    require(any(has_type(value, t) for t in ([types] if isinstance(types, str) else types)), "type")
    require(value in schema.get("enum", []), "enum")
    require(value == schema.get("const"), "const")
    for keyword in ("anyOf", "oneOf"):
        require(any(fits(choice, value, root) for choice in schema.get(keyword, [])), keyword)
    if has_type(value, "number"):
        require_between(value, "minimum", "maximum")
    elif isinstance(value, str):
        require_between(len(value), "minLength", "maxLength")
        require(re.search(schema.get("pattern", ""), value), "pattern")
    elif isinstance(value, list):
        require_between(len(value), "minItems", "maxItems")
        for place, item in enumerate(value):
            validate(schema.get("items"), item, root, f"{at}/{place}")
    elif isinstance(value, dict):
        known = schema.get("properties", {})
        require(all(name in value for name in schema.get("required", [])), "required")
        if schema.get("additionalProperties") is False:
            require(value.keys() <= known.keys(), "additionalProperties")
        for name, item in value.items():
            validate(known.get(name), item, root, f"{at}/{name}")


def fit(schema: Any, value: Any, fills: bool, root: Any = None) -> Any:
    """Converts where the meaning is plain, orders the keys, and drops those that are not declared.

    If `fills`, an optional property without a value takes its default, or else None.
    """
    root = root or schema
    schema = resolved(schema, root)
    if choices := schema.get("anyOf") or schema.get("oneOf"):
        fitted = []
        for choice in choices:
            with contextlib.suppress(ValidationError):
                fitted.append(fit(choice, value, fills, root))
        if not fitted:
            raise ValidationError(f"{value!r} fits none of the choices")
        return min(fitted, key=lambda candidate: repr(candidate) != repr(value))
    kind = schema.get("type")
    if kind == "object" and isinstance(value, dict) and schema.get("properties"):
        return fit_object(schema, value, fills, root)
    if kind == "array" and isinstance(value, list):
        return [fit(schema.get("items"), item, fills, root) for item in value]
    if value in schema.get("enum", []) or not isinstance(kind, str):
        return value
    return convert(kind, value)


def fit_object(schema: dict[str, Any], value: dict[str, Any], fills: bool, root: Any) -> Any:
    known = schema["properties"]
    if schema.get("additionalProperties") is False and value.keys() - known.keys():
        raise ValidationError(f"{sorted(value.keys() - known.keys())} is not allowed")
    fitted = {}
    for name, part in known.items():
        if name in schema.get("required", []) or value.get(name) is not None:
            if name not in value:
                raise ValidationError(f"'{name}' is missing")
            fitted[name] = fit(part, value[name], fills, root)
        elif fills:
            fitted[name] = None if name in value else resolved(part, root).get("default")
    return fitted


def convert(kind: str, value: Any) -> Any:
    with contextlib.suppress(TypeError, ValueError, OverflowError):
        if kind == "number" and math.isfinite(float(value)):
            return float(value)
        if kind == "integer" and float(value).is_integer():
            return int(value) if isinstance(value, int) else int(float(value))
    if kind == "boolean" and str(value).lower() in TRUE + FALSE:
        return str(value).lower() in TRUE
    if has_type(value, kind):
        return value
    raise ValidationError(f"want {kind}, but got {value!r}")
