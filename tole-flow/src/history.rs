//! What a run has done, read from its record. Resuming walks the pipeline from its start, and
//! takes each step's output from here if it has one.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde::de::DeserializeOwned;
use serde_json::Value;
use tole_core::{
    CallId, CallStatus, Digest, Direction, Entries, Entry, Payload, Record, Risk, Seq,
    StorageError, Usage, checked_blob,
    payload::{HostCall, JobStatus, Notice, ToolResult},
};

use crate::{
    Error, Flow, Gate, Settlement, Stop,
    record::{Exchange, LoopEntry, RunEntry},
    step::Step,
};

/// The tools that a run or a compilation adds to its session.
pub(crate) const EXTERNAL_CALL: &str = "external_call";
pub(crate) const TRY_DRAFT: &str = "try_draft";
pub(crate) const SAVE_DRAFT: &str = "save_draft";
/// Their results' text may hold the step's output only in part. This field of the details has it.
pub(crate) const OUTPUT_FIELD: &str = "flow_output";

/// How a step ended.
#[derive(Clone, Debug)]
pub(crate) enum StepOutcome {
    Output(Value),
    /// A call reported a failure, or was refused.
    Error(String),
    /// A person chose to fail the run here.
    Abandoned,
}

impl StepOutcome {
    /// What a result of any tool means for its step. `None` if the call is still to be made.
    pub(crate) fn of(status: CallStatus, text: String, details: Option<Value>) -> Option<Self> {
        let mut details = details.unwrap_or_default();
        match status {
            CallStatus::Ok => {
                Some(Self::Output(details.get_mut(OUTPUT_FIELD).map_or(text.into(), Value::take)))
            }
            // Version 1.0 marked an interrupted call so, where a `flow_retry` now follows it.
            CallStatus::Error if details["flow_unfinished"] == true => None,
            CallStatus::Error | CallStatus::Denied => Some(Self::Error(text)),
            CallStatus::Unknown | CallStatus::Skipped => None,
        }
    }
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

/// What a model has said in a step that has no output yet.
#[derive(Default)]
pub(crate) struct Conversation {
    pub(crate) exchanges: Vec<Exchange>,
    pub(crate) entries: Vec<LoopEntry>,
    /// What its calls left for later ones, such as the hash of each file as the model saw it.
    pub(crate) marks: BTreeMap<String, String>,
    /// How many replies it had when the run last failed. Resuming gives it new turns.
    pub(crate) turns_at_failure: u32,
    turns: u32,
}

pub(crate) struct Signal {
    pub(crate) seq: Seq,
    pub(crate) name: String,
    pub(crate) payload: Value,
}

#[derive(Default)]
pub(crate) struct History {
    pub(crate) input: Value,
    /// The blob of what the run or the compilation began with.
    sources: Option<Digest>,
    pub(crate) outcomes: HashMap<Step, StepOutcome>,
    /// By the gate that each answered.
    pub(crate) signals: HashMap<String, Signal>,
    /// The steps that wait for a settlement, each with its call and what happened to that.
    pub(crate) unknown: BTreeMap<Step, (CallId, String)>,
    pub(crate) settled: HashSet<CallId>,
    pub(crate) conversations: HashMap<Step, Conversation>,
    /// Each step's failed attempts.
    pub(crate) failures: HashMap<Step, u32>,
    pub(crate) nodes: HashMap<String, NodeHistory>,
    /// The run's result, or where it last stopped, unless it has been set going since.
    pub(crate) end: Option<Result<Value, Stop>>,
    /// The step of each call that has no result yet.
    pub(crate) open: HashMap<CallId, Step>,
    /// The steps that have, or may have, changed something outside.
    pub(crate) effects: HashSet<Step>,
    /// Whether the latest call was denied only because nobody could be asked.
    unattended: bool,
    keeps_values: bool,
}

impl History {
    pub(crate) fn read(record: &dyn Record) -> Result<Self, StorageError> {
        Self { keeps_values: true, ..Self::default() }.fold(record)
    }

    /// Has null for each output and no conversation, so its size does not depend on theirs.
    pub(crate) fn read_outline(record: &dyn Record) -> Result<Self, StorageError> {
        Self::default().fold(record)
    }

    /// Reads every branch: answering a message of the session anew undoes nothing that the run did
    /// since that message.
    fn fold(mut self, record: &dyn Record) -> Result<Self, StorageError> {
        let mut previous = Digest::default();
        for entry in Entries::new(record, 0, Direction::Forward) {
            let entry = entry?;
            entry.check_hash(&previous)?;
            previous = entry.hash;
            match RunEntry::read(&entry)? {
                Some(own) => self.apply_own(own, &entry),
                None => self.apply(entry.read()?),
            }
        }
        if previous != record.head().hash {
            let place = format!("seq {}", record.head().seq);
            return Err(StorageError::Damaged { place, cause: "the entry is gone".into() });
        }
        Ok(self)
    }

