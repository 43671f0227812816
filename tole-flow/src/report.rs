//! Where a run stands once it has gone as far as it can.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tole_core::{CallId, Rule, SessionId};

use crate::{Error, limits::check_size, schema};

/// How far a run got.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    /// To its result.
    Done,
    /// To something that needs a person.
    Waiting,
    /// To a failure, or an interruption.
    Failed,
}

/// What came of starting or continuing a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Report {
    /// The run.
    pub session: SessionId,
    /// How far it got.
    pub outcome: Outcome,
    /// The output of each exit node by its id, or null until the run is done.
    pub result: Value,
    /// Why it is not done.
    pub stop: Option<Stop>,
}

impl Report {
    pub(crate) fn new(session: SessionId, end: Result<Value, Stop>) -> Self {
        match end {
            Ok(result) => Self { session, outcome: Outcome::Done, result, stop: None },
            Err(stop) => {
                Self { session, outcome: stop.outcome(), result: Value::Null, stop: Some(stop) }
            }
        }
    }
}

/// Why a run stopped short. A *step* is a node's id, with `[N]` for an element of a fan-out and
/// `/TURN.CALL` for a call of an agent loop.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "reason", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Stop {
    /// A gate waits for its signal.
    Gate(Box<Gate>),
    /// A call needs approval, and nobody could be asked. Resuming asks again.
    Approval {
        /// The step.
        step: String,
        /// Narrow rules that would let it run unasked.
        suggested: Vec<Rule>,
    },
    /// An MCP server wants a sign-in. Resuming tries it again.
    SignIn {
        /// The step.
        step: String,
        /// The server's name in the settings.
        server: String,
    },
    /// A call may or may not have had its effect. It waits for a [`Settlement`].
    Unknown {
        /// The step.
        step: String,
        /// The call, as in the `tool_calls` view.
        call: CallId,
        /// What happened to it.
        cause: String,
    },
    /// A step is out of attempts. Resuming gives it new ones.
    Failed {
        /// The step.
        step: String,
        /// Why.
        cause: String,
    },
    /// A gate timed out, a person failed the run, or its result is too large. It cannot go on.
    Abandoned {
        /// The step.
        step: String,
        /// Which of these.
        cause: String,
    },
    /// It was cancelled, and can be resumed.
    Interrupted,
}

impl Stop {
    pub(crate) fn outcome(&self) -> Outcome {
        match self {
            Self::Gate(_) | Self::Approval { .. } | Self::SignIn { .. } | Self::Unknown { .. } => {
                Outcome::Waiting
            }
            Self::Failed { .. } | Self::Abandoned { .. } | Self::Interrupted => Outcome::Failed,
        }
    }

    /// The step that it stopped at.
    pub fn step(&self) -> Option<&str> {
        match self {
            Self::Gate(gate) => Some(&gate.node),
            Self::Approval { step, .. }
            | Self::SignIn { step, .. }
            | Self::Unknown { step, .. }
            | Self::Failed { step, .. }
            | Self::Abandoned { step, .. } => Some(step),
            Self::Interrupted => None,
        }
    }
}

impl fmt::Display for Stop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Gate(gate) => {
                let Gate { node, signal, deadline, .. } = &**gate;
                write!(f, "`{node}` waits for the signal `{signal}` until {deadline}")
            }
            Self::Approval { step, .. } => {
                write!(f, "`{step}` needs approval, and nobody could be asked")
            }
            Self::SignIn { step, server } => {
                write!(f, "`{step}` waits for a sign-in to the MCP server `{server}`")
            }
            Self::Unknown { step, cause, .. } => {
                write!(f, "outcome unknown: `{step}` may or may not have taken effect ({cause})")
            }
            Self::Failed { step, cause } | Self::Abandoned { step, cause } => {
                write!(f, "`{step}` failed: {cause}")
            }
            Self::Interrupted => f.write_str("the run was interrupted"),
        }
    }
}

/// A gate that a run has reached.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Gate {
    /// Its node.
    pub node: String,
    /// The signal that it waits for.
    pub signal: String,
    /// What it asks.
    pub description: String,
    /// Its `inputs`: what the person is to decide on.
    pub inputs: Value,
    /// The JSON Schema of the payload.
    pub schema: Value,
    /// When it times out, in the form of [`timestamp`](tole_core::timestamp).
    pub deadline: String,
    /// What the person is to be told, if the gate has `notify`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub notice: Option<String>,
}

impl Gate {
    /// Whether its deadline has passed.
    pub fn is_overdue(&self) -> bool {
        tole_core::timestamp(std::time::SystemTime::now()) >= self.deadline
    }

    pub(crate) fn timed_out(self) -> Stop {
        let cause = format!("it timed out: no signal `{}` came by {}", self.signal, self.deadline);
        Stop::Abandoned { step: self.node, cause }
    }

    /// Fails unless `payload` can answer it.
    pub fn check(&self, payload: &Value) -> Result<(), Error> {
        check_payload(&self.signal, &self.schema, payload)
    }
}

/// An answer cannot be taken back, so one that would fail the run is refused.
pub(crate) fn check_payload(signal: &str, schema: &Value, payload: &Value) -> Result<(), Error> {
    let refuse = |why: String| Error::Refused(format!("the payload of `{signal}` {why}"));
    if payload.is_null() {
        return Err(refuse("cannot be null; send `{}` for an empty one".into()));
    }
    check_size(payload).map_err(refuse)?;
    schema::validate(schema, payload).map_err(|why| refuse(format!("does not fit: {why}")))
}

/// A person's choice about a call whose outcome is unknown.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "choice", content = "result", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Settlement {
    /// Make the call again, through the gate.
    Retry,
    /// It had its effect, and this is its result.
    Result(Value),
    /// End the run.
    Fail,
}
