//! Putting a server's request for input to a person, a line at a time.

use std::sync::Arc;

use serde_json::{Map, Value, json};
use tole_core::text::{clip, headline};

const FIELDS_MAX: usize = 50;
const TRIES_MAX: usize = 3;

/// Puts a question to a person, and returns their line. `None` says that nobody answers.
pub(crate) type Ask = Arc<dyn Fn(&str) -> Option<String> + Send + Sync>;

/// The result for the server. With nobody there, `takes_defaults` accepts a form whose required
/// fields all have a default; otherwise it is declined.
pub(super) fn fill(server: &str, request: &Value, ask: &Ask, takes_defaults: bool) -> Value {
    let message = clip(request["message"].as_str().unwrap_or_default(), 2000);
    let schema = &request["requestedSchema"];
    let fields: Vec<_> = schema["properties"].as_object().into_iter().flatten().collect();
    let is_required = |name: &str| {
        schema["required"].as_array().is_some_and(|all| all.iter().any(|one| one == name))
    };
    let decline = json!({"action": "decline"});
    if fields.len() > FIELDS_MAX || !schema.is_object() {
        return decline;
    }
    let verb = if fields.is_empty() { "Agree" } else { "Answer it" };
    let mut content = Map::new();
    match ask(&format!("The MCP server {server} asks: {message}\n{verb}? [y/n]")) {
        Some(line) if parse_truth(&line) == Some(true) => {
            for (name, field) in fields {
                match ask_field(name, field, is_required(name), ask) {
                    Some(Value::Null) => {}
                    Some(value) => drop(content.insert(name.clone(), value)),
                    None => return json!({"action": "cancel"}),
                }
            }
        }
        None if takes_defaults => {
            let defaults = fields
                .iter()
                .filter_map(|(name, field)| Some(((*name).clone(), field.get("default")?.clone())));
            content.extend(defaults);
            if content.is_empty()
                || fields.iter().any(|(name, _)| is_required(name) && !content.contains_key(*name))
            {
                return decline;
            }
        }
        _ => return decline,
    }
    json!({"action": "accept", "content": content})
}

/// The value, which is null if an optional field is left blank, or `None` if the person gives up.
fn ask_field(name: &str, field: &Value, is_required: bool, ask: &Ask) -> Option<Value> {
    let mut question = headline(field["title"].as_str().unwrap_or(name), 80);
    question
        .extend(field["description"].as_str().map(|about| format!(" ({})", headline(about, 200))));
    let offered = choices(field.get("items").unwrap_or(field));
    if !offered.is_empty() {
        question += &format!(": {}", headline(&offered.join(", "), 400));
    }
    question.extend(field.get("default").map(|default| format!(" [{default}]")));
    let mut problem = "";
    for _ in 0..TRIES_MAX {
        let line = ask(&format!("{problem}{question}:"))?;
        let value = match (line.trim(), field.get("default")) {
            ("", Some(default)) => Some(default.clone()),
            ("", None) => (!is_required).then_some(Value::Null),
            (line, _) => parse(line, field),
        };
        if value.is_some() {
            return value;
        }
        problem = "That does not fit. ";
    }
    None
}

fn choices(field: &Value) -> Vec<&str> {
    let listed =
        ["enum", "oneOf", "anyOf"].into_iter().filter_map(|key| field[key].as_array()).flatten();
    listed.filter_map(|choice| choice.as_str().or(choice["const"].as_str())).collect()
}

fn parse(line: &str, field: &Value) -> Option<Value> {
    let is_in_range = |number: f64| {
        field["minimum"].as_f64().is_none_or(|least| number >= least)
            && field["maximum"].as_f64().is_none_or(|most| number <= most)
    };
    match field["type"].as_str() {
        Some("boolean") => parse_truth(line).map(Value::from),
        Some("integer") => {
            line.parse::<i64>().ok().filter(|n| is_in_range(*n as f64)).map(Value::from)
        }
        Some("number") => {
            line.parse::<f64>().ok().filter(|n| n.is_finite() && is_in_range(*n)).map(Value::from)
        }
        Some("array") => line.split(',').map(|item| parse(item.trim(), &field["items"])).collect(),
        _ => match &choices(field)[..] {
            [] => Some(line.into()),
            offered => offered
                .iter()
                .find(|choice| choice.eq_ignore_ascii_case(line))
                .map(|&choice| choice.into()),
        },
    }
}

fn parse_truth(line: &str) -> Option<bool> {
    match &*line.trim().to_lowercase() {
        "y" | "yes" | "true" => Some(true),
        "n" | "no" | "false" => Some(false),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use parking_lot::Mutex;

    use super::*;

    fn filled(lines: &'static [&str], required: &str, takes_defaults: bool) -> Value {
        let lines = Mutex::new(lines.iter());
        let ask: Ask = Arc::new(move |_| lines.lock().next().map(|line| (*line).to_owned()));
        let properties = json!({
            "age": {"type": "integer", "minimum": 0},
            "size": {"type": "string", "enum": ["small", "large"], "default": "small"},
        });
        fill(
            "s",
            &json!({"requestedSchema": {"properties": properties, "required": [required]}}),
            &ask,
            takes_defaults,
        )
    }

    #[test]
    fn a_person_is_asked_again_until_each_answer_fits() {
        let answer = filled(&["y", "", "-1", "7", "LARGE"], "age", false);
        assert_eq!(answer, json!({"action": "accept", "content": {"age": 7, "size": "large"}}));
        assert_eq!(filled(&["n"], "size", true), json!({"action": "decline"}));
        assert_eq!(filled(&["y"], "age", true), json!({"action": "cancel"}));
    }

    #[test]
    fn with_nobody_there_only_a_blanket_yes_takes_defaults_and_nothing_is_invented() {
        assert_eq!(
            filled(&[], "size", true),
            json!({"action": "accept", "content": {"size": "small"}})
        );
        assert_eq!(filled(&[], "size", false), json!({"action": "decline"}));
        assert_eq!(filled(&[], "age", true), json!({"action": "decline"}));
    }
}
