//! The body of a request: only what is needed, since every optional key is refused somewhere.

use std::borrow::Cow;

use serde::Serialize;
use serde_json::{Map, Value, json};
use tole_core::{Request, ToolSpec};

use crate::{
    history::{self, Audience, Wire},
    quirks::{Quirk, Quirks},
    strict::fits_strict_mode,
};

#[derive(Clone, Default)]
pub(crate) struct Tuning {
    pub(crate) model: String,
    pub(crate) temperature: Option<f64>,
    pub(crate) max_tokens: Option<u64>,
    pub(crate) reasoning_effort: Option<String>,
    pub(crate) extra_body: Map<String, Value>,
}

#[derive(Serialize)]
struct Body<'a> {
    model: &'a str,
    messages: Vec<Wire<'a>>,
    stream: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    stream_options: Option<Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Offer<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    response_format: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    temperature: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_tokens: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_completion_tokens: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning_effort: Option<&'a str>,
}

#[derive(Serialize)]
struct Offer<'a> {
    r#type: &'static str,
    function: &'a ToolSpec,
}

pub(crate) fn body(
    request: &Request<'_>,
    tuning: &Tuning,
    audience: Audience<'_>,
    quirks: &Quirks,
) -> Vec<u8> {
    let has = |quirk| quirks.contains(&quirk);
    let mut system = Cow::from(request.system);
    let mut response_format = None;
    if let Some((name, schema)) = request.response_schema {
        if has(Quirk::NoResponseFormat) {
            let order = "Reply with nothing but one JSON value of this schema:";
            system = format!("{system}\n\n{order}\n{schema}").trim_start().to_owned().into();
        } else {
            let named = json!({"name": name, "schema": schema, "strict": fits_strict_mode(schema)});
            response_format = Some(json!({"type": "json_schema", "json_schema": named}));
        }
    }
    let offer = |function| Offer { r#type: "function", function };
    let temperature = request.temperature.or(tuning.temperature);
    let mut messages = history::reshape(system, request.messages, audience, quirks);
    // Other models cache a repeated start unasked.
    if tuning.model.to_lowercase().contains("claude") && !has(Quirk::NoCacheControl) {
        history::mark_for_caching(&mut messages);
    }
    let reasoning_effort = match has(Quirk::NoEffortWithTools) && !request.tools.is_empty() {
        true => Some("none"),
        false => tuning.reasoning_effort.as_deref().filter(|_| !has(Quirk::NoEffort)),
    };
    let body = Body {
        model: &tuning.model,
        messages,
        reasoning_effort,
        stream: true,
        stream_options: (!has(Quirk::NoStreamOptions)).then(|| json!({"include_usage": true})),
        tools: request.tools.iter().map(offer).collect(),
        response_format,
        temperature: temperature.filter(|t| t.is_finite() && !has(Quirk::NoTemperature)),
        max_tokens: tuning.max_tokens.filter(|_| !has(Quirk::MaxCompletionTokens)),
        max_completion_tokens: tuning.max_tokens.filter(|_| has(Quirk::MaxCompletionTokens)),
    };
    let mut json = Vec::with_capacity(text_bytes(request) / 8 * 9 + (8 << 10));
    let written = if tuning.extra_body.is_empty() {
        serde_json::to_writer(&mut json, &body)
    } else {
        let mut merged = json!(body);
        tuning.extra_body.iter().for_each(|(key, value)| merged[key] = value.clone());
        serde_json::to_writer(&mut json, &merged)
    };
    written.expect("every key is a string");
    json
}

/// The bytes of prose in a request.
pub(crate) fn text_bytes(request: &Request<'_>) -> usize {
    request.system.len() + request.messages.iter().map(|each| each.text().len()).sum::<usize>()
}
