//! Checking a value against a schema, and reading a schema's parts.

use serde_json::Value;
use tole_core::Schema;

pub(crate) fn validate(schema: &Value, value: &Value) -> Result<(), String> {
    Schema::new(schema.clone()).and_then(|schema| schema.check(value)).map_err(|e| e.to_string())
}

pub(super) fn located(pointer: &str, complaint: impl std::fmt::Display) -> String {
    if pointer.is_empty() { complaint.to_string() } else { format!("at {pointer}: {complaint}") }
}

pub(crate) fn properties(schema: &Value) -> impl Iterator<Item = (&str, &Value)> {
    schema["properties"].as_object().into_iter().flatten().map(|(name, schema)| (&**name, schema))
}

pub(crate) fn required(schema: &Value) -> impl Iterator<Item = &str> {
    schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str)
}
