//! Reading JSON whose shape is not promised.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::report::Skipped;

pub(crate) const NOT_OBJECTS: &str = "lines that are not JSON objects";
const ESCAPE_BYTES: usize = r"\u0000".len();
/// As seconds, this would be in the year 5138.
const MILLISECONDS_FROM: f64 = 1e11;

/// The most values in one record. In memory a value takes up to 150 times its bytes in the file.
pub(crate) const VALUES_MAX: usize = 1_000_000;

/// `None` if `text` is not a `T`, or [has too many values](has_too_many_values).
pub(crate) fn parse<T: DeserializeOwned>(text: &str) -> Option<T> {
    if has_too_many_values(text) {
        return None;
    }
    serde_json::from_str(text).or_else(|_| serde_json::from_str(&mend(text))).ok()
}

/// Counts what comes before each value, outside strings, without building anything.
pub(crate) fn has_too_many_values(text: &str) -> bool {
    if text.len() <= VALUES_MAX {
        return false;
    }
    let mut values = 0;
    let mut in_string = false;
    let mut bytes = text.bytes();
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => drop(bytes.next()),
            b'"' => in_string = !in_string,
            b',' | b'[' | b'{' if !in_string => values += 1,
            _ => {}
        }
        if values > VALUES_MAX {
            return true;
        }
    }
    false
}

/// Counts a record that [`parse`] refused, as lost if it may have held a message.
pub(crate) fn count_unreadable(text: &str, skipped: &mut Skipped) {
    if has_too_many_values(text) {
        skipped.lose(&format!("records with more than {VALUES_MAX} values"));
    } else if text.starts_with('{') || text.ends_with('}') || text.contains('\0') {
        skipped.lose("broken records");
    } else {
        skipped.add(NOT_OBJECTS);
    }
}

/// Replaces each half of a surrogate pair that stands alone. JavaScript leaves them where it cuts
/// a string, and a Rust string cannot hold them.
fn mend(mut rest: &str) -> String {
    let unit = |text: &str| u16::from_str_radix(text.strip_prefix(r"\u")?.get(..4)?, 16).ok();
    let mut mended = String::with_capacity(rest.len());
    while let Some(at) = rest.find('\\') {
        mended.push_str(&rest[..at]);
        rest = &rest[at..];
        let bytes = match (unit(rest), rest.get(ESCAPE_BYTES..).and_then(unit)) {
            (Some(0xD800..=0xDBFF), Some(0xDC00..=0xDFFF)) => 2 * ESCAPE_BYTES,
            (Some(0xD800..=0xDFFF), _) => {
                mended.push(char::REPLACEMENT_CHARACTER);
                rest = &rest[ESCAPE_BYTES..];
                continue;
            }
            _ => rest.ceil_char_boundary(2),
        };
        mended.push_str(&rest[..bytes]);
        rest = &rest[bytes..];
    }
    mended + rest
}

/// The string, or nothing.
pub(crate) fn word(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// A whole number, however it is written.
pub(crate) fn count(value: &Value) -> Option<u64> {
    value.as_f64().or_else(|| value.as_str()?.parse().ok()).map(|number| number as u64)
}

/// The elements of an array, nothing for null, and anything else by itself.
pub(crate) fn items(value: &Value) -> &[Value] {
    match value {
        Value::Array(items) => items,
        Value::Null => &[],
        single => std::slice::from_ref(single),
    }
}

/// A call's arguments as text, whether they were written as a string or as an object.
pub(crate) fn arguments(value: &Value) -> String {
    match value {
        Value::String(text) if !text.trim().is_empty() => text.clone(),
        Value::String(_) | Value::Null => "{}".into(),
        other => other.to_string(),
    }
}

/// A time in RFC 3339, or in seconds or milliseconds since 1970.
pub(crate) fn time(value: &Value) -> Option<SystemTime> {
    let milliseconds = match value.as_f64() {
        Some(seconds) if seconds < MILLISECONDS_FROM => seconds * 1000.0,
        Some(milliseconds) => milliseconds,
        None => value.as_str()?.parse::<jiff::Timestamp>().ok()?.as_millisecond() as f64,
    };
    UNIX_EPOCH.checked_add(Duration::from_millis(milliseconds.round() as u64))
}

pub(crate) fn add_paragraph(text: &mut String, paragraph: &str) {
    if !text.is_empty() && !paragraph.is_empty() {
        text.push_str("\n\n");
    }
    text.push_str(paragraph);
}

/// The words of a string, or of a list of strings and parts.
pub(crate) fn text(content: &Value, skipped: &mut Skipped) -> String {
    let mut text = String::new();
    for part in items(content) {
        add_part(&mut text, part, skipped);
    }
    text
}

pub(crate) fn add_part(text: &mut String, part: &Value, skipped: &mut Skipped) {
    let document = if part["source"]["type"] == "text" { &part["source"]["data"] } else { part };
    let words = [document, &part["text"], &part["refusal"]].into_iter().find_map(Value::as_str);
    match words {
        Some(words) => add_paragraph(text, words),
        None => match part.get("type").or(part.get("content_type")).map_or("", word) {
            kind if kind.contains("image") => {
                add_paragraph(text, "[image]");
                skipped.add("images");
            }
            kind => skipped.add_kind(kind, "parts"),
        },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_count_may_have_a_point_or_quotes() {
        let counts = ["2", "2.0", r#""2""#, "null"].map(|text| count(&parse(text).unwrap()));
        assert_eq!(counts, [Some(2), Some(2), Some(2), None]);
    }

    #[test]
    fn only_a_lone_surrogate_is_replaced() {
        let text = r#""a\ud83c \ud83e\udd80 \\ud83c \udd80\ud83c\n""#;
        assert_eq!(parse::<String>(text).unwrap(), "a\u{fffd} 🦀 \\ud83c \u{fffd}\u{fffd}\n");
        for broken in [r"\", r"\u", r"\é", r"\ud8é", r"\ud83c\udd8"] {
            assert_eq!(parse::<Value>(broken), None);
        }
    }
}
