//! Reading an answer that must fit a schema.

use serde_json::Value;

/// The JSON in `answer`, or what is wrong with it. A code fence around it is dropped.
pub(super) fn parse(answer: &str, schema: &Value) -> Result<Value, String> {
    let answer = answer.trim();
    let fenced = answer.strip_prefix("```").and_then(|rest| rest.strip_suffix("```"));
    let text = fenced.map_or(answer, |inner| inner.strip_prefix("json").unwrap_or(inner));
    let value = serde_json::from_str(text).map_err(|error| format!("it is not JSON ({error})"))?;
    check(&value, schema).map(|()| value)
}

#[cfg(feature = "validation")]
fn check(value: &Value, schema: &Value) -> Result<(), String> {
    let checked = crate::Schema::new(schema.clone()).and_then(|schema| schema.check(value));
    checked.map_err(|error| error.to_string())
}

#[cfg(not(feature = "validation"))]
fn check(_: &Value, _: &Value) -> Result<(), String> {
    Err("this build cannot check a schema, since it lacks the feature `validation`".into())
}
