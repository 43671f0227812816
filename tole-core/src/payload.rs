//! What each kind of entry holds.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use crate::notice::{Job, JobStatus, Notice, Origin};
use crate::{CallId, Digest, EntryId, Json, Risk, ToolSpec};

/// Defines an enum that is stored, and shown, as one of a few words.
macro_rules! words {
    ($(#[$doc:meta])* $name:ident { $($(#[$each:meta])* $variant:ident = $word:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
        pub enum $name {
            $($(#[$each])* #[serde(rename = $word)] $variant,)*
        }

        impl $name {
            /// The word that the record holds.
            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $word,)*
                }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.as_str())
            }
        }
    };
}
pub(crate) use words;

macro_rules! kinds {
    ($($(#[$doc:meta])* $variant:ident($body:ty) = $kind:literal,)*) => {
        /// An entry's payload, typed by its kind.
        #[derive(Clone, Debug, PartialEq)]
        #[non_exhaustive]
        pub enum Payload {
            $($(#[$doc])* #[doc = concat!("\n\nIts kind is `", $kind, "`.")] $variant($body),)*
            /// A host's own kind, or a later release's. It is kept, verified and left out of
            /// requests. A top-level `usage` beside a `model` counts as tokens spent, and a
            /// top-level `blobs` lists the blobs that it names.
            Other {
                /// The entry's kind.
                kind: String,
                /// The payload as stored.
                json: Json,
            },
        }

        impl Payload {
            /// The entry's kind.
            pub fn kind(&self) -> &str {
                match self {
                    $(Self::$variant(_) => $kind,)*
                    Self::Other { kind, .. } => kind,
                }
            }

            pub(crate) fn is_own_kind(kind: &str) -> bool {
                matches!(kind, $($kind)|*)
            }

            pub(crate) fn to_json(&self) -> Json {
                match self {
                    $(Self::$variant(body) => Json::of(body),)*
                    Self::Other { json, .. } => json.clone(),
                }
            }

            pub(crate) fn parse(kind: &str, json: &Json) -> serde_json::Result<Self> {
                match kind {
                    $($kind => json.parse().map(Self::$variant),)*
                    _ => Ok(Self::Other { kind: kind.to_owned(), json: json.clone() }),
                }
            }
        }

        $(impl From<$body> for Payload {
            fn from(body: $body) -> Self {
                Self::$variant(body)
            }
        })*
    };
}

kinds! {
    /// The person's message, which begins a turn.
    User(User) = "user",
    /// The model's reply.
    Assistant(Reply) = "assistant",
    /// A call that the host asked for, outside any turn. The model never sees it.
    HostCall(HostCall) = "host_call",
    /// The gate's decision on a call.
    Approval(Approval) = "approval",
    /// A call is about to run.
    ToolStarted(ToolStarted) = "tool_started",
    /// How a call ended. Every call gets exactly one.
    ToolResult(ToolResult) = "tool_result",
    /// Older turns, folded. It takes their place in later requests.
    Summary(Summary) = "summary",
    /// The end of a turn.
    TurnEnd(TurnEnd) = "turn_end",
    /// The system prompt and the tools of the requests that follow.
    Context(Context) = "context",
    /// Anything else that happened to the session.
    Notice(Notice) = "event",
}

/// The fields that the core reads from a kind that it does not know.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Conventions {
    usage: Option<Usage>,
    blobs: Vec<Digest>,
}

impl Payload {
    /// The blobs that this entry names.
    pub fn blobs(&self) -> Vec<Digest> {
        match self {
            Self::User(user) => user.attachments.iter().map(|file| file.blob).collect(),
            Self::ToolStarted(started) => started.blobs.clone(),
            Self::Other { json, .. } => json.parse::<Conventions>().unwrap_or_default().blobs,
            _ => Vec::new(),
        }
    }

    /// The tokens that it took to make this entry, if a server reported them.
    pub fn usage(&self) -> Option<Usage> {
        match self {
            Self::Assistant(Reply { usage, .. }) | Self::Summary(Summary { usage, .. }) => {
                usage.clone()
            }
            Self::Other { json, .. } => json.parse::<Conventions>().ok()?.usage,
            _ => None,
        }
    }
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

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
}

impl User {
    /// A message of text alone.
    pub fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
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
    /// Why it stopped, in the server's word. `length` means that the output limit cut it off.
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

    /// Whether the output limit ended the reply early.
    pub fn is_cut_off(&self) -> bool {
        self.finish.as_deref() == Some("length")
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
    /// What the server says that it charged.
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

    /// Input and output together.
    pub fn total_tokens(&self) -> u64 {
        self.input_tokens.saturating_add(self.output_tokens)
    }
}

/// A call that the host asked for.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct HostCall {
    /// The call, in a list so that it is found at the same path as a reply's.
    pub calls: Vec<Call>,
    /// The host's own name for it, by which it finds the call after a crash.
    pub label: String,
}

words! {
    /// Whether a call may run.
    Decision {
        /// It may.
        Allowed = "allowed",
        /// It may not.
        Denied = "denied",
    }
}

words! {
    /// Who or what decided on a call.
    DecidedBy {
        /// The threshold, a blanket yes, or the lack of anyone to ask.
        Policy = "policy",
        /// An allow or deny rule.
        Rule = "rule",
        /// A person who was shown the call.
        User = "user",
        /// Nobody: the call comes from another tool's log, and tole never ran it.
        Import = "import",
    }
}

/// The gate's decision on a call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Approval {
    /// The call.
    pub call: CallId,
    /// Its tool.
    pub tool: String,
    /// Its tier. An imported call has none.
    pub risk: Option<Risk>,
    /// Whether it may run.
    pub decision: Decision,
    /// Who decided.
    pub decided_by: DecidedBy,
    /// Why: the rule, the tier's reason or the person's words.
    pub reason: String,
    /// It needed a person, and there was none.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unattended: bool,
}

impl Approval {
    /// Marks a call as coming from another tool's log.
    pub fn imported(call: &Call) -> Self {
        Self {
            call: call.id.clone(),
            tool: call.tool.clone(),
            risk: None,
            decision: Decision::Allowed,
            decided_by: DecidedBy::Import,
            reason: "imported; tole did not run it".into(),
            unattended: false,
        }
    }
}

/// A call is about to run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolStarted {
    /// The call.
    pub call: CallId,
    /// Its tool.
    pub tool: String,
    /// Its tier.
    pub risk: Risk,
    /// The tool's [`Plan::memo`](crate::Plan::memo).
    #[serde(default, skip_serializing_if = "is_default")]
    pub memo: Option<Value>,
    /// What the tool saved before acting.
    #[serde(default, skip_serializing_if = "is_default")]
    pub blobs: Vec<Digest>,
}

words! {
    /// How a call ended.
    CallStatus {
        /// It did its job.
        Ok = "ok",
        /// It reported a failure, or was malformed.
        Error = "error",
        /// The gate refused it.
        Denied = "denied",
        /// It started, and nobody knows whether it had its effect.
        Unknown = "unknown",
        /// It was not run.
        Skipped = "skipped",
    }
}

/// How a call ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolResult {
    /// The call.
    pub call: CallId,
    /// Its tool.
    pub tool: String,
    /// How it ended.
    pub status: CallStatus,
    /// What the model is told.
    pub output: String,
    /// How long it ran, if it ran to an end.
    #[serde(default, skip_serializing_if = "is_default")]
    pub duration_ms: Option<u64>,
    /// The tool's [`Output::details`](crate::Output::details).
    #[serde(default, skip_serializing_if = "is_default")]
    pub details: Option<Value>,
    /// The tool's [`Output::mark`](crate::Output::mark)s.
    #[serde(default, skip_serializing_if = "is_default")]
    pub marks: BTreeMap<String, String>,
}

