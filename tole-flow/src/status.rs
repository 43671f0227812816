//! A run, node by node.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tole_core::{Record, Usage};

use crate::{
    Error, Kind, Outcome, Stop,
    history::{End, History, NodeHistory},
    record::node_of,
};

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
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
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

impl fmt::Display for NodeState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

impl RunStatus {
    /// Reads a run. `has_writer` says whether a process is working on it, in which case a call
    /// without a result is still running, and otherwise was cut off.
    pub fn read(record: &dyn Record, has_writer: bool) -> Result<Self, Error> {
        let mut history = History::read(record)?;
        let flow = history.flow(record)?;
        if let Some(step) = history.open.as_ref().filter(|_| has_writer) {
            history.unknown.remove(step);
        }
        let rest = history.first_unknown().map(Err).or(history.rest.take());
        let rest = rest.filter(|rest| *rest != Err(Stop::Interrupted));
        let stop = rest.clone().and_then(Result::err);
        let stopped_at = stop.as_ref().filter(|stop| stop.step().is_some());
        let nodes = flow.pipeline.scheduled().map(|node| {
            let past = history.nodes.get(&node.id);
            let here = stopped_at.filter(|stop| stop.step().map(node_of) == Some(node.id.as_str()));
            let state = match (here, past) {
                (Some(Stop::Unknown { .. }), _) => NodeState::Unknown,
                (Some(stop), _) if stop.outcome() == Outcome::Waiting => NodeState::Waiting,
                (Some(_), _) => NodeState::Failed,
                (_, Some(NodeHistory { skipped: true, .. })) => NodeState::Skipped,
                (_, Some(NodeHistory { items: Some(_), .. })) => NodeState::Done,
                _ if matches!(history.ends.get(&node.id), Some(End::Output(_))) => NodeState::Done,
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
            outcome: rest
                .as_ref()
                .map(|r| r.as_ref().map_or_else(Stop::outcome, |_| Outcome::Done)),
            nodes: nodes.collect(),
            result: rest.and_then(Result::ok).unwrap_or_default(),
            stop,
        })
    }
}
