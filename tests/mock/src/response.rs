//! What the server answers, and at what pace.

use std::time::Duration;

use serde_json::{Value, json};

/// One answer: a model's reply, an error, or any bytes.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Response {
    /// `None` is 200.
    pub(crate) status: Option<u16>,
    pub(crate) headers: Vec<(String, String)>,
    pub(crate) delay: Duration,
    pub(crate) pause: Duration,
    pub(crate) end: End,
    pub(crate) refusal: Option<String>,
    piece_bytes: Option<usize>,
    raw: Option<Vec<u8>>,
    text: String,
    reasoning: String,
    calls: Vec<(String, String)>,
    finish: Option<String>,
    usage: Option<Value>,
}

/// What follows the body.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum End {
    #[default]
    Complete,
    Stall,
    HangUp,
    /// Not even a status line is sent.
    Silent,
}

impl Response {
    /// A reply of text, streamed word by word.
    pub fn text(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    /// A reply that asks for one call.
    pub fn call(tool: impl Into<String>, arguments: Value) -> Self {
        Self::default().and_call(tool, arguments)
    }

    /// An HTTP error with this body, which may be text or a JSON value.
    pub fn error(status: u16, body: impl ToString) -> Self {
        Self { status: Some(status), ..Self::raw(body.to_string()) }
    }

    /// Status 200 and exactly these bytes.
    pub fn raw(bytes: impl Into<Vec<u8>>) -> Self {
        Self { raw: Some(bytes.into()), ..Self::default() }
    }

    /// One event for each of these values, and then `[DONE]`.
    pub fn events(events: impl IntoIterator<Item = Value>) -> Self {
        let events: String = events.into_iter().map(|value| event(&value)).collect();
        Self::raw(events + DONE)
    }

    /// No answer at all, until the client gives up.
    pub fn stall() -> Self {
        Self { end: End::Silent, ..Self::default() }
    }

    pub(crate) fn refusal(fault: &str) -> Self {
        let body = json!({"error": {"message": fault, "type": "invalid_request_error"}});
        Self { refusal: Some(fault.to_owned()), ..Self::error(400, body) }
    }

    /// Asks for one more call.
    pub fn and_call(self, tool: impl Into<String>, arguments: Value) -> Self {
        self.and_raw_call(tool, arguments.to_string())
    }

    /// Asks for one more call, whose arguments need not be JSON.
    pub fn and_raw_call(mut self, tool: impl Into<String>, arguments: impl Into<String>) -> Self {
        self.calls.push((tool.into(), arguments.into()));
        self
    }

    /// Thinks aloud before the text.
    pub fn reasoning(mut self, reasoning: impl Into<String>) -> Self {
        self.reasoning = reasoning.into();
        self
    }

    /// Gives this finish reason in place of `stop` or `tool_calls`.
    pub fn finish(mut self, reason: impl Into<String>) -> Self {
        self.finish = Some(reason.into());
        self
    }

    /// Reports these token counts. Without them, a token is four bytes.
    pub fn usage(self, input_tokens: u64, output_tokens: u64) -> Self {
        self.raw_usage(usage(input_tokens, output_tokens))
    }

    /// Reports this usage object.
    pub fn raw_usage(mut self, usage: Value) -> Self {
        self.usage = Some(usage);
        self
    }

    /// Adds a header.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// Waits before answering.
    pub fn delay(mut self, delay: Duration) -> Self {
        self.delay = delay;
        self
    }

    /// Pauses after each event, and so after each word.
    pub fn pace(mut self, pause: Duration) -> Self {
        self.pause = pause;
        self
    }

    /// Sends the body in pieces of `bytes`, with a pause after each.
    pub fn drip(mut self, bytes: usize, pause: Duration) -> Self {
        self.piece_bytes = Some(bytes.max(1));
        self.pace(pause)
    }

    /// Goes silent after the content, without finishing the reply.
    pub fn then_stall(mut self) -> Self {
        self.end = End::Stall;
        self
    }

    /// Drops the connection after the content, without finishing the reply.
    pub fn then_hang_up(mut self) -> Self {
        self.end = End::HangUp;
        self
    }

    /// The content type and the pieces of the body, for the `number`th chat request.
    pub(crate) fn render(
        &self,
        request: &Value,
        request_bytes: usize,
        number: usize,
    ) -> (&'static str, Vec<Vec<u8>>) {
        let pieces = match &self.raw {
            Some(raw) => vec![raw.clone()],
            None => self.reply(request, request_bytes, number),
        };
        let is_json = matches!(pieces.first().and_then(|piece| piece.first()), Some(b'{' | b'['));
        let content_type = if is_json { "application/json" } else { "text/event-stream" };
        match self.piece_bytes {
            Some(bytes) => (content_type, pieces.concat().chunks(bytes).map(Vec::from).collect()),
            None => (content_type, pieces),
        }
    }

    fn reply(&self, request: &Value, request_bytes: usize, number: usize) -> Vec<Vec<u8>> {
        let calls = self.calls.iter().enumerate().map(|(index, (name, arguments))| {
            json!({"index": index, "id": format!("call_{number}_{index}"), "type": "function",
                "function": {"name": name, "arguments": arguments}})
        });
        let usual = if self.calls.is_empty() { "stop" } else { "tool_calls" };
        let finish = self.finish.as_deref().unwrap_or(usual);
        let tokens = |bytes: usize| bytes as u64 / 4 + 1;
        let estimate = || usage(tokens(request_bytes), tokens(self.text.len()));
        let usage = self.usage.clone().unwrap_or_else(estimate);
        let envelope = |object: &str, choices: Value| {
            json!({"id": format!("chatcmpl-{number}"), "object": object, "created": 0,
                "model": request["model"], "choices": choices})
        };

        if request["stream"] != true {
            let mut message = json!({"role": "assistant", "content": self.text});
            if !self.calls.is_empty() {
                message["tool_calls"] = calls.collect();
            }
            let choice = json!([{"index": 0, "message": message, "finish_reason": finish}]);
            let mut whole = envelope("chat.completion", choice);
            whole["usage"] = usage;
            return vec![whole.to_string().into()];
        }

        let chunk = |choices| envelope("chat.completion.chunk", choices);
        let delta = |delta: Value, finish: Option<&str>| {
            event(&chunk(json!([{"index": 0, "delta": delta, "finish_reason": finish}])))
        };
        let mut events = vec![delta(json!({"role": "assistant", "content": ""}), None)];
        for (field, text) in [("reasoning_content", &self.reasoning), ("content", &self.text)] {
            events.extend(text.split_inclusive(' ').map(|word| delta(json!({field: word}), None)));
        }
        events.extend(calls.map(|call| delta(json!({"tool_calls": [call]}), None)));
        if self.end == End::Complete {
            let mut last = chunk(json!([]));
            last["usage"] = usage;
            events.push(delta(json!({}), Some(finish)) + &event(&last) + DONE);
        }
        events.into_iter().map(String::into_bytes).collect()
    }
}

const DONE: &str = "data: [DONE]\n\n";

fn event(value: &Value) -> String {
    format!("data: {value}\n\n")
}

fn usage(input: u64, output: u64) -> Value {
    json!({"prompt_tokens": input, "completion_tokens": output, "total_tokens": input + output})
}