impl ToolResult {
    /// A result of text alone.
    pub fn new(call: &CallId, tool: &str, status: CallStatus, output: impl Into<String>) -> Self {
        Self {
            call: call.clone(),
            tool: tool.to_owned(),
            status,
            output: output.into(),
            duration_ms: None,
            details: None,
            marks: BTreeMap::new(),
        }
    }
}

/// Older turns, folded.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Summary {
    /// The summary.
    pub text: String,
    /// The oldest entry that is still sent whole. With `None`, only later entries are.
    #[serde(default, skip_serializing_if = "is_default")]
    pub keep_from: Option<EntryId>,
    /// The person's latest message, word for word, if it was folded too.
    #[serde(default, skip_serializing_if = "is_default")]
    pub request: Option<String>,
    /// The model that wrote it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub model: String,
    /// What writing it took.
    #[serde(default, skip_serializing_if = "is_default")]
    pub usage: Option<Usage>,
}

words! {
    /// How a turn ended.
    #[derive(Default)]
    Outcome {
        /// With an answer.
        #[default]
        Done = "done",
        /// With an error, or at a limit. It can be resumed.
        Failed = "failed",
        /// The person stopped it, or sent a new message instead.
        Cancelled = "cancelled",
    }
}

/// The end of a turn.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TurnEnd {
    /// How it ended.
    pub outcome: Outcome,
    /// Why, unless it was done.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cause: Option<String>,
}

/// The system prompt and the tools.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Context {
    /// The system prompt.
    pub system: String,
    /// The tools on offer.
    pub tools: Vec<ToolSpec>,
}
