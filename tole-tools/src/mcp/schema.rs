//! A tool's input schema, in the plain form that every model server takes. One schema that a server
//! refuses fails every request. The MCP server still checks a call against the original.

use serde_json::{Map, Value, json};

const DEPTH_MAX: usize = 12;
/// References can multiply a small schema without end.
const NODES_MAX: usize = 2000;
const COMBINATORS: [&str; 3] = ["allOf", "anyOf", "oneOf"];
const DROPPED: [&str; 8] =
    ["$anchor", "$comment", "$defs", "$id", "$ref", "$schema", "definitions", "x-mcp-header"];
const NOT_AT_THE_TOP: [&str; 6] = ["const", "else", "enum", "if", "not", "then"];

type Fields = Map<String, Value>;

pub(super) fn adapt(schema: &Value) -> Value {
    let mut walk = Walk { root: schema, references: Vec::new(), nodes: 0 };
    let mut top = walk.plain(schema, 0);
    flatten(&mut top);
    top.retain(|key, _| !NOT_AT_THE_TOP.contains(&key.as_str()));
    top.insert("type".into(), "object".into());
    if !top.get("properties").is_some_and(Value::is_object) {
        top.insert("properties".into(), json!({}));
    }
    top.into()
}

/// Puts the properties of each alternative in place of the choice between them.
fn flatten(top: &mut Fields) {
    for combinator in COMBINATORS {
        let Some(Value::Array(branches)) = top.shift_remove(combinator) else { continue };
        for branch in branches {
            let Value::Object(mut branch) = branch else { continue };
            flatten(&mut branch);
            if let Some(Value::Object(properties)) = branch.shift_remove("properties")
                && let Value::Object(known) = top.entry("properties").or_insert(json!({}))
            {
                properties
                    .into_iter()
                    .for_each(|(name, schema)| add_alternative(known, name, schema));
            }
            if let Some(Value::Array(names)) =
                branch.shift_remove("required").filter(|_| combinator == "allOf")
                && let Value::Array(known) = top.entry("required").or_insert(json!([]))
            {
                let new: Vec<_> = names.into_iter().filter(|name| !known.contains(name)).collect();
                known.extend(new);
            }
        }
    }
}

fn add_alternative(properties: &mut Fields, name: String, schema: Value) {
    match properties.get_mut(&name) {
        Some(known) if *known == schema => {}
        Some(known) => match known.get_mut("anyOf").and_then(Value::as_array_mut) {
            Some(alternatives) => alternatives.push(schema),
            None => *known = json!({"anyOf": [known.take(), schema]}),
        },
        None => drop(properties.insert(name, schema)),
    }
}

struct Walk<'a> {
    root: &'a Value,
    /// Those that are being written out, so that one which leads back to itself ends.
    references: Vec<&'a str>,
    nodes: usize,
}

impl<'a> Walk<'a> {
    fn plain(&mut self, schema: &'a Value, depth: usize) -> Fields {
        self.nodes += 1;
        let Some(fields) =
            schema.as_object().filter(|_| depth <= DEPTH_MAX && self.nodes <= NODES_MAX)
        else {
            return Fields::new();
        };
        let mut plain = self.referenced(schema, depth);
        for (key, value) in fields.iter().filter(|(key, _)| !DROPPED.contains(&key.as_str())) {
            let mut inner = |schema| Value::from(self.plain(schema, depth + 1));
            let value = match (key.as_str(), value) {
                ("properties", Value::Object(all)) => {
                    all.iter().map(|(name, schema)| (name.clone(), inner(schema))).collect()
                }
                ("allOf" | "anyOf" | "oneOf" | "prefixItems", Value::Array(all)) => {
                    all.iter().map(inner).collect()
                }
                ("items", Value::Array(all)) => {
                    json!({"anyOf": all.iter().map(inner).collect::<Value>()})
                }
                ("items" | "not", _) | ("additionalProperties", Value::Object(_)) => inner(value),
                ("required" | "properties", Value::Null | Value::Bool(_)) => continue,
                _ => value.clone(),
            };
            plain.insert(key.clone(), value);
        }
        let types = plain.get("type").unwrap_or(&Value::Null);
        if types == "array"
            || types.as_array().is_some_and(|all| all.iter().any(|one| one == "array"))
        {
            plain.entry("items").or_insert(json!({}));
        }
        plain
    }

    /// What the schema's `$ref` leads to within the same schema. Nothing is ever fetched.
    fn referenced(&mut self, schema: &'a Value, depth: usize) -> Fields {
        let reference =
            schema["$ref"].as_str().filter(|reference| !self.references.contains(reference));
        let target =
            reference.and_then(|reference| self.root.pointer(reference.strip_prefix('#')?));
        let Some((reference, target)) = reference.zip(target) else { return Fields::new() };
        self.references.push(reference);
        let plain = self.plain(target, depth + 1);
        self.references.pop();
        plain
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_choice_at_the_top_becomes_optional_properties() {
        let branch = |kind, name: &str| json!({"properties": {"kind": {"const": kind}, name: {"type": "array"}}, "required": [name]});
        let list = json!({"type": "array", "items": {}});
        assert_eq!(
            adapt(&json!({"oneOf": [branch("a", "ids"), branch("b", "names")]})),
            json!({"type": "object", "properties": {
                "kind": {"anyOf": [{"const": "a"}, {"const": "b"}]}, "ids": list, "names": list,
            }})
        );
    }

    #[test]
    fn references_are_written_out_until_they_lead_back_or_away() {
        let node = json!({"type": "object", "properties": {"next": {"$ref": "#/$defs/node"}}});
        let schema = json!({"$defs": {"node": node}, "properties": {
            "first": {"$ref": "#/$defs/node", "description": "d"},
            "$ref": {"$ref": "http://127.0.0.1:9/a.json"},
        }});
        assert_eq!(
            adapt(&schema)["properties"],
            json!({"first": {"type": "object", "properties": {"next": {}}, "description": "d"}, "$ref": {}})
        );
    }
}
