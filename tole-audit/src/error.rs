use std::{io, time::Duration};

use tole_core::{Seq, SessionId, StorageError};

/// Why the record could not be read or copied as asked.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An end of a period cannot be read.
    #[error("`{0}` is no date or age; write one such as 2026-11-30, 2026-11, 12h or 7d")]
    NotATime(String),
    /// A period ends before it begins.
    #[error("the period ends before it begins; `since` is the earlier end")]
    ReversedPeriod,
    /// A store or the core refused.
    #[error(transparent)]
    Core(#[from] tole_core::Error),
    /// The caller's writer or visitor failed.
    #[error("cannot write the output: {0}")]
    Output(#[from] io::Error),
    /// The session has no entry at that place.
    #[error("the session has no entry at seq {seq}; its last seq is {last}")]
    NoSuchEntry {
        /// What was asked for.
        seq: Seq,
        /// Where the session ends.
        last: Seq,
    },
    /// Two copies of one session have each been written to.
    #[error("both stores hold session {0}, and each copy has entries that the other lacks")]
    Diverged(SessionId),
    /// Not one entry of the session is sound.
    #[error("session {0} has no sound entry")]
    NothingSound(SessionId),
    /// The derived index could not be read or brought up to date. The sessions are unharmed.
    #[error("cannot use the index in {folder}: {cause}")]
    Index {
        /// Where it is kept.
        folder: String,
        /// What went wrong.
        cause: String,
    },
    /// A query or a search was refused, or failed.
    #[error("{0}")]
    Query(String),
    /// A query ran into its time limit.
    #[error("the query was stopped at its time limit of {0:?}")]
    TimeLimit(Duration),
    /// A query came across damage in a database. The index is built anew at its next use.
    #[error("the query read a damaged page of the index or of the database")]
    DamagedPage,
    /// A part of the record could not be read, so the answer that was given may lack something.
    #[error("the answer is incomplete: {}", .0.join("; "))]
    Incomplete(Vec<String>),
    /// The caller's cancel handle fired.
    #[error("cancelled")]
    Cancelled,
}

impl From<StorageError> for Error {
    fn from(error: StorageError) -> Self {
        Self::Core(error.into())
    }
}

pub(crate) fn damaged(seq: Seq, cause: impl Into<String>) -> Error {
    StorageError::Damaged { place: format!("seq {seq}"), cause: cause.into() }.into()
}
