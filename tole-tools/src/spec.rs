//! Tool descriptions, kept terse: every byte of them is sent with every request.

use serde_json::{Map, Value, json};
use tole_core::ToolSpec;

/// Describes a tool whose arguments are pairs of a name and a JSON type. A name that ends in `?`
/// is optional.
pub(crate) fn spec(name: &str, description: &str, arguments: &[(&str, &str)]) -> ToolSpec {
    let properties: Map<String, Value> = arguments
        .iter()
        .map(|(name, kind)| (name.trim_end_matches('?').to_owned(), json!({ "type": kind })))
        .collect();
    let required: Vec<_> =
        arguments.iter().map(|(name, _)| *name).filter(|name| !name.ends_with('?')).collect();
    let mut schema = json!({ "type": "object", "properties": properties });
    if !required.is_empty() {
        schema["required"] = required.into();
    }
    ToolSpec::new(name, description, schema)
}
