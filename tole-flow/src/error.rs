use std::{io, path::PathBuf};

use tole_core::StorageError;

use crate::Problem;

/// Why a flow could not be loaded or worked on. A step that fails is no error: the run's
/// [`Report`](crate::Report) tells of it.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A file could not be read or written.
    #[error("cannot {action} {}: {cause}", path.display())]
    File {
        /// What was tried.
        action: &'static str,
        /// The file.
        path: PathBuf,
        /// Why it failed.
        cause: io::Error,
    },
    /// The pipeline has mistakes.
    #[error("{}", list(path, problems))]
    Invalid {
        /// Its file.
        path: PathBuf,
        /// Its errors and warnings, by line.
        problems: Vec<Problem>,
    },
    /// The run's input, a signal or a settlement does not fit. Nothing was written.
    #[error("{0}")]
    Refused(String),
    /// The pipeline needs a model, and the host has none. Nothing was written.
    #[error("{0}")]
    NoModel(String),
    /// The pipeline needs Python, which cannot be started. Nothing was written.
    #[error("{0}")]
    NoPython(String),
    /// The session holds no run, or only a copy of one.
    #[error("the session is not a run of a flow")]
    NotARun,
    /// An MCP client could not be served.
    #[error("cannot serve the client: {0}")]
    Serve(String),
    /// The session failed.
    #[error(transparent)]
    Session(#[from] tole_core::Error),
}

impl Error {
    pub(crate) fn file(action: &'static str, path: impl Into<PathBuf>, cause: io::Error) -> Self {
        Self::File { action, path: path.into(), cause }
    }
}

impl From<StorageError> for Error {
    fn from(error: StorageError) -> Self {
        Self::Session(error.into())
    }
}

fn list(path: &std::path::Path, problems: &[Problem]) -> String {
    let lines: Vec<_> = problems.iter().map(|p| format!("{}:{p}", path.display())).collect();
    lines.join("\n")
}
