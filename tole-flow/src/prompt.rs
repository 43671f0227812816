//! A judge's prompt: `{{ a.b }}` takes a value, written as Python's `json.dumps` writes it.

use std::{fmt::Write, ops::Range};

use serde_json::Value;
use tole_core::text::headline;

/// Each placeholder's place, and the path in it.
fn placeholders(template: &str) -> impl Iterator<Item = (Range<usize>, &str)> {
    template.match_indices('{').filter_map(|(start, _)| {
        let inside = template[start..].strip_prefix("{{")?.trim_start();
        let end = inside.find(|c: char| !c.is_alphanumeric() && c != '_' && c != '.')?;
        let rest = inside[end..].trim_start().strip_prefix("}}").filter(|_| end > 0)?;
        Some((start..template.len() - rest.len(), &inside[..end]))
    })
}

/// The first name of each path.
pub(crate) fn variables(template: &str) -> impl Iterator<Item = &str> {
    placeholders(template).filter_map(|(_, path)| path.split('.').next())
}

/// The first Jinja statement, or placeholder with a filter or an index, neither of which is applied.
pub(crate) fn unsupported_tag(template: &str) -> Option<String> {
    let tag = |start: usize, close: &str| {
        let rest = &template[start..];
        rest[2..].find(close).map(|end| &rest[..end + 4])
    };
    let is_expression = |tag: &&str| {
        let inside = tag[2..].trim_start();
        let rest = inside.trim_start_matches(|c: char| c.is_alphanumeric() || "_.".contains(c));
        rest.len() < inside.len() && rest.trim_start().starts_with(['|', '[', '('])
    };
    let statement = template.find("{%").and_then(|start| tag(start, "%}"));
    let mut expressions = template.match_indices("{{").map_while(|(start, _)| tag(start, "}}"));
    statement.or_else(|| expressions.find(is_expression)).map(|tag| headline(tag, 60))
}

/// A gate's notice, in which `{name}` and `{{ name }}` take a value. Other names stay as they are.
pub(crate) fn render_notice(template: &str, values: &Value) -> String {
    let template = template.replace("{{", "{").replace("}}", "}");
    let mut pieces = template.split('{');
    let mut text = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let filled = piece.split_once('}').and_then(|(path, rest)| {
            let value = path.trim().split('.').try_fold(values, |value, key| value.get(key))?;
            let shown = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
            Some(headline(&shown, 200) + rest)
        });
        text += &filled.unwrap_or_else(|| format!("{{{piece}"));
    }
    text
}

/// The placeholders of the variables in `kept` stay as they are.
pub(crate) fn render(template: &str, values: &Value, kept: &[&str]) -> Result<String, String> {
    let mut text = String::new();
    let mut copied = 0;
    let is_kept = |path: &str| path.split('.').next().is_some_and(|name| kept.contains(&name));
    for (place, path) in placeholders(template).filter(|(_, path)| !is_kept(path)) {
        text += &template[copied..place.start];
        copied = place.end;
        match path.split('.').try_fold(values, |value, key| value.get(key)) {
            None => return Err(format!("the prompt uses `{path}`, which its input lacks")),
            Some(Value::Null) => {}
            Some(Value::String(value)) => text += value,
            Some(value) => dump(value, &mut text),
        }
    }
    Ok(text + &template[copied..])
}

fn dump(value: &Value, out: &mut String) {
    let separator = |index| if index == 0 { "" } else { ", " };
    match value {
        Value::Array(items) => {
            out.push('[');
            for (index, item) in items.iter().enumerate() {
                *out += separator(index);
                dump(item, out);
            }
            out.push(']');
        }
        Value::Object(map) => {
            out.push('{');
            for (index, (key, item)) in map.iter().enumerate() {
                *out += separator(index);
                dump(&key.as_str().into(), out);
                *out += ": ";
                dump(item, out);
            }
            out.push('}');
        }
        Value::Number(number) if number.is_f64() => {
            // Rust turns to an exponent where Python does, but gives it no sign or padding.
            let text = format!("{:?}", number.as_f64().unwrap_or_default());
            let _ = match text.split_once('e') {
                Some((digits, e)) => write!(out, "{digits}e{:+03}", e.parse().unwrap_or(0)),
                None => write!(out, "{text}"),
            };
        }
        _ => {
            for unit in value.to_string().encode_utf16() {
                match u8::try_from(unit) {
                    Ok(ascii @ ..0x7f) => out.push(ascii.into()),
                    _ => drop(write!(out, "\\u{unit:04x}")),
                }
            }
        }
    }
}
