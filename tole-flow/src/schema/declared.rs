//! The schema of what a node says that it takes and gives.

use serde_json::{Map, Value, json};

use super::validate::properties;
use crate::pipeline::{Node, Output};

const DEPTH_MAX: usize = 16;

/// The schema of the output. A map of fields gives an object that may have further keys, and may
/// lack those whose type admits null.
pub(crate) fn output_schema(node: &Node) -> Option<Value> {
    let given = node.output_schema.as_ref();
    let fields = match &node.output {
        Some(Output::Fields(fields)) => fields,
        Some(Output::Whole(text)) if given.is_none() => return Some(of_type(text, 0)),
        _ => return given.cloned(),
    };
    let mut properties = Map::new();
    let mut required = Vec::new();
    for (name, text) in fields {
        let schema = of_type(text, 0);
        if !schema["anyOf"].as_array().is_some_and(|any| any.contains(&json!({"type": "null"}))) {
            required.push(name);
        }
        let exact = given.and_then(|given| given["properties"].get(name));
        properties.insert(name.clone(), exact.cloned().unwrap_or(schema));
    }
    let schema = json!({"type": "object", "properties": properties, "required": required});
    Some(with_definitions(schema, given))
}

/// The output as a tool's arguments: a closed object, which holds a bare value under `result`.
pub(crate) fn wrapped_output_schema(node: &Node) -> Option<Value> {
    let mut schema = output_schema(node)?;
    if let Output::Whole(_) = node.output.as_ref()? {
        let wrapped = json!({"type": "object", "properties": {"result": schema}});
        schema = with_definitions(wrapped, node.output_schema.as_ref());
    }
    schema["required"] = properties(&schema).map(|(name, _)| name).collect();
    schema["additionalProperties"] = false.into();
    Some(schema)
}

/// The arguments of a loop member as a tool. They guide the model, and are not checked.
pub(crate) fn member_schema(node: &Node) -> Value {
    let given = node.judge.as_ref().map(|judge| &judge.input_schema);
    let payload = given.cloned().unwrap_or_else(|| {
        let types = node.input_types.iter().map(|(name, text)| (name.clone(), of_type(text, 0)));
        json!({"type": "object", "properties": Map::from_iter(types), "additionalProperties": true})
    });
    let schema =
        json!({"type": "object", "properties": {"payload": payload}, "required": ["payload"]});
    with_definitions(schema, given)
}

fn with_definitions(mut schema: Value, from: Option<&Value>) -> Value {
    for key in ["$defs", "definitions"] {
        if let Some(definitions) = from.and_then(|from| from.get(key)) {
            schema[key] = definitions.clone();
        }
    }
    schema
}

/// A name that is not known accepts anything.
fn of_type(text: &str, depth: usize) -> Value {
    if depth > DEPTH_MAX {
        return json!({});
    }
    let choices = split_outside_brackets(text, '|');
    if choices.len() > 1 {
        return json!({"anyOf": Value::from_iter(choices.iter().map(|c| of_type(c, depth + 1)))});
    }
    let text = text.trim();
    let (name, inner) =
        text.strip_suffix(']').and_then(|t| t.split_once('[')).unwrap_or((text, ""));
    let simple = match name {
        "str" | "string" => "string",
        "int" | "integer" => "integer",
        "float" | "number" => "number",
        "bool" | "boolean" => "boolean",
        "dict" | "Dict" | "object" => "object",
        "null" | "None" if depth > 0 => "null",
        "Optional" => return json!({"anyOf": [of_type(inner, depth + 1), {"type": "null"}]}),
        "list" | "List" | "array" | "Sequence" | "set" | "tuple" => {
            let item = match split_outside_brackets(inner, ',')[..] {
                [item] => item,
                [item, rest] if rest.trim() == "..." => item,
                _ => "",
            };
            return json!({"type": "array", "items": of_type(item, depth + 1)});
        }
        _ => return json!({}),
    };
    json!({"type": simple})
}

fn split_outside_brackets(text: &str, separator: char) -> Vec<&str> {
    let mut depth = 0;
    let is_split = |c: char| {
        depth += i64::from(c == '[') - i64::from(c == ']');
        c == separator && depth == 0
    };
    text.split(is_split).collect()
}
