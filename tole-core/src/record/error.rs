use std::io;

use super::{Digest, Seq, SessionId};

/// Why a store could not do what was asked.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StorageError {
    /// No such session.
    #[error("there is no session `{0}`")]
    NotFound(String),
    /// A session with this id exists.
    #[error("session {0} exists already")]
    Exists(SessionId),
    /// Another session has this name.
    #[error("another session is named `{0}`")]
    NameTaken(String),
    /// Another writer holds the session.
    #[error("session {0} is in use: another tole process is writing to it")]
    InUse(SessionId),
    /// The commit does not extend the head.
    #[error("the session has moved on: expected it at seq {expected}, found it at seq {found}")]
    Stale {
        /// Where the caller believed the session to be.
        expected: Seq,
        /// Where it is.
        found: Seq,
    },
    /// The session's head hash is not the one that the caller saw.
    #[error("session {0} has changed in the meantime")]
    Changed(SessionId),
    /// No such blob.
    #[error("the session has no blob {0}")]
    MissingBlob(Digest),
    /// Stored bytes are not what was written.
    #[error("the record is damaged at {place}: {cause}")]
    Damaged {
        /// Where.
        place: String,
        /// What is wrong.
        cause: String,
    },
    /// A later release wrote this.
    #[error("{place} has storage version {found}, and this tole reads up to version {supported}")]
    TooNew {
        /// The file or database.
        place: String,
        /// Its version.
        found: u32,
        /// The newest that this release knows.
        supported: u32,
    },
    /// Another program's file is in the way. It was left alone.
    #[error("{place} is not a file that tole wrote")]
    Foreign {
        /// The file or database.
        place: String,
    },
    /// An earlier write failed, so what is stored is uncertain until the session is opened anew.
    #[error("the session cannot be written, because an earlier write to it failed")]
    Stopped,
    /// The system or the database refused. The error's kind tells a full disk from the rest.
    #[error("cannot {action}: {cause}")]
    Io {
        /// What was tried, and on what, such as `write /data/a.jsonl`.
        action: String,
        /// Why it failed.
        cause: io::Error,
    },
}
