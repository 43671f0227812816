//! The entries that a run adds to its session.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tole_core::{
    CallId, Digest, Durability, Entry, EntryId, Json, Message, Payload, Reply, Session,
    StorageError, Usage,
    payload::{Job, JobStatus, Notice},
    text::headline,
};

use crate::{Error, Settlement, Stop, step::Step};

/// The [`Job::runner`] of the sessions that a [`Runner`](crate::Runner) resumes.
pub const RUNNER: &str = "flow";
const TEXT_CHARS_MAX: usize = 200;

/// The variant is the entry's kind, and its fields are the payload beside a short `text`.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum RunEntry {
    /// The one blob holds the [`Sources`](crate::sources::Sources).
    #[serde(rename = "flow_begun")]
    Begun { name: String, input: Value, blobs: [Digest; 1] },
    /// The one blob holds all that the compilation is given.
    #[serde(rename = "compile_begun")]
    CompileBegun { blobs: [Digest; 1] },
    /// An external call has none: its `tool_result` holds its output.
    #[serde(rename = "flow_step")]
    Step { step: Step, output: Value, duration_ms: u64 },
    /// An attempt came to nothing, and the step is still to be done.
    #[serde(rename = "flow_retry")]
    Retry { step: Step, cause: String },
    #[serde(rename = "flow_reply")]
    Reply(Box<Exchange>),
    #[serde(rename = "flow_loop")]
    Loop(Box<LoopEntry>),
    #[serde(rename = "flow_fanned")]
    Fanned { node: String, items: usize, duration_ms: u64 },
    #[serde(rename = "flow_skipped")]
    Skipped { node: String },
    #[serde(rename = "flow_signal")]
    Signal {
        node: String,
        signal: String,
        payload: Value,
        /// If it takes the place of an earlier answer: the nodes that therefore run anew.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        redo: Vec<String>,
    },
    #[serde(rename = "flow_settled")]
    Settled { step: Step, call: CallId, settlement: Settlement },
    #[serde(rename = "flow_stopped")]
    Stopped { stop: Stop },
    #[serde(rename = "flow_done")]
    Done { result: Value },
}

/// One request of a judge or a compilation, and its reply. Version 1.0 kept a loop's turns so too.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Exchange {
    pub(crate) step: Step,
    /// What the request added to the step's conversation.
    pub(crate) sent: Vec<Message>,
    pub(crate) reply: Reply,
    pub(crate) model: String,
    pub(crate) usage: Option<Usage>,
}

/// One entry of an agent loop's own session. `model`, `usage` and `blobs` repeat what its payload
/// says, at the place where the views and the stores look for them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct LoopEntry {
    pub(crate) step: Step,
    pub(crate) id: EntryId,
    pub(crate) kind: String,
    pub(crate) payload: Json,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) model: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) usage: Option<Usage>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) blobs: Vec<Digest>,
}

impl LoopEntry {
    pub(crate) fn read(&self) -> Result<Payload, StorageError> {
        let entry = Entry {
            seq: 0,
            id: self.id,
            parent: None,
            at: String::new(),
            kind: self.kind.clone(),
            payload: self.payload.clone(),
            hash: Digest::default(),
        };
        entry.read()
    }
}

impl RunEntry {
    /// `None` for an entry that is not a run's own.
    pub(crate) fn read(entry: &Entry) -> Result<Option<Self>, StorageError> {
        if !entry.kind.starts_with("flow_") && entry.kind != "compile_begun" {
            return Ok(None);
        }
        let tagged = format!("{{{}:{}}}", json!(entry.kind), entry.payload.as_str());
        serde_json::from_str(&tagged).map(Some).map_err(|error| StorageError::Damaged {
            place: format!("seq {}", entry.seq),
            cause: format!("this tole cannot read its `{}`: {error}", entry.kind),
        })
    }

    /// What a person said must outlive a power cut. All else is flushed with what follows it, and
    /// so before any effect that depends on it.
    pub(crate) fn write(&self, session: &mut Session) -> Result<(), Error> {
        let durability = match self {
            Self::Signal { .. } | Self::Settled { .. } => Durability::Flushed,
            _ => Durability::Written,
        };
        // A key that was cut in two would no longer be recognized.
        let text = headline(&session.secrets().redact(&self.text()), TEXT_CHARS_MAX);
        let Value::Object(tagged) = json!(self) else { unreachable!("each variant has fields") };
        for (kind, mut payload) in tagged {
            payload["text"] = text.clone().into();
            let json = Json::new(&payload).expect("a JSON value serializes");
            session.write(Payload::Other { kind, json }, durability)?;
        }
        Ok(())
    }

    fn text(&self) -> String {
        match self {
            Self::Begun { name, input, .. } => format!("{name} begins with {input}"),
            Self::CompileBegun { .. } => "compiling begins".to_owned(),
            Self::Step { step, output, .. } => format!("{step} gave {output}"),
            Self::Retry { step, cause } => format!("{step} will be tried again: {cause}"),
            Self::Reply(exchange) => format!("{}: {}", exchange.step, reply_text(&exchange.reply)),
            Self::Loop(entry) => match entry.read() {
                Ok(Payload::User(user)) => format!("{} is told: {}", entry.step, user.text),
                Ok(Payload::Assistant(reply)) => format!("{}: {}", entry.step, reply_text(&reply)),
                Ok(Payload::ToolResult(result)) => {
                    format!("{} hears from {}: {}", entry.step, result.tool, result.output)
                }
                Ok(Payload::Summary(summary)) => {
                    format!("{} is summarized: {}", entry.step, summary.text)
                }
                _ => format!("{}: {}", entry.step, entry.payload.as_str()),
            },
            Self::Fanned { node, items, .. } => format!("{node} is done with {items} items"),
            Self::Skipped { node } => format!("{node} is skipped"),
            Self::Signal { signal, payload, .. } => format!("the signal {signal} says {payload}"),
            Self::Settled { step, settlement, .. } => match settlement {
                Settlement::Retry => format!("a person chose to retry {step}"),
                Settlement::Result(result) => format!("a person says that {step} gave {result}"),
                Settlement::Fail => format!("a person chose to fail the run at {step}"),
            },
            Self::Stopped { stop } => stop.to_string(),
            Self::Done { result } => format!("done: {result}"),
        }
    }
}

fn reply_text(reply: &Reply) -> String {
    let calls = reply.calls.iter().map(|call| format!(" {}({})", call.tool, call.arguments));
    reply.text.clone() + &String::from_iter(calls)
}

/// Also closes a call that a crash left open, without running it.
pub(crate) fn set_job(
    session: &mut Session,
    title: &str,
    status: JobStatus,
    durability: Durability,
) -> Result<(), Error> {
    Ok(session.write(Notice::Job(Job::new(RUNNER, title, status)), durability)?)
}

pub(crate) fn require_unused(session: &Session) -> Result<(), Error> {
    if session.facts().job.is_some() || session.facts().title.is_some() {
        return Err(Error::Refused("the session has been used; a run needs a new one".into()));
    }
    Ok(())
}
