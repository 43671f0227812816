use serde_json::Value;
use tole_core::{Event, Question, Turn};

use crate::{chat::status::TurnSummary, command::response::Response, error::Error};

/// What a [`Conversation`](crate::Conversation) has to tell or to ask.
#[derive(Debug)]
#[non_exhaustive]
pub enum Update {
    /// A turn's progress.
    Event(Event),
    /// A remark for the person.
    Note(String),
    /// Show this to a person, and pass their answer to [`answer`](crate::Conversation::answer).
    Question(Question),
    /// Show this to a person, and pass their yes or no to [`confirm`](crate::Conversation::confirm).
    Confirm {
        /// What to name in the answer.
        id: String,
        /// The question.
        text: String,
    },
    /// Run this call of a [`HostTool`](crate::HostTool), and pass its result to
    /// [`tool_result`](crate::Conversation::tool_result).
    RunTool {
        /// The call.
        call: String,
        /// Its tool.
        tool: String,
        /// Its arguments.
        arguments: Value,
    },
    /// The last update of each `send` and `resume`.
    TurnEnded {
        /// The turn, as far as it got.
        turn: Turn,
        /// Its files, its cost and the window's use.
        summary: TurnSummary,
        /// Why it failed.
        error: Option<Error>,
    },
    /// The last update of each `command`.
    Responded(Result<Response, Error>),
}
