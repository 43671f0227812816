//! A run, node by node.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tole_core::{Record, SessionId, SessionInfo, Status, Store, Usage};

use crate::{Error, Kind, Outcome, Stop, history::History, step::Step};

/// Where a run stands.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RunStatus {
    /// The pipeline's name.
    pub name: String,
    /// `None` while it runs, and after a crash that needs only resuming.
    pub outcome: Option<Outcome>,
    /// Its result, or null until it is done.
    pub result: Value,
    /// Why it has stopped short.
    pub stop: Option<Stop>,
    /// Its nodes, in the order in which they run. A loop's members count towards the loop.
    pub nodes: Vec<NodeStatus>,
}

/// Where a node stands.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct NodeStatus {
    /// Its id.
    pub id: String,
    /// Its kind.
    pub kind: Kind,
    /// The signal that answers it, if it is a gate.
    pub signal: Option<String>,
    /// How far it is.
    pub state: NodeState,
    /// How long its finished work took; for a gate, how long it waited.
    pub duration_ms: u64,
    /// The tokens that it took.
    pub usage: Usage,
}

/// How far a node is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum NodeState {
    /// Nothing of it is in the record.
    Pending,
    /// Part of it is.
    Started,
    /// It waits for a signal or an approval.
    Waiting,
    /// A call of it waits for a settlement.
    Unknown,
    /// It has its output.
    Done,
    /// It was left out.
    Skipped,
    /// It failed.
    Failed,
}

impl RunStatus {
    /// Reads the run `id` of `store`, and the state of its session.
    pub fn find(store: &dyn Store, id: SessionId) -> Result<(Status, Self), Error> {
        let mut record = store.read(id)?;
        let mut state = SessionInfo::new(id, store.kind(), record.head()).state;
        if state == Status::Interrupted {
            // Only a listing tells whether a process holds the session.
            let listed = store.list()?.into_iter().find(|info| info.id == id);
            state = listed.map_or(state, |info| info.state);
            record = store.read(id)?;
        }
        Ok((state, Self::read(&*record, state == Status::Running)?))
    }

    /// Reads a run. `has_writer` says whether a process is working on it, in which case a call
    /// without a result is still running, and otherwise was interrupted.
    ///
    /// It writes nothing. A gate that is past its deadline shows as timed out, which the next
    /// signal or resume records.
    pub fn read(record: &dyn Record, has_writer: bool) -> Result<Self, Error> {
        let mut history = History::read_outline(record)?;
        let flow = history.flow(record)?;
        for step in history.open.values().filter(|_| has_writer) {
            history.unknown.remove(step);
        }
        let end = match history.obstacle().map(Err).or(history.end.take()) {
            Some(Err(Stop::Interrupted)) => None,
            Some(Err(Stop::Gate(gate))) if gate.is_overdue() => Some(Err(gate.timed_out())),
            end => end,
        };
        let stop = end.as_ref().and_then(|end| end.as_ref().err()).cloned();
        let stopped_at = stop.as_ref().and_then(Stop::step).and_then(|s| s.parse::<Step>().ok());
        let nodes = flow.pipeline.scheduled().map(|node| {
            let past = history.nodes.get(&node.id);
            let is_here = stopped_at.as_ref().is_some_and(|step| step.node == node.id);
            let state = match (stop.as_ref().filter(|_| is_here), past) {
                (Some(Stop::Unknown { .. }), _) => NodeState::Unknown,
                (Some(stop), _) if stop.outcome() == Outcome::Waiting => NodeState::Waiting,
                (Some(_), _) => NodeState::Failed,
                _ if history.is_skipped(&node.id) => NodeState::Skipped,
                _ if history.is_done(&node.id) => NodeState::Done,
                (_, Some(_)) => NodeState::Started,
                (_, None) => NodeState::Pending,
            };
            NodeStatus {
                id: node.id.clone(),
                kind: node.kind,
                signal: (node.kind == Kind::HitlGate).then(|| node.signal.clone()),
                state,
                duration_ms: past.map_or(0, |past| past.duration_ms),
                usage: past.map(|past| past.usage.clone()).unwrap_or_default(),
            }
        });
        Ok(Self {
            name: flow.name().to_owned(),
            outcome: end.as_ref().map(|r| r.as_ref().map_or_else(Stop::outcome, |_| Outcome::Done)),
            nodes: nodes.collect(),
            result: end.and_then(Result::ok).unwrap_or_default(),
            stop,
        })
    }
}
