//! What a run has done, read from its record. Resuming walks the pipeline from its start, and
//! takes each step's output from here if it has one.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde_json::Value;
use tole_core::{
    Branch, CallId, CallStatus, Digest, Entry, Payload, Record, Risk, StorageError, Usage,
    payload::{JobStatus, Notice},
};

use crate::{
    Error, Flow, Gate, Settlement, Stop,
    flow::FILE_NAME,
    record::{Exchange, Note, is_in_loop, node_of},
    run::external,
};

const CUT_OFF: &str = "tole was stopped while the call ran";

/// How a step ended, for good.
#[derive(Clone, Debug)]
pub(crate) enum End {
    Output(Value),
    /// A call reported a failure, or was refused.
    Error(String),
    /// A person chose to fail the run here.
    Abandoned,
}

#[derive(Default)]
pub(crate) struct NodeHistory {
    pub(crate) duration_ms: u64,
    pub(crate) usage: Usage,
    /// The length of a fan-out that is done.
    pub(crate) items: Option<usize>,
    pub(crate) skipped: bool,
    /// The gate as it was first reached, and when.
    pub(crate) gate: Option<(Gate, String)>,
}

#[derive(Default)]
pub(crate) struct History {
    /// The run's input and its sources.
    pub(crate) begun: Option<(Value, Digest)>,
    pub(crate) ends: HashMap<String, End>,
    /// The steps that wait for a settlement, each with its call and what happened to that.
    pub(crate) unknown: BTreeMap<String, (CallId, String)>,
    pub(crate) settled: HashSet<CallId>,
    pub(crate) exchanges: HashMap<String, Vec<Exchange>>,
    /// Each step's failed attempts.
    pub(crate) failures: HashMap<String, u32>,
    pub(crate) nodes: HashMap<String, NodeHistory>,
    /// Where the run last came to rest, unless it has been set going since.
    pub(crate) rest: Option<Result<Value, Stop>>,
    /// The step of the call that has no result yet.
    pub(crate) open: Option<String>,
    /// Whether that call was denied only because nobody could be asked.
    unattended: bool,
}

impl History {
    /// Every entry is checked against the hash chain on the way.
    pub(crate) fn read(record: &dyn Record) -> Result<Self, StorageError> {
        let entries: Vec<_> = Branch::new(record).collect::<Result<_, _>>()?;
        let mut history = Self::default();
        for entry in entries.into_iter().rev() {
            match Note::read(&entry)? {
                Some(note) => history.take_note(note, &entry),
                None => history.take_payload(entry.read()?),
            }
        }
        Ok(history)
    }

    /// The flow as it was when the run began.
    pub(crate) fn flow(&self, record: &dyn Record) -> Result<Flow, Error> {
        let (_, digest) = self.begun.as_ref().ok_or(Error::NotARun)?;
        Flow::new(read_blob(record, digest)?, FILE_NAME.into())
    }

    pub(crate) fn gate(&self, node: &str) -> Option<&Gate> {
        self.nodes.get(node)?.gate.as_ref().map(|(gate, _)| gate)
    }

    pub(crate) fn first_unknown(&self) -> Option<Stop> {
        let (step, (call, cause)) = self.unknown.first_key_value()?;
        Some(Stop::Unknown { step: step.clone(), call: call.clone(), cause: cause.clone() })
    }

    fn node(&mut self, step: &str) -> &mut NodeHistory {
        self.nodes.entry(node_of(step).to_owned()).or_default()
    }