    pub(crate) fn sources<T: DeserializeOwned>(&self, record: &dyn Record) -> Result<T, Error> {
        let digest = self.sources.as_ref().ok_or(Error::NotARun)?;
        serde_json::from_slice(&checked_blob(record, digest)?).map_err(|error| {
            let place = format!("blob {digest}");
            StorageError::Damaged { place, cause: error.to_string() }.into()
        })
    }

    /// The flow as it was when the run began.
    pub(crate) fn flow(&self, record: &dyn Record) -> Result<Flow, Error> {
        Flow::stored(self.sources(record)?)
    }

    pub(crate) fn gate(&self, node: &str) -> Option<&Gate> {
        self.nodes.get(node)?.gate.as_ref().map(|(gate, _)| gate)
    }

    pub(crate) fn is_skipped(&self, node: &str) -> bool {
        self.nodes.get(node).is_some_and(|node| node.skipped)
    }

    /// Whether the node has its output.
    pub(crate) fn is_done(&self, node: &str) -> bool {
        self.signals.contains_key(node)
            || self.nodes.get(node).is_some_and(|node| node.items.is_some())
            || matches!(self.outcomes.get(&Step::of(node)), Some(StepOutcome::Output(_)))
    }

    pub(crate) fn last_exchange(&self, step: &Step) -> Option<&Exchange> {
        self.conversations.get(step)?.exchanges.last()
    }

    /// Why no step may run: a person has failed the run, or a call waits for a settlement.
    pub(crate) fn obstacle(&self) -> Option<Stop> {
        let outcomes = self.outcomes.iter();
        let failed = outcomes.filter(|(_, outcome)| matches!(outcome, StepOutcome::Abandoned));
        if let Some(step) = failed.map(|(step, _)| step).min() {
            return Some(abandoned_at(step));
        }
        let (step, (call, cause)) = self.unknown.first_key_value()?;
        Some(Stop::Unknown { step: step.to_string(), call: call.clone(), cause: cause.clone() })
    }

    fn node(&mut self, id: &str) -> &mut NodeHistory {
        self.nodes.entry(id.to_owned()).or_default()
    }

    fn conversation(&mut self, step: &Step) -> Option<&mut Conversation> {
        self.keeps_values.then(|| self.conversations.entry(step.clone()).or_default())
    }

    fn finish(&mut self, step: Step, mut outcome: StepOutcome) {
        if let StepOutcome::Output(output) = &mut outcome {
            self.conversations.remove(&step);
            if !self.keeps_values {
                *output = Value::Null;
            }
        }
        self.outcomes.insert(step, outcome);
    }

    fn apply_own(&mut self, own: RunEntry, entry: &Entry) {
        match own {
            RunEntry::Begun { input, blobs: [sources], .. } => {
                self.input = input;
                self.sources = Some(sources);
            }
            RunEntry::CompileBegun { blobs: [sources] } => self.sources = Some(sources),
            RunEntry::Step { step, output, duration_ms } => {
                self.add_time(&step, duration_ms);
                self.finish(step, StepOutcome::Output(output));
            }
            RunEntry::Retry { step, .. } => {
                self.outcomes.remove(&step);
                *self.failures.entry(step).or_default() += 1;
            }
            RunEntry::Reply(exchange) => {
                self.add_usage(&exchange.step, exchange.usage.as_ref());
                if let Some(conversation) = self.conversation(&exchange.step) {
                    conversation.turns += 1;
                    conversation.exchanges.push(*exchange);
                }
            }
            RunEntry::Loop(entry) => {
                self.add_usage(&entry.step, entry.usage.as_ref());
                if let Some(conversation) = self.conversation(&entry.step) {
                    conversation.turns += u32::from(entry.kind == "assistant");
                    conversation.entries.push(*entry);
                }
            }
            RunEntry::Fanned { node, items, duration_ms } => {
                let node = self.node(&node);
                node.items = Some(items);
                node.duration_ms = duration_ms;
            }
            RunEntry::Skipped { node } => self.node(&node).skipped = true,
            RunEntry::Signal { node, signal, payload, redo } => {
                self.forget(&redo);
                let gate = self.node(&node);
                let waited = gate.gate.as_ref().and_then(|(_, since)| between(since, &entry.at));
                gate.duration_ms = waited.unwrap_or(0);
                self.signals.insert(node, Signal { seq: entry.seq, name: signal, payload });
                self.end = None;
            }
            RunEntry::Settled { step, call, settlement } => {
                self.settled.insert(call);
                self.unknown.remove(&step);
                self.end = None;
                match settlement {
                    Settlement::Retry => drop(self.effects.remove(&step)),
                    Settlement::Result(result) => self.finish(step, StepOutcome::Output(result)),
                    Settlement::Fail => self.finish(step, StepOutcome::Abandoned),
                }
            }
            RunEntry::Stopped { stop } => self.apply_stop(stop, entry),
            RunEntry::Done { result } => self.end = Some(Ok(result)),
        }
    }

