//! The questions of a run that has stopped. No answer leaves it waiting.

use serde_json::{Map, Value, json};
use tole_flow::{Gate, Settlement, Stop};
use tole_terminal::{Screen, Style, ask_afresh, safe, safe_line};

use crate::output;

/// Asks for a gate's payload: field by field where it has fields, and otherwise for a yes or a no.
pub(super) fn answer(gate: &Gate, screen: &Screen) -> Option<Value> {
    let style = Style::stderr();
    let mut text =
        format!("{} {} {}", style.yellow("?"), style.bold(&gate.node), safe(&gate.description));
    for (name, value) in gate.inputs.as_object().into_iter().flatten() {
        let value = value.as_str().map_or_else(|| format!("{value:#}"), str::to_owned);
        for line in safe(&format!("{name}: {value}")).lines() {
            text += &format!("\n  {} {line}", style.dim("│"));
        }
    }
    screen.tell(&format!("{text}\n  {}", style.dim("Enter alone leaves the run waiting")));
    loop {
        let payload = payload(&gate.schema)?;
        match gate.check(&payload) {
            Ok(()) => return Some(payload),
            Err(error) => output::warn(error.to_string()),
        }
    }
}

fn payload(schema: &Value) -> Option<Value> {
    let required: Vec<_> =
        schema["required"].as_array().into_iter().flatten().flat_map(Value::as_str).collect();
    let declared = schema["properties"].as_object().into_iter().flat_map(Map::keys);
    let optional = declared.map(String::as_str).filter(|name| !required.contains(name));
    let names: Vec<_> = required.iter().copied().chain(optional).collect();
    if names.is_empty() {
        if schema["type"].as_str().is_some_and(|name| name != "object") {
            return Some(understand(&ask("  Answer:")?, schema));
        }
        return Some(match understand(&ask("  Approve? [y/n, or JSON]")?, schema) {
            Value::Bool(approved) => json!({"approved": approved}),
            Value::Object(map) => map.into(),
            _ => return payload(schema),
        });
    }
    let mut fields = Map::new();
    for name in names {
        let schema = &schema["properties"][name];
        let choices = if schema["type"] == "boolean" { " [y/n]" } else { "" };
        let may_skip = !required.contains(&name) && !fields.is_empty();
        let note = if may_skip { " (optional)" } else { "" };
        match &*ask_afresh(&format!("  {}{choices}{note}:", safe_line(name)))? {
            "" if may_skip => {}
            "" => return None,
            line => drop(fields.insert(name.to_owned(), understand(line, schema))),
        }
    }
    Some(fields.into())
}

fn ask(prompt: &str) -> Option<String> {
    ask_afresh(prompt).filter(|line| !line.is_empty())
}

/// Text where the schema wants text; otherwise a yes, a no or JSON, if the line is one.
fn understand(line: &str, schema: &Value) -> Value {
    let choices = schema["anyOf"].as_array().into_iter().flatten();
    let wants_text = choices.chain([schema]).any(|choice| choice["type"] == "string");
    match &*line.to_lowercase() {
        _ if wants_text => line.into(),
        "y" | "yes" => true.into(),
        "n" | "no" => false.into(),
        _ => serde_json::from_str(line).unwrap_or_else(|_| line.into()),
    }
}

/// Asks what to make of a call whose outcome is unknown.
pub(super) fn settle(stop: &Stop, screen: &Screen) -> Option<Settlement> {
    let style = Style::stderr();
    let keys = "retry makes the call again, result takes your word for what it gave, fail ends the \
                run\n  Enter alone leaves the run waiting";
    screen.tell(&format!(
        "{} {}\n  {}",
        style.yellow("?"),
        safe(&stop.to_string()),
        style.dim(keys)
    ));
    loop {
        match &*ask("  [retry/result/fail]")?.to_lowercase() {
            "retry" => return Some(Settlement::Retry),
            "fail" => return Some(Settlement::Fail),
            "result" => match serde_json::from_str(&ask("  Its result, as JSON:")?) {
                Ok(result) => return Some(Settlement::Result(result)),
                Err(error) => output::warn(format!("that is not JSON: {error}")),
            },
            _ => {}
        }
    }
}