    fn take_note(&mut self, note: Note, entry: &Entry) {
        if let Some(gate) = note.gate() {
            self.node(&gate.node).gate.get_or_insert_with(|| (gate.clone(), entry.at.clone()));
        }
        match note {
            Note::Begun { input, blobs: [sources], .. } => self.begun = Some((input, sources)),
            Note::Step { step, output, duration_ms } => {
                self.add_time(&step, duration_ms);
                self.ends.insert(step, End::Output(output));
            }
            Note::Retry { step, .. } => *self.failures.entry(step).or_default() += 1,
            Note::Reply(exchange) => {
                self.node(&exchange.step).usage.add(&exchange.usage.clone().unwrap_or_default());
                self.exchanges.entry(exchange.step.clone()).or_default().push(*exchange);
            }
            Note::Fanned { node, items, duration_ms } => {
                let node = self.node(&node);
                (node.items, node.duration_ms) = (Some(items), duration_ms);
            }
            Note::Skipped { node } => self.node(&node).skipped = true,
            Note::Signal { node, payload, .. } => {
                let gate = self.node(&node);
                let waited = gate.gate.as_ref().and_then(|(_, since)| between(since, &entry.at));
                gate.duration_ms = waited.unwrap_or(0);
                self.ends.insert(node, End::Output(payload));
                self.rest = None;
            }
            Note::Settled { step, call, settlement } => {
                self.settled.insert(call);
                self.unknown.remove(&step);
                self.rest = None;
                match settlement {
                    Settlement::Retry => None,
                    Settlement::Result(result) => self.ends.insert(step, End::Output(result)),
                    Settlement::Fail => self.ends.insert(step, End::Abandoned),
                };
            }
            Note::Stopped { stop } => {
                if let Stop::Failed { .. } = stop {
                    // Whoever resumes a failed run asks for new attempts. An error that a loop's
                    // model may have been told of stands.
                    self.failures.clear();
                    self.ends.retain(|step, end| !matches!(end, End::Error(_)) || is_in_loop(step));
                }
                self.rest = Some(Err(stop));
            }
            Note::Done { result } => self.rest = Some(Ok(result)),
        }
    }

    fn take_payload(&mut self, payload: Payload) {
        match payload {
            Payload::Notice(Notice::Job(job)) if job.status == JobStatus::Running => {
                self.rest = None
            }
            Payload::HostCall(call) => {
                self.node(&call.label);
                self.open = Some(call.label);
            }
            Payload::Approval(approval) => self.unattended = approval.unattended,
            // A call is unknown from its start, until a result says otherwise.
            Payload::ToolStarted(started) if started.risk > Risk::ReadOnly => {
                let unknown = (started.call, CUT_OFF.to_owned());
                self.unknown.extend(self.open.clone().map(|step| (step, unknown)));
            }
            Payload::ToolResult(result) => {
                let Some(step) = self.open.take() else { return };
                self.add_time(&step, result.duration_ms.unwrap_or(0));
                if result.status == CallStatus::Unknown {
                    if result.duration_ms.is_some() {
                        self.unknown.entry(step).and_modify(|(_, cause)| *cause = result.output);
                    }
                    return;
                }
                self.unknown.remove(&step);
                let end = external::end_of(result.status, result.output, result.details);
                if !(self.unattended && result.status == CallStatus::Denied) {
                    self.ends.extend(end.map(|end| (step, end)));
                }
            }
            _ => {}
        }
    }

    fn add_time(&mut self, step: &str, duration_ms: u64) {
        if !is_in_loop(step) {
            let node = self.node(step);
            node.duration_ms = node.duration_ms.saturating_add(duration_ms);
        }
    }
}

pub(crate) fn read_blob<T: serde::de::DeserializeOwned>(
    record: &dyn Record,
    digest: &Digest,
) -> Result<T, StorageError> {
    let damaged = |cause: String| StorageError::Damaged { place: format!("blob {digest}"), cause };
    let bytes = record.blob(digest)?;
    if Digest::of(&bytes) != *digest {
        return Err(damaged("it does not match its hash".into()));
    }
    serde_json::from_slice(&bytes).map_err(|error| damaged(error.to_string()))
}

fn between(earlier: &str, later: &str) -> Option<u64> {
    let millis = |text: &str| text.parse().map(jiff::Timestamp::as_millisecond).ok();
    (millis(later)? - millis(earlier)?).try_into().ok()
}
