//! What a host is told while a turn runs, and when it ends.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    Call, CallId, CallStatus, DecidedBy, Decision, Finish, Outcome, Risk, Rule, Usage,
    payload::{Approval, Citation, FileChange, ToolResult},
};

/// Progress of a turn.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Event {
    /// The person's message is durable.
    Accepted,
    /// A message that was sent in mid-turn has entered the conversation.
    #[non_exhaustive]
    Steered {
        /// What was said.
        text: String,
    },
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
    /// The reply that has just ended rests on these pages.
    #[non_exhaustive]
    Cited {
        /// The pages.
        citations: Vec<Citation>,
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
    /// The next piece of a running call's output. It is not recorded.
    #[non_exhaustive]
    ToolProgress {
        /// The call.
        call: CallId,
        /// The piece.
        text: String,
    },
    /// A job that a call left running has ended, or was lost.
    #[non_exhaustive]
    BackgroundEnded {
        /// The call that started it.
        call: CallId,
        /// How it ended.
        text: String,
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
    /// Whether that reply is whole.
    pub finish: Finish,
    /// The answer as JSON, if the message had a schema.
    pub value: Option<Value>,
    /// The tokens that it took; `None` if the server reported none.
    pub usage: Option<Usage>,
    /// Its calls, in order, after any earlier ones whose unknown outcome nobody had been told of.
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
    /// Why it needed a person, if it did.
    pub why: Option<String>,
    /// How it ended.
    pub status: CallStatus,
    /// What the model was told.
    pub output: String,
    /// How long it ran.
    pub duration_ms: Option<u64>,
    /// The tool's [`Output::details`](crate::Output::details).
    pub details: Option<Value>,
    /// The files that it changed.
    pub changes: Vec<FileChange>,
    /// The exit code of its command.
    pub exit_code: Option<i32>,
    /// How its command was confined.
    pub sandbox: Option<String>,
}

impl CallReport {
    /// The report of a call, from its entries. `approval` is `None` if it never reached the gate.
    pub fn new(call: &Call, title: &str, approval: Option<&Approval>, result: ToolResult) -> Self {
        Self {
            call: result.call,
            tool: result.tool,
            arguments: call.arguments.clone(),
            title: title.to_owned(),
            risk: approval.and_then(|approval| approval.risk),
            decision: approval.map(|approval| approval.decision),
            decided_by: approval.map(|approval| approval.decided_by),
            unattended: approval.is_some_and(|approval| approval.unattended),
            suggested: Vec::new(),
            why: None,
            status: result.status,
            output: result.output,
            duration_ms: result.duration_ms,
            details: result.details,
            changes: result.changes,
            exit_code: result.exit_code,
            sandbox: result.sandbox,
        }
    }
}
