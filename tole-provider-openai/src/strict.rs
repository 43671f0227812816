//! Whether OpenAI's strict mode takes a schema. It refuses the whole request for any other.

use serde_json::Value;

const KEYWORDS: [&str; 21] = [
    "$defs",
    "$ref",
    "$schema",
    "additionalProperties",
    "anyOf",
    "const",
    "description",
    "enum",
    "exclusiveMaximum",
    "exclusiveMinimum",
    "items",
    "maxItems",
    "maximum",
    "minItems",
    "minimum",
    "multipleOf",
    "pattern",
    "properties",
    "required",
    "title",
    "type",
];
const DEPTH_MAX: usize = 10;

pub(crate) fn fits_strict_mode(schema: &Value) -> bool {
    schema["type"] == "object" && schema["anyOf"].is_null() && fits(schema, 0)
}

fn fits(schema: &Value, depth: usize) -> bool {
    let Some(fields) = schema.as_object() else { return false };
    let types = &schema["type"];
    let has_type = |name: &str| {
        types == name || types.as_array().is_some_and(|all| all.iter().any(|one| one == name))
    };
    let members = |key: &str| schema[key].as_object().into_iter().flatten();
    let is_required = |name: &String| {
        schema["required"].as_array().is_some_and(|all| all.iter().any(|one| one == name))
    };
    let is_closed = schema["additionalProperties"] == false
        && schema["properties"].is_object()
        && members("properties").all(|(name, _)| is_required(name));
    let is_typed = match fields.contains_key("$ref") {
        true => fields.len() == 1,
        false => !types.is_null() || fields.contains_key("anyOf"),
    };
    let mut inner = (members("properties").chain(members("$defs")).map(|(_, inner)| inner))
        .chain(schema["anyOf"].as_array().into_iter().flatten())
        .chain(has_type("array").then_some(&schema["items"]));
    depth <= DEPTH_MAX
        && is_typed
        && fields.keys().all(|key| KEYWORDS.contains(&key.as_str()))
        && (is_closed || !has_type("object"))
        && inner.all(|inner| fits(inner, depth + 1))
}