    /// Lets these nodes run anew. A gate loses its answer, which was about other inputs.
    fn forget(&mut self, nodes: &[String]) {
        for id in nodes {
            self.outcomes.retain(|step, _| step.node != *id);
            self.conversations.retain(|step, _| step.node != *id);
            self.failures.retain(|step, _| step.node != *id);
            self.signals.remove(id);
            let Some(past) = self.nodes.remove(id) else { continue };
            if past.usage != Usage::default() {
                self.node(id).usage = past.usage;
            }
        }
    }

    fn apply_stop(&mut self, stop: Stop, entry: &Entry) {
        match &stop {
            Stop::Gate(gate) => {
                let reached = || (Gate::clone(gate), entry.at.clone());
                self.node(&gate.node).gate.get_or_insert_with(reached);
            }
            // Whoever resumes a failed run asks for new attempts. An error that a loop's model may
            // have been told of stands.
            Stop::Failed { .. } => {
                self.failures.clear();
                self.outcomes.retain(|step, outcome| {
                    !matches!(outcome, StepOutcome::Error(_)) || step.call.is_some()
                });
                for conversation in self.conversations.values_mut() {
                    conversation.turns_at_failure = conversation.turns;
                }
            }
            _ => {}
        }
        self.end = Some(Err(stop));
    }

    fn apply(&mut self, payload: Payload) {
        match payload {
            Payload::Notice(Notice::Job(job)) if job.status == JobStatus::Running => {
                self.end = None
            }
            Payload::HostCall(call) => {
                if let Some((id, step)) = step_of(&call) {
                    self.node(&step.node);
                    self.open.insert(id, step);
                }
            }
            Payload::Approval(approval) => self.unattended = approval.unattended,
            // A call is unknown from its start, until a result says otherwise.
            Payload::ToolStarted(started) if started.risk > Risk::ReadOnly => {
                let Some(step) = self.open.get(&started.call) else { return };
                let cause = "tole was stopped while the call ran".to_owned();
                self.effects.insert(step.clone());
                self.unknown.insert(step.clone(), (started.call, cause));
            }
            Payload::ToolResult(result) => self.apply_result(result),
            _ => {}
        }
    }

    fn apply_result(&mut self, result: ToolResult) {
        let Some(step) = self.open.remove(&result.call) else { return };
        self.add_time(&step, result.duration_ms.unwrap_or(0));
        if let Some(conversation) = step.caller().and_then(|caller| self.conversation(&caller)) {
            conversation.marks.extend(result.marks);
        }
        if result.status == CallStatus::Unknown {
            if result.duration_ms.is_some() {
                self.unknown.entry(step).and_modify(|(_, cause)| *cause = result.output);
            }
            return;
        }
        self.unknown.remove(&step);
        if result.status == CallStatus::Error && step.call.is_none() {
            // It said that it failed, so a resume would make it again too.
            self.effects.remove(&step);
        }
        if !(self.unattended && result.status == CallStatus::Denied)
            && let Some(outcome) = StepOutcome::of(result.status, result.output, result.details)
        {
            self.finish(step, outcome);
        }
    }

    fn add_usage(&mut self, step: &Step, usage: Option<&Usage>) {
        self.node(&step.node).usage.add(usage.unwrap_or(&Usage::default()));
    }

    fn add_time(&mut self, step: &Step, duration_ms: u64) {
        if step.call.is_none() {
            let node = self.node(&step.node);
            node.duration_ms = node.duration_ms.saturating_add(duration_ms);
        }
    }
}

pub(crate) fn abandoned_at(step: &Step) -> Stop {
    let cause = "its outcome was unknown, and a person chose to fail the run".into();
    Stop::Abandoned { step: step.to_string(), cause }
}

/// The step that made a call, or `None` for a call of the session's other users, such as a command
/// typed in a chat. Its label may well be the id of a node, but a node calls only these tools.
fn step_of(call: &HostCall) -> Option<(CallId, Step)> {
    let step: Step = call.label.parse().ok()?;
    let first = call.calls.first()?;
    let is_nodes = [EXTERNAL_CALL, TRY_DRAFT, SAVE_DRAFT].contains(&&*first.tool);
    (step.call.is_some() || is_nodes).then(|| (first.id.clone(), step))
}

fn between(earlier: &str, later: &str) -> Option<u64> {
    let millis = |text: &str| text.parse().map(jiff::Timestamp::as_millisecond).ok();
    (millis(later)? - millis(earlier)?).try_into().ok()
}

impl Flow {
    /// The flow of a run, as it was when the run began.
    pub fn of_run(record: &dyn Record) -> Result<Self, Error> {
        for entry in Entries::new(record, 0, Direction::Forward) {
            if let Some(RunEntry::Begun { blobs: [sources], .. }) = RunEntry::read(&entry?)? {
                return History { sources: Some(sources), ..History::default() }.flow(record);
            }
        }
        Err(Error::NotARun)
    }
}
