//! What each kind of entry holds.

mod call;
mod message;
mod turn;

pub use call::{
    Approval, CallStatus, Change, DecidedBy, Decision, FileChange, HostCall, ToolResult,
    ToolStarted,
};
pub use message::{Attachment, Call, Citation, Finish, Reply, Usage, User};
use serde::Deserialize;
pub use turn::{Context, Outcome, Pinned, Summary, TurnEnd, Unread};

pub use crate::notice::{Job, JobStatus, ModelChoice, Notice, Origin};
use crate::{Digest, Json};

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
    /// The person's message, which begins a turn or steers one.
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
            Self::User(User { attachments, .. })
            | Self::ToolResult(ToolResult { attachments, .. })
            | Self::Notice(Notice::Queued { message: User { attachments, .. } }) => {
                attachments.iter().map(|file| file.blob).collect()
            }
            Self::ToolStarted(started) => started.blobs.clone(),
            Self::Other { json, .. } => json.parse::<Conventions>().unwrap_or_default().blobs,
            _ => Vec::new(),
        }
    }

    /// Whether its blobs are copies for undo. They are exact, so an export leaves them out, and the
    /// record is whole without them.
    pub fn may_lack_blobs(&self) -> bool {
        matches!(self, Self::ToolStarted(_))
    }

    /// Records the tokens of a request that was billed, and whose reply was of no use.
    pub fn unused_reply(model: &str, usage: &Usage) -> Self {
        let json = Json::of(&serde_json::json!({"model": model, "usage": usage}));
        Self::Other { kind: "unused_reply".into(), json }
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
