//! The entries that a run adds to its session.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tole_core::{
    CallId, Digest, Durability, Entry, Json, Message, Payload, Reply, Session, StorageError, Usage,
    payload::{Job, JobStatus, Notice},
    text::headline,
};

use crate::{Error, Gate, RUNNER, Settlement, Stop};

const TEXT_CHARS_MAX: usize = 200;

/// The variant is the entry's kind, and its fields are the payload beside a short `text`.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Note {
    /// The one blob holds the [`Sources`](crate::flow::Sources).
    #[serde(rename = "flow_begun")]
    Begun { name: String, input: Value, blobs: [Digest; 1] },
    /// An external call has none: its `tool_result` holds its output.
    #[serde(rename = "flow_step")]
    Step { step: String, output: Value, duration_ms: u64 },
    #[serde(rename = "flow_retry")]
    Retry { step: String, cause: String },
    #[serde(rename = "flow_reply")]
    Reply(Box<Exchange>),
    #[serde(rename = "flow_fanned")]
    Fanned { node: String, items: usize, duration_ms: u64 },
    #[serde(rename = "flow_skipped")]
    Skipped { node: String },
    #[serde(rename = "flow_signal")]
    Signal { node: String, signal: String, payload: Value },
    #[serde(rename = "flow_settled")]
    Settled { step: String, call: CallId, settlement: Settlement },
    #[serde(rename = "flow_stopped")]
    Stopped { stop: Stop },
    #[serde(rename = "flow_done")]
    Done { result: Value },
}

/// One request to a model, and its reply.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Exchange {
    pub(crate) step: String,
    /// What the request added to the step's conversation.
    pub(crate) sent: Vec<Message>,
    pub(crate) reply: Reply,
    pub(crate) model: String,
    pub(crate) usage: Option<Usage>,
}

impl Note {
    pub(crate) fn read(entry: &Entry) -> Result<Option<Self>, StorageError> {
        if !entry.kind.starts_with("flow_") {
            return Ok(None);
        }
        let read = entry.payload.parse().and_then(|payload: Value| {
            serde_json::from_value(Value::from_iter([(entry.kind.clone(), payload)]))
        });
        read.map(Some).map_err(|error| StorageError::Damaged {
            place: format!("seq {}", entry.seq),
            cause: format!("this tole cannot read its `{}`: {error}", entry.kind),
        })
    }

    /// What a person said must outlive a power cut, and so must a loop's turn before its calls are
    /// made. All else is flushed with what follows it.
    pub(crate) fn write(&self, session: &mut Session) -> Result<(), Error> {
        let durability = match self {
            Self::Signal { .. } | Self::Settled { .. } => Durability::Flushed,
            Self::Reply(exchange) if !exchange.reply.calls.is_empty() => Durability::Flushed,
            _ => Durability::Written,
        };
        let Value::Object(tagged) = json!(self) else { unreachable!("each variant has fields") };
        for (kind, mut payload) in tagged {
            payload["text"] = headline(&self.text(), TEXT_CHARS_MAX).into();
            let json = Json::new(&payload).expect("a JSON value serializes");
            session.write(Payload::Other { kind, json }, durability)?;
        }
        Ok(())
    }

    fn text(&self) -> String {
        match self {
            Self::Begun { name, input, .. } => format!("{name} begins with {input}"),
            Self::Step { step, output, .. } => format!("{step} gave {output}"),
            Self::Retry { step, cause } => format!("{step} will be tried again: {cause}"),
            Self::Reply(exchange) => {
                let Exchange { step, reply, .. } = &**exchange;
                let calls = reply.calls.iter().map(|c| format!(" {}({})", c.tool, c.arguments));
                format!("{step}: {}{}", reply.text, String::from_iter(calls))
            }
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

    pub(crate) fn gate(&self) -> Option<&Gate> {
        match self {
            Self::Stopped { stop: Stop::Gate(gate) } => Some(gate),
            _ => None,
        }
    }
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

/// The node that a step belongs to.
pub(crate) fn node_of(step: &str) -> &str {
    step.split(['[', '/']).next().unwrap_or(step)
}

/// Whether a step is a call of an agent loop.
pub(crate) fn is_in_loop(step: &str) -> bool {
    step.contains('/')
}
