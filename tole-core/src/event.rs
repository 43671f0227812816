//! What a host is told while a turn runs, and when it ends.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    CallId, CallStatus, DecidedBy, Decision, Outcome, Risk, Rule, Usage,
    payload::{Approval, ToolResult},
};

/// Progress of a turn.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Event {
    /// The person's message is durable.
    Accepted,
    /// The model is being asked.
    Generating,
    /// The next piece of the reply.
    Text {
        /// The piece.
        text: String,
    },
    /// The next piece of the model's thinking.
    Reasoning {
        /// The piece.
        text: String,
    },
    /// A request failed and will be made again. The pieces since the last request are void.
    #[non_exhaustive]
    Retrying {
        /// What went wrong.
        cause: String,
        /// How long until the next try.
        wait_ms: u64,
    },
    /// Older turns are being folded into a summary.
    Summarizing,
    /// The gate has decided on a call.
    Approval(Approval),
    /// A call begins to run.
    #[non_exhaustive]
    ToolStarted {
        /// The call.
        call: CallId,
        /// Its tool.
        tool: String,
        /// Its tier.
        risk: Risk,
        /// What it works on, in a line.
        title: String,
    },
    /// A call has its result, whether or not it ran.
    ToolFinished(Box<CallReport>),
    /// Something that the person should know.
    Warning {
        /// The words.
        text: String,
    },
    /// The turn's end is durable.
    #[non_exhaustive]
    TurnEnded {
        /// How it ended.
        outcome: Outcome,
    },
}

/// What a turn came to, counted from when it was sent or resumed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Turn {
    /// How it ended.
    pub outcome: Outcome,
    /// The text of the last reply.
    pub answer: String,
    /// The tokens that it took; `None` if the server reported none.
    pub usage: Option<Usage>,
    /// Its calls, in order.
    pub tool_calls: Vec<CallReport>,
}

/// What became of a call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CallReport {
    /// The call.
    pub call: CallId,
    /// Its tool.
    pub tool: String,
    /// Its arguments, as they were sent.
    pub arguments: String,
    /// What it works on, in a line. Empty if it was never planned.
    pub title: String,
    /// Its tier, if it came before the gate.
    pub risk: Option<Risk>,
    /// The gate's decision.
    pub decision: Option<Decision>,
    /// Who decided.
    pub decided_by: Option<DecidedBy>,
    /// It was denied because nobody could be asked.
    pub unattended: bool,
    /// Narrow rules that would have let it run unasked. Empty if no rule can.
    pub suggested: Vec<Rule>,
    /// How it ended.
    pub status: CallStatus,
    /// What the model was told.
    pub output: String,
    /// How long it ran.
    pub duration_ms: Option<u64>,
    /// The tool's [`Output::details`](crate::Output::details).
    pub details: Option<Value>,
}

impl CallReport {
    pub(crate) fn new(result: ToolResult, arguments: String) -> Self {
        Self {
            call: result.call,
            tool: result.tool,
            arguments,
            title: String::new(),
            risk: None,
            decision: None,
            decided_by: None,
            unattended: false,
            suggested: Vec::new(),
            status: result.status,
            output: result.output,
            duration_ms: result.duration_ms,
            details: result.details,
        }
    }
}
