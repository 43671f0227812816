//! What the person and the model say to each other.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    CallId, Digest,
    words::{is_default, words},
};

/// The person's message.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct User {
    /// What was said.
    pub text: String,
    /// What the host puts before it for the model, such as the date.
    #[serde(default, skip_serializing_if = "is_default")]
    pub preface: Option<String>,
    /// Files sent with it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub attachments: Vec<Attachment>,
    /// It was sent while a turn ran, and is part of that turn.
    #[serde(default, skip_serializing_if = "is_default")]
    pub steer: bool,
    /// The JSON Schema that the turn's answer must fit.
    #[serde(default, skip_serializing_if = "is_default")]
    pub schema: Option<Value>,
}

impl User {
    /// A message of text alone.
    pub fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    /// This message as a part of the open turn, whose schema stays in force.
    pub(crate) fn into_steer(self) -> Self {
        Self { steer: true, schema: None, ..self }
    }
}

/// A file sent with a message.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Attachment {
    /// The name that the person gave.
    pub name: String,
    /// `image/…` goes to the model as an image, anything else as UTF-8 text.
    pub media_type: String,
    /// The blob that holds it.
    pub blob: Digest,
    /// It holds instructions, such as a skill, that are sent again after each summary.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pinned: bool,
}

/// What a model answered.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Reply {
    /// The words meant for the person.
    pub text: String,
    /// The model's thinking, where the server shows it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reasoning: Option<String>,
    /// The calls that it asks for, to be run in this order.
    #[serde(default, skip_serializing_if = "is_default")]
    pub calls: Vec<Call>,
    /// The model that was asked.
    #[serde(default, skip_serializing_if = "is_default")]
    pub model: String,
    /// The model that answered, as the server names it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub served_by: Option<String>,
    /// The id that the server gave the request, in a header.
    #[serde(default, skip_serializing_if = "is_default")]
    pub request_id: Option<String>,
    /// The id that it gave the reply.
    #[serde(default, skip_serializing_if = "is_default")]
    pub response_id: Option<String>,
    /// The pages that the server says the reply rests on.
    #[serde(default, skip_serializing_if = "is_default")]
    pub citations: Vec<Citation>,
    /// Why it stopped, in the server's word. [`Reply::completion`] interprets it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub finish: Option<String>,
    /// `None` if the server did not say.
    #[serde(default, skip_serializing_if = "is_default")]
    pub usage: Option<Usage>,
    /// The person stopped the reply, and this is as far as it got.
    #[serde(default, skip_serializing_if = "is_default")]
    pub interrupted: bool,
    /// Whatever the provider needs in order to send this reply back later.
    #[serde(default, skip_serializing_if = "is_default")]
    pub extra: Option<Value>,
}

impl Reply {
    /// A reply of text alone.
    pub fn text(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    /// A reply that asks for one call.
    pub fn call(tool: impl Into<String>, arguments: Value) -> Self {
        Self::default().and_call(tool, arguments)
    }

    /// Asks for one more call.
    pub fn and_call(mut self, tool: impl Into<String>, arguments: Value) -> Self {
        self.calls.push(Call::new(tool, arguments.to_string()));
        self
    }

    /// Whether the model said all that it had to say.
    pub fn completion(&self) -> Finish {
        match self.finish.as_deref() {
            Some("length") => Finish::Truncated,
            Some("content_filter" | "refusal") => Finish::Refused,
            _ => Finish::Complete,
        }
    }

    /// Whether the output limit ended the reply early.
    pub fn is_truncated(&self) -> bool {
        self.completion() == Finish::Truncated
    }
}

words! {
    /// Whether a reply is whole.
    #[derive(Default)]
    #[non_exhaustive]
    Finish {
        /// The model ended it.
        #[default]
        Complete = "complete",
        /// The output limit ended it.
        Truncated = "truncated",
        /// The model, or a filter, refused to answer.
        Refused = "refused",
    }
}

/// A page that a reply rests on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Citation {
    /// Its address.
    pub url: String,
    /// Its title.
    #[serde(default, skip_serializing_if = "is_default")]
    pub title: Option<String>,
}

impl Citation {
    /// The page at `url`.
    pub fn new(url: impl Into<String>, title: Option<String>) -> Self {
        Self { url: url.into(), title }
    }
}

/// A request to run a tool.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Call {
    /// Given by the session when it records the call.
    pub id: CallId,
    /// The tool's name.
    pub tool: String,
    /// The arguments as they were sent, which need not be JSON.
    pub arguments: String,
    /// The server's id for the call.
    #[serde(default, skip_serializing_if = "is_default")]
    pub wire_id: Option<String>,
    /// Whatever the provider needs in order to send this call back later.
    #[serde(default, skip_serializing_if = "is_default")]
    pub extra: Option<Value>,
}

impl Call {
    /// A call that has no id yet.
    pub fn new(tool: impl Into<String>, arguments: impl Into<String>) -> Self {
        Self { tool: tool.into(), arguments: arguments.into(), ..Self::default() }
    }
}

/// The tokens of one request, or the sum of several.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Usage {
    /// Tokens sent, the cached ones included.
    pub input_tokens: u64,
    /// Tokens received, reasoning included.
    pub output_tokens: u64,
    /// The part of the input that came from the server's cache.
    pub cached_tokens: u64,
    /// The part of the input that was written to that cache.
    #[serde(skip_serializing_if = "is_default")]
    pub cache_write_tokens: u64,
    /// The part of the output that was reasoning.
    #[serde(skip_serializing_if = "is_default")]
    pub reasoning_tokens: u64,
    /// What the server says that it charged, or else what the settings' prices said at the time.
    #[serde(skip_serializing_if = "is_default")]
    pub cost: Option<f64>,
    /// The server's own usage object.
    #[serde(skip_serializing_if = "is_default")]
    pub raw: Option<Value>,
}

impl Usage {
    /// Usage with nothing cached.
    pub fn new(input_tokens: u64, output_tokens: u64) -> Self {
        Self { input_tokens, output_tokens, ..Self::default() }
    }

    /// Adds the token counts of `other`.
    pub fn add(&mut self, other: &Self) {
        self.input_tokens = self.input_tokens.saturating_add(other.input_tokens);
        self.output_tokens = self.output_tokens.saturating_add(other.output_tokens);
        self.cached_tokens = self.cached_tokens.saturating_add(other.cached_tokens);
    }

    /// Adds the token counts and the cost of one more request.
    pub fn add_request(&mut self, request: &Self) {
        self.add(request);
        self.cache_write_tokens =
            self.cache_write_tokens.saturating_add(request.cache_write_tokens);
        self.reasoning_tokens = self.reasoning_tokens.saturating_add(request.reasoning_tokens);
        if let Some(cost) = request.cost {
            *self.cost.get_or_insert(0.0) += cost;
        }
    }

    /// Input and output together.
    pub fn total_tokens(&self) -> u64 {
        self.input_tokens.saturating_add(self.output_tokens)
    }
}
