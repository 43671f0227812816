#![allow(clippy::unwrap_used, missing_docs)]

mod errors;
mod network;
mod requests;
mod streams;

use std::time::Duration;

use serde_json::{Value, json};
use tole_core::{Cancel, Delta, Message, Provider, ProviderError, Reply, Request};
use tole_mock::{Mock, Response};
use tole_provider_openai::{OpenAi, OpenAiBuilder};

/// All that came of one request.
#[derive(Debug)]
struct Asked {
    result: Result<Reply, ProviderError>,
    shown: String,
    warnings: Vec<String>,
    waits: Vec<Duration>,
}

fn builder(mock: &Mock) -> OpenAiBuilder {
    OpenAi::builder(mock.url(), "mock").retries(0)
}

fn client(mock: &Mock) -> OpenAi {
    builder(mock).build().unwrap()
}

/// Cancels rather than sit through a wait of more than a second.
fn ask(model: &OpenAi, request: &Request<'_>) -> Asked {
    let mut shown = String::new();
    let mut warnings = Vec::new();
    let mut waits = Vec::new();
    let cancel = Cancel::new();
    let mut on_delta = |delta: Delta<'_>| match delta {
        Delta::Text(text) => shown += text,
        Delta::Warning(text) => warnings.push(text.to_owned()),
        Delta::Retry { wait, .. } => {
            waits.push(wait);
            if wait > Duration::from_secs(1) {
                cancel.cancel();
            }
        }
        _ => {}
    };
    let result = model.complete(request, &mut on_delta, &cancel);
    Asked { result, shown, warnings, waits }
}

fn say(model: &OpenAi, messages: &[Message]) -> Asked {
    ask(model, &Request::new("", messages))
}

fn hi(model: &OpenAi) -> Asked {
    say(model, &[Message::user("Hi")])
}

/// What a client without retries makes of one response.
fn read(response: Response) -> Result<Reply, ProviderError> {
    hi(&client(&Mock::script([response]))).result
}

fn delta(delta: Value) -> Value {
    json!({"choices": [{"delta": delta}]})
}

fn finish(reason: &str) -> Value {
    json!({"choices": [{"delta": {}, "finish_reason": reason}]})
}

fn calls(fragments: Value) -> Value {
    delta(json!({"tool_calls": fragments}))
}

fn error(status: u16, message: &str) -> Response {
    Response::error(status, json!({"error": {"message": message}}))
}
