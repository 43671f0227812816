//! Whether a value says yes or no, for a `when`.

use serde_json::Value;

/// Words that are false wherever they stand.
const NEGATIVES: [&str; 3] = ["false", "no", "n"];
/// Words that refuse, as the answer of a gate.
const REFUSALS: [&str; 10] = [
    "reject",
    "rejected",
    "deny",
    "denied",
    "decline",
    "declined",
    "refuse",
    "refused",
    "cancel",
    "cancelled",
];
/// The fields in which an answer gives its verdict.
const VERDICTS: [&str; 9] = [
    "approved",
    "approve",
    "approval",
    "accepted",
    "confirmed",
    "ok",
    "decision",
    "answer",
    "status",
];

/// As in Python, except that a refusal in words is a refusal.
pub(crate) fn holds(value: &Value) -> bool {
    match value {
        Value::Null => false,
        Value::Bool(flag) => *flag,
        Value::Number(number) => number.as_f64() != Some(0.0),
        Value::String(text) => !text.trim().is_empty() && !is_one_of(text, &NEGATIVES),
        Value::Array(items) => !items.is_empty(),
        Value::Object(map) => !map.is_empty(),
    }
}

fn is_one_of(text: &str, words: &[&str]) -> bool {
    words.iter().any(|word| text.trim().eq_ignore_ascii_case(word))
}

pub(crate) fn is_no(value: &Value) -> bool {
    match value {
        Value::String(text) => is_one_of(text, &NEGATIVES) || is_one_of(text, &REFUSALS),
        _ => value.is_null() || *value == false || *value == 0,
    }
}

/// Whether a gate's answer says no. An object does so in a field for its verdict, by a true field
/// such as `rejected`, or by having flags of which none is set.
pub(crate) fn is_refusal(answer: &Value) -> bool {
    let Some(fields) = answer.as_object() else { return is_no(answer) };
    if fields.iter().any(|(name, value)| is_one_of(name, &REFUSALS) && *value == true) {
        return true;
    }
    let verdicts = fields.iter().filter(|(name, _)| is_one_of(name, &VERDICTS));
    if let Some(refuses) = verdicts.map(|(_, verdict)| is_no(verdict)).max() {
        return refuses;
    }
    let others = fields.iter().filter(|(name, _)| !is_one_of(name, &REFUSALS));
    others.filter_map(|(_, value)| value.as_bool()).max() == Some(false)
}
