//! What an undo tells its host.

use std::{fmt, io, path::PathBuf};

use serde::{Deserialize, Serialize};
use tole_core::{Seq, StorageError};

/// A turn that changed files.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ChangedTurn {
    /// The seq of the entry that began it.
    pub seq: Seq,
    /// When it began.
    pub at: String,
    /// The start of the person's message, or the host's label for its own call.
    pub request: String,
}

impl fmt::Display for ChangedTurn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the turn \"{}\" (seq {})", self.request, self.seq)
    }
}

/// One file of an [`Undo`](crate::Undo). It displays as a line of the list that a person is shown.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct UndoFile {
    /// Its path, relative to the workspace if it lies there. A folder's ends with `/`.
    pub name: String,
    /// What happens to it.
    pub action: UndoAction,
    /// Why it is spared, if it is.
    pub cause: Option<SpareCause>,
}

impl fmt::Display for UndoFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = &self.name;
        match (self.cause, self.action) {
            (Some(cause), _) => write!(f, "spare    {name} ({cause})"),
            (None, UndoAction::Remove) => write!(f, "remove   {name}"),
            (None, _) => write!(f, "restore  {name}"),
        }
    }
}

/// What an [`Undo`](crate::Undo) does to a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum UndoAction {
    /// It gets back the bytes that it had before the turn, or for a redo, after it.
    Restore,
    /// It is removed, because it was not there then.
    Remove,
    /// It is left alone.
    Spare,
}

/// Why a file is left alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum SpareCause {
    /// Something else has changed it too.
    ChangedSince,
    /// Its bytes were never kept, or their copy has expired or was erased.
    NoCopy,
}

impl fmt::Display for SpareCause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::ChangedSince => "it has changed since",
            Self::NoCopy => "there is no copy of it",
        })
    }
}

/// What an [`Undo`](crate::Undo) did.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Undone {
    /// The files that are as they were before the turn, or for a redo, after it.
    pub restored: Vec<String>,
    /// Those of them that are now gone.
    #[serde(default)]
    pub removed: Vec<String>,
    /// The files that were left alone.
    pub spared: Vec<String>,
    /// Those of them of which there is no copy. The others have changed since.
    #[serde(default)]
    pub without_copy: Vec<String>,
}

impl Undone {
    /// A line for each file that was put back, such as `Removed a.txt`.
    pub fn lines(&self) -> Vec<String> {
        let removed = std::collections::HashSet::<_>::from_iter(&self.removed);
        let verb = |name| if removed.contains(name) { "Removed" } else { "Restored" };
        self.restored.iter().map(|name| format!("{} {name}", verb(name))).collect()
    }

    /// A line for each file that was left alone, which says why.
    pub fn warnings(&self) -> Vec<String> {
        let lost = std::collections::HashSet::<_>::from_iter(&self.without_copy);
        let cause = |name| {
            if lost.contains(name) { SpareCause::NoCopy } else { SpareCause::ChangedSince }
        };
        self.spared.iter().map(|name| format!("{name} was left alone: {}", cause(name))).collect()
    }
}

/// Why an undo or a redo stopped. Nothing was recorded, and it is safe to do it again.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum UndoError {
    /// The record could not be read or written.
    #[error(transparent)]
    Session(#[from] tole_core::Error),
    /// A file could not be put back.
    #[error("cannot restore {name}: {cause}")]
    File {
        /// The file.
        name: String,
        /// Why not.
        cause: io::Error,
    },
    /// The files could not be copied before they were changed, so they were not.
    #[error("cannot keep a copy of the files as they are: {0}")]
    Store(#[source] io::Error),
    /// The turn worked in another folder, and the workspace in force is no copy of that one.
    #[error("{turn} changed files in {}, and the workspace is now {}", then.display(), now.display())]
    OtherWorkspace {
        /// The turn.
        turn: ChangedTurn,
        /// Its workspace.
        then: PathBuf,
        /// The workspace in force.
        now: PathBuf,
    },
}

impl From<StorageError> for UndoError {
    fn from(error: StorageError) -> Self {
        Self::Session(error.into())
    }
}
