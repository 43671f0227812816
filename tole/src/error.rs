//! Why the assistant could not do what was asked.

use std::{io, path::PathBuf, time::Duration};

use tole_tools::{MemoryError, SkillError, UndoError};

use crate::{
    attach::error::AttachError, command::error::CommandError, schedule::error::ScheduleError,
    sessions::error::SessionsError, settings::error::SettingsError,
};

/// Why the assistant could not do what was asked. The host words the next step.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A session failed.
    #[error(transparent)]
    Session(#[from] tole_core::Error),
    /// The record could not be read, queried or copied.
    #[error(transparent)]
    Audit(#[from] tole_audit::Error),
    /// A session or a store is not there.
    #[error(transparent)]
    Sessions(#[from] SessionsError),
    /// The settings cannot be used.
    #[error(transparent)]
    Settings(#[from] SettingsError),
    /// A file cannot be attached. Nothing was sent.
    #[error(transparent)]
    Attach(#[from] AttachError),
    /// A slash command cannot be run as it was written.
    #[error(transparent)]
    Command(#[from] CommandError),
    /// An undo or a redo stopped.
    #[error(transparent)]
    Undo(#[from] UndoError),
    /// A skill cannot be loaded.
    #[error(transparent)]
    Skill(#[from] SkillError),
    /// A schedule cannot be made or changed.
    #[error(transparent)]
    Schedule(#[from] ScheduleError),
    /// An MCP server did not give what was asked of it.
    #[error("MCP server {server}: {cause}")]
    Mcp {
        /// Its name.
        server: String,
        /// Why not.
        cause: String,
    },
    /// The memory cannot be read.
    #[error(transparent)]
    Memory(#[from] MemoryError),
    /// The memory was not changed.
    #[error("{0}")]
    MemoryUnchanged(String),
    /// A flow cannot be loaded or run.
    #[cfg(feature = "flows")]
    #[error(transparent)]
    Flow(#[from] tole_flow::Error),
    /// The setting `tools` names one that is not there.
    #[error("there is no tool `{name}`")]
    UnknownTool {
        /// The name.
        name: String,
        /// A tool whose name is close to it.
        nearest: Option<String>,
        /// The tools that there are.
        known: Vec<String>,
    },
    /// The folder cannot be a workspace.
    #[error("cannot work in `{}`: {cause}", path.display())]
    InvalidWorkspace {
        /// The folder, as it was named.
        path: PathBuf,
        /// Why not.
        cause: io::Error,
    },
    /// The session's workspace is no longer there.
    #[error("the session's workspace, {}, is gone", .0.display())]
    WorkspaceGone(PathBuf),
    /// The conversation would leave this machine, and nobody agreed to that. Nothing was sent.
    #[error(
        "this session has talked to {from}, on this machine, and would now go to {to}; nothing was \
         sent"
    )]
    ServerChanged {
        /// The server that it has used.
        from: String,
        /// The server that the settings now name.
        to: String,
        /// Nobody could be asked.
        unattended: bool,
    },
    /// The turn reached the [time limit](crate::Assistant::timeout). It can be resumed.
    #[error("the turn stopped at its limit of {} s", .0.as_secs_f64())]
    TimedOut(Duration),
    /// A file cannot be read or written, or a thread cannot be started.
    #[error("cannot {action}: {cause}")]
    Io {
        /// What was tried.
        action: String,
        /// Why it failed.
        cause: io::Error,
    },
    /// A [`Conversation`](crate::Conversation) is still at work on an earlier request.
    #[error("a turn is running; wait for it or cancel it")]
    Busy,
    /// The [`Conversation`](crate::Conversation) was closed.
    #[error("the conversation is closed")]
    Closed,
    /// Nothing in the [`Conversation`](crate::Conversation) waits for this answer.
    #[error("call `{0}` is not waiting for that")]
    NotWaiting(String),
    /// The thread of a [`Conversation`](crate::Conversation) panicked.
    #[error("tole hit a fault of its own; open the session anew")]
    Panicked,
}

impl Error {
    /// Whether a store failed, so that what was tried may be half done.
    pub(crate) fn is_storage(&self) -> bool {
        match self {
            Self::Session(tole_core::Error::Storage(_)) => true,
            #[cfg(feature = "flows")]
            Self::Flow(tole_flow::Error::Session(tole_core::Error::Storage(_))) => true,
            _ => false,
        }
    }

    pub(crate) fn io(action: impl Into<String>) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Io { action: action.into(), cause }
    }
}

impl From<tole_core::StorageError> for Error {
    fn from(error: tole_core::StorageError) -> Self {
        Self::Session(error.into())
    }
}
