use std::path::PathBuf;

use serde::Serialize;
use tole_core::{Mode, Policy, Rule, SessionId, SessionInfo, ToolSpec, Turn, Usage};
use tole_tools::{Fact, TurnDiff, Undone};

use super::table::CommandHelp;
use crate::{chat::status::ChatStatus, schedule::inbox::InboxItem};

/// What a [`Command`](crate::Command) came to. In JSON it is `{type, value}`.
#[derive(Clone, Debug, Serialize)]
#[serde(tag = "type", content = "value", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Response {
    /// A remark for the person, and nothing more.
    Note(String),
    /// The commands and the skills.
    Help(Vec<CommandHelp>),
    /// The person wants to leave.
    Quit,
    /// The chat is now in another session.
    Entered {
        /// That session.
        session: SessionId,
        /// It has a past that the person has not just seen.
        needs_recap: bool,
    },
    /// All sessions, newest first.
    Sessions(Vec<SessionInfo>),
    /// What names this session.
    Name {
        /// Its name.
        name: Option<String>,
        /// Its id.
        id: SessionId,
    },
    /// What the chat can switch to.
    Models {
        /// The model in use.
        current: String,
        /// Each profile, with its model.
        profiles: Vec<(String, String)>,
        /// The server's other models.
        others: Vec<String>,
    },
    /// The mode in force.
    Mode(Mode),
    /// How the chat is set up.
    Status(ChatStatus),
    /// A turn was taken.
    Turn(Turn),
    /// The file changes of the last turn that made any.
    Diff(TurnDiff),
    /// Files were put back.
    Undone(Undone),
    /// A command's output. It is redacted, and may hold control characters.
    Output(String),
    /// A line for each background job.
    Jobs(Vec<String>),
    /// What a search found, the best first.
    #[cfg(feature = "sqlite")]
    Hits(Vec<tole_audit::Hit>),
    /// What is remembered, oldest first.
    Facts(Vec<Fact>),
    /// The host is to open an editor on the memory's text, and pass what is saved to
    /// [`Chat::edit_memory`](crate::Chat::edit_memory).
    EditMemory(String),
    /// What is unread or waits. The host [marks it as read](crate::schedule::Schedules::mark_read)
    /// once it has shown it.
    Inbox(Vec<InboxItem>),
    /// The tokens used.
    Usage {
        /// By the last turn.
        turn: Option<Usage>,
        /// By the session.
        session: Usage,
    },
    /// The model's tools.
    Tools(Vec<ToolSpec>),
    /// What runs unasked.
    Rules {
        /// By the settings and the mode.
        policy: Policy,
        /// By the person's answers in this session.
        session: Vec<Rule>,
    },
    /// The host is to put the last reply on the clipboard.
    Copy {
        /// The reply, as Markdown.
        reply: String,
        /// Only its last code block is wanted.
        code_only: bool,
    },
    /// The workspace in force.
    Workspace(PathBuf),
    /// The host is to open an editor on this text, and send what is saved.
    Edit(String),
}
